"""From regions to area, count and severity. Every severity that lesionkit gives comes from here."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lesionkit.regions import NO_ZOOM, Box, Region, Regions, Zoom, union
from lesionkit.roles import LEAF


@dataclass(frozen=True)
class Amount:
    """How much disease a leaf or a photo has. None is missing, never zero."""

    leaf_area_px: int | None = None
    lesion_area_px: int | None = None
    lesion_count: int | None = None

    @property
    def severity_pct(self) -> float | None:
        if not self.leaf_area_px or self.lesion_area_px is None:
            return None
        return 100 * self.lesion_area_px / self.leaf_area_px


@dataclass(frozen=True)
class Lesion:
    region: Region  # clipped to the leaves
    leaf: int | None  # the one that holds most of it, counted from 1
    parts: dict[int, Region] = field(default_factory=dict)  # on each leaf that it reaches


@dataclass(frozen=True)
class Measurement:
    leaves: list[Region]  # in reading order
    lesions: list[Lesion]
    zoom: Zoom = NO_ZOOM  # from these regions to the full-size photo
    leaves_known: bool = True
    areas_known: bool = True

    def amount(self, leaf: int | None = None, class_name: str | None = None) -> Amount:
        """For the whole photo or for one numbered leaf; for all lesions or for one class."""
        leaves, parts, count = self.parts(leaf, class_name)
        if not leaves and self.leaves_known:
            return Amount()
        lesion_px = self.zoom.area_px(_union_px(parts)) if self.areas_known else None
        return Amount(self.zoom.area_px(_union_px(leaves)) or None, lesion_px, count)

    def parts(self, leaf: int | None, class_name: str | None = None) -> tuple[list[Region], list[Region], int]:
        """The leaves, the lesions' pixels on them, and the number of lesions that belong to them."""
        leaves = self.leaves if leaf is None else [self.leaves[leaf - 1]]
        reaching = self.lesions if leaf is None else self._by_leaf[leaf]
        lesions = [lesion for lesion in reaching if class_name in (None, lesion.region.class_name)]
        parts = [lesion.region if leaf is None else lesion.parts[leaf] for lesion in lesions]
        return leaves, parts, sum(leaf in (None, lesion.leaf) for lesion in lesions)

    def without(self, numbers: Collection[int]) -> "Measurement":
        """With those leaves, and what lies on them, left out."""
        if not numbers:
            return self
        leaves = [leaf for number, leaf in enumerate(self.leaves, 1) if number not in numbers]
        lesions = [own for own in place([own.region for own in self.lesions], leaves) if own.leaf]
        return replace(self, leaves=leaves, lesions=lesions)

    @cached_property
    def _by_leaf(self) -> dict[int, list[Lesion]]:
        by_leaf = defaultdict(list)
        for lesion in self.lesions:
            for leaf in lesion.parts:
                by_leaf[leaf].append(lesion)
        return by_leaf


def measure(regions: Regions, lesion_classes: Collection[str], zoom: Zoom = NO_ZOOM) -> Measurement:
    """Lesions are clipped to the leaves. Only where leaves are unknown are they all kept, and without a severity."""
    found = regions.of(lesion_classes)
    if LEAF not in regions.class_names:
        return Measurement([], [Lesion(region, None) for region in found], zoom, False, regions.areas_known)
    leaves = reading_order(regions.of([LEAF]))
    on_leaves = [lesion for lesion in place(found, leaves) if lesion.leaf]
    return Measurement(leaves, on_leaves, zoom, areas_known=regions.areas_known)


def place(regions: list[Region], leaves: list[Region]) -> Iterator[Lesion]:
    """Find each region's leaf, and clip it to the leaves. One that is on no leaf comes back as it was."""
    corners, own = (
        np.array([(*r.box[:2], r.box.right, r.box.bottom) for r in rs]).reshape(-1, 4) for rs in (leaves, regions)
    )
    reaches = ((corners[:, :2] < own[:, None, 2:]) & (corners[:, 2:] > own[:, None, :2])).all(2)
    for region, reached in zip(regions, np.asarray(reaches), strict=True):
        box, near = region.box, reached.nonzero()[0].tolist()
        if not region.area_px:  # found as a box and never outlined, so the box says where it lies
            shares = {index + 1: int(union([leaves[index]], box).sum()) for index in near}
            main = max(filter(shares.get, shares), key=shares.__getitem__, default=None)
            yield Lesion(region, main, {main: region} if main else {})
            continue
        parts = {index + 1: part for index in near if (part := _clipped(region, [leaves[index]]))}
        main = max(parts, key=lambda leaf: parts[leaf].area_px, default=None)
        whole = parts[main] if main and len(parts) == 1 else _clipped(region, list(parts.values()))
        yield Lesion(whole or region, main, parts)


def reading_order(leaves: list[Region]) -> list[Region]:
    """Row by row, from left to right. A row goes on while leaves start above the middle of its first."""
    rows: list[list[Region]] = []
    for leaf in sorted(leaves, key=lambda leaf: leaf.box.y):
        if not rows or leaf.box.y > rows[-1][0].box.y + 0.6 * rows[-1][0].box.height:
            rows.append([])
        rows[-1].append(leaf)
    return [leaf for row in rows for leaf in sorted(row, key=lambda leaf: leaf.box.x)]


def _clipped(region: Region, leaves: list[Region]) -> Region | None:
    inside = region.pixels & union(leaves, region.box)
    if np.count_nonzero(inside) == region.area_px:
        return region
    return Region.from_mask(region.class_name, inside, region.box.x, region.box.y, region.score)


def _union_px(regions: list[Region]) -> int:
    if len(regions) < 2:
        return sum(region.area_px for region in regions)
    return int(np.count_nonzero(union(regions, Box.around(region.box for region in regions))))
