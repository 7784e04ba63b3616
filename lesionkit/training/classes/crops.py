"""A classifier's training pictures: whole photos, augmented, with rare classes shown as often as common ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.classify.classifier import squared
from lesionkit.data.photos import Photo
from lesionkit.errors import needing_photo
from lesionkit.geometry import resize
from lesionkit.regions import Pixels, Size
from lesionkit.training.data.colours import Recolourer
from lesionkit.training.data.crops import Variety, crop_matrix
from lesionkit.training.data.examples import decoded, encoded

STORED_ZOOM = 1.25
MIN_ZOOM, MAX_ZOOM = 0.9, 1.35  # closer crops would often miss the only lesion


@dataclass(frozen=True)
class Sample:
    pixels: Callable[[], Pixels]  # a square of any size
    label: int
    weight: float = 1

    @classmethod
    def of_photo(cls, photo: Photo, side_px: int, label: int, weight: float) -> "Sample":
        """The photo is read when it is first needed, and then held as a small JPEG."""

        @cache
        def jpeg() -> bytes:
            with needing_photo(photo.name):
                return encoded(squared(photo, round(STORED_ZOOM * side_px)))

        return cls(lambda: decoded(jpeg()), label, weight)

    @classmethod
    def of_pixels(cls, pixels: Pixels, label: int, weight: float) -> "Sample":
        return cls(partial(decoded, encoded(pixels)), label, weight)


class ClassCropper:
    """Crop `number` depends on the seed and that number alone, so runs repeat and resume exactly."""

    def __init__(self, samples: Sequence[Sample], side_px: int, seed: int, variety: Variety) -> None:
        self._samples, self._side_px, self._seed, self._variety = samples, side_px, seed, variety
        weights = np.cumsum([sample.weight for sample in samples])
        self._cumulative_weights = weights / weights[-1]
        self._recoloured = Recolourer(variety.colour, [sample.pixels for sample in samples] if variety.pca else [])

    def __call__(self, number: int) -> tuple[Pixels, NDArray[np.int64]]:
        random = np.random.default_rng([self._seed, number])
        sample = self._samples[int(np.searchsorted(self._cumulative_weights, random.random()))]
        return self.varied(sample, random), np.array(sample.label, np.int64)

    def varied(self, sample: Sample, random: np.random.Generator) -> Pixels:
        pixels, square = sample.pixels(), Size(self._side_px, self._side_px)
        if not self._variety.turns:
            return self._recoloured(random, resize(pixels, square))
        if len(pixels) > 1.5 * self._side_px:  # warping alone would alias
            pixels = resize(pixels, square.times(STORED_ZOOM))
        limits = max(MIN_ZOOM, self._variety.min_zoom), min(MAX_ZOOM, self._variety.max_zoom)
        zoom = math.exp(random.uniform(*np.log(limits)))
        centre = len(pixels) * (0.5 + (0.04 + max(0, 1 - 1 / zoom) / 2) * random.uniform(-1, 1, 2))
        matrix = crop_matrix(random, zoom * self._side_px / len(pixels), centre, self._side_px, turns=True)
        warped = cv2.warpAffine(pixels, matrix, square, borderMode=cv2.BORDER_REFLECT)
        return self._recoloured(random, np.asarray(warped, np.uint8))
