"""`lesionkit convert`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lesionkit.data.cases import announce, settle_unlabelled
from lesionkit.data.finding import PathLike, folded
from lesionkit.data.labels import masks, yolo
from lesionkit.data.labels.coco import CocoWriter, annotations_of
from lesionkit.data.labels.folder import plain_folders, split_of
from lesionkit.data.labels.formats import read_labels
from lesionkit.data.labels.label_set import Fault, LabelledPhoto, LabelSet
from lesionkit.data.labels.whole_leaves import Drawing, whole_leaves
from lesionkit.data.output import output_folder, photo_path
from lesionkit.data.ratings import is_table
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.geometry import connected_regions
from lesionkit.parallel import each
from lesionkit.regions import Regions, Size, union
from lesionkit.report.pictures import class_colours
from lesionkit.report.run_record import warn_of_left_out
from lesionkit.roles import LEAF, Roles
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

COCO, YOLO, MASKS = FORMATS = ("coco", "yolo", "masks")
OTHER_NAMES = {"png": MASKS, "png-masks": MASKS, "mask": MASKS, "yolo-seg": YOLO}
MAX_MASK_CLASSES, MAX_LOST_SHARE = 254, 0.01


@dataclass(frozen=True)
class Conversion:
    photo_count: int
    label_count: int
    unreadable: dict[str, str]  # the cause, by photo; their labels are converted if their size is stated


@dataclass
class _Converted:
    problem: str | None = None
    size: Size | None = None
    faults: Sequence[Fault] = ()
    label_count: int = 0
    annotations: Sequence[dict[str, Any]] = ()
    is_changed: bool = False  # by what a mask picture cannot hold


def convert_labels(
    data: PathLike,
    out: PathLike = "converted",
    *,
    to: str,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
) -> Conversion:
    """Write the labels as `coco`, `yolo` or `masks`, with copies of their photos, as a data set of its own."""
    to = OTHER_NAMES.get(to.lower(), to.lower())
    if to not in FORMATS:
        raise InputError(f"lesionkit does not write '{to}'. Choose from: {', '.join(FORMATS)}.")
    if is_table(Path(data)):
        raise InputError(f"{data} is a table, and ratings have no shapes to convert.")
    labels = read_labels(Path(data), Path(photo_folder) if photo_folder else None)
    announce(labels.faults, labels.notes)
    settle_unlabelled(labels, unlabelled)
    roles = Roles.assign(labels.class_names, leaf_classes, lesion_classes)
    class_names = _class_names(labels, roles, to)
    names = [entry.photo.name for entry in labels.photos] if to == COCO else _plain_names(labels.photos)

    inputs = [Path(data), *(entry.photo.source for entry in labels.photos if isinstance(entry.photo.source, Path))]
    with output_folder(Path(out), "convert", inputs) as folder:

        def convert(pair: tuple[LabelledPhoto, str]) -> _Converted:
            return _convert(
                *pair, folder, to, class_names, roles if labels.one_class_per_pixel or to == MASKS else None
            )

        results = list(each(convert, list(zip(labels.photos, names, strict=True)), "Converting"))
        announce([fault for result in results for fault in result.faults])
        if not any(result.size for result in results):
            raise InputError(f"No photo of {data} could be read. Give their folder as --photos.")
        _describe(folder, to, labels, class_names, results)

    unreadable = {
        entry.photo.name: own.problem for entry, own in zip(labels.photos, results, strict=True) if own.problem
    }
    warn_of_left_out(unreadable)
    if changed := [name for name, own in zip(names, results, strict=True) if own.is_changed]:
        log.warning(
            "A mask has one class for each pixel, so classes that overlap, or lesions that reach past their leaf, "
            "change an area by over 1%% in %s. COCO keeps those.",
            some_of(changed),
        )
    done = Conversion(sum(bool(own.size) for own in results), sum(own.label_count for own in results), unreadable)
    log.info("Wrote %s of %s to %s", counted(done.label_count, "label"), counted(done.photo_count, "photo"), out)
    return done


def _class_names(labels: LabelSet, roles: Roles, to: str) -> tuple[str, ...]:
    boxes = [place for entry in labels.photos for place in entry.places_of_boxes(labels.class_names)]
    if to == MASKS:
        if boxes:
            raise InputError(f"A box is not an area, so it has no mask: {some_of(boxes, '; ')}. Outline those.")
        if len(roles.non_leaf) >= MAX_MASK_CLASSES:
            raise InputError(f"A mask holds {MAX_MASK_CLASSES} classes at most. Convert to COCO.")
    elif to == YOLO and 0 < len(boxes) < sum(len(entry.labels) for entry in labels.photos):
        log.warning("Ultralytics drops all polygons of a set that has a box. Outline: %s.", some_of(boxes, "; "))
    if to == MASKS or labels.one_class_per_pixel:
        return (*([LEAF] if roles.leaf else []), *roles.non_leaf)
    return labels.class_names


def _plain_names(entries: list[LabelledPhoto]) -> list[str]:
    """Under each split's folder, and apart even without their suffixes, since a label file takes the stem."""
    names, taken = [], set()
    for entry in entries:
        path = PurePosixPath(entry.photo.name)
        folders = [
            name for name in plain_folders(path.parent.parts) if not entry.split or split_of(name) != entry.split
        ]
        path = PurePosixPath(entry.split or "", *folders, path.name)
        options = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
        path = next(option for option in options if folded(str(option.with_suffix(""))) not in taken)
        taken.add(folded(str(path.with_suffix(""))))
        names.append(str(path))
    return names


