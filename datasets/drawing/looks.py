"""Ways in which a leaf can look odd and be no sicker. None of them changes its labels."""

from dataclasses import replace

import numpy as np

from datasets.drawing.leaves import Cutout
from datasets.drawing.symptoms import paled
from datasets.drawing.textures import Random, blend, log_uniform, near, noise, pick
from lesionkit.regions import Size

LEAF_COLOURS = [
    (30, 52, 34), (48, 66, 44), (172, 186, 100), (150, 172, 120), (128, 156, 60), (96, 124, 104), (108, 122, 62),
    (160, 174, 80), (72, 88, 50),
]  # fmt: skip


def recoloured(random: Random, leaf: Cutout) -> Cutout:
    """Another crop's green, from very dark to very pale."""
    shading = (leaf.pixels / leaf.pixels[leaf.leaf].mean(axis=0)) ** random.uniform(0.35, 1)
    shading = 0.7 * shading[..., 1:2] + 0.3 * shading
    return replace(leaf, pixels=shading * near(random, pick(random, LEAF_COLOURS), 3))


def with_sheen(random: Random, leaf: Cutout) -> Cutout:
    size = Size.of(leaf.leaf)
    glare = (noise(random, size, max(size) / 4, 2) - 0.3).clip(0, 1) * random.uniform(0.15, 0.5)
    glare *= (leaf.pixels[..., 1] / leaf.pixels[..., 1][leaf.leaf].mean()).clip(0, 1.4) ** 2
    return replace(leaf, pixels=blend(leaf.pixels, near(random, (215, 225, 235), 3), glare))


def wrinkled(random: Random, leaf: Cutout) -> Cutout:
    """A puckered surface under one lamp: dark folds, and sparkle on the ridges."""
    size, span_px = Size.of(leaf.leaf), np.sqrt(leaf.leaf.sum())
    height = np.abs(noise(random, size, span_px * log_uniform(random, 0.03, 0.25), 3))
    slope = height - np.roll(height, (2, 1), (0, 1))
    slope = (slope / slope.std()).clip(-2.5, 2.5)
    pixels = leaf.pixels * (1 + random.uniform(0.04, 0.2) * slope)[..., None]
    sparkle = slope + noise(random, size, random.uniform(1, 3)) * 0.7 + noise(random, size, span_px / 3) * 0.7
    glints = (sparkle - random.uniform(0.8, 2.2)).clip(0, 1.5) * random.uniform(0.1, 0.45)
    return replace(leaf, pixels=blend(pixels, near(random, (215, 225, 210), 3), glints))


def unevenly_pale(random: Random, leaf: Cutout) -> Cutout:
    size = Size.of(leaf.leaf)
    patches = noise(random, size, max(size) * log_uniform(random, 0.05, 0.5), 3)
    return paled(random, leaf, random.uniform(0.1, 0.8) + 0.5 * patches)
