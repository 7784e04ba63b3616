"""LabelMe: a JSON file of shapes for each photo, which may hold the photo too."""

import math
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from lesionkit.data.labels.coco import decode_json
from lesionkit.data.labels.folder import Folder
from lesionkit.data.labels.label_set import Effect, Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.shapes import Group, Patch, Polygons, Rectangle, Shape, Without
from lesionkit.data.photos import Photo
from lesionkit.regions import Size
from lesionkit.roles import name_key

WITHOUT_AREA = ("point", "points", "line", "linestrip")
BOXES = ("rectangle", "oriented_rectangle", "rotation")
ERASER = "_background_"
CIRCLE_CORNERS = 180


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: bytes | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    image_path: str | None = None
    image_data: bytes | None = None
    image_width: int | None = None
    image_height: int | None = None


def read_labelme(folder: Folder) -> LabelSet:
    labels, paths = LabelSet("LabelMe"), folder.with_suffix(".json")
    stems = [path.with_suffix("") for path in paths]
    for path, stem, photo in zip(paths, stems, folder.pair(stems, suffix=".json"), strict=True):
        file = folder.name_of(path)
        try:
            content = decode_json(path, _File)
        except ValueError as error:
            labels.report(file, "", f"it is not a readable LabelMe file: {error}")
            continue
        if content.shapes is not None:
            width, height = content.image_width, content.image_height
            photo, size = (
                photo or _other_photo(folder, stem, content),
                Size(width, height) if width and height else None,
            )
            found = _labels(labels, file, content.shapes)
            labels.photos.append(LabelledPhoto(photo, file, found, size, folder.split_of(path)))
    if folder.given.is_dir():
        labels.unlisted = folder.unlisted(entry.photo for entry in labels.photos)
    return labels


def _other_photo(folder: Folder, stem: Path, content: _File) -> Photo:
    if content.image_data:
        suffix = ".png" if content.image_data.startswith(b"\x89PNG") else ".jpg"
        return Photo(folder.name_of(stem) + suffix, content.image_data)
    return folder.named(content.image_path or "") or folder.missing(stem, content.image_path or "")


def _labels(labels: LabelSet, file: str, shapes: list[_Shape]) -> list[Label]:
    """Shapes of one class with one group id are one instance."""
    groups: dict[object, list[Label]] = {}
    for number, drawn in enumerate(shapes, 1):
        place, kind = f"shape {number}", drawn.shape_type or "polygon"
        if kind in WITHOUT_AREA or (kind == "polygon" and len(drawn.points) < 3):
            labels.report(file, place, f"this {kind} has no area", Effect.LEFT_OUT)
            continue
        try:
            label = Label(place, labels.class_called(drawn.label), _shape(drawn, kind))
        except (ValueError, OverflowError) as error:
            labels.report(file, place, str(error))
            continue
        if name_key(label.class_name) == ERASER and not label.is_box:  # how LabelMe's users cut holes
            for group in groups.values():
                group[:] = [own if own.is_box else replace(own, shape=Without(own.shape, label.shape)) for own in group]
            continue
        groups.setdefault(number if drawn.group_id is None else (label.class_name, drawn.group_id), []).append(label)
    found = []
    for group in groups.values():
        areas = [label.shape for label in group if not label.is_box]
        found += [Label(group[0].place, group[0].class_name, Group(areas))] if areas else group
    return found


def _shape(drawn: _Shape, kind: str) -> Shape:
    points = np.reshape(drawn.points, (-1, 2))
    if kind == "polygon":
        return Polygons([points.ravel().tolist()])
    if len(points) < 2:
        raise ValueError(f"a {kind} needs two points")
    if kind in BOXES:
        return Rectangle([*points.min(axis=0), *points.max(axis=0)])
    if kind == "circle":
        angles = np.linspace(0, 2 * math.pi, CIRCLE_CORNERS, endpoint=False)
        ring = points[0] + math.dist(points[0], points[1]) * np.column_stack([np.cos(angles), np.sin(angles)])
        return Polygons([ring.ravel().tolist()])
    if kind == "mask" and drawn.mask:
        return Patch(drawn.mask, *map(int, points.min(axis=0)))
    raise ValueError(f"lesionkit cannot read this shape of the type '{kind}'")
