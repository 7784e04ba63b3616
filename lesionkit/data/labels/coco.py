"""COCO files in and out. Areas are counted from the masks; a file's `area` is never read."""

import json
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from natsort import natsorted

from lesionkit.data.finding import SUFFIXES, PhotoLocator, safe_name
from lesionkit.data.labels import raster
from lesionkit.data.labels.folder import Folder, bytes_of, split_of
from lesionkit.data.labels.label_set import Effect, Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.shapes import Polygons, Rectangle, Runs, Shape
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.regions import Regions, Size

FORMAT_VERSION = 1

Content = TypeVar("Content")


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    id: int | str | None = None
    bbox: list[float] | None = None
    segmentation: _Runs | list[float | list[float]] | None = None
    score: float | None = None


class _Image(msgspec.Struct, frozen=True):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str
    supercategory: str | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def decode_json(path: Path, kind: type[Content]) -> Content:
    """Raises ValueError with the cause. Numbers may be written as text."""
    content = bytes_of(path)
    try:
        return msgspec.json.decode(content.decode(json.detect_encoding(content)), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def read_coco(folder: Folder, paths: list[Path]) -> LabelSet:
    """One file, or one for each split. Each file's photos lie beside it, or under the folder of photos."""
    splits = [split_of(folder.name_of(path)) for path in paths]
    if len(paths) > 1 and len(set(splits) - {None}) < len(paths):
        names = ", ".join(folder.name_of(path) for path in paths[:5])
        raise InputError(f"{folder.given} holds {names}. Give the path of one COCO file.")
    labels = LabelSet("COCO")
    for path, split in zip(paths, splits, strict=True):
        known = set(labels.class_names)
        photos, class_names = _read_file(labels, folder, path)
        if known and known != class_names:
            raise InputError(f"The COCO files in {folder.given} list different classes. Give them one by one.")
        for entry in photos:
            entry.split = split
            if paths[1:] and isinstance(source := entry.photo.source, Path) and entry.photo.exists:
                entry.photo = folder.photo_at(source)  # two splits may use the same names
        labels.photos += photos
    labels.unlisted = folder.unlisted(entry.photo for entry in labels.photos)
    return labels


def categories_by_id(path: Path) -> list[str]:
    """Every category's name, used or not, in the order in which detectron2 numbers them."""
    return [category.name for category in natsorted(_content(path).categories, key=lambda category: category.id)]


def _content(path: Path) -> _File:
    try:
        return decode_json(path, _File)
    except ValueError as error:
        raise InputError(f"{path} is not a COCO file: {error}. Export the labels as COCO JSON.") from error


def _read_file(labels: LabelSet, folder: Folder, path: Path) -> tuple[list[LabelledPhoto], set[str]]:
    content, file = _content(path), folder.name_of(path)
    images = list(dict.fromkeys(content.images))
    if len({str(image.id) for image in images}) < len(images):
        raise InputError(f"Several photos in {path} have the same id, so their labels cannot be told apart.")
    if not all(safe_name(image.file_name) for image in images):
        raise InputError(f"A photo in {path} has no file name.")
    class_by_id = _classes(labels, content, path)
    locator = PhotoLocator(path, folder.photo_folder or _photo_root(path))
    located = locator.locate_all([image.file_name for image in images], may_all_be_missing=True)
    by_id = {str(image.id): _entry(photo, file, image) for photo, image in zip(located, images, strict=True)}

    repeated = sum(n - 1 for key, n in Counter(entry.id for entry in content.annotations).items() if key is not None)
    if repeated:
        labels.report(file, "", f"{repeated:,} labels have an id that another has", Effect.KEPT)
    for number, annotation in enumerate(content.annotations, 1):
        place = f"label {number}" if repeated or annotation.id is None else f"id {annotation.id}"
        entry, class_name = by_id.get(str(annotation.image_id)), class_by_id.get(str(annotation.category_id))
        if entry is None or class_name is None:
            labels.report(file, place, "it belongs to a photo or class that the file lacks")
        elif shape := _shape(annotation, labels, file, f"{place} on {entry.photo.name}"):
            entry.labels.append(Label(place, class_name, shape, annotation.score))
            if isinstance(shape, Runs) and not entry.stated_size:
                entry.stated_size = shape.size
    return list(by_id.values()), set(class_by_id.values())


def _photo_root(path: Path) -> Path:
    """The file's own folder, unless that holds only labels."""
    if (subset := path.parent.parent / "images" / path.stem.removeprefix("instances_")).is_dir():  # a CVAT project
        return subset
    has_photos = any(other.suffix.lower() in SUFFIXES for other in path.parent.iterdir())
    return path.parent if has_photos else Folder(path).root


def _entry(photo: Photo, file: str, image: _Image) -> LabelledPhoto:
    return LabelledPhoto(photo, file, [], Size(image.width, image.height) if image.width and image.height else None)


def _classes(labels: LabelSet, content: _File, path: Path) -> dict[str, str]:
    """Names by id, without Roboflow's unused parent class."""
    used = {str(annotation.category_id) for annotation in content.annotations}
    parents = {c.supercategory for c in content.categories if c.supercategory != c.name}
    class_by_id: dict[str, str] = {}
    for category in content.categories:
        if str(category.id) not in used and category.name in parents:
            labels.notes.append(f"'{category.name}' is only the parent of other classes, and is dropped.")
            continue
        name = labels.class_called(category.name)
        if class_by_id.setdefault(str(category.id), name) != name:
            raise InputError(f"Several classes in {path} have the id {category.id}. Give each its own.")
    return class_by_id


def _shape(annotation: _Annotation, labels: LabelSet, file: str, place: str) -> Shape | None:
    outline = annotation.segmentation
    if isinstance(outline, _Runs):
        return Runs(outline.counts, Size(*outline.size[::-1]))
    if outline and any(outline):
        nested = [part for part in outline if isinstance(part, list) and part]
        flat = [number for number in outline if not isinstance(number, list)]
        if len(nested) > 2 and all(len(part) == 2 for part in nested):  # a list of points
            nested, flat = [], [number for point in nested for number in point]
        parts = [*nested, flat] if flat else nested
        whole = Polygons([part for part in parts if len(part) >= 5])
        if len(whole.parts) < len(parts):
            labels.report(file, place, "a polygon of under three points has no area", Effect.LEFT_OUT)
        if whole.has_nested_parts():
            labels.report(file, place, "one part lies inside another and is filled; a hole needs RLE", Effect.KEPT)
        return whole if whole.parts else None
    if annotation.bbox is None or len(annotation.bbox) != 4:
        labels.report(file, place, "it has neither a mask nor a box")
        return None
    x, y, width, height = annotation.bbox
    return Rectangle((x, y, x + width, y + height))


def annotations_of(regions: Regions) -> list[dict[str, Any]]:
    """A photo's regions in COCO's terms, for `CocoWriter.add`. This is the slow part, and any thread may do it."""
    entries = []
    for region in regions.items:
        entry: dict[str, Any] = {"category": region.class_name, "bbox": list(region.box), "iscrowd": 0}
        if not region.is_outlined:
            entry["area"] = region.box.size.area_px
        else:
            entry |= {"area": region.area_px, "segmentation": raster.to_segmentation(region, regions.size)}
        if region.score is not None:
            entry["score"] = round(region.score, 4)
        entries.append(entry)
    return entries


class CocoWriter:
    def __init__(self, class_names: tuple[str, ...], description: str) -> None:
        self._category_ids = {name: number for number, name in enumerate(class_names, 1)}
        self._description = description
        self._images: list[dict[str, Any]] = []
        self._annotations: list[bytes] = []  # a photo's, encoded and compressed, so that many photos fit in memory
        self._count = 0

    def add(self, photo_name: str, size: Size, annotations: list[dict[str, Any]]) -> None:
        image_id = len(self._images) + 1
        self._images.append({"id": image_id, "file_name": photo_name, "width": size.width, "height": size.height})
        entries = [{"id": n, "image_id": image_id, **own} for n, own in enumerate(annotations, self._count + 1)]
        for entry in entries:
            entry["category_id"] = self._category_ids[entry.pop("category")]
        if entries:
            self._annotations.append(zlib.compress(b"," * bool(self._count) + msgspec.json.encode(entries)[1:-1], 1))
        self._count += len(entries)

    def write(self, path: Path) -> None:
        content = {
            "info": {"description": self._description, "lesionkit_format": FORMAT_VERSION},
            "images": self._images,
            "categories": [{"id": number, "name": name} for name, number in self._category_ids.items()],
            "annotations": [],
        }
        with path.open("wb") as file:
            file.write(msgspec.json.encode(content).removesuffix(b"]}"))
            file.writelines(map(zlib.decompress, self._annotations))
            file.write(b"]}")
