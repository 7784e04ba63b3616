"""COCO files in and out. Areas are counted from the masks; a file's `area` is never read."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from natsort import natsorted

from lesionkit.data import segmentation
from lesionkit.data.finding import PhotoLocator
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError
from lesionkit.regions import Box, Region, Regions, Size
from lesionkit.roles import name_key

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    id: int | str | None = None
    bbox: list[float] | None = None
    segmentation: _Runs | list[float | list[float]] | None = None
    score: float | None = None

    @property
    def has_shape(self) -> bool:
        return isinstance(self.segmentation, _Runs) or any(self.segmentation or ())


class _Image(msgspec.Struct):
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


@dataclass(frozen=True)
class LabelledPhoto:
    """A photo and its labels, which stay packed until `regions` is called."""

    photo: Photo
    _image: _Image
    _annotations: list[_Annotation]
    _class_by_id: dict[str, str]

    def regions(self, needing_masks: tuple[str, ...] = ()) -> Regions:
        size = self._size()
        items = []
        for annotation in self._annotations:
            try:
                region = _region(annotation, self._class_by_id[str(annotation.category_id)], size)
            except (ValueError, OverflowError) as error:
                raise InputError(f"Label {annotation.id} of {self.photo.name} is faulty: {error}.") from error
            if region and region.mask is None and region.class_name in needing_masks:
                raise InputError(
                    f"A '{region.class_name}' in {self.photo.name} is only a box, and a box is not an area. "
                    "Export the labels with polygons or masks."
                )
            if region:
                items.append(replace(region, score=annotation.score))
        return Regions(size, tuple(dict.fromkeys(self._class_by_id.values())), tuple(items))

    def _size(self) -> Size:
        size = self.photo.size
        stated = Size(self._image.width or size.width, self._image.height or size.height)
        if stated != size:
            raise InputError(
                f"{self.photo.name} is {size.width} x {size.height} upright, but its labels were drawn at "
                f"{stated.width} x {stated.height}. Use the photos that were labelled, turned as they were then."
            )
        return size


@dataclass(frozen=True)
class LabelFile:
    path: Path
    class_names: tuple[str, ...]
    photos: list[LabelledPhoto]
    boxed_classes: frozenset[str]  # those with a label that is only a box


def read_coco(path: Path, photo_folder: Path | None = None) -> LabelFile:
    """Read a COCO file, or the only one in a folder. Its photos lie beside it, or under `photo_folder`."""
    path, content = _read(path)
    class_by_id = _classes(content)
    by_image: dict[str, list[_Annotation]] = defaultdict(list)
    image_ids = {str(image.id) for image in content.images}
    if len(image_ids) < len(content.images):
        raise InputError(f"Several photos in {path} have the same id, so their labels cannot be told apart.")
    for annotation in content.annotations:
        if str(annotation.image_id) not in image_ids or str(annotation.category_id) not in class_by_id:
            raise InputError(f"Label {annotation.id} in {path} belongs to a photo or class that the file lacks.")
        by_image[str(annotation.image_id)].append(annotation)
    _warn_of_gaps(path, content, len(image_ids) - len(by_image))
    located = PhotoLocator(path, photo_folder).locate_all([image.file_name for image in content.images])
    photos = [
        LabelledPhoto(photo, image, by_image[str(image.id)], class_by_id)
        for photo, image in zip(located, content.images, strict=True)
    ]
    boxed = frozenset(class_by_id[str(entry.category_id)] for entry in content.annotations if not entry.has_shape)
    return LabelFile(path, tuple(dict.fromkeys(class_by_id.values())), photos, boxed)


def categories_by_id(path: Path) -> list[str]:
    """Every category's name, used or not, in the order in which detectron2 numbers them."""
    return [category.name for category in natsorted(_read(path)[1].categories, key=lambda category: category.id)]


def _read(path: Path) -> tuple[Path, _File]:
    if path.is_dir():
        path = _only_json_in(path)
    try:
        return path, msgspec.json.decode(path.read_text("utf-8-sig"), type=_File, strict=False)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a COCO file: {error}. Export the labels as COCO JSON.") from error


