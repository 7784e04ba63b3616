"""Plain colour checks, which stand beside the network's opinion."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lesionkit.geometry import connected_regions
from lesionkit.regions import Box, Mask, Pixels, Region, Size, union

MIN_PLANT_COLOURED_SHARE = 0.35
CLEARLY_RED = 0.04  # in redness
LARGE_SHARE_OF_LEAF, MOSTLY_GREEN_SHARE = 0.1, 0.65


@dataclass(frozen=True)
class Colours:
    """Shares of a leaf's area."""

    plant: float  # anything from green to brown, as against grey or blue
    green: float
    discoloured: float  # yellow to brown


def colours_of(leaf: Region, pixels: Pixels) -> Colours:
    step = 1 + math.isqrt(leaf.area_px) // 50
    sample = pixels[leaf.box.slices][::step, ::step][leaf.pixels[::step, ::step]]
    red, green, blue = sample.astype(np.float32).T
    plant = (green > 1.08 * np.minimum(red, blue) + 2) & (blue < 1.1 * green)
    masks = plant, green > np.maximum(red, blue), (redness(sample) > CLEARLY_RED / 2) & (red > blue)
    return Colours(*(int(mask.sum()) / max(1, len(sample)) for mask in masks))


def redness(pixels: Pixels) -> NDArray[np.float32]:
    """Negative for green tissue and positive for yellow, orange or brown, whatever the exposure."""
    red, green = (pixels[..., channel].astype(np.float32) + 8 for channel in (0, 1))
    return np.asarray((red - green) / (red + green), np.float32)


def discolouring(pixels: Pixels, on_leaf: Mask) -> NDArray[np.float32]:
    """From 0 to 1 on the leaf. Redness that the background shares may be the light's, and does not count."""
    reds = redness(pixels)
    ground = reds[::4, ::4][~on_leaf[::4, ::4]]
    cast = max(0, float(np.median(ground))) if ground.size else 0
    return np.asarray(on_leaf * ((reds - cast) / CLEARLY_RED).clip(0, 1), np.float32)


def green_taken_for_lesion(pixels: Pixels, on_leaf: Mask, diseased: Mask) -> Mask:
    """The fresh green within large lesions that are mostly that. Some labels outline the whole of a sick leaf."""
    large = connected_regions("lesion", diseased, LARGE_SHARE_OF_LEAF * max(1, int(on_leaf.sum())))
    if not large:
        return np.zeros_like(diseased)
    fresh = (redness(pixels) < -CLEARLY_RED) & (pixels[..., 1] > 1.45 * pixels[..., 2])  # mildew is paler
    wrong = [lesion for lesion in large if fresh[lesion.box.slices][lesion.pixels].mean() > MOSTLY_GREEN_SHARE]
    return fresh & union(wrong, Box(0, 0, *Size.of(diseased)))
