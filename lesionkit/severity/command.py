"""`lesionkit severity`."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from lesionkit import __version__
from lesionkit.classify.classifier import Classifier, ClassifierLike, load_classifier
from lesionkit.data.clues import named_clues
from lesionkit.data.finding import Found, PathLike, Photos, find_photos
from lesionkit.data.output import output_folder
from lesionkit.data.progress import each_photo
from lesionkit.data.results.edits import EditLog
from lesionkit.data.results.measurements import Measurements, recording, refuse_if_changed
from lesionkit.errors import InputError
from lesionkit.models.devices import AUTO, device_for
from lesionkit.models.model import ModelLike
from lesionkit.report.run_record import warn_of_gaps, warn_of_left_out
from lesionkit.report.severity import Gallery, SeverityResult, summary
from lesionkit.severity import sources
from lesionkit.severity.one_photo import Measured, measure_photo
from lesionkit.severity.results import Results, Run, TrialPlan, warn_of_strays
from lesionkit.severity.rows import UNREADABLE, Tabulator
from lesionkit.severity.scales import DEFAULT_SCALE, HEALTHY_PCT, find_scale, refuse_if_no_percentage
from lesionkit.severity.units import stated_px_per_mm
from lesionkit.tiles import View

log = logging.getLogger(__name__)


def measure_severity(
    photos: Photos | None = None,
    out: PathLike | None = None,
    *,
    model: ModelLike = None,
    labels: PathLike | None = None,
    classifier: ClassifierLike = None,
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

    With a trial's `layout`, each photo is tied to its plot, and the treatments are compared too. With a `classifier`,
    each leaf's disease is named.
    """
    if (photos is None) == (labels is None) or (labels is not None and model is not None):
        raise InputError("Give either photos to measure with a model, or --labels (with --photos FOLDER if need be).")
    if ray and labels:
        raise InputError("--ray spreads a model's work, and --labels needs no model. Leave one out.")
    if control and not layout:
        raise InputError("--control needs --layout: a table with the columns plot and treatment.")
    refuse_if_no_percentage(healthy_pct)
    stage_scale, px_per_mm = find_scale(scale), stated_px_per_mm(dpi, px_per_mm)
    view, namer = View(zoom, tile_px), None if classifier is None else load_classifier(classifier)
    if photos is not None:
        source = sources.from_model(find_photos(photos), model, lesion_classes, device_for(device, ray), view)
    else:
        source = sources.from_labels(labels or "", photo_folder, leaf_classes, lesion_classes, unlabelled)
    if layout and not Path(layout).is_file():
        raise InputError(f"There is no file {layout}. Give the trial's table of plot and treatment as --layout.")
    trial = TrialPlan(Path(layout).name, Path(layout).read_bytes(), control, date_order) if layout else None
    run = Run(Tabulator((), stage_scale, healthy_pct, px_per_mm), {}, {}, trial, view=view)
    return _measure(source, namer, run, Path(out) if out else None, ray, Path(layout) if layout else None)


def measure_again(results: Path, model: ModelLike, photo_folder: Path | None, device: str) -> None:
    """The same photos and settings, with another model. Reviewed photos keep their values."""
    stored = Measurements(results, photo_folder)
    run, photos = Results.read(stored).run, stored.photos()
    if not run.facts["model"]:  # a model's outlines must not take the place of people's
        return
    log.info("Measuring the other photos of %s again.", results)
    for name, digest in stored.digests().items():
        refuse_if_changed(photos[name], digest)
    found = Found(list(photos.values()), run.facts["skipped_files"])
    source = sources.from_model(found, model, (), device, run.view)
    classifier = load_classifier(run.classifier_folder) if run.classifier_folder else None
    _measure(source, classifier, replace(run, taught_from=run.taught_from or run.model_folder), results)


def _measure(
    source: sources.Source,
    classifier: Classifier | None,
    run: Run,
    out: Path | None,
    ray: str | None = None,
    layout: Path | None = None,
) -> SeverityResult:
    found, trial = source.found, run.trial.opened(layout) if run.trial else None
    run.tabulator = replace(run.tabulator, lesion_classes=source.lesion_classes)
    run.method, run.model_folder = source.method, source.model_folder
    run.facts = {"lesionkit": __version__, **source.facts, "skipped_files": found.skipped}
    if classifier:
        run.facts["classifier"] = classifier.facts
        run.classifier_folder = str(classifier.folder.resolve()) if classifier.folder else None
        run.method["Disease"] = (
            f"Named for each leaf by the classifier '{classifier.name}', which knows only these classes: "
            f"{', '.join(classifier.class_names)}. It does not change a severity."
        )
    wanting_codes = trial.unnamed(found.photos) if trial else set()
    if out:
        EditLog(out).latest()  # a damaged one is refused before the work

    with output_folder(out, "severity", found.paths) if out else nullcontext() as folder:
        measured, digests = _measure_all(source, classifier, run, wanting_codes, folder, out, ray)
        results = Results(run, measured, trial)
        if folder and out:
            warn_of_strays(results.take_edits(EditLog(out).latest(), digests))
            results.redraw(folder, [photo for photo in found.photos if results.has_own_outlines(photo.name)])
        result = results.tabulate(folder)
        if folder:
            results.write_tables(folder, result)
            results.write_report(folder, result)
    warn_of_gaps(result.photos)
    warn_of_left_out(result.unreadable, found.skipped)
    log.info("\n".join(summary(result, run.tabulator.healthy_pct)))
    if trial:
        trial.announce()
    if out:
        log.info("Open %s", out / "report.html")
    return result


def _measure_all(
    source: sources.Source,
    classifier: Classifier | None,
    run: Run,
    wanting_codes: set[str],
    folder: Path | None,
    out: Path | None,
    ray: str | None,
) -> tuple[list[Measured], dict[str, str]]:
    """Also gives the digests of the photos that were stored."""
    measured, digests, gallery, photos = [], {}, Gallery(), source.found.photos
    outcomes = each_photo(
        partial(measure_photo, source.see, classifier, run.tabulator, wanting_codes),
        Measured,
        photos,
        lambda photo: (source.basis(photo), classifier and classifier.card, run.tabulator, photo.name in wanting_codes),
        folder,
        "Measuring",
        ray,
    )
    with recording(folder, out, lambda: msgspec.msgpack.encode(run)) if folder and out else nullcontext() as store:
        for own, photo in zip(outcomes, photos, strict=True):
            own.clues.folder = named_clues(photo).folder
            measured.append(replace(own, outlines=b"", thumbnail=None))
            if store:
                if own.row["status"] != UNREADABLE:
                    digests[photo.name] = photo.digest
                store(photo, digests.get(photo.name), msgspec.msgpack.encode(measured[-1]), own.outlines)
            if own.thumbnail:
                gallery.offer(own.row, own.thumbnail)
        run.gallery = gallery.by_photo()
    return measured, digests