def _warn_of_gaps(path: Path, content: _File, bare_photo_count: int) -> None:
    lines = [
        str(annotation.id)
        for annotation in content.annotations
        if isinstance(shape := annotation.segmentation, list)
        and any(shape)
        and all(isinstance(part, list) and len(part) < 6 for part in shape)
    ]
    if lines:
        log.warning(
            "In %s, labels of under three points have no area and are left out: %s.", path, ", ".join(lines[:10])
        )
    if bare_photo_count:
        log.warning("Photos with no labels in %s, taken to hold none of its classes: %d.", path, bare_photo_count)


def _only_json_in(folder: Path) -> Path:
    found = sorted([*folder.glob("*.json"), *folder.glob("annotations/*.json")])
    found = [path for path in found if path.name != "run.json" and not path.name.startswith(".")]
    if len(found) != 1:
        held = ", ".join(path.name for path in found[:5]) or "no JSON file"
        raise InputError(f"{folder} holds {held}. Give the path of one COCO file.")
    return found[0]


def _classes(content: _File) -> dict[str, str]:
    """Names by id. Spellings of one name are merged, and Roboflow's unused parent class is dropped."""
    used = {str(annotation.category_id) for annotation in content.annotations}
    parents = {c.supercategory for c in content.categories if c.supercategory != c.name}
    spelling: dict[str, str] = {}
    return {
        str(category.id): spelling.setdefault(name_key(category.name), category.name.strip())
        for category in content.categories
        if str(category.id) in used or category.name not in parents
    }


def _region(annotation: _Annotation, class_name: str, size: Size) -> Region | None:
    shape = annotation.segmentation
    if isinstance(shape, _Runs):
        if shape.size != size[::-1]:
            raise ValueError("its mask is not of the photo's size")
        return segmentation.from_runs(class_name, shape.counts, size)
    if shape and any(shape):
        flat = [number for number in shape if not isinstance(number, list)]
        return segmentation.from_polygons(class_name, [flat, *(p for p in shape if isinstance(p, list))], size)
    if annotation.bbox is None or len(annotation.bbox) != 4:
        raise ValueError("it has neither a mask nor a box")
    x, y, width, height = annotation.bbox
    return Region(class_name, Box.between(round(x), round(y), round(x + width), round(y + height)))


def annotations_of(regions: Regions) -> list[dict[str, Any]]:
    """A photo's regions in COCO's terms, for `CocoWriter.add`. This is the slow part, and any thread may do it."""
    entries = []
    for region in regions.items:
        entry: dict[str, Any] = {"category": region.class_name, "bbox": list(region.box), "iscrowd": 0}
        if not region.is_outlined:
            entry["area"] = region.box.size.area_px
        else:
            entry |= {"area": region.area_px, "segmentation": segmentation.to_segmentation(region, regions.size)}
        if region.score is not None:
            entry["score"] = round(region.score, 4)
        entries.append(entry)
    return entries


class CocoWriter:
    def __init__(self, class_names: tuple[str, ...], description: str) -> None:
        self._category_ids = {name: number for number, name in enumerate(class_names, 1)}
        self._description = description
        self._images: list[dict[str, Any]] = []
        self._annotations: list[msgspec.Raw] = []  # encoded at once: outlines as Python lists are ten times as large

    def add(self, photo_name: str, size: Size, annotations: list[dict[str, Any]]) -> None:
        image_id = len(self._images) + 1
        self._images.append({"id": image_id, "file_name": photo_name, "width": size.width, "height": size.height})
        for annotation in annotations:
            entry = {"id": len(self._annotations) + 1, "image_id": image_id, **annotation}
            entry["category_id"] = self._category_ids[entry.pop("category")]
            self._annotations.append(msgspec.Raw(msgspec.json.encode(entry)))

    def write(self, path: Path) -> None:
        content = {
            "info": {"description": self._description, "lesionkit_format": FORMAT_VERSION},
            "images": self._images,
            "categories": [{"id": number, "name": name} for name, number in self._category_ids.items()],
            "annotations": self._annotations,
        }
        path.write_bytes(msgspec.json.encode(content))
