"""An instance model's lesions, put together with the shipped model's leaves and outlines. A box is never an area."""

from dataclasses import replace

from lesionkit.detect.instances import counted_once
from lesionkit.models.card import Card
from lesionkit.regions import Region, Regions, union
from lesionkit.roles import LEAF
from lesionkit.segment.doubt import Doubt
from lesionkit.segment.extraction import completed
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import measure

MIN_FILLED_SHARE = 0.05  # of a box, for its lesion to be taken as outlined
UNSURE_EMPTY_SHARE, MAX_EMPTY_SHARE = 0.25, 0.5  # of one class's boxes, and of all
SCORE_MARGIN = 0.1  # a score this near the threshold could have gone either way
MAX_DOUBT_PCT = 5


def compose(card: Card, candidates: list[Region], general: Regions, general_doubt: Doubt) -> tuple[Regions, Doubt]:
    """`general` is the shipped model's answer for the same pixels."""
    leaves, lesion_names = general.of([LEAF]), card.roles.lesion or ()
    only_boxes = card.output == "boxes"
    if only_boxes:
        diseased = union((region for region in general.items if region.class_name != LEAF), general.frame)
        candidates = [replace(region, mask=diseased[region.box.slices]) for region in candidates]

    def at(threshold: float) -> Regions:
        found = counted_once(candidates, threshold)
        outlined = [region for region in found if region.class_name in lesion_names and region.is_outlined]
        return Regions(general.size, (LEAF, *card.class_names), (*completed(leaves, outlined), *found))

    most, regions, least = (at(card.lesion_threshold + shift) for shift in (-SCORE_MARGIN, 0, SCORE_MARGIN))
    highest_pct, lowest_pct = (measure(bound, lesion_names).amount().severity_pct or 0 for bound in (most, least))
    doubt_pct = max(abs(highest_pct - lowest_pct) / 2, (general_doubt.severity_pct or 0) if only_boxes else 0)
    # Where most boxes stay empty, the shipped model does not know this disease.
    areas_known = not only_boxes or _empty_share(regions.of(lesion_names), leaves) <= MAX_EMPTY_SHARE
    patchy = only_boxes and any(_empty_share(regions.of([name]), leaves) > UNSURE_EMPTY_SHARE for name in lesion_names)
    unsure = areas_known and (patchy or doubt_pct > MAX_DOUBT_PCT)

    flags = [flag for flag in general_doubt.flags if only_boxes or flag != Flag.LESIONS_UNSURE]
    flags += [Flag.LESIONS_UNSURE] * unsure + [Flag.NOT_OUTLINED] * (not areas_known)
    doubt = Doubt(tuple(dict.fromkeys(flags)), doubt_pct if leaves and areas_known else None)
    return replace(regions, areas_known=areas_known), doubt


def _empty_share(lesions: list[Region], leaves: list[Region]) -> float:
    """Of the boxes on the leaves, by number or by area, whichever is greater."""
    on_leaves = [lesion for lesion in lesions if union(leaves, lesion.box).any()]
    all_px = [lesion.box.size.area_px for lesion in on_leaves]
    empty_px = [px for lesion, px in zip(on_leaves, all_px, strict=True) if lesion.area_px < MIN_FILLED_SHARE * px]
    return max(len(empty_px) / len(all_px), sum(empty_px) / sum(all_px)) if all_px else 0
