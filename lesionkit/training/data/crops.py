"""Augmented crops, at the two scales that prediction uses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.geometry import resize
from lesionkit.models.card import Card
from lesionkit.regions import Box, Pixels, Regions, Size, union
from lesionkit.roles import LEAF
from lesionkit.segment.passes import overview_scale
from lesionkit.segment.unet import OUTPUT_STRIDE
from lesionkit.training.config import Config
from lesionkit.training.data.colours import Recolourer
from lesionkit.training.data.examples import MAX_ZOOM, Example, close_scale

# The pixels; each class's cover at the network's output size; and whether each class is known in the photo.
Crop = tuple[Pixels, NDArray[np.float32], NDArray[np.bool_]]


@dataclass(frozen=True)
class Variety:
    """How far crops stray from what prediction will see."""

    overview_share: float
    min_zoom: float
    max_zoom: float
    colour: float
    turns: bool = True
    pca: bool = False


WIDE = Variety(overview_share=0.3, min_zoom=0.65, max_zoom=MAX_ZOOM, colour=1)
# In adapting, a faint shade may be the very symptom, and there is no time to learn more than the user's photos.
NARROW = Variety(overview_share=0.15, min_zoom=0.9, max_zoom=1.1, colour=0.3)


def variety_for(config: Config) -> Variety:
    variety = replace(NARROW if config.augmentation == "narrow" else WIDE, pca="pca" in config.augment)
    if "position" not in config.augment:
        variety = replace(variety, min_zoom=1, max_zoom=1, turns=False)
    return variety if "colour" in config.augment else replace(variety, colour=0)


class Cropper:
    """Crop `number` depends on the seed and that number alone, so runs repeat and resume exactly."""

    def __init__(
        self,
        examples: Sequence[Example],
        weights: Sequence[float],
        card: Card,
        crop_px: int,
        seed: int,
        variety: Variety,
    ) -> None:
        self._examples, self._card, self._crop_px, self._seed, self._variety = examples, card, crop_px, seed, variety
        self._cumulative_weights = np.cumsum(weights) / sum(weights)
        self._recoloured = Recolourer(variety.colour, [own.pixels for own in examples] if variety.pca else [])

    def __call__(self, number: int) -> Crop:
        random = np.random.default_rng([self._seed, number])
        (pixels, regions, scale, centre), class_names = self._source(random), self._card.class_names
        planes = [union(regions.of([name]), regions.frame).view(np.uint8) * np.uint8(255) for name in class_names]
        if scale < 0.7:  # warping alone would alias
            size = regions.size.times(scale)
            pixels, planes = resize(pixels, size), [resize(plane, size) for plane in planes]
            scale, centre = 1.0, centre * scale
        matrix = self._matrix(random, scale, centre)
        crop, output = Size(self._crop_px, self._crop_px), Size(*[self._crop_px // OUTPUT_STRIDE] * 2)

        def warped(image: NDArray[Any]) -> NDArray[Any]:
            return cv2.warpAffine(image, matrix, crop, borderMode=cv2.BORDER_REFLECT)

        cover = (np.stack([resize(warped(plane), output) for plane in planes]) / 255).astype(np.float32)
        known = np.array([name in regions.class_names for name in class_names])
        return self._recoloured(random, warped(pixels)), cover, known

    def _source(self, random: np.random.Generator) -> tuple[Pixels, Regions, float, NDArray[np.float64]]:
        """A photo or a part of it, and the crop's scale and centre there."""
        example = self._examples[int(np.searchsorted(self._cumulative_weights, random.random()))]
        scale, centre = self._view(random, example.regions)
        if not example.detail or scale < 0.7:
            return example.pixels(), example.regions, scale, centre
        sharp = example.detail.regions
        factor = sharp.size.width / example.regions.size.width
        scale, centre = scale / factor, centre * factor
        window = (
            Box(int(centre[0]), int(centre[1]), 1, 1).grown(round(0.8 * self._crop_px / scale)).overlap(sharp.frame)
        )
        return *example.detail.within(window), scale, centre - window[:2]

    def _view(self, random: np.random.Generator, regions: Regions) -> tuple[float, NDArray[np.float64]]:
        """A scale, and a centre that keeps the crop inside the photo as far as it can."""
        size, variety = np.array(regions.size), self._variety
        centre = random.uniform(0, size)
        if self._card.roles.leaf and random.random() < variety.overview_share:
            scale = overview_scale(regions.size, self._card.design) * random.uniform(0.9, 1.3)
        else:
            zoom = math.exp(random.uniform(math.log(variety.min_zoom), math.log(variety.max_zoom)))
            scale = close_scale(regions, self._card.design) * zoom
            subjects = regions.of([LEAF] if random.random() < 0.7 else self._card.roles.non_leaf)
            if subjects:
                box = subjects[random.integers(len(subjects))].box
                centre = (
                    box[:2]
                    + random.uniform(0.15, 0.85, 2) * box.size
                    + random.normal(0, 0.12 * self._crop_px / scale, 2)
                )
        reach = np.minimum(self._crop_px / scale, size) / 2
        return scale, centre.clip(reach, size - reach)

    def _matrix(self, random: np.random.Generator, scale: float, centre: NDArray[np.float64]) -> NDArray[np.float64]:
        return crop_matrix(random, scale, centre, self._crop_px, self._variety.turns)


def crop_matrix(
    random: np.random.Generator, scale: float, centre: NDArray[np.float64], crop_px: int, turns: bool
) -> NDArray[np.float64]:
    """From a picture to a crop of it round `centre`, which may be turned, mirrored and a little stretched."""
    linear = scale * np.eye(2)
    if turns:
        angle = math.pi / 2 * (random.uniform(0, 4) if random.random() < 0.3 else random.integers(4))
        stretch = math.exp(random.uniform(-0.1, 0.1))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn @ np.diag([scale * stretch * random.choice([-1, 1]), scale / stretch])
    return np.column_stack([linear, (crop_px - 1) / 2 - linear @ (centre - 0.5)])
