"""Running a model over photos and writing their regions out: the part that `detect` and `segment` share."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lesionkit.data.finding import Found, PathLike
from lesionkit.data.labels.coco import CocoWriter, annotations_of
from lesionkit.data.output import output_folder
from lesionkit.data.photos import Photo
from lesionkit.data.progress import each_photo
from lesionkit.errors import UnreadablePhotoError
from lesionkit.geometry import rescale
from lesionkit.models.model import Model
from lesionkit.regions import Regions, Size
from lesionkit.report.pictures import Picture
from lesionkit.report.run_record import warn_of_gaps, warn_of_left_out, write_run_record
from lesionkit.report.tables import Table, write_csv
from lesionkit.roles import LEAF
from lesionkit.severity.measure import place, reading_order
from lesionkit.severity.rows import LESION_COLUMNS, NO_LEAF, OK, UNREADABLE, PackedRows, Row, lesion_row, packed
from lesionkit.wording import counted

log = logging.getLogger(__name__)


@dataclass
class RegionsResult:
    unreadable: dict[str, str] = field(default_factory=dict)  # the cause, by photo
    regions: dict[str, Regions] = field(default_factory=dict)  # by photo; kept only when nothing is written
    packed_lesions: PackedRows = field(default_factory=PackedRows, repr=False, compare=False)

    @cached_property
    def lesions(self) -> list[Row]:
        """The rows of lesions.csv."""
        return list(self.packed_lesions)


@dataclass(frozen=True)
class Job:
    command: str
    class_names: tuple[str, ...]
    shown: Callable[[Regions], Regions]  # what the command gives of a photo's regions
    min_score: float = 0
    write_more: Callable[[Path, str, Regions], None] = lambda folder, photo_name, regions: None


@dataclass(frozen=True)
class _Outcome:
    row: Row
    lesions: bytes = packed([])
    size: Size | None = None
    annotations: list[dict[str, Any]] = field(default_factory=list)
    regions: Any = None  # only when nothing is written, so never kept on disk


def run_batch(job: Job, model: Model, found: Found, out: PathLike | None, ray: str | None) -> RegionsResult:
    result, rows = RegionsResult(), []
    writer = CocoWriter(job.class_names, f"Model-labelled by lesionkit {job.command}, with the model '{model.name}'")
    with output_folder(Path(out), job.command, found.paths) if out else nullcontext() as folder:
        work = partial(_process, job, model)
        settings = job.command, job.min_score, model.card, model.facts
        for outcome in each_photo(work, _Outcome, found.photos, lambda photo: settings, folder, "Looking", ray):
            name = str(outcome.row["photo"])
            rows.append(outcome.row)
            result.packed_lesions.add(outcome.lesions, int(outcome.row.get("lesion_count") or 0))
            if outcome.size is None:
                result.unreadable[name] = str(outcome.row["problem"])
            elif folder:
                writer.add(name, outcome.size, outcome.annotations)
            else:
                result.regions[name] = outcome.regions
        if folder:
            writer.write(folder / "annotations.json")
            write_csv(folder / "photos.csv", Table(("photo", "status", "lesion_count", "flags", "problem"), rows))
            write_csv(folder / "lesions.csv", Table(LESION_COLUMNS, result.packed_lesions))
            facts = {"min_score": job.min_score, "classes": job.class_names, "skipped_files": found.skipped}
            write_run_record(folder, job.command, photo_count=len(rows), **model.facts, **facts)
    warn_of_gaps(rows)
    warn_of_left_out(result.unreadable, found.skipped)
    amounts = counted(len(result.packed_lesions), "lesion"), counted(len(rows) - len(result.unreadable), "photo")
    log.info("Found %s in %s.%s", *amounts, f" The results are in {out}" if out else "")
    return result


def _process(job: Job, model: Model, photo: Photo, folder: Path | None) -> _Outcome:
    try:
        prediction = model.predict(photo)
    except UnreadablePhotoError as error:
        return _Outcome({"photo": photo.name, "status": UNREADABLE, "problem": str(error)})
    kept = [r for r in prediction.decoded.items if r.class_name == LEAF or (r.score or 0) >= job.min_score]
    decoded = replace(prediction.decoded, items=tuple(kept))
    leaves = reading_order(decoded.of([LEAF]))
    found = decoded.of(model.roles.non_leaf)
    lesions = [
        lesion_row(photo.name, number, placed.leaf, region, prediction.zoom)
        for number, (region, placed) in enumerate(zip(found, place(found, leaves), strict=True), 1)
    ]
    flags = ";".join(prediction.doubt.flags)
    row: Row = {"photo": photo.name, "status": OK if leaves else NO_LEAF, "lesion_count": len(lesions), "flags": flags}
    shown = rescale(job.shown(decoded), prediction.photo_size)
    if not folder:
        return _Outcome(row, packed(lesions), shown.size, regions=shown)
    Picture(prediction.pixels, job.shown(decoded)).save_overlay(folder, photo.name)
    job.write_more(folder, photo.name, shown)
    return _Outcome(row, packed(lesions), shown.size, annotations_of(shown))
