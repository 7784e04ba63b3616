"""Training photos, held in memory: compressed, and no larger than the crops need."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from lesionkit.data.photos import Photo
from lesionkit.geometry import rescale, resize
from lesionkit.models.card import Design
from lesionkit.regions import Pixels, Regions
from lesionkit.roles import LEAF
from lesionkit.segment.passes import leaf_scale

MAX_ZOOM = 1.4
MAX_EXAMPLE_PX = 4_000_000


@dataclass(frozen=True)
class Example:
    jpeg: bytes
    regions: Regions  # in the model's class names, on the stored pixels

    @classmethod
    def of(cls, photo: Photo, regions: Regions, design: Design) -> "Example":
        size = regions.size
        scale = min(1, MAX_ZOOM * close_scale(regions, design), (MAX_EXAMPLE_PX / size.area_px) ** 0.5)
        size = size.times(scale)
        settings = [
            cv2.IMWRITE_JPEG_QUALITY,
            96,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
        ]
        _, jpeg = cv2.imencode(".jpg", resize(photo.read(size.area_px), size)[..., ::-1], settings)
        return cls(jpeg.tobytes(), rescale(regions, size))

    def pixels(self) -> Pixels:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)


def close_scale(regions: Regions, design: Design) -> float:
    """The scale at which the model will look for lesions in this photo."""
    if design.photo_span_px:
        return design.photo_span_px / math.sqrt(regions.size.area_px)
    return leaf_scale(regions.size, max((leaf.area_px for leaf in regions.of([LEAF])), default=None), design)
