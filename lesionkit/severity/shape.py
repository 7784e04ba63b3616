"""The size and shape of one lesion."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from lesionkit.geometry import outlines
from lesionkit.regions import Region


@dataclass(frozen=True)
class Shape:
    area_px: int
    length_px: float  # the sides of the smallest rectangle round it, at any angle
    breadth_px: float
    perimeter_px: float
    centre_x: float
    centre_y: float


def shape_of(region: Region) -> Shape:
    rings, _ = outlines(region)
    _, sides, _ = cv2.minAreaRect(np.concatenate(rings))
    # Following every step of the pixel grid would make a circle's perimeter 27% too long.
    perimeter_px = sum(shapely.simplify(shapely.linearrings(ring), 1.4).length for ring in rings)
    moments = cv2.moments(region.pixels.view(np.uint8))
    centre_x = region.box.x + moments["m10"] / moments["m00"] + 0.5
    centre_y = region.box.y + moments["m01"] / moments["m00"] + 0.5
    return Shape(region.area_px, max(sides), min(sides), float(perimeter_px), centre_x, centre_y)
