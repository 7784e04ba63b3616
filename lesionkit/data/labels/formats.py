"""Telling which format a file or folder of labels is in, and reading it."""

import re
from contextlib import suppress
from pathlib import Path

from lesionkit.data.labels.coco import read_coco
from lesionkit.data.labels.folder import Folder, bytes_of
from lesionkit.data.labels.label_set import Effect, LabelledPhoto, LabelSet
from lesionkit.data.labels.labelme import read_labelme
from lesionkit.data.labels.masks import mask_files, read_masks
from lesionkit.data.labels.voc import read_voc
from lesionkit.data.labels.yolo import holds_yolo_labels, read_yolo
from lesionkit.data.results.reviewed import is_results, read_reviewed
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.wording import counted

READ = "COCO, YOLO, Pascal VOC, LabelMe or PNG masks"
COCO, LABELME, VOC = "COCO", "LabelMe", "Pascal VOC"
# A JSON or XML file is of the first kind whose marks it has all of.
MARKS = {
    "VIA": ('"shape_attributes"',),
    "a VIA project": ('"_via_',),
    COCO: ('"images"', '"annotations"', '"file_name"'),
    LABELME: ('"shapes"', '"label"'),
    "Label Studio's own JSON": ('"from_name"', '"value"'),
    "Supervisely": ('"objects"', '"classTitle"'),
    "Datumaro": ('"items"', '"label_id"'),
    "Labelbox": ('"data_row"',),
    "Create ML": ('"annotations"', '"coordinates"'),
    "GeoJSON": ('"FeatureCollection"',),
    "a list of COCO results, with no photos or classes": ('"image_id"', '"score"'),
    "CVAT's own XML": ("<annotations>",),
    "the XML of the online LabelMe": ("<annotation", "<imagesize>"),
    VOC: ("<annotation",),
}


def read_labels(given: Path, photo_folder: Path | None = None) -> LabelSet:
    """Faults in single labels are gathered in the result, and not raised."""
    for path in filter(None, (given, photo_folder)):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    if is_results(given):
        labels, rated, _ = read_reviewed(given, photo_folder)
        if not labels.photos:
            raise InputError(f"The reviewed photos in {given} have only typed percents, and those have no outlines.")
        labels.notes += [f"Left out {counted(len(rated), 'photo')} with a typed percent, and so no outlines."] * bool(
            rated
        )
        return labels
    labels = _read(given, photo_folder)
    if not labels.photos and not labels.faults:
        raise InputError(f"{given} lists no photos.")
    has_splits = len({entry.split for entry in labels.photos} - {None}) > 1
    for entry in labels.photos:
        entry.class_names, entry.split = labels.class_names, entry.split if has_splits else None
    _refuse_repeats(labels)
    _settle_turns(labels)
    return labels


def _read(given: Path, photo_folder: Path | None) -> LabelSet:
    if given.suffix.lower() in (".yaml", ".yml") and given.is_file():
        return read_yolo(Folder(given.parent, photo_folder), given)
    folder = Folder(given, photo_folder)
    kinds: dict[str, list[Path]] = {}
    for path in [*folder.with_suffix(".json"), *folder.with_suffix(".xml")]:
        if (kind := _kind_of(path)) == VOC and kind in kinds:
            break  # there is one for each photo, so the rest need no look
        kinds.setdefault(kind, []).append(path)
    if COCO in kinds:
        return read_coco(folder, _uppermost(kinds[COCO]))
    if LABELME in kinds:
        return read_labelme(folder)
    others = {path.with_suffix("") for path in folder.with_suffix(".xml", ".txt")}
    masks = [path for path in mask_files(folder) if path.with_suffix("") not in others]
    has_boxes = VOC in kinds or any(map(holds_yolo_labels, folder.with_suffix(".txt")))
    # Masks go before boxes, since they give areas; but one photo called `plot_label.jpg` is no set of masks.
    if masks and (not has_boxes or sum(path.suffix.lower() == ".png" for path in masks) > 0.1 * len(others)):
        return read_masks(folder, masks)
    if VOC in kinds:
        return read_voc(folder)
    if has_boxes:
        return read_yolo(folder)
    for kind, paths in kinds.items():
        if kind:
            raise InputError(f"{paths[0]} is {kind}, which lesionkit does not read. Export the labels as {READ}.")
    if given.is_file() and given.suffix.lower() == ".json":
        return read_coco(folder, [folder.given])  # which says what it lacks
    advice = "Unzip it first." if given.suffix.lower() == ".zip" else f"Give {READ}, or the path of a ratings table."
    raise InputError(f"{given} holds no labels that lesionkit can read. {advice}")


def _kind_of(path: Path) -> str:
    content = bytes_of(path).replace(b"\0", b"")  # so that the marks show in UTF-16 too
    kind = next((kind for kind, marks in MARKS.items() if all(mark.encode() in content for mark in marks)), "")
    return kind or (LABELME if re.search(rb'"imagePath"\s*:', content) else "")


def _uppermost(paths: list[Path]) -> list[Path]:
    """Files further down are other sets, or another tool's results."""
    depth = min(len(path.parts) for path in paths)
    return [path for path in paths if len(path.parts) == depth]


def _refuse_repeats(labels: LabelSet) -> None:
    """Within a split. Across splits it is a leak, which `check` and `train` report as such."""
    seen: dict[tuple[str, str | None], LabelledPhoto] = {}
    for entry in labels.photos:
        if (first := seen.setdefault((entry.photo.name, entry.split), entry)) is not entry:
            labels.report(entry.file, entry.photo.name, f"{first.file} labels this photo too. Keep one of the two")


def _settle_turns(labels: LabelSet) -> None:
    """Some tools show a photo as it is stored, and ignore its EXIF turn. A swapped width and height gives that away.

    Size cannot tell for a square photo, a half turn or a mirror image, so those go by the rest of the set.
    """
    stored: list[LabelledPhoto] = []
    upright: list[LabelledPhoto] = []
    unclear = []
    for entry in labels.photos:
        with suppress(UnreadablePhotoError):
            if entry.stated_size and entry.photo.orientation != 1:
                size = entry.photo.size
                if entry.photo.orientation < 5 or size.width == size.height:
                    unclear.append(entry)
                elif entry.stated_size in (size, size.swapped()):
                    (upright if entry.stated_size == size else stored).append(entry)
    for entry in [*stored, *(unclear if stored and not upright else [])]:
        entry.turn = entry.photo.orientation
        problem = "it was labelled without its EXIF turn, so the labels are turned with it"
        labels.report(entry.file, entry.photo.name, problem, Effect.KEPT)
    if bool(stored) == bool(upright) and labels.format != LABELME:  # which always shows photos upright
        for entry in unclear:
            problem = "it has an EXIF turn, and is taken to have been labelled upright; check its overlay"
            labels.report(entry.file, entry.photo.name, problem, Effect.KEPT)
