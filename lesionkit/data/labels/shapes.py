"""The shapes that labels have, in any format. Each stays packed until it is drawn."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lesionkit.data.labels import raster
from lesionkit.geometry import connected_regions
from lesionkit.regions import Box, Region, Size, union


class Shape:
    """`draw` raises ValueError with the cause if the shape is faulty, and gives nothing if it has no area."""

    __slots__ = ()

    def draw(self, class_name: str, size: Size) -> list[Region]:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Rectangle(Shape):
    """A box, which is never an area."""

    corners: Sequence[float]  # x and y of two opposite ones
    in_shares: bool = False  # of the photo's width and height, and not in pixels

    def draw(self, class_name: str, size: Size) -> list[Region]:
        corners = np.reshape(self.corners, (2, 2)) * (size if self.in_shares else 1)
        if not np.isfinite(corners).all():
            raise ValueError("its box has a corner that is no number")
        start, end = np.sort(corners, axis=0).clip(0, size)
        if (end <= start).any():
            return []
        start = np.minimum(start.round(), np.subtract(size, 1))
        return [Region(class_name, Box.between(*map(int, (*start, *np.maximum(end.round(), start + 1)))))]


@dataclass(frozen=True, slots=True)
class Polygons(Shape):
    parts: Sequence[Sequence[float]]  # each is x, y, x, y...
    in_shares: bool = False

    def draw(self, class_name: str, size: Size) -> list[Region]:
        parts = [(np.reshape(p, (-1, 2)) * size).ravel().tolist() for p in self.parts] if self.in_shares else self.parts
        return _listed(raster.from_polygons(class_name, parts, size))

    def has_nested_parts(self) -> bool:
        """Someone may have meant the inner one as a hole."""
        if not 1 < len(self.parts) <= 20 or any(len(part) % 2 for part in self.parts):
            return False
        rings = [np.clip(part, -1e6, 1e6).astype(np.float32).reshape(-1, 2) for part in self.parts]
        return any(
            all(cv2.pointPolygonTest(outer, point, False) > 0 for point in inner[:: len(inner) // 8 + 1].tolist())
            for outer, inner in permutations(rings, 2)
        )


@dataclass(frozen=True, slots=True)
class Runs(Shape):
    counts: str | Sequence[int] | NDArray[np.int64]
    size: Size
    one_instance: bool = True  # or else one for each connected part

    def draw(self, class_name: str, size: Size) -> list[Region]:
        if self.size != size:
            raise ValueError("its mask is not of the photo's size")
        whole = raster.from_runs(class_name, self.counts, size)
        if self.one_instance or not whole:
            return _listed(whole)
        return [part.moved(*whole.box[:2]) for part in connected_regions(class_name, whole.pixels)]


@dataclass(frozen=True, slots=True)
class Patch(Shape):
    """A small PNG mask, and where its corner lies."""

    png: bytes
    x: int
    y: int

    def draw(self, class_name: str, size: Size) -> list[Region]:
        try:
            with Image.open(io.BytesIO(self.png), formats=["PNG"]) as image:
                box = Box(self.x, self.y, *image.size)
                inside = box.overlap(Box(0, 0, *size))
                mask = np.asarray(image.convert("L"))[inside.within(box).slices] > 0
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError("its mask is not a readable PNG") from error
        return _listed(Region.from_mask(class_name, mask, inside.x, inside.y))


@dataclass(frozen=True, slots=True)
class Group(Shape):
    """Several shapes that have areas, as one instance."""

    shapes: Sequence[Shape]

    def draw(self, class_name: str, size: Size) -> list[Region]:
        parts = [region for shape in self.shapes for region in shape.draw(class_name, size)]
        if len(parts) < 2:
            return parts
        box = Box.around(part.box for part in parts)
        return [Region(class_name, box, union(parts, box))]


@dataclass(frozen=True, slots=True)
class Without(Shape):
    shape: Shape
    hole: Shape

    def draw(self, class_name: str, size: Size) -> list[Region]:
        holes = self.hole.draw(class_name, size)
        cut = ((own.pixels & ~union(holes, own.box), own.box) for own in self.shape.draw(class_name, size))
        return [region for mask, box in cut if (region := Region.from_mask(class_name, mask, box.x, box.y))]


def _listed(region: Region | None) -> list[Region]:
    return [region] if region else []
