"""Painted disease. A pattern gives each pixel a depth, positive inside a lesion; a palette colours that depth."""

import cv2
import numpy as np

from datasets.drawing.leaves import Cutout
from datasets.drawing.textures import Random, blend, blur, log_uniform, near, noise, pick
from lesionkit.regions import Size

YELLOW, GOLD, ORANGE, RUST = (205, 190, 55), (222, 172, 40), (205, 130, 40), (150, 78, 32)
BROWN, DARK, TAN, GREY, WHITE = (112, 76, 44), (56, 40, 30), (186, 156, 108), (140, 128, 112), (218, 214, 196)
SOOT, PURPLE = (50, 46, 36), (92, 46, 52)

# From a lesion's edge to its core.
SPOT_PALETTES = [
    (BROWN, DARK, DARK), (DARK, BROWN, TAN), (RUST, BROWN, GREY), (YELLOW, BROWN, DARK), (GOLD, RUST, BROWN),
    (ORANGE, RUST, RUST), (BROWN, TAN, WHITE), (YELLOW, GOLD, ORANGE), (TAN, TAN, WHITE), (BROWN, BROWN, BROWN),
]  # fmt: skip
HALOED_PALETTES = [(YELLOW, YELLOW, BROWN), (YELLOW, GOLD, DARK), (GOLD, TAN, BROWN), (YELLOW, SOOT, SOOT)]
DARK_PALETTES = [(SOOT, SOOT, SOOT), (SOOT, GREY, SOOT), (PURPLE, PURPLE, GREY), (PURPLE, DARK, DARK)]
DEAD_PALETTES = [
    (YELLOW, BROWN, BROWN), (BROWN, TAN, TAN), (DARK, BROWN, GREY), (GOLD, TAN, BROWN), (BROWN, BROWN, DARK),
    (RUST, BROWN, TAN), (GREY, BROWN, DARK),
]  # fmt: skip
YELLOWING_PALETTES = [(GOLD, GOLD, GOLD), (YELLOW, GOLD, ORANGE), (GOLD, GOLD, RUST), (GOLD, ORANGE, BROWN)]
FLECK_PALETTES = [(TAN, TAN, TAN), (TAN, TAN, WHITE), (RUST, RUST, BROWN), (TAN, GOLD, ORANGE)]


def spots(
    random: Random, cutout: Cutout, count: int | None = None, stretch: float = 1, palettes: list = SPOT_PALETTES
) -> Cutout:
    size, span_px = Size.of(cutout.leaf), np.sqrt(cutout.leaf.sum())
    count = count or round(log_uniform(random, 2, 150))
    typical_px = max(1.5, span_px * log_uniform(random, 0.02, 0.2) / count**0.4)
    depth = np.full(size[::-1], -2, np.float32)
    for y, x in random.choice(np.argwhere(cutout.leaf[::2, ::2]) * 2, count):
        radius_px = max(1.5, typical_px * random.lognormal(0, 0.35))
        reach = int(2.5 * radius_px * stretch) + 1
        rows, columns = slice(max(0, y - reach), y + reach), slice(max(0, x - reach), x + reach)
        down, across = np.arange(size.height)[rows, None] - y, np.arange(size.width)[columns] - x
        depth[rows, columns] = np.maximum(depth[rows, columns], 1 - np.hypot(across, down / stretch) / radius_px)
    depth += random.uniform(0.06, 0.2) * noise(random, size, typical_px, 3).clip(-2, 2)
    return _paint(random, cutout, depth, pick(random, palettes), random.uniform(0.12, 0.45))


