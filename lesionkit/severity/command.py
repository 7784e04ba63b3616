"""`lesionkit severity`."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from lesionkit import __version__
from lesionkit.data.clues import CLUES_FILE, Clues, named_clues
from lesionkit.data.finding import PathLike, Photos
from lesionkit.data.output import output_folder
from lesionkit.data.progress import each_photo
from lesionkit.errors import InputError
from lesionkit.models.devices import AUTO, device_for
from lesionkit.models.model import ModelLike
from lesionkit.report.run_record import warn_of_gaps, warn_of_left_out, write_run_record
from lesionkit.report.severity import Gallery, SeverityResult, summary, write_report
from lesionkit.report.tables import Table, write_csv, write_xlsx
from lesionkit.severity import sources
from lesionkit.severity.one_photo import Measured, measure_photo
from lesionkit.severity.rows import Tabulator, is_in_mm
from lesionkit.severity.scales import DEFAULT_SCALE, HEALTHY_PCT, find_scale, refuse_if_no_percentage
from lesionkit.severity.units import stated_px_per_mm
from lesionkit.tiles import View

log = logging.getLogger(__name__)

PHOTOS_PAGE = "photos.html"  # where report.html is the trial's


def measure_severity(
    photos: Photos | None = None,
    out: PathLike | None = None,
    *,
    model: ModelLike = None,
    labels: PathLike | None = None,
    scale: PathLike = DEFAULT_SCALE,
    healthy_pct: float = HEALTHY_PCT,
    dpi: float | None = None,
    px_per_mm: float | None = None,
    layout: PathLike | None = None,
    control: str | None = None,
    date_order: str | None = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
    zoom: float = 1,
    tile_px: int | None = None,
    device: str = AUTO,
    ray: str | None = None,
) -> SeverityResult:
    """Measure each photo, leaf and lesion, with a model or from `labels`. With `out`, also write the report there.

    With a trial's `layout`, each photo is tied to its plot, and the treatments are compared too.
    """
    if (photos is None) == (labels is None) or (labels is not None and model is not None):
        raise InputError("Give either photos to measure with a model, or --labels (with --photos FOLDER if need be).")
    if ray and labels:
        raise InputError("--ray spreads a model's work, and --labels needs no model. Leave one out.")
    if control and not layout:
        raise InputError("--control needs --layout: a table with the columns plot and treatment.")
    refuse_if_no_percentage(healthy_pct)
    stage_scale, px_per_mm = find_scale(scale), stated_px_per_mm(dpi, px_per_mm)
    if photos is not None:
        source = sources.from_model(photos, model, lesion_classes, device_for(device, ray), View(zoom, tile_px))
    else:
        source = sources.from_labels(labels or "", photo_folder, leaf_classes, lesion_classes, unlabelled)
    tabulator, trial = Tabulator(source.lesion_classes, stage_scale, healthy_pct, px_per_mm), None
    if layout:
        from lesionkit.trial.of_photos import PhotoTrial  # its libraries take a second to import

        trial = PhotoTrial(Path(layout), control, date_order, source.found.photos)

    with output_folder(Path(out), "severity", source.found.paths) if out else nullcontext() as folder:
        result, gallery, clues = _measure_all(source, tabulator, folder, trial.unnamed if trial else set(), ray)
        record = {"lesionkit": __version__, **source.facts}
        if trial:
            result.trial = trial.analyse(result, clues, record, folder, stage_scale, healthy_pct)
        if folder:
            page = PHOTOS_PAGE if trial else "report.html"
            sheets = write_report(folder, page, result, gallery, tabulator, _method(source, tabulator, result))
            write_xlsx(folder / "report.xlsx", (trial.write(folder, page) if trial else {}) | sheets)
            write_csv(folder / CLUES_FILE, Table(Clues.__struct_fields__, list(map(asdict, clues))))
            record |= {"scale": stage_scale.name, "healthy_pct": healthy_pct, "px_per_mm": px_per_mm}
            record |= {"lesion_classes": source.lesion_classes, "skipped_files": source.found.skipped}
            write_run_record(
                folder, "severity", photo_count=len(clues), **record, scale_classes=to_builtins(stage_scale)
            )
    warn_of_gaps(result.photos)
    warn_of_left_out(result.unreadable, source.found.skipped)
    log.info("\n".join(summary(result, healthy_pct)))
    if trial:
        trial.announce()
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return result


def _measure_all(
    source: sources.Source, tabulator: Tabulator, folder: Path | None, wanting_codes: set[str], ray: str | None
) -> tuple[SeverityResult, Gallery, list[Clues]]:
    result, gallery, clues = SeverityResult(), Gallery(), []
    work, photos = partial(measure_photo, source.see, tabulator, wanting_codes), source.found.photos
    measured = each_photo(
        work,
        Measured,
        photos,
        lambda p: (source.basis(p), tabulator, p.name in wanting_codes),
        folder,
        "Measuring",
        ray,
    )
    for own, photo in zip(measured, photos, strict=True):
        result.photos.append(own.row)
        result.leaves += own.leaves
        result.packed_lesions.add(own.lesions, own.lesion_count)
        clues.append(replace(own.clues, folder=named_clues(photo).folder))
        if own.thumbnail:
            gallery.offer(own.row, own.thumbnail)
    if not tabulator.px_per_mm and not any(row["px_per_mm"] for row in result.photos):
        for row in (*result.photos, *result.leaves):
            for column in list(filter(is_in_mm, row)):
                del row[column]
    return result, gallery, clues


def _method(source: sources.Source, tabulator: Tabulator, result: SeverityResult) -> dict[str, str]:
    units = "Areas are in pixels of the full-size photo, so they depend on the camera's distance. Severity does not."
    if tabulator.px_per_mm:
        units = f"{tabulator.px_per_mm:.4g} pixels to the millimetre, as given."
    elif card_count := sum(bool(row.get("px_per_mm")) for row in result.photos):
        units = (
            f"Millimetres come from the marker card, with its tilt corrected, in {card_count:,} of "
            f"{len(result.photos):,} photos. They hold only where the leaf lies flat beside the card."
        )
    return {
        "Severity": "The share of the leaf's area that lesions cover. A photo with no leaf has no severity, and is "
        "in no average. A photo with several leaves pools their areas.",
        **source.method,
        "Stage": f"By {tabulator.scale.citation}. A leaf is healthy up to {tabulator.healthy_pct:g}%.",
        "Units": units,
    }
