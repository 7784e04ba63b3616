"""Running an instance model, and turning what it gives into regions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lesionkit.detect.stitching import stitched
from lesionkit.parallel import each_part
from lesionkit.regions import Box, Pixels, Region, Size
from lesionkit.tiles import View

MIN_SCORE = 0.05  # networks give nothing weaker
MAX_RIVAL_IOU = 0.6  # boxes of two classes that overlap more than this are one lesion


class Detections(NamedTuple):
    """What every instance network gives for one picture, after its own suppression of duplicates.

    The ONNX file's outputs have these names.
    """

    boxes: NDArray[np.float32]  # (count, 4): left, top, right and bottom, along the picture's pixel edges
    scores: NDArray[np.float32]  # (count,)
    classes: NDArray[np.int64]  # (count,), from 0
    cut_score: NDArray[np.float32]  # (): the best score that anything lost to a limit on numbers could have had, or 0
    masks: NDArray[np.float32] | None = None  # (count, rows, columns): probabilities on a grid that fills each box


InstanceNetwork = Callable[[Pixels], Detections]  # the picture's sides are multiples of 32, unless `fitted`


def fitted(pixels: Pixels, short_px: float, long_px: float) -> Pixels:
    """Resized as detectron2 does it, so that a model that was trained there sees what it saw there."""
    size = Size.of(pixels)
    scale = min(short_px / min(size), long_px / max(size))
    return np.asarray(Image.fromarray(pixels).resize(size.times(scale), Image.Resampling.BILINEAR))


def find_in_tiles(
    network: InstanceNetwork, view: View, pixels: Pixels, class_names: tuple[str, ...], size: Size
) -> tuple[list[Region], float]:
    """The regions on a copy of `size`, the strongest first; and the highest `cut_score` of any tile."""
    seen = Size.of(pixels)

    def find(tile: Box) -> tuple[list[Region], float]:
        found = network(np.ascontiguousarray(pixels[tile.slices]))
        placed = found._replace(boxes=found.boxes.clip(0, tile.size * 2) + np.array(tile[:2] * 2, np.float32))
        return regions_of(placed, class_names, seen, size), float(found.cut_score)

    tiles = view.tiles(seen)
    by_tile, cut_scores = zip(*each_part(find, tiles), strict=True)
    return stitched([tile.rescaled(seen, size) for tile in tiles], by_tile), max(cut_scores)


def regions_of(found: Detections, class_names: tuple[str, ...], seen: Size, size: Size) -> list[Region]:
    """The strongest first. The network saw the photo at the size `seen`, and the regions are on a copy of `size`."""
    boxes = found.boxes.clip(0, seen * 2) * np.tile(np.divide(size, seen), 2)
    regions = []
    for index in np.argsort(-found.scores, kind="stable"):
        name, score, corners = class_names[found.classes[index]], float(found.scores[index]), boxes[index]
        if (corners[2:] <= corners[:2]).any():
            continue
        pasted = None if found.masks is None else paste(name, found.masks[index], corners, score)
        regions.append(pasted or Region(name, _whole_pixels(corners, size), None, score))
    return regions


def paste(class_name: str, grid: NDArray[np.float32], corners: NDArray[np.float64], score: float) -> Region | None:
    """Sample the grid at each pixel's centre. Rounding the box first would add 43% to a lesion 5 pixels across."""
    left, top, right, bottom = corners
    box = Box.between(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
    across, down = grid.shape[1] / (right - left), grid.shape[0] / (bottom - top)
    to_grid = np.array([[across, 0, (box.x + 0.5 - left) * across - 0.5], [0, down, (box.y + 0.5 - top) * down - 0.5]])
    chances = cv2.warpAffine(grid, to_grid, box.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    # A lesion that was found keeps its likeliest pixel at least, so that it is still counted.
    return Region.from_mask(class_name, chances >= min(0.5, chances.max()), box.x, box.y, score)


def _whole_pixels(corners: NDArray[np.float64], size: Size) -> Box:
    left, top, right, bottom = map(round, corners.tolist())
    left, top = min(left, size.width - 1), min(top, size.height - 1)
    return Box(left, top, max(1, right - left), max(1, bottom - top))


def counted_once(regions: list[Region], threshold: float) -> list[Region]:
    """Without the weak ones, and without second guesses at a lesion's class."""
    strong = [region for region in regions if (region.score or 0) >= threshold]
    kept = cv2.dnn.NMSBoxes([region.box for region in strong], [r.score or 0 for r in strong], 0, MAX_RIVAL_IOU)
    return [strong[index] for index in kept]
