"""The one rasteriser: polygons and run lengths, to and from cropped masks. It makes no mask of the photo's size."""

import math
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from lesionkit.geometry import outlines
from lesionkit.regions import Box, Region, Size

warnings.filterwarnings("ignore", message="__array__ implementation", module="pycocotools")

MAX_OUTLINE_PX = 10_000_000  # pycocotools takes 100 bytes for each pixel of an outline's length


def from_polygons(class_name: str, polygons: Sequence[Sequence[float]], size: Size) -> Region | None:
    """Rasterise by COCO's rule: the parts are united, and parts of under three points have no area."""
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    # In plain Python, since for a lesion's few points NumPy's calls cost several times as much.
    parts = [polygon for polygon in polygons if len(polygon) >= 6]
    if not parts:
        return None
    numbers, reach = [number for part in parts for number in part], 10 * max(size)
    if not all(-reach < number < reach for number in numbers):
        raise ValueError("a polygon lies far outside the photo")
    left, top, right, bottom = min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    may_be_long = len(numbers) * (right - left + bottom - top) > MAX_OUTLINE_PX
    if may_be_long and np.abs(np.diff(np.reshape(numbers, (-1, 2)), axis=0)).sum() > MAX_OUTLINE_PX:
        raise ValueError(f"its outline is longer than the limit of {MAX_OUTLINE_PX:,} pixels")
    box = Box.between(math.floor(left) - 1, math.floor(top) - 1, math.ceil(right) + 1, math.ceil(bottom) + 1)
    box = box.overlap(Box(0, 0, *size))
    if not box.size.area_px:
        return None
    # pycocotools rounds to fifths of a pixel. Doing that before the shift keeps its ties falling the same way.
    shifted = [
        [(own if own < 0 else math.floor(5 * own + 0.5) / 5) - corner for own, corner in zip(part, cycle(box[:2]))]
        for part in parts
    ]
    runs = coco_mask.frPyObjects(shifted, box.height, box.width)
    return Region.from_mask(class_name, coco_mask.decode(coco_mask.merge(runs)).view(bool), box.x, box.y)


def from_runs(class_name: str, counts: str | Sequence[int] | NDArray[np.int64], size: Size) -> Region | None:
    """Decode run lengths, which go down the columns and start with background."""
    runs = _decompress(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if runs.sum() != size.area_px or ((runs < 0) | (runs > size.area_px)).any():
        raise ValueError("its run lengths do not add up to the photo's size")
    if len(runs) < 2:
        return None
    runs = runs[: len(runs) // 2 * 2]
    left = int(runs[0] // size.height)
    runs[0] -= left * size.height
    flat = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    return Region.from_mask(class_name, np.pad(flat, (0, -len(flat) % size.height)).reshape(-1, size.height).T, left)


def _decompress(text: str) -> NDArray[np.int64]:
    """pycocotools reads this only into a full-size mask, and without checking it."""
    runs: list[int] = []
    value = shift = 0
    for character in text.encode():
        code = character - 48
        value |= (code & 31) << shift
        shift += 5
        if shift > 60:
            raise ValueError("its run lengths are damaged")
        if not code & 32:
            value -= (1 << shift) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return np.array(runs, np.int64)


def to_segmentation(region: Region, size: Size) -> list[list[int]] | dict[str, Any]:
    """Polygons along pixel edges, or run lengths if there are holes, which COCO's polygons would fill."""
    outer, holes = outlines(region)
    return to_runs(region, size) if holes else [ring.ravel().tolist() for ring in outer]


def to_runs(region: Region, size: Size) -> dict[str, Any]:
    columns, rows = np.nonzero(np.diff(region.pixels.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((columns + region.box.x) * size.height + rows + region.box.y, return_counts=True)
    edges = edges[(repeats == 1) & (edges < size.area_px)]  # a run may go on into the next column
    counts = np.diff(edges, prepend=0, append=size.area_px).tolist()
    packed = coco_mask.frPyObjects({"size": size[::-1], "counts": counts}, size.height, size.width)
    return {"size": [size.height, size.width], "counts": packed["counts"].decode()}
