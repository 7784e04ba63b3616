"""Pictures to check the numbers by: a photo with its regions outlined."""

import base64
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.data.output import photo_path
from lesionkit.geometry import resize
from lesionkit.regions import Pixels, Region, Regions, Size
from lesionkit.roles import LEAF
from lesionkit.severity.measure import reading_order

MIN_OVERLAY_PX, MAX_OVERLAY_PX = 800, 1600  # the long side
THUMBNAIL_PX = 640
# Colours that leaves and soil do not have.
LEAF_COLOUR = "#00e5ff"
CLASS_COLOURS = ("#ff2bd6", "#ffffff", "#3d5afe", "#ff3d00", "#b388ff", "#000000", "#ffea00")


@dataclass(frozen=True)
class Thumbnail:
    """A picture for a page, with its outlines apart so that they can be switched off."""

    size: Size  # the frame of the paths and numbers
    jpeg_base64: str
    paths: dict[str, str]  # SVG path data by colour
    numbers: list[tuple[int, int]]  # where each leaf's number goes


def class_colours(class_names: tuple[str, ...]) -> dict[str, str]:
    others = [name for name in class_names if name != LEAF]
    return {LEAF: LEAF_COLOUR} | {name: CLASS_COLOURS[i % len(CLASS_COLOURS)] for i, name in enumerate(others)}


class Picture:
    def __init__(self, pixels: Pixels, regions: Regions, numbered: bool = True) -> None:
        """The regions may be on a copy of the photo of any size."""
        size = Size.of(pixels)
        self._size = size.times(min(max(max(size), MIN_OVERLAY_PX), MAX_OVERLAY_PX) / max(size))
        self._bgr = cv2.cvtColor(pixels if self._size == size else resize(pixels, self._size), cv2.COLOR_RGB2BGR)
        factor = self._size.width / regions.size.width
        colours = class_colours(regions.class_names)
        self._rings: dict[str, list[NDArray[np.int32]]] = {}
        for region in regions.items:
            self._rings.setdefault(colours[region.class_name], []).extend(_rings(region, factor))
        leaves = reading_order(regions.of([LEAF]))
        boxes = [leaf.box.rescaled(regions.size, self._size) for leaf in leaves] if numbered and leaves[1:] else []
        self._numbers = [(box.x + box.width // 2, max(box.y + 12, 24)) for box in boxes]

    def save_overlay(self, folder: Path, photo_name: str) -> None:
        canvas = self._bgr.copy()
        for colour, rings in self._rings.items():
            cv2.polylines(canvas, rings, True, tuple(bytes.fromhex(colour[1:])[::-1]), 2)
        for number, (x, y) in enumerate(self._numbers, 1):
            cv2.rectangle(canvas, (x - 4, y - 22), (x + 4 + 15 * len(str(number)), y + 6), (0, 0, 0), -1)
            cv2.putText(canvas, str(number), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (255, 255, 255), 2)
        path = photo_path(folder / "overlays", photo_name, ".jpg")
        path.write_bytes(cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())

    def thumbnail(self, side_px: int = THUMBNAIL_PX) -> Thumbnail:
        small = resize(self._bgr, self._size.times(min(1, side_px / max(self._size))))
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 68])[1].tobytes()
        paths = {
            colour: "".join(f"M{' '.join(map(str, ring.ravel().tolist()))}Z" for ring in rings)
            for colour, rings in self._rings.items()
        }
        return Thumbnail(self._size, base64.b64encode(jpeg).decode(), paths, self._numbers)


def _rings(region: Region, factor: float) -> list[NDArray[np.int32]]:
    box = region.box
    if not region.is_outlined:
        corners = [(box.x, box.y), (box.right, box.y), (box.right, box.bottom), (box.x, box.bottom)]
        return [(np.array(corners) * factor).astype(np.int32)]
    contours, _ = cv2.findContours(region.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=box[:2])
    return [((cv2.approxPolyDP(contour, 0.6 / factor, True) + 0.5) * factor).astype(np.int32) for contour in contours]
