"""What the page is told: the list of photos, one photo's figures and outlines, and its pixels."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from lesionkit.data.photos import Photo
from lesionkit.data.results.edits import Edit
from lesionkit.errors import InputError
from lesionkit.geometry import outlines, resize
from lesionkit.regions import Box, Pixels, Region, Regions, Size
from lesionkit.report.pictures import CLASS_COLOURS, LEAF_COLOUR
from lesionkit.report.severity import concern
from lesionkit.segment.passes import MIN_DECODED_PX
from lesionkit.severity.flags import ADVICE
from lesionkit.severity.one_photo import Measured, measured_regions
from lesionkit.severity.results import Results

MAX_DETAIL_PX = 4096
LISTED = ("photo", "severity_pct", "stage", "review")


def listing(results: Results, names: Collection[str]) -> dict[str, Any]:
    """The most doubtful first, by the model's own doubt, so that the order holds still during review."""
    plots = results.trial.plots(results.clues) if results.trial else {}
    photos = []
    for name in sorted(
        filter(names.__contains__, results.measured), key=lambda name: concern(results.measured[name].row), reverse=True
    ):
        row, by_model = results.current(name).row, results.measured[name].row
        flags = [*filter(None, str(by_model["flags"] or "").split(";")), *["no_leaf"] * (not by_model["leaf_count"])]
        plot = plots.get(name) if plots else name.rpartition("/")[0]
        photos.append({**{column: row.get(column) for column in LISTED}, "flags": flags, "plot": plot or None})
    return {
        "photos": photos,
        "classes": results.run.tabulator.lesion_classes,
        "stages": results.run.tabulator.scale.stages,
        "colours": {"leaf": LEAF_COLOUR, "classes": CLASS_COLOURS},
        "advice": {flag.value: text for flag, text in ADVICE.items()},
    }


def state(own: Measured, regions: Regions, edit: Edit | None) -> dict[str, Any]:
    """Outlines are on a copy of the photo of `outline_size`, and show only what is counted."""
    measurement = measured_regions(regions, own.size)
    by_class: dict[str, list[str]] = {name: [] for name in regions.class_names if name != "leaf"}
    for lesion in measurement.lesions:
        by_class[lesion.region.class_name].append(_path(lesion.region))
    return {
        "row": own.row,
        "leaves": own.leaves,
        "size": own.size,
        "outline_size": regions.size,
        "leaf_outlines": [{"path": _path(leaf), "centre": deepest_point(leaf)} for leaf in measurement.leaves],
        "lesion_outlines": [(name, "".join(paths)) for name, paths in by_class.items()],
        "threshold": edit and edit.threshold,
        "rating_pct": edit and edit.rating_pct,
    }


def deepest_point(region: Region) -> tuple[int, int]:
    step = 1 + min(region.box.size) // 150
    depth = cv2.distanceTransform(np.pad(region.pixels[::step, ::step], 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape) if depth.any() else np.argwhere(region.pixels)[0] / step
    return region.box.x + round(step * float(x)), region.box.y + round(step * float(y))


def _path(region: Region) -> str:
    box = region.box
    if not region.area_px:
        return f"M{box.x} {box.y}H{box.right}V{box.bottom}H{box.x}Z"
    return "".join(f"M{' '.join(map(str, ring.ravel().tolist()))}Z" for rings in outlines(region) for ring in rings)


def preview(photo: Photo) -> bytes:
    return _jpeg(photo.read(MIN_DECODED_PX))


def detail(photo: Photo, box: Box, side_px: int) -> bytes:
    """A part of the photo, with a long side of `side_px` at most."""
    pixels = part_of(photo, box)
    size = Size.of(pixels)
    return _jpeg(resize(pixels, size.times(min(1, max(1, min(side_px, MAX_DETAIL_PX)) / max(size)))))


def part_of(photo: Photo, box: Box) -> Pixels:
    if not Box(0, 0, *photo.size).holds(box) or min(box.size) < 1:
        raise InputError("That is not a part of the photo.")
    return _whole(photo)[box.slices]


@lru_cache(maxsize=1)
def _whole(photo: Photo) -> Pixels:
    return photo.read()


def _jpeg(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
