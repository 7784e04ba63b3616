"""YOLO's text files in and out: a box or a polygon on each line, in shares of the photo's width and height."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from lesionkit.data.finding import folded, safe_name
from lesionkit.data.labels.folder import LABEL_FOLDERS, Folder, bytes_of, is_kind, split_of
from lesionkit.data.labels.label_set import Effect, Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.shapes import Polygons, Rectangle
from lesionkit.data.photos import Photo
from lesionkit.data.text import text_of
from lesionkit.errors import InputError
from lesionkit.geometry import outlines
from lesionkit.regions import Region, Regions

NAME_FILES = ("*.names", "classes.txt", "*.labels", "labels.txt")
MAX_OVERSHOOT, ROUNDING = 0.5, 0.001  # of the photo's side
MAX_CHANCE_QUADS = 10
LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?[\d.,]+(e-?\d+)?){4,}", re.IGNORECASE)


class _Description(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    kpt_shape: list[int] | None = None


def holds_yolo_labels(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(LINE.match(file.read(200)))
    return False


def read_yolo(folder: Folder, description_file: Path | None = None) -> LabelSet:
    labels, texts = LabelSet("YOLO"), folder.with_suffix(".txt")
    photos = folder.pair([path.with_suffix("") for path in texts])
    pairs = [(path, photo) for path, photo in zip(texts, photos, strict=True) if photo or _is_label_file(path)]
    if not pairs:
        raise InputError(f"{folder.given} holds no YOLO label files. They belong in a folder `labels` beside `images`.")
    description = _description(description_file) if description_file else _found_description(folder, pairs[0][0])
    split_by_name = _listed_splits(description, folder) if description else {}

    def listed_split(photo: Photo | None) -> str | None:
        own = Path(folded(photo.name if photo else ""))
        return next(filter(None, (split_by_name.get(path.as_posix()) for path in (own, *own.parents))), None)

    @cache
    def names_in(parent: Path) -> dict[int, str]:
        """labelImg writes a list in each folder, and their orders can differ."""
        return {number: labels.class_called(name) for number, name in _names(description, folder, parent).items()}

    is_described = any(listed_split(photo) for _, photo in pairs)
    for path, photo in pairs:
        if is_described and photo and not listed_split(photo) and not folder.split_of(path):  # such as predictions
            labels.report(folder.name_of(path), "", "the YAML file's splits do not take it in", Effect.LEFT_OUT)
            continue
        names = names_in(path.parent)
        file = folder.name_of(path)
        lines = enumerate(bytes_of(path).decode("utf-8-sig", "replace").splitlines(), 1)
        found = [_label(labels, names, file, f"line {number}", line) for number, line in lines if line.strip()]
        photo = photo or folder.missing(path.with_suffix(""))
        labels.photos.append(LabelledPhoto(photo, file, list(filter(None, found)), split=folder.split_of(path)))
    if folder.given.is_dir():
        folders = {Path(entry.photo.name).parent for entry in labels.photos}
        for photo in folder.unlisted(entry.photo for entry in labels.photos):
            if Path(photo.name).parent in folders or listed_split(photo):  # by YOLO's rule, it holds nothing
                labels.photos.append(LabelledPhoto(photo, "", [], split=split_of(photo.name.rpartition("/")[0])))
            else:
                labels.unlisted.append(photo)
    for entry in labels.photos:
        entry.split = listed_split(entry.photo) or entry.split
    polygons = [own for entry in labels.photos for label in entry.labels if isinstance(own := label.shape, Polygons)]
    if len(polygons) > MAX_CHANCE_QUADS and all(len(own.parts[0]) == 8 for own in polygons):
        problem = "every polygon has four corners; if they are turned boxes, their areas are too large"
        labels.report(folder.given.name, "", problem, Effect.KEPT)
    return labels


def _is_label_file(path: Path) -> bool:
    return holds_yolo_labels(path) or (not path.stat().st_size and is_kind(LABEL_FOLDERS, path.parent.name))


def _description(path: Path) -> _Description:
    try:
        description = msgspec.yaml.decode(bytes_of(path), type=_Description, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} does not describe a YOLO data set: {error}.") from error
    if description.kpt_shape:
        raise InputError(f"{path} describes YOLO key points, which have no area. Export boxes or polygons.")
    return description


def _found_description(folder: Folder, label_file: Path) -> _Description | None:
    path = folder.nearest(label_file.parent, ("data.y*ml", "dataset.y*ml", "*.yaml", "*.yml"))
    return _description(path) if path and re.search(rb"\bnames\W?\s*:", bytes_of(path)) else None


def _names(description: _Description | None, folder: Folder, parent: Path) -> dict[int, str]:
    if description:
        names = description.names
        return {n: str(name) for n, name in (sorted(names.items()) if isinstance(names, dict) else enumerate(names))}
    path = folder.nearest(parent, NAME_FILES)
    lines = text_of(bytes_of(path)).splitlines() if path else []
    return dict(enumerate(line for line in lines if line.strip()))


def _label(labels: LabelSet, names: dict[int, str], file: str, place: str, line: str) -> Label | None:
    try:
        number, *values = map(float, line.replace(",", ".").split())
    except ValueError:
        labels.report(file, place, "it is not a row of numbers")
        return None
    if not number.is_integer() or number < 0 or (names and number not in names):
        labels.report(file, place, f"the list of classes has no number {number:g}")
        return None
    score = values.pop() if len(values) == 5 else None
    if len(values) < 4 or len(values) % 2:
        labels.report(file, place, f"{len(values)} numbers are neither a box nor a polygon")
        return None
    if is_box := len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    overshoot = np.abs(np.subtract(values, 0.5)).max() - 0.5
    if not overshoot <= MAX_OVERSHOOT:
        labels.report(file, place, "its coordinates must be shares of the photo, from 0 to 1, and not pixels")
        return None
    if overshoot > ROUNDING:
        labels.report(file, place, "it reaches past the photo's edge, and is clipped there", Effect.KEPT)
    shape = Rectangle(values, in_shares=True) if is_box else Polygons([values], in_shares=True)
    return Label(place, names.get(int(number)) or labels.class_called(str(int(number))), shape, score)


def _listed_splits(description: _Description, folder: Folder) -> dict[str, str]:
    """The description names folders, or files that list photos. Its `path` is often stale, and is not read."""
    split_by_name: dict[str, str] = {}
    for split in ("val", "test", "train"):  # a photo that is in two is in the later
        stated = getattr(description, split) or []
        for name in map(safe_name, [stated] if isinstance(stated, str) else stated):
            is_list = name.endswith(".txt") and (folder.root / name).is_file()
            listed = text_of(bytes_of(folder.root / name)).splitlines() if is_list else [name]
            split_by_name |= {folded(safe_name(line.strip())): split for line in listed}
    return split_by_name


def lines_of(regions: Regions) -> str:
    lines = []
    for region in regions.items:
        box = region.box
        points = (
            _one_ring(region) if region.is_outlined else [(box.x + box.width / 2, box.y + box.height / 2), box.size]
        )
        shares = " ".join(map("{:.7g}".format, np.divide(points, regions.size).ravel().tolist()))
        lines.append(f"{regions.class_names.index(region.class_name)} {shares}\n")
    return "".join(lines)


def _one_ring(region: Region) -> np.ndarray:
    """YOLO has neither holes nor parts, so each further ring hangs on the first by a bridge of no width."""
    outer, holes = outlines(region)
    first, *others = [*outer, *holes]
    if not others:
        return first
    hung: dict[int, list[np.ndarray]] = {}
    for ring in others:
        start = int(np.square(first - ring[0]).sum(axis=1).argmin())
        hung.setdefault(start, []).extend([ring, ring[:1], first[start : start + 1]])
    starts = sorted(hung)
    stretches = np.split(first, np.array(starts, int) + 1)
    return np.concatenate(
        [part for at, own in zip([*starts, -1], stretches, strict=True) for part in (own, *hung.get(at, ()))]
    )


def write_description(path: Path, class_names: Sequence[str], splits: Sequence[str]) -> None:
    folders = {split: f"images/{split}" for split in splits} or {"train": "images", "val": "images"}
    folders.setdefault("val", folders.get("test", "images"))  # Ultralytics insists on one
    path.write_bytes(msgspec.yaml.encode({**folders, "names": dict(enumerate(class_names))}))
