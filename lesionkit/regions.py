"""The value in the middle: what every model and label file says about a photo."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]  # (height, width)
Pixels = NDArray[np.uint8]  # (height, width, 3), RGB


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: NDArray[np.generic]) -> "Size":
        return cls(image.shape[1], image.shape[0])

    @property
    def area_px(self) -> int:
        return self.width * self.height

    def swapped(self) -> "Size":
        return Size(self.height, self.width)

    def times(self, factor: float) -> "Size":
        return Size(max(1, round(self.width * factor)), max(1, round(self.height * factor)))


class Box(NamedTuple):
    """Whole pixels, counted from the top left corner of the upright photo."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> "Box":
        return cls(left, top, max(0, right - left), max(0, bottom - top))

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*((b.x, b.y, b.right, b.bottom) for b in boxes), strict=True)
        return cls.between(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.bottom), slice(self.x, self.right)

    def within(self, outer: "Box") -> "Box":
        """The same box, counted from the corner of `outer`."""
        return Box(self.x - outer.x, self.y - outer.y, self.width, self.height)

    def overlap(self, other: "Box") -> "Box":
        left, top = max(self.x, other.x), max(self.y, other.y)
        return Box.between(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def holds(self, inner: "Box") -> bool:
        return self.x <= inner.x and self.y <= inner.y and inner.right <= self.right and inner.bottom <= self.bottom

    def grown(self, margin_px: int) -> "Box":
        return Box.between(self.x - margin_px, self.y - margin_px, self.right + margin_px, self.bottom + margin_px)

    def rescaled(self, old: Size, new: Size) -> "Box":
        """Where the box lies once its photo has gone from the old size to the new. It keeps a pixel at least."""
        if old == new:
            return self
        across, down = Zoom(old, new).factors
        left, top = min(round(self.x * across), new.width - 1), min(round(self.y * down), new.height - 1)
        return Box(left, top, max(1, round(self.right * across) - left), max(1, round(self.bottom * down) - top))


class Zoom(NamedTuple):
    """From a reduced copy of a photo to its full size. Measuring the copy and zooming the figures saves much time."""

    reduced: Size
    full: Size

    def area_px(self, reduced_px: int) -> int:
        return round(reduced_px * self.full.area_px / self.reduced.area_px)

    @property
    def factors(self) -> tuple[float, float]:
        return self.full.width / self.reduced.width, self.full.height / self.reduced.height


NO_ZOOM = Zoom(Size(1, 1), Size(1, 1))


@dataclass(frozen=True, eq=False)
class Region:
    """One leaf, lesion or other object. Its mask is cropped to its box; a box-only region has none."""

    class_name: str
    box: Box
    mask: Mask | None = None
    score: float | None = None

    def __post_init__(self) -> None:
        if self.mask is not None and (self.mask.dtype != bool or Size.of(self.mask) != self.box.size):
            raise ValueError(f"A region's mask must be boolean and of its box's size, {self.box.size}.")

    @classmethod
    def from_mask(
        cls, class_name: str, mask: Mask, x: int = 0, y: int = 0, score: float | None = None
    ) -> "Region | None":
        """Crop a mask whose corner lies at x, y. An empty mask gives None."""
        [rows], [columns] = np.nonzero(mask.any(axis=1)), np.nonzero(mask.any(axis=0))
        if not rows.size:
            return None
        tight = Box.between(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)
        return cls(class_name, Box(x + tight.x, y + tight.y, *tight.size), mask[tight.slices].copy(), score)

    @property
    def pixels(self) -> Mask:
        """The mask, for code that measures: a box is never an area."""
        if self.mask is None:
            raise ValueError(f"This '{self.class_name}' is only a box, so it has no pixels.")
        return self.mask

    @cached_property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def is_outlined(self) -> bool:
        return self.mask is not None and self.area_px > 0

    def covers(self, x: int, y: int) -> bool:
        return self.box.holds(Box(x, y, 1, 1)) and bool(self.pixels[y - self.box.y, x - self.box.x])

    def moved(self, across_px: int, down_px: int) -> "Region":
        return replace(self, box=Box(self.box.x + across_px, self.box.y + down_px, *self.box.size))

    def overlap_px(self, other: "Region") -> int:
        shared = self.box.overlap(other.box)
        if not shared.size.area_px:
            return 0
        mine, theirs = self.pixels[shared.within(self.box).slices], other.pixels[shared.within(other.box).slices]
        return int(np.count_nonzero(mine & theirs))


@dataclass(frozen=True, eq=False)
class Regions:
    """A photo's regions. A class that is not among `class_names` is unknown in this photo, not absent."""

    size: Size
    class_names: tuple[str, ...]
    items: tuple[Region, ...] = ()
    areas_known: bool = True  # False where lesions were found as boxes, and too few of them could be outlined

    @property
    def frame(self) -> Box:
        return Box(0, 0, *self.size)

    def of(self, class_names: Collection[str]) -> list[Region]:
        return [region for region in self.items if region.class_name in class_names]


def union(regions: Iterable[Region], window: Box) -> Mask:
    """The pixels of `window` that any of the regions covers."""
    covered = np.zeros((window.height, window.width), bool)
    for region in regions:
        shared = region.box.overlap(window)
        if shared.size.area_px:
            covered[shared.within(window).slices] |= region.pixels[shared.within(region.box).slices]
    return covered
