"""Lesions as polygons, joined across the seams between windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features

from lesionkit.detect.stitching import MIN_SHARED_IOU, shared_ious
from lesionkit.groups import Groups
from lesionkit.mosaic.windows import Window
from lesionkit.regions import Box, Region


@dataclass(frozen=True)
class Piece:
    """The part of a lesion that lies in one window's core."""

    class_name: str
    score: float
    shape: Any
    box: Box  # of all that the window saw of it
    window: Window


@dataclass(frozen=True)
class MappedLesion:
    class_name: str
    score: float
    shape: Any


def pieces_of(lesions: list[Region], window: Window) -> list[Piece]:
    pieces = []
    for region in lesions:
        own = region.box.overlap(window.core)
        mask = None if region.mask is None else region.mask[own.within(region.box).slices]
        if not own.size.area_px or (mask is not None and not mask.any()):
            continue
        shape = shapely.box(own.x, own.y, own.right, own.bottom)
        if mask is not None:
            mask = np.ascontiguousarray(mask)
            parts = features.shapes(mask.view(np.uint8), mask, transform=Affine.translation(own.x, own.y))
            shape = shapely.union_all([shapely.geometry.shape(part) for part, _ in parts])
        pieces.append(Piece(region.class_name, region.score or 0, shape, region.box, window))
    return pieces


def joined(pieces: list[Piece], are_instances: bool, open_row: int | None) -> tuple[list[MappedLesion], list[Piece]]:
    """The whole lesions; and the pieces of those that reach `open_row`, where the next windows begin."""
    groups, whole, waiting = Groups(len(pieces)), [], []
    for first, second in _touching(pieces):
        a, b = pieces[first], pieces[second]
        shared = a.window.seen.overlap(b.window.seen)
        if not are_instances or shared_ious([a.box], [b.box], shared).item() > MIN_SHARED_IOU:
            groups.join(first, second)
    for members in groups.members():
        own = [pieces[index] for index in members]
        if any(piece.shape.bounds[3] == open_row for piece in own):
            waiting += own
        elif own[1:] or not are_instances or _is_at_home(own[0]):
            shape = shapely.simplify(shapely.union_all([piece.shape for piece in own]), 0) if own[1:] else own[0].shape
            score = np.average([piece.score for piece in own], weights=[piece.shape.area for piece in own])
            whole.append(MappedLesion(own[0].class_name, float(score), shape))
    return whole, waiting


def _touching(pieces: list[Piece]) -> Iterator[tuple[int, int]]:
    shapes = np.array([piece.shape for piece in pieces], object)
    for first, second in shapely.STRtree(shapes).query(shapes, "intersects").T.tolist():
        a, b = pieces[first], pieces[second]
        if first < second and a.class_name == b.class_name and a.window != b.window:
            yield first, second


def _is_at_home(piece: Piece) -> bool:
    """An instance that the next window saw a little smaller leaves a sliver here, and is counted there."""
    box = piece.box
    return piece.window.core.holds(Box(box.x + box.width // 2, box.y + box.height // 2, 1, 1))
