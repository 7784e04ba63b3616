"""Training photos, held in memory: compressed, and no larger than the crops need."""

import math
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from lesionkit.data.photos import Photo
from lesionkit.geometry import rescale, resize
from lesionkit.models.card import Design
from lesionkit.regions import Box, Pixels, Regions
from lesionkit.roles import LEAF
from lesionkit.segment.passes import leaf_scale

MAX_ZOOM = 1.4
MAX_EXAMPLE_PX = 4_000_000
PIECE_PX = 512


@dataclass(frozen=True)
class Detail:
    """A large photo at its working scale, in pieces, so that a crop decodes only a few."""

    pieces: dict[Box, bytes]
    regions: Regions

    def within(self, window: Box) -> tuple[Pixels, Regions]:
        pixels = np.empty((window.height, window.width, 3), np.uint8)
        for box, jpeg in self.pieces.items():
            if (shared := box.overlap(window)).size.area_px:
                pixels[shared.within(window).slices] = decoded(jpeg)[shared.within(box).slices]
        near = (own.moved(-window.x, -window.y) for own in self.regions.items if own.box.overlap(window).size.area_px)
        return pixels, replace(self.regions, size=window.size, items=tuple(near))


@dataclass(frozen=True)
class Example:
    jpeg: bytes
    regions: Regions  # in the model's class names, on the stored pixels
    detail: Detail | None = None  # where those are too few
    photo_scale: float = 1  # the network's pixels to one of the photo

    @classmethod
    def of(cls, photo: Photo, regions: Regions, design: Design) -> "Example":
        scale = close_scale(regions, design)
        sharp = regions.size.times(min(1, MAX_ZOOM * scale))
        size = sharp.times(min(1, (MAX_EXAMPLE_PX / sharp.area_px) ** 0.5))
        detail = None
        if sharp != size:
            pixels, frame = resize(photo.read(sharp.area_px), sharp), Box(0, 0, *sharp)
            corners = product(range(0, sharp.width, PIECE_PX), range(0, sharp.height, PIECE_PX))
            boxes = (Box(x, y, PIECE_PX, PIECE_PX).overlap(frame) for x, y in corners)
            detail = Detail({box: encoded(pixels[box.slices]) for box in boxes}, rescale(regions, sharp))
        jpeg = encoded(resize(photo.read(size.area_px), size))
        return cls(jpeg, rescale(regions, size), detail, scale * regions.size.width / photo.size.width)

    def pixels(self) -> Pixels:
        return decoded(self.jpeg)

    def sharpest(self) -> tuple[Pixels, Regions]:
        return self.detail.within(self.detail.regions.frame) if self.detail else (self.pixels(), self.regions)


def encoded(pixels: Pixels) -> bytes:
    settings = [cv2.IMWRITE_JPEG_QUALITY, 96, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", pixels[..., ::-1], settings)[1].tobytes()


def decoded(jpeg: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)


def close_scale(regions: Regions, design: Design) -> float:
    """The scale at which the model will look for lesions in this photo."""
    if design.photo_span_px:
        return design.photo_span_px / math.sqrt(regions.size.area_px)
    return leaf_scale(regions.size, max((leaf.area_px for leaf in regions.of([LEAF])), default=None), design)
