"""Warnings about a photo, by the names that the tables use."""

from enum import StrEnum


class Flag(StrEnum):
    BLURRED = "blurred"
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    LEAF_TOO_SMALL = "leaf_too_small"
    LEAF_UNSURE = "leaf_unsure"
    LESIONS_UNSURE = "lesions_unsure"
    UNLIKE_TRAINING = "unlike_training"
    LESIONS_OFF_LEAF = "lesions_off_leaf"
    NOT_OUTLINED = "lesions_not_outlined"
    COUNT_CUT_OFF = "count_cut_off"
    BOX_LABELS = "box_labels"
    LEAVES_TOUCHING = "leaves_touching"
    CARD_UNUSABLE = "card_unusable"
    SCALE_CONFLICT = "scale_conflict"
    MAP = "map_not_close_up"
    OUT_OF_RANGE = "resolution_out_of_range"
    RESOLUTION_UNKNOWN = "resolution_unknown"
    PARTLY_COVERED = "partly_covered"


ADVICE = {
    Flag.BLURRED: "The leaf is out of focus, so small lesions may be missed. Take the photo again.",
    Flag.TOO_DARK: "The leaf is too dark for its colours to be read. Take the photo again in more light.",
    Flag.TOO_BRIGHT: "The leaf is washed out. Take the photo again in the shade.",
    Flag.LEAF_TOO_SMALL: "The leaf has too few pixels to show small lesions. Move closer.",
    Flag.LEAF_UNSURE: "The model is unsure where the leaf ends. Check its outline; a plain background helps.",
    Flag.LESIONS_UNSURE: "Much of the leaf could be read as either healthy or diseased. Check the outlines.",
    Flag.UNLIKE_TRAINING: "The photo is unlike those that the model learned from. Check the outlines.",
    Flag.LESIONS_OFF_LEAF: "Much of the labelled lesion area lies on no labelled leaf, and is not counted.",
    Flag.LEAVES_TOUCHING: "What is measured as one leaf may be several that overlap. Lay them apart.",
    Flag.CARD_UNUSABLE: "The marker card is covered, bent, steeply tilted or one of several, so it gives no scale.",
    Flag.SCALE_CONFLICT: "The marker card disagrees with the scale that you gave, which is used. Check both.",
    Flag.MAP: "The picture is a map, and the shipped model knows only close-ups of leaves. Use `lesionkit mosaic`.",
    Flag.OUT_OF_RANGE: "The ground resolution is out of the model's range, so its figures should not be trusted. "
    "Train a model on labelled pieces of such a mosaic.",
    Flag.RESOLUTION_UNKNOWN: "The model does not state the ground resolution that it learned at. Its figures hold only "
    "if it learned from pieces of a mosaic like this one; `train --mm-per-px` records that.",
    Flag.PARTLY_COVERED: "Over 5% of the plot has no data in the mosaic, so its areas and count are too low.",
    Flag.BOX_LABELS: "A label is only a box, and a box is not an area, so severity is unknown. Outline it.",
    Flag.NOT_OUTLINED: "The detector found lesions that the general model cannot outline, so their area is unknown. "
    "Train a model that draws masks, such as unet.",
    Flag.COUNT_CUT_OFF: "The model reached its limit on lesions in one photo, so count and area may be too low. "
    "Photograph fewer leaves at once, or train with a higher max_count.",
}
