"""Leaves that touch come out as one region. A narrow neck between two broad parts gives them away."""

import math
from dataclasses import replace

import cv2
import numpy as np

from lesionkit.geometry import connected_regions, resize
from lesionkit.regions import Mask, Region, Size
from lesionkit.segment.extraction import without_small_holes

WORKING_SPAN_PX = 160
# A neck's width, over that of the narrower of the two parts.
CLEAR_NECK, POSSIBLE_NECK = 0.5, 0.8
MIN_PART_WIDTH_SHARE, MIN_PART_AREA_SHARE = 0.4, 0.08  # of the widest part, and of the whole
MIN_SOLIDITY = 0.85  # of one part at least, for a clear split. Lobes and foliage are more ragged
MAX_LONE_SOLIDITY = 0.96
MAX_HOLE_SHARE = 0.03  # a hole in a leaf makes no neck, while a gap between three leaves does


def separated(leaves: list[Region]) -> tuple[list[Region], bool]:
    """The leaves, split where that is clear; and whether some may still be more than one."""
    done, waiting, is_unsure = [], list(leaves), False
    while waiting:
        leaf = waiting.pop(0)
        parts, neck = _at_narrowest_neck(leaf) if _solidity(leaf.pixels) < MAX_LONE_SOLIDITY else ([], 1.0)
        if neck < CLEAR_NECK and any(_solidity(part.pixels) > MIN_SOLIDITY for part in parts):
            waiting += parts
        else:
            done.append(leaf)
            is_unsure |= neck < POSSIBLE_NECK
    return done, is_unsure


def _at_narrowest_neck(leaf: Region) -> tuple[list[Region], float]:
    """Wear the leaf away from its rim until it falls into broad cores, and give each pixel to the nearest."""
    size = leaf.box.size.times(min(1, WORKING_SPAN_PX / math.sqrt(leaf.area_px)))
    small = np.pad(
        without_small_holes(resize(leaf.pixels.view(np.uint8) * np.uint8(255), size) > 127, MAX_HOLE_SHARE), 1
    )
    depth = cv2.distanceTransform(small.view(np.uint8), cv2.DIST_L2, 5)
    deepest = float(depth.max())
    for level in np.linspace(0.05, POSSIBLE_NECK, 16) * deepest:
        cores = connected_regions("", depth > level)
        radii = [float(depth[core.box.slices][core.pixels].max()) for core in cores]
        least = max(MIN_PART_WIDTH_SHARE * deepest, level / POSSIBLE_NECK)
        broad = [(core, radius) for core, radius in zip(cores, radii, strict=True) if radius >= least]
        if len(broad) > 1:
            parts = _shared_out(leaf, [core for core, _ in broad], Size.of(small))
            if len(parts) > 1 and min(part.area_px for part in parts) >= MIN_PART_AREA_SHARE * leaf.area_px:
                return parts, float(level) / min(radius for _, radius in broad)
    return [], 1


def _shared_out(leaf: Region, cores: list[Region], size: Size) -> list[Region]:
    distances = []
    for core in cores:
        outside = np.ones(size[::-1], np.uint8)
        outside[core.box.slices] = ~core.pixels
        distances.append(cv2.distanceTransform(outside, cv2.DIST_L2, 5)[1:-1, 1:-1])
    owner = cv2.resize(np.argmin(distances, axis=0).astype(np.uint8), leaf.box.size, interpolation=cv2.INTER_NEAREST)
    parts = (Region.from_mask(leaf.class_name, leaf.pixels & (owner == n), *leaf.box[:2]) for n in range(len(cores)))
    return [replace(part, score=leaf.score) for part in parts if part]


def _solidity(mask: Mask) -> float:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull_px = cv2.contourArea(cv2.convexHull(np.concatenate(contours))) if contours else 0
    return sum(map(cv2.contourArea, contours)) / hull_px if hull_px else 1
