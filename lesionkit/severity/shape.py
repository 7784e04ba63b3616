"""The size and shape of one lesion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.geometry import outlines
from lesionkit.regions import NO_ZOOM, Region, Zoom

MAX_STEP_PX = 1.4


@dataclass(frozen=True)
class Shape:
    area_px: int
    length_px: float  # the sides of the smallest rectangle round it, at any angle
    breadth_px: float
    perimeter_px: float
    centre_x: float
    centre_y: float


def shape_of(region: Region, zoom: Zoom = NO_ZOOM) -> Shape:
    rings, _ = outlines(region)
    across, down = zoom.factors
    moments = cv2.moments(region.pixels.view(np.uint8))
    centre_x = across * (region.box.x + moments["m10"] / moments["m00"] + 0.5)
    centre_y = down * (region.box.y + moments["m01"] / moments["m00"] + 0.5)
    length_px, breadth_px, perimeter_px = (across * length for length in lengths_of(rings, smoothed(rings)))
    return Shape(zoom.area_px(region.area_px), length_px, breadth_px, perimeter_px, centre_x, centre_y)


def smoothed(rings: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Following every step of the pixel grid would make a circle's perimeter 27% too long."""
    return [own if len(own := cv2.approxPolyDP(ring, MAX_STEP_PX, True)[:, 0]) > 3 else ring for ring in rings]


def lengths_of(rings: Sequence[NDArray[Any]], smooth: Sequence[NDArray[Any]]) -> tuple[float, float, float]:
    """Length, breadth and perimeter."""
    _, sides, _ = cv2.minAreaRect(np.concatenate(rings).astype(np.float32))
    return max(sides), min(sides), sum(cv2.arcLength(ring.astype(np.float32), True) for ring in smooth)
