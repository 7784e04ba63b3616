"""Labels come in two kinds: the leaf drawn whole under its lesions, or only its healthy part, with the lesions beside.

Clipping the second kind to its "leaf" would give a severity near 0, so the lesions are put back into the leaf first.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto
from itertools import islice

import cv2
import numpy as np

from lesionkit.geometry import connected_regions
from lesionkit.regions import Box, Region, Regions, union
from lesionkit.roles import LEAF, Roles, name_key

SAMPLE_PHOTOS, SAMPLE_LESIONS = 20, 100
MIN_DEAD_LEAF_SHARE = 0.1  # of the largest leaf
MIN_RIM_SHARE = 0.3  # of a region's rim that must run along the leaf, for it to be a part of that leaf


class Drawing(Enum):
    WHOLE = auto()
    BESIDE = auto()  # as outlines, which may not quite meet
    BY_PIXEL = auto()  # beside too, as in a mask picture, where no gap is left


def drawing_of(photos: Iterable[Regions], roles: Roles) -> Drawing:
    """Tell a file's kind from its first photos that have both leaves and lesions."""
    pairs = ((regions, regions.of(roles.leaf), regions.of(roles.lesion or ())) for regions in photos)
    total_px = on_leaf_px = hugging_px = 0
    for regions, leaves, lesions in islice((pair for pair in pairs if all(pair)), SAMPLE_PHOTOS):
        for lesion in lesions[:: 1 + len(lesions) // SAMPLE_LESIONS]:
            total_px += lesion.area_px
            on_leaf_px += int(np.count_nonzero(lesion.pixels & union(leaves, lesion.box)))
            hugging_px += lesion.area_px * (_rim_share(lesion, leaves, _gap_px(regions)) >= MIN_RIM_SHARE)
    if all(name_key(name) == "healthy" for name in roles.leaf):
        beside = on_leaf_px < 0.5 * total_px
    else:
        beside = on_leaf_px < 0.2 * total_px and hugging_px > 0.5 * total_px
    return Drawing.BESIDE if beside else Drawing.WHOLE


def whole_leaves(regions: Regions, roles: Roles, drawing: Drawing) -> list[Region]:
    """One region for each leaf, all of the class `leaf`."""
    drawn = regions.of(roles.leaf)
    by_class = {name: regions.of([name]) for name in roles.leaf}
    rivals = {name: [leaf for other, own in by_class.items() if other != name for leaf in own] for name in by_class}
    leaves = [
        replace(leaf, class_name=LEAF) for leaf in drawn if not _is_part_of_another(leaf, rivals[leaf.class_name])
    ]
    may_be_dead = drawing == Drawing.BY_PIXEL and roles.leaf and regions.of(roles.lesion or ())
    if drawing == Drawing.WHOLE or not (leaves or may_be_dead):
        return leaves
    gap_px = _gap_px(regions)
    others = [
        r for r in regions.of(roles.other) if r.mask is not None and _rim_share(r, leaves, gap_px) >= MIN_RIM_SHARE
    ]
    tissue = [*leaves, *regions.of(roles.lesion or ()), *others]
    box = Box.around(region.box for region in tissue).grown(gap_px + 1)
    kernel = np.ones((1 if drawing == Drawing.BY_PIXEL else 2 * gap_px + 1,) * 2, np.uint8)
    closed = cv2.morphologyEx(union(tissue, box).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    parts, living = connected_regions(LEAF, closed.view(bool)), union(leaves, box)
    # In a mask picture, a wholly dead leaf is all lesion. A far smaller patch is a lesion off the leaves.
    least_dead_px = MIN_DEAD_LEAF_SHARE * max(part.area_px for part in parts) if may_be_dead else math.inf
    kept = (part for part in parts if part.area_px >= least_dead_px or (living[part.box.slices] & part.pixels).any())
    return [part.moved(*box[:2]) for part in kept]


def _is_part_of_another(leaf: Region, others: list[Region]) -> bool:
    """As with a `healthy` patch on a `leaf`."""
    larger = (o for o in others if (o.area_px, o.class_name) > (leaf.area_px, leaf.class_name))
    return any(leaf.overlap_px(other) > 0.9 * leaf.area_px for other in larger)


def _gap_px(regions: Regions) -> int:
    """How far apart two outlines may be that were meant to meet."""
    return max(2, max(regions.size) // 500)


def _rim_share(region: Region, leaves: list[Region], gap_px: int) -> float:
    inside = np.pad(region.pixels, gap_px)
    rim = cv2.dilate(inside.view(np.uint8), np.ones((2 * gap_px + 1,) * 2, np.uint8)).view(bool) & ~inside
    return float(np.count_nonzero(rim & union(leaves, region.box.grown(gap_px))) / np.count_nonzero(rim))
