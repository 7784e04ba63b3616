"""Showing a classifier one leaf of a photo, much as a photo of that leaf alone would look."""

import cv2
import numpy as np

from lesionkit.geometry import resize
from lesionkit.regions import Box, Mask, Pixels, Region, Size, union

MARGIN_SHARE = 0.15  # of the leaf's longer side, all round
RIM_SHARE = 0.02  # of the picture's side; an outline is never exact, and a leaf's rim is often what is diseased
MAX_READ_PX = 32_000_000
GREY = (124, 116, 104)


def window_for(leaf: Region, size: Size) -> Box:
    """A square round the leaf, moved or cut to stay within the photo."""
    box, side = leaf.box, round(max(leaf.box.size) * (1 + 2 * MARGIN_SHARE))
    width, height = min(side, size.width), min(side, size.height)
    x = np.clip(box.x + (box.width - width) // 2, 0, size.width - width)
    y = np.clip(box.y + (box.height - height) // 2, 0, size.height - height)
    return Box(int(x), int(y), width, height)


def needed_area_px(leaves: list[Region], size: Size, side_px: int) -> float:
    """How large the photo must be read for the smallest leaf to fill the network's square."""
    return min(MAX_READ_PX, size.area_px * (side_px / min(min(window_for(leaf, size).size) for leaf in leaves)) ** 2)


def framed(pixels: Pixels, leaf: Region, leaves: list[Region], size: Size, square: Size) -> Pixels:
    """The other leaves are painted over in the background's colour, or their disease would be named."""
    window = window_for(leaf, size)
    picture = resize(pixels[window.rescaled(size, Size.of(pixels)).slices], square)
    own, others = (cover(part, window, square) for part in ([leaf], [other for other in leaves if other is not leaf]))
    background = picture[~(own | others)]
    colour = np.median(background, axis=0) if background.size else GREY
    return np.where((with_rim(others) & ~own)[..., None], colour, picture).astype(np.uint8)


def cover(leaves: list[Region], window: Box, square: Size) -> Mask:
    return resize(union(leaves, window).view(np.uint8) * np.uint8(255), square) > 127


def with_rim(mask: Mask) -> Mask:
    side_px = 2 * round(RIM_SHARE * len(mask)) + 1
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side_px, side_px))) > 0
