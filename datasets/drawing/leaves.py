"""A leaf on its own, and how to draw a healthy one."""

from dataclasses import dataclass

import cv2
import numpy as np

from datasets.drawing.textures import Random, blend, blur, near, noise, pick
from lesionkit.geometry import resize
from lesionkit.regions import Size

GREENS = [(62, 112, 44), (84, 134, 52), (46, 92, 48), (104, 146, 62), (70, 122, 74)]


@dataclass(frozen=True)
class Cutout:
    pixels: np.ndarray
    leaf: np.ndarray
    lesion: np.ndarray

    def resized(self, size: Size) -> "Cutout":
        pixels, *masks = (resize(part.astype(np.float32), size) for part in (self.pixels, self.leaf, self.lesion))
        return Cutout(pixels, *(mask > 0.5 for mask in masks))


def draw_leaf(random: Random, length_px: int, blade: bool = False) -> Cutout:
    """An upright broad leaf with side veins, or a grass blade with parallel ones."""
    size = Size(
        max(12, round(length_px * (random.uniform(0.07, 0.16) if blade else random.uniform(0.45, 0.75)))), length_px
    )
    along = np.linspace(0, 1, size.height, dtype=np.float32)[:, None]  # from the tip to the base
    half_width = np.abs(np.sin(np.pi * along ** random.uniform(0.95, 1.5))) ** (0.45 if blade else 0.85)
    teeth = 0 if blade else pick(random, [0, 0.025, 0.05]) * ((along * random.integers(18, 40)) % 1)
    half_width *= 0.88 - teeth + 0.02 * np.sin(along * random.uniform(8, 25))
    across = np.linspace(-1, 1, size.width, dtype=np.float32) - random.uniform(-0.08, 0.08) * np.sin(5 * along)
    leaf = np.abs(across) < half_width

    ribs = across * 5 if blade else (along + 0.3 * np.abs(across) ** 0.75) * random.uniform(7, 11) + 0.4 * (across > 0)
    ribs = ribs + 0.025 * noise(random, size, length_px / 12)
    side_veins = np.exp(-(((ribs % 1 - 0.5) / (0.12 if blade else 0.03)) ** 2))
    midrib = np.exp(-((across * size.width / (0.8 + along * length_px / 70)) ** 2))
    net = np.exp(-((noise(random, size, max(3, length_px / 55)) / 0.2) ** 2))
    relief = 0.05 * np.sin(2 * np.pi * ribs) + 0.05 * np.tanh(8 * across) + 0.05 * noise(random, size, length_px / 4, 4)
    green = near(random, pick(random, GREENS), 4)
    pixels = green * (1 + relief + 0.02 * noise(random, size, 1.5))[..., None]
    pixels = blend(pixels, green * 1.25 + (28, 24, 10), 0.8 * midrib + 0.4 * side_veins + 0.13 * net)
    return Cutout(blur(pixels, 0.5), leaf, np.zeros_like(leaf))


def turned(cutout: Cutout, degrees: float) -> Cutout:
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    outline = cv2.convexHull(cv2.findNonZero(cutout.leaf.view(np.uint8)))[:, 0] @ matrix[:, :2].T
    matrix[:, 2] = 2 - outline.min(axis=0)
    size = Size(*(np.ptp(outline, axis=0) + 5).astype(int).tolist())
    pixels = cv2.warpAffine(cutout.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    leaf, lesion = (cv2.warpAffine(m.astype(np.float32), matrix, size) > 0.5 for m in (cutout.leaf, cutout.lesion))
    return Cutout(pixels, leaf, lesion)
