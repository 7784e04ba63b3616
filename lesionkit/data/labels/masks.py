"""Folders of mask pictures in and out, where each pixel's value or colour is its class."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from lesionkit.data.finding import SUFFIXES
from lesionkit.data.labels.folder import LABEL_FOLDERS, Folder, bytes_of, is_kind, split_of
from lesionkit.data.labels.label_set import Effect, Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.mask_values import BLACK, WHITE, Colour, MaskPicture, Value, read_mask
from lesionkit.data.labels.voc import listed_splits
from lesionkit.data.text import text_of
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.roles import IGNORED_NAMES, LEAF, name_key

CLASSES_FILE = "classes.txt"
NAME_FILES = (CLASSES_FILE, "labelmap.txt", "*_names.txt", "labels.txt", "*classes.csv", "class_dict.csv", "run.json")
MASK_ENDING = re.compile(r"[\s_.-](mask|label|gt|seg|segmentation)s?$", re.IGNORECASE)
NOTHING_NAMES = {*IGNORED_NAMES, "bg", "none", "void", "unlabeled", "unlabelled"}
VOID_INDEX = 255

Names = dict[int | Colour, str]


class _Run(msgspec.Struct):
    classes: list[str]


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
    name_files = {parent: folder.nearest(parent / "mask", NAME_FILES) for parent in {path.parent for path in paths}}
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
        _label(labels, group, name_file)
    if folder.given.is_dir():
        labels.unlisted = folder.unlisted((entry.photo for entry in labels.photos), not_photos=set(paths))
    return labels


def _read(path: Path) -> MaskPicture | str:
    try:
        return read_mask(path)
    except (ValueError, UnreadablePhotoError) as error:
        return str(error)


def _label(labels: LabelSet, group: list[tuple[LabelledPhoto, MaskPicture]], name_file: Path | None) -> None:
    """Give a class to each value in the masks that share a list of names."""
    values = [value for _, mask in group for value in mask.values]
    names = _listed_names(name_file, values) if name_file else {}
    by_colour = any(isinstance(key, tuple) for key in names) and all(
        value.colour in names or value.index == VOID_INDEX for value in values
    )
    if not by_colour and not _indices_are_sound(values):
        by_colour, names = True, {key: name for key, name in names.items() if isinstance(key, tuple)}

    def key_of(value: Value) -> int | Colour:
        return value.colour if by_colour or value.index is None else value.index

    keys = set(map(key_of, values))
    has_void = len(keys - {0, BLACK}) > 1 and (bool(names) or any(mask.has_palette for _, mask in group))
    void = {key_of(value) for value in values if value.index == VOID_INDEX and has_void} - names.keys()
    if not names:
        white_share = sum(value.border_share for value in values if value.colour == WHITE) / len(group)
        names = _made_up_names(labels, keys - void, on_white=white_share > 0.5 and not void)
    elif len(classes := set(names.values()) - NOTHING_NAMES) == 1 and len(painted := keys - {0, BLACK}) == 1:
        names |= dict.fromkeys(painted - names.keys(), classes.pop())  # such as 255 for class 1
    if unnamed := keys - names.keys() - void - {0, BLACK}:
        raise InputError(
            f"{name_file} has no name for the masks' value {min(map(_text, unnamed))}. "
            "Give each value and its class on a line, such as `128 leaf` or `#ff0000 rust`."
        )
    classes_by_key = {k: labels.class_called(name) for k, name in names.items() if name_key(name) not in NOTHING_NAMES}
    for entry, mask in group:
        for value in mask.values:
            if class_name := classes_by_key.get(key_of(value)):
                entry.labels.append(Label(f"value {_text(key_of(value))}", class_name, value.runs))


def _indices_are_sound(values: list[Value]) -> bool:
    """An editor or optimiser may give each file a palette of its own, in any order."""
    colours = {value.index: value.colour for value in values}
    blacks = {index for index, colour in colours.items() if colour == BLACK}
    agree = all(colours[value.index] == value.colour for value in values)
    return agree and None not in colours and (not blacks or 0 in blacks)


def _made_up_names(labels: LabelSet, keys: set[int | Colour], on_white: bool) -> Names:
    """One value on black is the lesion. With more, or on white, only the user can say which is what."""
    painted = keys if on_white else keys - {0, BLACK}
    if len(painted) <= 1 and not on_white:
        return dict.fromkeys(painted or [1], "lesion")
    names = {key: _text(key) for key in sorted(painted, key=lambda key: key if isinstance(key, tuple) else (key,))}
    labels.notes.append(
        f"The masks have no {CLASSES_FILE}, so their classes are called {', '.join(names.values())}. "
        "--leaf-class and --lesion-class say which is what."
    )
    return names


def _text(key: int | Colour) -> str:
    return f"#{bytes(key).hex()}" if isinstance(key, tuple) else str(key)


def _listed_names(path: Path, values: list[Value]) -> Names:
    """Each line has a name, alone or with a value or a colour, in any order."""
    if path.suffix == ".json":  # the output of `lesionkit segment`
        try:
            return dict(enumerate(msgspec.json.decode(bytes_of(path), type=_Run).classes, 1))
        except msgspec.DecodeError:
            return {}
    names: Names = {}
    in_order = []
    for line in text_of(bytes_of(path)).splitlines():
        name, key = _name_and_key(line.strip())
        if name and name != "__ignore__" and not line.startswith("# "):
            in_order += [name] if key is not None or path.suffix.lower() != ".csv" else []
            names |= {} if key is None else {key: name}
    if any(isinstance(key, int) for key in names) or not in_order:
        return names
    highest = max((value.index or 0 for value in values if value.index != VOID_INDEX), default=0)
    if name_key(in_order[0]) in NOTHING_NAMES:
        return dict(enumerate(in_order)) | names
    if highest < len(in_order) > 1 and not names:
        raise InputError(f"{path} does not say whether 0 is {in_order[0]}. Start it with a line `background` if not.")
    return dict(enumerate(in_order, 1)) | names


def _name_and_key(line: str) -> tuple[str, int | Colour | None]:
    """After a name, a number must stand behind a mark: `rust 2` is a name."""
    marked = re.sub(r"^(#\w{6}|\d+ +\d+ +\d+|\d+) +", lambda start: re.sub(" +", ",", start[0]), line)
    cells = [cell.strip(' "') for cell in re.split(r"[,;:=\t]", marked)]
    numbers = [int(float(cell)) for cell in cells if re.fullmatch(r"\d{1,5}(\.0*)?", cell)]
    colours = [tuple(bytes.fromhex(cell[1:])) for cell in cells if re.fullmatch(r"#[0-9a-fA-F]{6}", cell)]
    words = [cell for cell in cells if cell and not re.fullmatch(r"[\d.]+|#\w{6}", cell)]
    if not words:
        return (cells[-1], numbers[0]) if len(numbers) == 2 else (line.strip(",;"), None)
    if colours or len(numbers) >= 3:
        red, green, blue = colours[0] if colours else numbers[-3:]
        return words[0], (red % 256, green % 256, blue % 256)
    return words[0], numbers[0] if numbers else None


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
