"""Augmented crops for instance models, with each lesion's box and mask."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.data.cases import Case, MaskedCase
from lesionkit.geometry import rescale, resize
from lesionkit.models.card import Card
from lesionkit.regions import Box, Pixels, Region, Regions, Size
from lesionkit.roles import name_key
from lesionkit.training.data.crops import Cropper

MIN_SHARE_IN_CROP = 0.2  # a smaller sliver of a lesion is not labelled, unless it is large itself
LARGE_SLIVER_PX = 400
BEYOND_THE_PHOTO = (124, 116, 104)  # mirroring there would show lesions that have no label


class InstanceCrop(NamedTuple):
    pixels: Pixels
    boxes: NDArray[np.float32]  # (count, 4): left, top, right, bottom
    labels: NDArray[np.int64]  # (count,), from 1
    masks: NDArray[np.uint8]  # (count, height, width), cover from 0 to 255; count is 0 for a box detector
    diseased: NDArray[np.uint8]  # (height, width), the cover of them all


def instances_of(case: Case, card: Card) -> Regions:
    """A photo's labels in the model's class names. Boxes will do, unless the model draws masks."""
    assert isinstance(case, MaskedCase)
    case.refuse_boxes(case.roles.non_leaf if card.output == "masks" else ())
    regions = case.labels.regions()
    spelling = {name_key(name): name for name in card.class_names}
    items = [
        replace(region, class_name=spelling[name_key(region.class_name)])
        for region in regions.of(case.roles.non_leaf)
        if region.box.overlap(regions.frame).size.area_px
    ]
    return Regions(regions.size, card.class_names, tuple(items))


class InstanceCropper(Cropper):
    def instances(self, number: int) -> InstanceCrop:
        random = np.random.default_rng([self._seed, number])
        (pixels, regions, scale, centre), crop = self._source(random), Size(self._crop_px, self._crop_px)
        if scale < 0.7:  # warping alone would alias
            size = regions.size.times(scale)
            pixels, regions, scale, centre = resize(pixels, size), rescale(regions, size), 1.0, centre * scale
        matrix = self._matrix(random, scale, centre)
        pixels = np.asarray(cv2.warpAffine(pixels, matrix, crop, borderValue=BEYOND_THE_PHOTO), np.uint8)

        seen = [(region, *part) for region in regions.items if (part := _warped(region, matrix, crop))]
        boxes = np.array([(box.x, box.y, box.right, box.bottom) for _, box, _ in seen], np.float32).reshape(-1, 4)
        labels = np.array([self._card.class_names.index(region.class_name) + 1 for region, *_ in seen], np.int64)
        masks = np.zeros((len(seen) if self._card.output == "masks" else 0, *crop), np.uint8)
        for mask, (_, box, cover) in zip(masks, seen, strict=False):
            mask[box.slices] = cover
        diseased = np.zeros(crop, np.uint8)
        for _, box, cover in seen:
            diseased[box.slices] = np.maximum(diseased[box.slices], cover)
        return InstanceCrop(self._recoloured(random, pixels), boxes, labels, masks, diseased)


def _warped(region: Region, matrix: NDArray[np.float64], crop: Size) -> tuple[Box, NDArray[np.uint8]] | None:
    """The region's box in the crop, and its cover of that box."""
    own = region.box
    corners = np.array([(x - 0.5, y - 0.5, 1) for x in (own.x, own.right) for y in (own.y, own.bottom)]) @ matrix.T
    window = Box(*cv2.boundingRect(corners.astype(np.float32))).grown(1).overlap(Box(0, 0, *crop))
    if not window.size.area_px:
        return None
    shape = _ellipse(own.size) if region.mask is None else region.mask
    local = np.column_stack([matrix[:, :2], matrix @ (own.x, own.y, 1) - window[:2]])
    cover = np.asarray(cv2.warpAffine(shape.view(np.uint8) * np.uint8(255), local, window.size), np.uint8)
    inside = cover >= 128
    whole_px = np.count_nonzero(shape) * abs(np.linalg.det(matrix[:, :2]))
    if np.count_nonzero(inside) <= min(MIN_SHARE_IN_CROP * whole_px, LARGE_SLIVER_PX):
        return None
    tight = Box(*cv2.boundingRect(inside.view(np.uint8)))
    return Box(window.x + tight.x, window.y + tight.y, *tight.size), cover[tight.slices]


def _ellipse(size: Size) -> NDArray[np.bool_]:
    """Stands in for a lesion that is only a box. Turning the box itself would enlarge it."""
    across, down = ((np.arange(side) + 0.5) / side - 0.5 for side in size)
    return np.asarray(np.hypot(across, down[:, None]) <= 0.5 + 0.5 / max(size))
