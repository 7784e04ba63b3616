"""`lesionkit classify`."""

import logging
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec.structs import replace as replace_field
from PIL import Image

from lesionkit.classify.classifier import Classifier, ClassifierLike, load_classifier
from lesionkit.classify.heat import grad_cam, occlusion, painted
from lesionkit.data.finding import PathLike, Photos, find_photos
from lesionkit.data.output import output_folder, photo_path
from lesionkit.data.photos import Photo
from lesionkit.data.progress import each_photo
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.report.run_record import warn_of_left_out, write_run_record
from lesionkit.report.tables import Table, write_csv
from lesionkit.severity.flags import Flag
from lesionkit.severity.rows import OK, UNREADABLE, Row
from lesionkit.wording import counted

log = logging.getLogger(__name__)

COLUMNS = ("photo", "status", "label", "best_label", "score", "second_label", "second_score", "flags", "problem")
HEAT_MAPS = ("grad-cam", "occlusion", "none")
HEAT_MAP_PX = 640  # the long side


@dataclass(frozen=True)
class Classification:
    photos: list[Row]  # the rows of photos.csv

    @property
    def unreadable(self) -> dict[str, str]:
        return {str(row["photo"]): str(row["problem"]) for row in self.photos if row["status"] == UNREADABLE}


@dataclass(frozen=True)
class _Outcome:
    row: Row


def classify_photos(
    photos: Photos,
    out: PathLike | None = None,
    *,
    model: ClassifierLike = None,
    min_score: float | None = None,
    heat_map: str = "grad-cam",
    ray: str | None = None,
) -> Classification:
    """Name each photo's class. With `out`, also write photos.csv and the heat maps there.

    `min_score` takes the place of the score below which the model says `unsure`.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError("--min-score must be from 0 to 1.")
    if heat_map not in HEAT_MAPS:
        raise InputError(f"There is no heat map '{heat_map}'. Choose from: {', '.join(HEAT_MAPS)}.")
    classifier, found = load_classifier(model), find_photos(photos)
    if min_score is not None:
        classifier = replace(classifier, card=replace_field(classifier.card, unsure_below=min_score))
    with output_folder(Path(out), "classify", found.paths) if out else nullcontext() as folder:
        work, settings = partial(_process, classifier, heat_map), (classifier.card, heat_map)
        outcomes = each_photo(work, _Outcome, found.photos, lambda photo: settings, folder, "Naming", ray)
        result = Classification([dict.fromkeys(COLUMNS) | outcome.row for outcome in outcomes])
        if folder:
            write_csv(folder / "photos.csv", Table(COLUMNS, result.photos))
            facts = {"heat_map": heat_map, "skipped_files": found.skipped, **classifier.facts}
            write_run_record(folder, "classify", photo_count=len(result.photos), **facts)
    warn_of_left_out(result.unreadable, found.skipped)
    if count := sum(row["flags"] == Flag.UNLIKE_TRAINING for row in result.photos):
        message = "%s unlike those that the model learned from, and so `unsure` whatever the score."
        log.warning(message, counted(count, "photo is", "photos are"))
    labels = Counter(row["label"] for row in result.photos if row["label"]).most_common()
    tally = ", ".join(f"{label} {count:,}" for label, count in labels) or "No photo could be read"
    log.info("%s.%s", tally, f" The results are in {out}" if out else "")
    return result


def _process(classifier: Classifier, heat_map: str, photo: Photo, folder: Path | None) -> _Outcome:
    try:
        seen = classifier.seen(photo)
        shown = photo.read(HEAT_MAP_PX**2 / 2) if folder and heat_map != "none" else None
    except UnreadablePhotoError as error:
        return _Outcome({"photo": photo.name, "status": UNREADABLE, "problem": str(error)})
    verdict = classifier.judge(seen)
    if folder and shown is not None:
        heat = grad_cam(verdict) if heat_map == "grad-cam" else occlusion(classifier, seen, verdict)
        picture = Image.fromarray(painted(shown, heat, HEAT_MAP_PX))
        picture.save(photo_path(folder / "heatmaps", photo.name, ".jpg"), quality=85)
    second = (-verdict.chances).argsort(kind="stable")[1]
    return _Outcome(
        {
            "photo": photo.name,
            "status": OK,
            "label": verdict.label,
            "best_label": verdict.best_label,
            "score": verdict.score,
            "second_label": classifier.class_names[second],
            "second_score": round(float(verdict.chances[second]), 4),
            "flags": Flag.UNLIKE_TRAINING.value if verdict.is_unfamiliar else "",
        }
    )
