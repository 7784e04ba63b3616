"""Laying leaves on a background, and keeping their exact masks."""

import numpy as np

from datasets.drawing.leaves import Cutout
from datasets.drawing.textures import Random, blend, blur
from lesionkit.geometry import connected_regions
from lesionkit.regions import Box, Region, Regions, Size, union


class Scene:
    def __init__(self, background: np.ndarray) -> None:
        self.pixels = background.astype(np.float32)
        self.frame = Box(0, 0, *Size.of(background))
        self.leaf = np.zeros(background.shape[:2], bool)
        self.lesion = self.leaf.copy()

    def place(self, random: Random, cutout: Cutout, centre_x: float, centre_y: float, shadow: float) -> None:
        """Lay a leaf down. `shadow` runs from 0, none, to 1, black."""
        size = Size.of(cutout.leaf)
        box = Box(round(centre_x - size.width / 2), round(centre_y - size.height / 2), *size)
        if shadow:
            across, down = random.normal(0, 0.05 * np.sqrt(size.area_px), 2).astype(int).tolist()
            cast = union([Region("shadow", Box(box.x + across, box.y + down, *size), cutout.leaf)], self.frame)
            self.pixels *= 1 - shadow * blur(cast & ~self.leaf, random.uniform(0.8, 7))[..., None]
        seen = box.overlap(self.frame)
        there, here = seen.slices, seen.within(box).slices
        leaf = cutout.leaf[here]
        self.pixels[there] = blend(self.pixels[there], cutout.pixels[here], blur(leaf, 0.6))
        self.leaf[there] |= leaf
        self.lesion[there] = np.where(leaf, cutout.lesion[here], self.lesion[there])

    def photo(self) -> np.ndarray:
        return self.pixels.clip(0, 255).round().astype(np.uint8)

    def regions(self) -> Regions:
        found = [*connected_regions("leaf", self.leaf, 30), *connected_regions("lesion", self.lesion, 4)]
        return Regions(self.frame.size, ("leaf", "lesion"), tuple(found))
