"""From a pixel model's evidence to leaves and lesions."""

from dataclasses import replace

import cv2
import numpy as np

from lesionkit.geometry import connected_regions
from lesionkit.models.card import Card
from lesionkit.regions import Box, Mask, Region, union
from lesionkit.segment import passes
from lesionkit.segment.colour import MIN_PLANT_COLOURED_SHARE, colours_of
from lesionkit.segment.passes import Evidence, Look

MIN_LESION_PX = 4
MIN_LEAF_SCORE, MIN_OFF_COLOUR_LEAF_SCORE = 0.8, 0.97
MAX_HOLE_SHARE = 0.01  # of the leaf; a larger gap is taken to be real
MIN_SHARE_ON_LEAF = 0.3  # for a lesion at the edge to become part of the leaf

_PROBABILITY = (1 / (1 + np.exp((passes.EVEN_ODDS - np.arange(256)) / passes.STEPS_PER_LOGIT))).astype(np.float32)


def find_lesions(look: Look, card: Card, leaf_px: float) -> list[Region]:
    """Every region that is not a leaf. Where classes compete for a patch, the one with most evidence takes it.

    `leaf_px` is the area of the largest leaf, which sets the smallest lesion.
    """
    names = card.roles.non_leaf
    min_area_px = max(MIN_LESION_PX, leaf_px * card.min_lesion_pct / 100 / look.zoom**2)
    found = []
    for name in names:
        evidence = look.evidence[name]
        mask = evidence > int(passes.level(card.lesion_threshold))
        for rival in names:
            if rival != name:
                beats = np.greater if names.index(rival) < names.index(name) else np.greater_equal
                mask &= beats(evidence, look.evidence[rival])
        found += [_scored(region, evidence) for region in connected_regions(name, mask, min_area_px)]
    return [region for region in found if (region.score or 0) >= card.min_lesion_score]


def find_leaves(look: Look, class_name: str) -> list[Region]:
    """The leaves, without specks of background."""
    evidence = look.evidence[class_name]
    parts = connected_regions(
        class_name, evidence > int(passes.EVEN_ODDS), passes.MIN_LEAF_SHARE_OF_PHOTO * evidence.size
    )
    leaves = [leaf for leaf in (_scored(part, evidence) for part in parts) if _is_convincing(look, leaf)]
    largest_px = max((leaf.area_px for leaf in leaves), default=0)
    return [leaf for leaf in leaves if leaf.area_px >= passes.MIN_LEAF_SHARE_OF_LARGEST * largest_px]


def _is_convincing(look: Look, leaf: Region) -> bool:
    plant_coloured = colours_of(leaf, look.pixels).plant
    needed = MIN_LEAF_SCORE if plant_coloured >= MIN_PLANT_COLOURED_SHARE else MIN_OFF_COLOUR_LEAF_SCORE
    return (leaf.score or 0) >= needed


def completed(leaves: list[Region], lesions: list[Region]) -> list[Region]:
    """Dead tissue is still leaf: give each leaf the lesions at its edge, and close its small holes."""
    whole = []
    for leaf in leaves:
        own = [lesion for lesion in lesions if lesion.overlap_px(leaf) >= MIN_SHARE_ON_LEAF * lesion.area_px]
        box = Box.around(region.box for region in [leaf, *own])
        whole.append(replace(leaf, box=box, mask=without_small_holes(union([leaf, *own], box), MAX_HOLE_SHARE)))
    return whole


def without_small_holes(mask: Mask, max_share: float) -> Mask:
    contours, hierarchy = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    max_hole_px = max_share * np.count_nonzero(mask)
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] >= 0 and cv2.contourArea(contour) < max_hole_px:
            cv2.fillPoly(mask.view(np.uint8), [contour], (1,))
    return mask


def _scored(region: Region, evidence: Evidence) -> Region:
    histogram = cv2.calcHist([evidence[region.box.slices]], [0], region.pixels.view(np.uint8), [256], [0, 256]).ravel()
    return replace(region, score=float(histogram @ _PROBABILITY / histogram.sum()))
