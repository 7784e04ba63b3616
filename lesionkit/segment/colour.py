"""Plain colour checks, for the two things that the network gets wrong: objects that are no leaf, and dead leaves."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.regions import Mask, Pixels, Region
from lesionkit.segment.passes import Look

MIN_PLANT_COLOURED_SHARE = 0.35
MOSTLY_BROWN_SHARE = 0.7


@dataclass(frozen=True)
class Colours:
    """Shares of a leaf's area."""

    plant: float  # anything from green to brown, as against grey or blue
    green: float
    brown: float


def colours_of(leaf: Region, pixels: Pixels) -> Colours:
    step = 1 + math.isqrt(leaf.area_px) // 50
    sample = pixels[leaf.box.slices][::step, ::step][leaf.pixels[::step, ::step]]
    red, green, blue = sample.astype(np.float32).T
    plant = (green > 1.08 * np.minimum(red, blue) + 2) & (blue < 1.1 * green)
    masks = plant, green > np.maximum(red, blue), _is_brown(sample)
    return Colours(*(int(mask.sum()) / max(1, len(sample)) for mask in masks))


def with_dead_leaves(look: Look, class_name: str, leaves: list[Region]) -> Look:
    """On a leaf that is mostly brown, mark the brown as lesion. The network needs green beside it to see it."""
    dead = [leaf for leaf in leaves if colours_of(leaf, look.pixels).brown >= MOSTLY_BROWN_SHARE]
    if not dead:
        return look
    evidence = look.evidence[class_name].copy()
    for leaf in dead:
        smooth = np.asarray(cv2.blur(look.pixels[leaf.box.slices], (5, 5)), np.uint8)
        evidence[leaf.box.slices][leaf.pixels & _is_brown(smooth)] = 255
    return replace(look, evidence=look.evidence | {class_name: evidence})


def _is_brown(colours: NDArray[np.uint8]) -> Mask:
    return (colours[..., 0] > 1.05 * colours[..., 1]) & (colours[..., 0] > colours[..., 2])
