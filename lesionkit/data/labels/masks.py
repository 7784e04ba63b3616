"""Folders of mask pictures in and out, where each pixel's value or colour is its class."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from lesionkit.data.finding import SUFFIXES
from lesionkit.data.labels.folder import LABEL_FOLDERS, Folder, is_kind, split_of
from lesionkit.data.labels.label_set import Effect, LabelledPhoto, LabelSet
from lesionkit.data.labels.mask_classes import CLASSES_FILE, NAME_FILES, label_values
from lesionkit.data.labels.mask_values import MaskPicture, read_mask
from lesionkit.data.labels.voc import listed_splits
from lesionkit.errors import UnreadablePhotoError
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.roles import LEAF

MASK_ENDING = re.compile(r"[\s_.-](mask|label|gt|seg|segmentation)s?$", re.IGNORECASE)


def mask_files(folder: Folder) -> list[Path]:
    """Pictures in a folder such as `masks`, or with names such as `a_mask.png`; or all, if the photos are elsewhere."""
    pictures = folder.with_suffix(*SUFFIXES)

    @cache
    def is_mask_folder(path: Path) -> bool:
        return any(is_kind(LABEL_FOLDERS, name) for name in path.relative_to(folder.root).parts)

    named = [path for path in pictures if MASK_ENDING.search(path.stem) or path.name == "label.png"]
    in_folders = [path for path in pictures if is_mask_folder(path.parent)]
    found = named if len(named) >= 0.4 * len(in_folders) else in_folders  # named ones may lie among their photos
    apart = folder.photo_folder and not folder.photo_folder.is_relative_to(folder.start)
    return found or ([path for path in pictures if path.suffix.lower() == ".png"] if apart else [])


def read_masks(folder: Folder, paths: list[Path]) -> LabelSet:
    labels, splits = LabelSet("masks", one_class_per_pixel=True), listed_splits(folder)
    # LabelMe exports a folder for each photo, with label.png and img.png.
    stems = [path.with_name("img" if path.name == "label.png" else MASK_ENDING.sub("", path.stem)) for path in paths]
    photos = folder.pair(stems, not_photos=set(paths))
    name_files = {parent: folder.nearest(parent, NAME_FILES) for parent in {path.parent for path in paths}}
    groups: dict[Path | None, list[tuple[LabelledPhoto, MaskPicture]]] = {}
    for path, stem, photo, mask in zip(paths, stems, photos, each(_read, paths, "Reading masks"), strict=True):
        file = folder.name_of(path)
        if isinstance(mask, str):
            labels.report(file, "", mask)
            continue
        if mask.was_thresholded:
            labels.report(file, "", "its edges are blended, and are cut halfway", Effect.KEPT)
        split = splits.get(stem.name) or split_of(file.rpartition("/")[0])
        labels.photos.append(LabelledPhoto(photo or folder.missing(stem), file, [], mask.size, split))
        groups.setdefault(name_files[path.parent], []).append((labels.photos[-1], mask))
    for name_file, group in groups.items():
        label_values(labels, group, name_file)
    if folder.given.is_dir():
        labels.unlisted = folder.unlisted((entry.photo for entry in labels.photos), not_photos=set(paths))
    return labels


def _read(path: Path) -> MaskPicture | str:
    try:
        return read_mask(path)
    except (ValueError, UnreadablePhotoError) as error:
        return str(error)


def values_of(regions: Regions) -> np.ndarray:
    """0 is background, and the classes follow in their order. Other classes lie on top of the leaf."""
    values = np.zeros(regions.size[::-1], np.uint8)
    for value, name in sorted(enumerate(regions.class_names, 1), key=lambda pair: pair[1] != LEAF):
        for region in regions.of([name]):
            np.copyto(values[region.box.slices], value, where=region.pixels)
    return values


def write_mask(path: Path, values: np.ndarray, colours: Sequence[str] = ()) -> None:
    """With the classes' colours as its palette, so that a picture viewer shows them."""
    image = Image.fromarray(values)
    if colours:
        image.putpalette(bytes.fromhex("".join(["000000", *(colour[1:] for colour in colours)])))
    image.save(path, "PNG", compress_level=1, bits=8)


def write_classes(folder: Path, class_names: Sequence[str]) -> None:
    lines = [f"{value} {' '.join(name.split())}\n" for value, name in enumerate(["background", *class_names])]
    (folder / CLASSES_FILE).write_text("".join(lines), "utf-8")
