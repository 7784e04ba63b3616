"""Reviewed photos as labels and ratings, to train on or to export."""

from collections.abc import Iterator
from pathlib import Path

from lesionkit.data.labels import raster
from lesionkit.data.labels.label_set import Label, LabelledPhoto, LabelSet
from lesionkit.data.labels.shapes import Runs
from lesionkit.data.photos import Photo
from lesionkit.data.ratings import RatedCase
from lesionkit.data.results import edits, measurements
from lesionkit.data.results.edits import Edit, EditLog, matched
from lesionkit.data.results.outlines import unpacked_regions
from lesionkit.errors import InputError
from lesionkit.geometry import rescale
from lesionkit.regions import Region, union
from lesionkit.roles import LEAF
from lesionkit.wording import counted, some_of


def is_results(path: Path) -> bool:
    return (path / edits.FILE).is_file() or (path / measurements.FILE).is_file()


def read_reviewed(folder: Path, photo_folder: Path | None) -> tuple[LabelSet, list[RatedCase], set[str]]:
    """Also gives the names of the photos that were accepted unchanged."""
    labels, rated, partial = LabelSet("reviewed photos"), [], []
    usable = list(_usable(folder, photo_folder))
    for photo, edit in usable:
        if edit.excluded_leaves:  # what is left unlabelled would be learned as background
            partial.append(photo.name)
        elif edit.rating_pct is not None:
            rated.append(RatedCase(photo, edit.rating_pct))
        elif edit.outlines and (regions := rescale(unpacked_regions(edit.outlines), photo.size)).areas_known:
            names, leaves = {name: labels.class_called(name) for name in regions.class_names}, regions.of([LEAF])
            clipped = (
                Region.from_mask(own.class_name, own.pixels & union(leaves, own.box), *own.box[:2])
                if LEAF in names
                else own
                for own in regions.items
            )
            shapes = ((own, Runs(raster.to_runs(own, photo.size)["counts"], photo.size)) for own in clipped if own)
            own_labels = [
                Label(f"outline {n}", names[own.class_name], shape) for n, (own, shape) in enumerate(shapes, 1)
            ]
            labels.photos.append(LabelledPhoto(photo, edits.FILE, own_labels))
        else:
            partial.append(photo.name)
    if not labels.photos and not rated:
        raise InputError(f"No photo in {folder} is accepted, corrected or rated yet. Run `lesionkit review` on it.")
    if partial:
        where = counted(len(partial), "photo")
        labels.notes.append(f"Left out {where} with an excluded leaf or lesions with no outline: {some_of(partial)}.")
    for entry in labels.photos:
        entry.class_names = labels.class_names
    return labels, rated, {photo.name for photo, edit in usable if edit.verdict == edits.ACCEPTED}


def _usable(folder: Path, photo_folder: Path | None) -> Iterator[tuple[Photo, Edit]]:
    stored = measurements.Measurements(folder, photo_folder)
    photos, (steps, _) = stored.photos(), matched(EditLog(folder).latest(), stored.digests())
    for name, step in steps.items():
        if step.edit and step.edit.exclusion is None:
            measurements.refuse_if_changed(photos[name], step.edit.digest)
            yield photos[name], step.edit
