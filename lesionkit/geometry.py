"""Operations on masks: splitting, resizing, turning and outlining."""

from dataclasses import replace
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.regions import Box, Mask, Region, Regions, Size

Image = TypeVar("Image", bound=NDArray[Any])
Ring = NDArray[np.int32]  # (corners, 2): x, y

# By EXIF orientation: whether to swap the axes, and then the step across and the step down.
_TURNS = {n: (n > 4, -1 if n in (2, 3, 6, 7) else 1, -1 if n in (3, 4, 7, 8) else 1) for n in range(1, 9)}


def resize(image: Image, size: Size) -> Image:
    """Resize without aliasing. Halving first is several times as fast as one large area step."""
    result: NDArray[Any] = image
    while result.shape[1] >= 2 * size.width and result.shape[0] >= 2 * size.height:
        result = cv2.resize(result, (result.shape[1] // 2, result.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cast(Image, cv2.resize(result, size, interpolation=cv2.INTER_LINEAR))


def upright(image: Image, orientation: int) -> Image:
    """Undo an EXIF orientation."""
    swap, across, down = _TURNS[orientation]
    return cast(Image, np.ascontiguousarray((image.swapaxes(0, 1) if swap else image)[::down, ::across]))


def turned(region: Region, stored: Size, orientation: int) -> Region:
    """A region of a photo as it is stored, on that photo once it is upright."""
    if orientation == 1:
        return region
    (swap, across, down), (x, y, width, height), size = _TURNS[orientation], region.box, stored
    if swap:
        x, y, width, height, size = y, x, height, width, size.swapped()
    box = Box(x if across > 0 else size.width - x - width, y if down > 0 else size.height - y - height, width, height)
    return replace(region, box=box, mask=None if region.mask is None else upright(region.mask, orientation))


def connected_regions(class_name: str, mask: Mask, min_area_px: float = 1) -> list[Region]:
    """One region for each 8-connected part of the mask."""
    used = Box(*cv2.boundingRect(mask.view(np.uint8)))
    if not used.width:
        return []
    cropped = mask[used.slices].view(np.uint8)
    # Boxes come from contours, since OpenCV takes several times as long to gather them with the labels.
    contours, hierarchy = cv2.findContours(cropped, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outer = [contour for contour, links in zip(contours, hierarchy[0], strict=True) if links[3] < 0]
    labels = cv2.connectedComponents(cropped, connectivity=8)[1] if len(outer) > 1 else cropped
    regions = []
    for contour in sorted(outer, key=lambda contour: contour[0, 0, ::-1].tolist()):
        box, (x, y) = Box(*cv2.boundingRect(contour)), contour[0, 0]
        regions.append(
            Region(class_name, Box(used.x + box.x, used.y + box.y, *box.size), labels[box.slices] == labels[y, x])
        )
    return [region for region in regions if region.area_px >= min_area_px]


def rescale(regions: Regions, size: Size) -> Regions:
    """The same regions on a larger or smaller copy of their photo."""
    if size == regions.size:
        return regions
    return replace(regions, size=size, items=tuple(_rescale(region, regions.size, size) for region in regions.items))


def _rescale(region: Region, old: Size, new: Size) -> Region:
    box = region.box.rescaled(old, new)
    if region.mask is None:
        return replace(region, box=box)
    # Nearest pixels: enlarging by a whole factor then keeps every area and connection exactly.
    mask = cv2.resize(region.mask.view(np.uint8), box.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return replace(region, box=box, mask=mask.view(bool))


def outlines(region: Region) -> tuple[list[Ring], list[Ring]]:
    """The outer rings and the rings round holes, along pixel edges, in photo coordinates.

    A contour through pixel centres would lose a third of a small lesion. At double size, centres round to edges.
    """
    doubled = cv2.resize(region.pixels.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    offset = 2 * region.box.x + 1, 2 * region.box.y + 1
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=offset)
    outer: list[Ring] = []
    holes: list[Ring] = []
    for index, contour in enumerate(contours):
        ring = contour.reshape(-1, 2).astype(np.int32, copy=False) >> 1
        corners = ring.view(np.int64).ravel()  # each as one number, which compares several times as fast
        is_new = corners != np.concatenate((corners[-1:], corners[:-1]))
        (outer if hierarchy[0, index, 3] < 0 else holes).append(ring[is_new])
    return outer, holes
