"""Putting the instances of overlapping tiles together, so that a lesion on a seam counts once."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from lesionkit.groups import Groups
from lesionkit.regions import Box, Region, union

MIN_SHARED_IOU = 0.35
CUT_WITHIN_PX = 3  # of a tile's edge
MIN_WHOLE_SHARE = 0.6  # of the box round all of a lesion's sightings


def stitched(tiles: Sequence[Box], found: Sequence[list[Region]]) -> list[Region]:
    """`found` has each tile's regions, on the whole picture. The strongest come first."""
    if not tiles[1:]:
        return found[0]
    frame = Box.around(tiles)
    insides = [_inside(tile, frame) for tile in tiles]
    regions, homes = [r for own in found for r in own], [home for home, own in enumerate(found) for _ in own]
    groups, tiles_of = Groups(len(regions)), [{home} for home in homes]
    for _, first, second in sorted(_matches(tiles, found), reverse=True):
        first, second = groups.of(first), groups.of(second)
        if tiles_of[first].isdisjoint(tiles_of[second]):  # what one tile saw as two stays two
            groups.join(first, second)
            tiles_of[groups.of(first)] = tiles_of[first] | tiles_of[second]

    kept = []
    for members in groups.members():
        sightings = [regions[index] for index in members]
        around = Box.around(region.box for region in sightings)
        whole = [regions[index] for index in members if insides[homes[index]].holds(regions[index].box)]
        if whole := [own for own in whole if own.box.size.area_px >= MIN_WHOLE_SHARE * around.size.area_px]:
            kept.append(max(whole, key=_score))
        elif members[1:] or not any(inside.holds(around) for inside in insides):  # or another tile saw it better
            masked = [own for own in sightings if own.mask is not None]
            mask = union(masked, around) if masked else None
            kept.append(Region(sightings[0].class_name, around, mask, max(map(_score, sightings))))
    return sorted(kept, key=_score, reverse=True)


def shared_ious(firsts: Sequence[Box], seconds: Sequence[Box], shared: Box) -> NDArray[np.float64]:
    """Each pair's overlap within what both tiles saw. The two ends of a long lesion are alike only there."""
    low, high = (shared.x, shared.y) * 2, (shared.right, shared.bottom) * 2
    a, b = (np.clip([(*box[:2], box.right, box.bottom) for box in own], low, high) for own in (firsts, seconds))
    both = (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(0).prod(2)
    either = (a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - both
    return np.asarray(both / np.maximum(1, either))


def _matches(tiles: Sequence[Box], found: Sequence[list[Region]]) -> Iterator[tuple[float, int, int]]:
    """Pairs that may be one lesion, each with its overlap. Regions are numbered through all the tiles."""
    starts = np.cumsum([0, *map(len, found)]).tolist()
    for pair in combinations(range(len(tiles)), 2):
        shared = tiles[pair[0]].overlap(tiles[pair[1]])
        if not shared.size.area_px:
            continue
        firsts, seconds = (
            [(starts[home] + n, r) for n, r in enumerate(found[home]) if r.box.overlap(shared).size.area_px]
            for home in pair
        )
        if firsts and seconds:
            ious = shared_ious([r.box for _, r in firsts], [r.box for _, r in seconds], shared)
            for row, column in np.argwhere(ious > MIN_SHARED_IOU).tolist():
                if firsts[row][1].class_name == seconds[column][1].class_name:
                    yield float(ious[row, column]), firsts[row][0], seconds[column][0]


def _inside(tile: Box, frame: Box) -> Box:
    """Where a region is not cut off by the tile's edges. The picture's own edges cut nothing."""
    left, top = (start + CUT_WITHIN_PX * (start > 0) for start in tile[:2])
    right, bottom = (
        end - CUT_WITHIN_PX * (end < last) for end, last in zip((tile.right, tile.bottom), frame.size, strict=True)
    )
    return Box.between(left, top, right, bottom)


def _score(region: Region) -> float:
    return region.score or 0
