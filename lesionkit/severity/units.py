"""From pixels to millimetres: by a stated scale, or by a marker card, whose scale changes across a tilted photo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.errors import InputError
from lesionkit.geometry import outlines
from lesionkit.regions import Box, Region, Size, union
from lesionkit.severity.shape import lengths_of, smoothed

MM_PER_INCH = 25.4
STRIP_PX = 512  # so that a huge photo needs little memory


def stated_px_per_mm(dpi: float | None, px_per_mm: float | None) -> float | None:
    given = [value for value in (None if dpi is None else dpi / MM_PER_INCH, px_per_mm) if value is not None]
    if len(given) > 1 or not all(0 < value < math.inf for value in given):
        raise InputError("Give either --dpi or --px-per-mm, as a number above 0.")
    return given[0] if given else None


@dataclass(frozen=True)
class Ruler:
    to_mm: NDArray[np.float64]  # a homography from the pixels that the regions are on

    @classmethod
    def even(cls, px_per_mm: float, full: Size, reduced: Size) -> "Ruler":
        return cls(np.diag([*np.divide(full, reduced) / px_per_mm, 1]))

    @classmethod
    def from_shares(cls, to_mm: NDArray[np.float64], reduced: Size) -> "Ruler":
        return cls(to_mm @ np.diag([1 / reduced.width, 1 / reduced.height, 1]))

    def area_mm2(self, regions: Sequence[Region]) -> float:
        """Of their union. Each pixel counts for the area that it covers on the card's plane."""
        if not regions:
            return 0
        box = Box.around(region.box for region in regions)
        covered = union(regions, box)
        if not self.to_mm[2, :2].any():
            return self.pixel_mm2(0, 0) * int(np.count_nonzero(covered))
        total_mm2 = 0.0
        for top in range(0, box.height, STRIP_PX):
            rows, columns = np.nonzero(covered[top : top + STRIP_PX])
            total_mm2 += float(np.sum(self.pixel_mm2(columns + box.x + 0.5, rows + top + box.y + 0.5)))
        return total_mm2

    def pixel_mm2(self, x: float | NDArray[Any], y: float | NDArray[Any]) -> float:
        across, down, constant = self.to_mm[2]
        return np.abs(np.linalg.det(self.to_mm) / (across * x + down * y + constant) ** 3)  # type: ignore[no-any-return]

    def lengths_mm(self, region: Region) -> tuple[float, float, float]:
        """Length, breadth and perimeter."""
        rings = outlines(region)[0]
        flat = (
            [cv2.perspectiveTransform(ring[None].astype(np.float64), self.to_mm)[0] for ring in own]
            for own in (rings, smoothed(rings))
        )
        return lengths_of(*flat)