def _convert(
    entry: LabelledPhoto, name: str, folder: Path, to: str, class_names: tuple[str, ...], roles: Roles | None
) -> _Converted:
    """With `roles`, masks are read or written, and each leaf is made whole."""
    result = _Converted()
    try:
        _ = entry.photo.size
        photo_path(folder if to == COCO else folder / "images", name, "").write_bytes(entry.photo.content())
    except UnreadablePhotoError as error:
        result.problem = str(error)
    with suppress(UnreadablePhotoError):
        drawn = list(entry.drawn())
        result.size, result.faults = entry.size, [own for own in drawn if isinstance(own, Fault)]
        regions = Regions(entry.size, class_names, tuple(own[1] for own in drawn if not isinstance(own, Fault)))
        if roles:
            leaves = whole_leaves(regions, roles, Drawing.WHOLE if to == MASKS else Drawing.BY_PIXEL)
            regions = replace(regions, items=(*leaves, *regions.of(roles.non_leaf)))
        result.label_count, stem = len(regions.items), str(PurePosixPath(name).with_suffix(""))
        if to == COCO:
            result.annotations = annotations_of(regions)
        elif to == YOLO:
            photo_path(folder / "labels", stem, ".txt").write_text(yolo.lines_of(regions), "ascii")
        else:
            values, colours = masks.values_of(regions), class_colours(class_names)
            masks.write_mask(photo_path(folder / "masks", stem, ".png"), values, [colours[n] for n in class_names])
            result.is_changed = _is_changed(regions, values, roles)
    return result


def _is_changed(regions: Regions, values: np.ndarray, roles: Roles | None) -> bool:
    """Whether a class would read back with another area. A leaf takes in whatever lies on it or touches it."""
    assert roles
    parts = (connected_regions(name, values == value) for value, name in enumerate(regions.class_names, 1))
    back = replace(regions, items=tuple(region for own in parts for region in own))
    leaves = whole_leaves(back, replace(roles, leaf=(LEAF,) if roles.leaf else ()), Drawing.BY_PIXEL)
    for name in regions.class_names:
        sides = regions.of([name]), leaves if name == LEAF else back.of([name])
        true_px, kept_px = (np.count_nonzero(union(own, regions.frame)) for own in sides)
        if true_px and abs(kept_px / true_px - 1) > MAX_LOST_SHARE:
            return True
    return False


def _describe(folder: Path, to: str, labels: LabelSet, class_names: tuple[str, ...], results: list[_Converted]) -> None:
    splits = list(dict.fromkeys(entry.split for entry in labels.photos if entry.split))
    if to == YOLO:
        yolo.write_description(folder / "data.yaml", class_names, splits)
    elif to == MASKS:
        masks.write_classes(folder, class_names)
    else:
        writers: dict[str, CocoWriter] = defaultdict(lambda: CocoWriter(class_names, f"Converted from {labels.format}"))
        for entry, own in zip(labels.photos, results, strict=True):
            if own.size:
                writers[entry.split or "annotations"].add(entry.photo.name, own.size, list(own.annotations))
        for split, writer in writers.items():
            writer.write(folder / f"{split}.json")
