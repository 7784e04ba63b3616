"""From regions to area, count and severity. Every severity that lesionkit gives comes from here."""

from collections.abc import Collection
from dataclasses import dataclass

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
    leaf: int | None  # counted from 1


@dataclass(frozen=True)
class Measurement:
    leaves: list[Region]  # in reading order
    lesions: list[Lesion]
    zoom: Zoom = NO_ZOOM  # from these regions to the full-size photo
    leaves_known: bool = True

    def amount(self, leaf: int | None = None, class_name: str | None = None) -> Amount:
        """For the whole photo or for one numbered leaf; for all lesions or for one class."""
        leaves = self.leaves if leaf is None else [self.leaves[leaf - 1]]
        lesions = [lesion for lesion in self.lesions if class_name in (None, lesion.region.class_name)]
        if not leaves and self.leaves_known:
            return Amount()
        on_leaves = (_clipped(lesion.region, leaves) if leaves != self.leaves else lesion.region for lesion in lesions)
        count = sum(leaf in (None, lesion.leaf) for lesion in lesions)
        leaf_px, lesion_px = (self.zoom.area_px(_union_px(part)) for part in (leaves, list(filter(None, on_leaves))))
        return Amount(leaf_px or None, lesion_px, count)


def measure(regions: Regions, lesion_classes: Collection[str], zoom: Zoom = NO_ZOOM) -> Measurement:
    """Lesions are clipped to the leaves. Only where leaves are unknown are they all kept, and without a severity."""
    found = regions.of(lesion_classes)
    if LEAF not in regions.class_names:
        return Measurement([], [Lesion(region, None) for region in found], zoom, leaves_known=False)
    leaves = reading_order(regions.of([LEAF]))
    clipped = filter(None, (_clipped(region, leaves) for region in found))
    return Measurement(leaves, [Lesion(region, leaf_number(region, leaves)) for region in clipped], zoom)


def leaf_number(region: Region, leaves: list[Region]) -> int | None:
    """The leaf that holds most of the region, counted from 1."""
    overlaps_px = [region.overlap_px(leaf) for leaf in leaves]
    return overlaps_px.index(max(overlaps_px)) + 1 if any(overlaps_px) else None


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
