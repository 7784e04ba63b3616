"""Changing a training crop's colours, as another camera or another day would."""

import math
import threading
from collections.abc import Callable, Sequence

import albumentations
import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.geometry import resize
from lesionkit.regions import Pixels, Size

PCA_PHOTOS, PCA_SAMPLE = 64, Size(48, 48)
PCA_SPREAD = 0.1  # of the photos' own spread along each axis of colour


class Recolourer:
    def __init__(self, strength: float, pca_photos: Sequence[Callable[[], Pixels]]) -> None:
        """`strength` is from 0 to 1. With photos to take its axes from, colours are also shifted by PCA."""
        self._strength, self._thread = strength, threading.local()
        sample = pca_photos[:: len(pca_photos) // (PCA_PHOTOS + 1) + 1]
        self._axes = colour_axes([resize(read(), PCA_SAMPLE) for read in sample]) if sample else None

    def __call__(self, random: np.random.Generator, pixels: Pixels) -> Pixels:
        if self._strength:
            pixels = self._through_a_camera(random, pixels)
        if self._axes is not None:
            pixels = _looked_up(pixels, np.arange(256)[:, None] + self._axes @ random.normal(0, PCA_SPREAD, 3))
        return pixels

    def _through_a_camera(self, random: np.random.Generator, pixels: Pixels) -> Pixels:
        strength = self._strength
        if not hasattr(self._thread, "transform"):
            self._thread.transform = _camera_effects(strength)
        # Exposure, white balance and tone curve in one table. Hue moves little: it is the symptom.
        gains = np.exp(strength * (random.uniform(-0.45, 0.3) + random.normal(0, 0.04, 3)))
        curve = (np.arange(256)[:, None] / 255) ** math.exp(strength * random.normal(0, 0.15))
        self._thread.transform.set_random_seed(int(random.integers(2**31)))
        result: Pixels = self._thread.transform(image=_looked_up(pixels, 255 * curve * gains))["image"]
        return result


def colour_axes(pictures: Sequence[Pixels]) -> NDArray[np.float64]:
    """The principal axes of the pixels' colours, as columns, each as long as the spread along it."""
    variances, axes = np.linalg.eigh(np.cov(np.concatenate([own.reshape(-1, 3) for own in pictures]).T))
    return np.asarray(axes * np.sqrt(variances.clip(0)))


def _looked_up(pixels: Pixels, table: NDArray[np.float64]) -> Pixels:
    return np.asarray(cv2.LUT(pixels, table.clip(0, 255).round().astype(np.uint8)[None]), np.uint8)


def _camera_effects(strength: float) -> albumentations.Compose:
    return albumentations.Compose(
        [
            albumentations.HueSaturationValue(3, 25, 0, p=0.4 * strength),
            albumentations.RandomBrightnessContrast(0.08, 0.2, p=0.3 * strength),
            albumentations.GaussianBlur(sigma_limit=(0.4, 1.3), p=0.12 * strength),
            albumentations.Sharpen(alpha=(0.1, 0.4), lightness=(0.9, 1.0), p=0.1 * strength),
            albumentations.GaussNoise(std_range=(0.005, 0.025), per_channel=False, p=0.1 * strength),
            albumentations.ImageCompression(quality_range=(45, 90), p=0.15 * strength),
        ]
    )