def blight(random: Random, cutout: Cutout, share: float | None = None) -> Cutout:
    """Large dead patches, which favour the margin."""
    size, span_px = Size.of(cutout.leaf), np.sqrt(cutout.leaf.sum())
    inland = cv2.distanceTransform(np.pad(cutout.leaf, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    field = noise(random, size, span_px * random.uniform(0.2, 0.7), 4) - random.uniform(0, 3) * inland / inland.max()
    depth = _covering(field, cutout, share or log_uniform(random, 0.03, 0.85))
    return _paint(random, cutout, depth, pick(random, DEAD_PALETTES), random.uniform(0.05, 0.25))


def yellowing(random: Random, cutout: Cutout, share: float | None = None) -> Cutout:
    """Soft-edged mottling, often with pustules in it."""
    size, span_px = Size.of(cutout.leaf), np.sqrt(cutout.leaf.sum())
    field = noise(random, size, span_px * log_uniform(random, 0.015, 0.1), 3)
    field += random.uniform(0.2, 1) * noise(random, size, span_px / 3)
    depth = _covering(field, cutout, share or random.uniform(0.03, 0.9)) / 2
    # Tissue that is only turning, and still more green than yellow, is not yet lesion.
    turning = paled(random, cutout, (1 + depth / random.uniform(0.15, 0.8)).clip(0, 1))
    yellowed = _paint(random, turning, depth, pick(random, YELLOWING_PALETTES), random.uniform(0.15, 0.4))
    if random.random() < 0.3:
        return yellowed
    pustules = noise(random, size, span_px * log_uniform(random, 0.006, 0.025), 2) + depth.clip(-1, 0.5)
    return _paint(random, yellowed, pustules - random.uniform(1.2, 2.2), (RUST, BROWN, DARK), 0.4)


def bronzing(random: Random, cutout: Cutout) -> Cutout:
    """Faint fading to straw or ochre, grainy or smooth. It is lesion once it is more red than green."""
    size, span_px = Size.of(cutout.leaf), np.sqrt(cutout.leaf.sum())
    field = noise(random, size, span_px * log_uniform(random, 0.006, 0.1), 2)
    field += random.uniform(0.4, 2.5) * noise(random, size, span_px / 2.5, 2)
    depth = _covering(field, cutout, random.uniform(0.02, 0.9))
    red_to_green = np.clip(1 + depth * random.uniform(0.03, 0.12), 0.88, 1.28)
    green = cutout.pixels[..., 1] * (1 + random.uniform(0, 0.06) * depth.clip(-1, 2))
    straw = np.dstack([green * red_to_green, green, green * random.uniform(0.35, 0.62)])
    faded = Cutout(blend(cutout.pixels, straw, 1 + depth / 1.5), cutout.leaf, cutout.lesion | (depth > 0) & cutout.leaf)
    specks = noise(random, size, span_px * log_uniform(random, 0.005, 0.012)) + 0.4 * depth.clip(-3, 1)
    return _paint(random, faded, specks - random.uniform(1.7, 3), (TAN, RUST, BROWN), 0.6)


def paled(random: Random, cutout: Cutout, strength: np.ndarray) -> Cutout:
    """Shift healthy tissue towards yellow-green, leaving its labels as they are."""
    green = cutout.pixels[..., 1:2] * random.uniform(1, 1.3)
    pale = green * np.array([random.uniform(0.85, 0.97), 1, random.uniform(0.25, 0.55)], np.float32)
    return Cutout(blend(cutout.pixels, pale, strength * blur(~cutout.lesion, 1)), cutout.leaf, cutout.lesion)


def flecks(random: Random, cutout: Cutout) -> Cutout:
    """Fine speckle in drifts, as from young rusts and sucking insects."""
    size, span_px = Size.of(cutout.leaf), np.sqrt(cutout.leaf.sum())
    field = noise(random, size, span_px * log_uniform(random, 0.008, 0.03), 2) + noise(random, size, span_px / 4) * 0.7
    depth = _covering(field, cutout, log_uniform(random, 0.01, 0.4))
    return _paint(random, cutout, depth, pick(random, FLECK_PALETTES), random.uniform(0.4, 0.9))


def _covering(field: np.ndarray, cutout: Cutout, share: float) -> np.ndarray:
    """Shift a field so that it is positive over that share of the leaf."""
    return field - np.quantile(field[cutout.leaf][::7], 1 - share) + (share >= 1)


def _paint(random: Random, cutout: Cutout, depth: np.ndarray, palette: tuple, softness: float) -> Cutout:
    size = Size.of(depth)
    colours = np.array([near(random, colour) for colour in palette])
    ramp = np.stack([np.interp(np.arange(256), [15, 85, 190], channel) for channel in colours.T], 1).astype("f4")
    painted = ramp[(255 * (depth + 0.08 * noise(random, size, 4, 2)).clip(0, 1)).astype(np.uint8)]
    # The leaf's own veins and shading show through.
    brightness = cutout.pixels[..., 1].clip(0) + 10
    texture = (brightness / blur(brightness, 8)) ** 0.8 * (brightness / brightness[cutout.leaf].mean()) ** 0.25
    painted *= (texture + random.uniform(0.01, 0.07) * noise(random, size, random.uniform(2, 7), 2))[..., None]
    pixels = blend(cutout.pixels, painted, (0.5 + depth / softness).clip(0, random.uniform(0.8, 1)))
    return Cutout(pixels, cutout.leaf, cutout.lesion | ((depth > 0) & cutout.leaf))
