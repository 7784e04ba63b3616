"""What a stroke does to a photo's regions."""

import math
from dataclasses import replace

import cv2
import numpy as np

from lesionkit.data.labels.raster import from_polygons
from lesionkit.data.results.edits import Stroke
from lesionkit.errors import InputError
from lesionkit.geometry import connected_regions, rescale
from lesionkit.regions import Box, Region, Regions, Size, union
from lesionkit.roles import IGNORED_NAMES, LEAF, LEAF_NAMES, name_key

MIN_LEAF_PART_SHARE = 0.04  # a crumb that the eraser leaves would count as a leaf of its own


def after(regions: Regions, stroke: Stroke, photo_size: Size) -> Regions:
    """The same object, if the stroke changes nothing."""
    name = _spelling(stroke.class_name, regions)
    if stroke.tool in ("remove", "reclass"):
        target = _nearest(regions, stroke, photo_size, is_leaf=name == LEAF and stroke.tool == "remove")
        if not target or (stroke.tool == "reclass" and name in (LEAF, target.class_name)):
            return regions
        renamed = [replace(target, class_name=name)] * (stroke.tool == "reclass")
        return _with(regions, [*(own for own in regions.items if own is not target), *renamed])

    mark = _mark(name, stroke, photo_size)
    if not mark:
        return regions
    full, rim = rescale(regions, photo_size), _grown(mark)
    items, joined, is_changed = [], [mark], stroke.tool == "paint"
    for own in full.items:
        # A leaf that a stroke only touches may be a neighbour, while lesions that touch are one.
        if (own.class_name == LEAF) != (name == LEAF):
            items.append(own)
        elif stroke.tool == "paint" and own.class_name == name and _reaches(mark if name == LEAF else rim, own):
            joined.append(own)
        elif own.overlap_px(mark):
            items, is_changed = items + _without(own, mark), True
        else:
            items.append(own)
    if stroke.tool == "paint":
        box = Box.around(own.box for own in joined)
        items += filter(None, [Region.from_mask(name, union(joined, box), box.x, box.y)])
    return _with(full, items) if is_changed else regions


def _spelling(name: str, regions: Regions) -> str:
    if name_key(name) in (LEAF_NAMES | IGNORED_NAMES) - {LEAF}:
        raise InputError(f"'{name}' cannot name a disease. To make tissue healthy, erase its lesion.")
    return next((own for own in (LEAF, *regions.class_names) if name_key(own) == name_key(name)), name)


def _with(regions: Regions, items: list[Region]) -> Regions:
    names = dict.fromkeys((*regions.class_names, *(own.class_name for own in items)))
    areas_known = regions.areas_known or all(own.is_outlined for own in items)
    return Regions(regions.size, tuple(sorted(names, key=lambda name: name != LEAF)), tuple(items), areas_known)


def _mark(name: str, stroke: Stroke, size: Size) -> Region | None:
    points = np.clip(stroke.points, np.negative(size), np.multiply(size, 2))
    if not stroke.radius_px:
        return from_polygons(name, [points.ravel().tolist()], size)
    corners = points.astype(np.int32)
    box = Box(*cv2.boundingRect(corners)).grown(math.ceil(stroke.radius_px) + 1).overlap(Box(0, 0, *size))
    if not box.size.area_px:
        return None
    mask, line = np.zeros(box.size.swapped(), np.uint8), np.concatenate([corners[:1], corners]) - box[:2]
    cv2.polylines(mask, [line.astype(np.int32)], False, (1,), max(1, round(2 * stroke.radius_px) - 1))
    return Region.from_mask(name, mask.view(bool), box.x, box.y)


def _grown(region: Region) -> Region:
    mask = cv2.dilate(np.pad(region.pixels, 1).view(np.uint8), np.ones((3, 3), np.uint8))
    return replace(region, box=region.box.grown(1), mask=mask.view(bool))


def _reaches(mark: Region, region: Region) -> bool:
    """A lesion that was found only as a box is outlined by painting in it."""
    return bool(region.overlap_px(mark) if region.area_px else union([mark], region.box).any())


def _without(region: Region, mark: Region) -> list[Region]:
    parts = connected_regions(region.class_name, region.pixels & ~union([mark], region.box))
    least_px = MIN_LEAF_PART_SHARE * region.area_px if region.class_name == LEAF else 0
    return [replace(part.moved(*region.box[:2]), score=region.score) for part in parts if part.area_px >= least_px]


def _nearest(regions: Regions, stroke: Stroke, photo_size: Size, is_leaf: bool) -> Region | None:
    """The smallest region under the point, or failing that within the stroke's radius of it."""
    factor = regions.size.width / photo_size.width
    point = Box(int(stroke.points[0][0] * factor), int(stroke.points[0][1] * factor), 1, 1)
    for box in (point, point.grown(math.ceil(stroke.radius_px * factor))):
        probe = Region("", box, np.broadcast_to(True, box.size.swapped()))
        if hits := [own for own in regions.items if (own.class_name == LEAF) == is_leaf and _reaches(probe, own)]:
            return min(hits, key=lambda own: own.area_px)
    return None
