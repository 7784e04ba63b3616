"""The size and shape of one lesion."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from lesionkit.geometry import outlines
from lesionkit.regions import NO_ZOOM, Region, Zoom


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
    _, sides, _ = cv2.minAreaRect(np.concatenate(rings))
    # Following every step of the pixel grid would make a circle's perimeter 27% too long.
    perimeter_px = sum(float(shapely.length(shapely.simplify(shapely.linearrings(ring), 1.4))) for ring in rings)
    moments = cv2.moments(region.pixels.view(np.uint8))
    centre_x = across * (region.box.x + moments["m10"] / moments["m00"] + 0.5)
    centre_y = down * (region.box.y + moments["m01"] / moments["m00"] + 0.5)
    lengths_px = across * max(sides), across * min(sides), across * perimeter_px
    return Shape(zoom.area_px(region.area_px), *lengths_px, centre_x, centre_y)
