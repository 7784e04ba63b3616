"""`lesionkit severity`."""

import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from lesionkit.data.finding import PathLike, Photos
from lesionkit.data.output import output_folder
from lesionkit.data.photos import Photo
from lesionkit.data.progress import each_photo
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.models.model import ModelLike
from lesionkit.report.pictures import Picture, Thumbnail
from lesionkit.report.run_record import warn_of_gaps, warn_of_left_out, write_run_record
from lesionkit.report.severity import Gallery, SeverityResult, summary, write_report
from lesionkit.roles import LEAF
from lesionkit.severity import sources
from lesionkit.severity.measure import Measurement, measure
from lesionkit.severity.rows import NO_LEAF, OK, UNREADABLE, Row, Tabulator
from lesionkit.severity.scales import HEALTHY_PCT, find_scale

log = logging.getLogger(__name__)

MM_PER_INCH = 25.4


def measure_severity(
    photos: Photos | None = None,
    out: PathLike | None = None,
    *,
    model: ModelLike = None,
    labels: PathLike | None = None,
    scale: str = "stages",
    healthy_pct: float = HEALTHY_PCT,
    dpi: float | None = None,
    px_per_mm: float | None = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
) -> SeverityResult:
    """Measure each photo, leaf and lesion, with a model or from `labels`. With `out`, also write the report there."""
    if (photos is None) == (labels is None) or (labels is not None and model is not None):
        raise InputError("Give either photos to measure with a model, or --labels (with --photos FOLDER if need be).")
    if not 0 <= healthy_pct < 100:
        raise InputError("--healthy-pct must be from 0 to under 100.")
    stage_scale, px_per_mm = find_scale(scale), _px_per_mm(dpi, px_per_mm)
    if photos is not None:
        source = sources.from_model(photos, model, lesion_classes)
    else:
        source = sources.from_labels(labels or "", photo_folder, leaf_classes, lesion_classes, unlabelled)
    tabulator = Tabulator(source.lesion_classes, stage_scale, healthy_pct, px_per_mm)

    result, gallery = SeverityResult(), Gallery()
    with output_folder(Path(out), "severity", source.found.paths) if out else nullcontext() as folder:
        outcomes = each_photo(
            partial(_measure, source, tabulator),
            tuple[SeverityResult, Thumbnail | None],
            source.found.photos,
            lambda photo: (source.basis(photo), tabulator),
            folder,
            "Measuring",
        )
        for part, thumbnail in outcomes:
            result.photos += part.photos
            result.leaves += part.leaves
            result.lesions += part.lesions
            if thumbnail:
                gallery.offer(part.photos[0], thumbnail)
        if folder:
            write_report(folder, result, gallery, tabulator, _method(source, tabulator, scale))
            settings = {"scale": scale, "healthy_pct": healthy_pct, "px_per_mm": px_per_mm}
            facts = {"lesion_classes": source.lesion_classes, "skipped_files": source.found.skipped}
            write_run_record(folder, "severity", photo_count=len(result.photos), **source.facts, **settings, **facts)
    warn_of_gaps(result.photos)
    warn_of_left_out(result.unreadable, source.found.skipped)
    log.info("\n".join(summary(result, healthy_pct)))
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return result


def _px_per_mm(dpi: float | None, px_per_mm: float | None) -> float | None:
    given = [value for value in (None if dpi is None else dpi / MM_PER_INCH, px_per_mm) if value is not None]
    if len(given) > 1 or not all(0 < value < math.inf for value in given):
        raise InputError("Give either --dpi or --px-per-mm, as a number above 0.")
    return given[0] if given else None


def _measure(
    source: sources.Source, tabulator: Tabulator, photo: Photo, folder: Path | None
) -> tuple[SeverityResult, Thumbnail | None]:
    row: Row = {"photo": photo.name, "status": UNREADABLE, "leaf_count": None, **tabulator.amounts(Measurement([], []))}
    row |= dict.fromkeys(("flags", "doubt_pct", "problem"))
    try:
        seen = source.see(photo)
    except UnreadablePhotoError as error:
        return SeverityResult([row | {"problem": str(error)}]), None

    measurement, doubt = measure(seen.decoded, source.lesion_classes, seen.zoom), seen.doubt
    row |= tabulator.amounts(measurement)
    row["status"], row["leaf_count"] = OK if measurement.leaves else NO_LEAF, len(measurement.leaves)
    row["flags"] = ";".join(doubt.flags) or None
    row["doubt_pct"] = None if doubt.severity_pct is None else round(doubt.severity_pct, 2)
    leaves: list[Row] = [
        {"photo": photo.name, "leaf": number, **tabulator.amounts(measurement, number), "flags": row["flags"]}
        for number in range(1, len(measurement.leaves) + 1)
    ]
    lesions = [
        tabulator.lesion(photo.name, number, lesion, seen.zoom) for number, lesion in enumerate(measurement.lesions, 1)
    ]
    result = SeverityResult([row], leaves, lesions)
    if not folder:
        return result, None

    # Only what was counted is drawn.
    shown = (*measurement.leaves, *(lesion.region for lesion in measurement.lesions))
    picture = Picture(seen.pixels, replace(seen.decoded, class_names=(LEAF, *source.lesion_classes), items=shown))
    picture.save_overlay(folder, photo.name)
    return result, picture.thumbnail()


def _method(source: sources.Source, tabulator: Tabulator, scale_name: str) -> dict[str, str]:
    px_per_mm = tabulator.px_per_mm
    return {
        "Severity": "The share of the leaf's area that lesions cover. A photo with no leaf has no severity, and is "
        "in no average. A photo with several leaves pools their areas.",
        **source.method,
        "Stage": f"By the scale '{scale_name}' ({tabulator.scale.source}). "
        f"A leaf is healthy up to {tabulator.healthy_pct:g}%.",
        "Units": f"{px_per_mm:.4g} pixels to the millimetre, as given."
        if px_per_mm
        else "Areas are in pixels of the full-size photo, so they depend on the camera's distance. Severity does not.",
    }
