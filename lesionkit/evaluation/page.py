"""The evaluation's page, with the models side by side."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean

from lesionkit.data.cases import Case, MaskedCase
from lesionkit.evaluation.assessment import ModelScores
from lesionkit.evaluation.detection import precision_curves
from lesionkit.evaluation.scoring import LESION, LOW_SEVERITY_PCT, PhotoScore, Scores, truth_of
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.report.pages import write_page
from lesionkit.report.pictures import Picture, Thumbnail, class_colours
from lesionkit.roles import LEAF, name_key

WORST_PHOTO_COUNT = 6  # for each model

Curves = dict[str, list[float]]  # precision at even steps of recall, by name
Points = list[tuple[str, float, float]]  # photo, truth, estimate


@dataclass(frozen=True)
class Measure:
    label: str
    of: Callable[[ModelScores], float | None]
    decimals: int = 3
    shortfall: Callable[[float], float] = lambda value: -value  # the best model has the least


MEASURES = (
    Measure("Severity CCC", lambda entry: entry.scores.severity.ccc),
    Measure("Severity error, in points", lambda entry: entry.scores.severity.mean_absolute_error, 2, abs),
    Measure("Severity bias, in points", lambda entry: entry.scores.severity.bias, 2, abs),
    Measure("Lesion IoU", lambda entry: entry.scores.lesion_iou),
    Measure("Leaf IoU", lambda entry: entry.scores.leaf_iou),
    Measure("Box AP50", lambda entry: entry.scores.box_ap50),
    Measure("Box AP", lambda entry: entry.scores.box_ap),
    Measure("Mask AP50", lambda entry: entry.scores.mask_ap50),
    Measure("Mask AP", lambda entry: entry.scores.mask_ap),
    Measure("Precision", lambda entry: entry.scores.precision),
    Measure("Recall", lambda entry: entry.scores.recall),
    Measure("F1", lambda entry: entry.scores.f1),
    Measure("Count error, in lesions a photo", lambda entry: entry.scores.lesion_count.mean_absolute_error, 1, abs),
    Measure("Photos a second", lambda entry: entry.photos_per_second, 1),
)


def write_evaluation_page(
    path: Path, data_name: str, entries: list[ModelScores], models: list[Model], cases: list[Case]
) -> None:
    labelled = cases[0].roles.non_leaf if isinstance(cases[0], MaskedCase) else ()
    spelling = {name_key(name): name for name in chain(*(model.roles.non_leaf for model in models), labelled)}
    worst = _worst_photos(entries)
    pictures = each(lambda index: _pictures(cases[index], models, spelling), worst, "Drawing")
    write_page(
        path,
        "evaluation.html",
        data=data_name,
        models=entries,
        comparison=list(_comparison(entries)),
        scatters=[_scatters(entry.scores) for entry in entries],
        curves=dict(_curve_charts(entries)),
        worst=list(zip(worst, pictures, strict=True)),
        colours=class_colours(tuple(spelling.values())),
        worst_first=_worst_first,
    )


def _comparison(entries: list[ModelScores]) -> Iterator[tuple[Measure, list[float | None], float | None]]:
    """Each measure that some model has, with its values, and the best if they differ."""
    for measure in MEASURES:
        values = [None if (value := measure.of(entry)) is None else round(value, measure.decimals) for entry in entries]
        if known := {value for value in values if value is not None}:
            yield measure, values, min(known, key=measure.shortfall) if len(known) > 1 else None


def _scatters(scores: Scores) -> list[tuple[str, str, Points]]:
    def known(points: Sequence[tuple[str, float | None, float | None]]) -> Points:
        return [
            (name, truth, estimate) for name, truth, estimate in points if truth is not None and estimate is not None
        ]

    severities = known([(photo.photo, photo.true_severity_pct, photo.severity_pct) for photo in scores.photos])
    counts = known([(photo.photo, photo.true_lesion_count, photo.lesion_count) for photo in scores.photos])
    charts = [
        ("Severity", "severity (%)", severities),
        ("Severity from 0 to 5%", "severity (%)", [point for point in severities if point[1] <= LOW_SEVERITY_PCT]),
        ("Lesion count", "count", counts),
    ]
    return [chart for chart in charts if chart[2]]


def _curve_charts(entries: list[ModelScores]) -> Iterator[tuple[str, Curves]]:
    for title, by_mask in (("Boxes", False), ("Masks", True)):
        by_model = {entry.name: _class_curves(entry.scores, by_mask).values() for entry in entries}
        if any(by_model.values()):  # a model with no curve keeps its place, and so its colour
            yield title, {name: list(map(fmean, zip(*curves, strict=True))) for name, curves in by_model.items()}
    for entry in entries:
        if len(curves := _class_curves(entry.scores, by_mask=False)) > 1:
            yield f"Boxes by class: {entry.name}", curves


def _class_curves(scores: Scores, by_mask: bool) -> Curves:
    matches = [photo.matches for photo in scores.photos if photo.matches]
    curves = {name: precision_curves(matches, name, by_mask) for name in scores.classes}
    return {name: by_threshold[0].tolist() for name, by_threshold in curves.items() if by_threshold is not None}


def _badness(photo: PhotoScore) -> tuple[float, float, int]:
    """Severity comes first, where there is one; then overlap; then lesions missed, made up or misnamed."""
    points = 0.0
    if photo.true_severity_pct is not None:
        points = math.inf if photo.severity_pct is None else abs(photo.severity_pct - photo.true_severity_pct)
    return points, 1 - photo.iou.get(LESION, 1), photo.matches.error_count if photo.matches else 0


def _worst_first(scores: Scores) -> list[PhotoScore]:
    return sorted(scores.photos, key=_badness, reverse=True)


def _worst_photos(entries: list[ModelScores]) -> list[int]:
    """Indices of cases: each model's worst, then each model's second worst, and so on."""
    ranked = [
        (rank, entry.scores.photos.index(photo))
        for entry in entries
        for rank, photo in enumerate(_worst_first(entry.scores)[:WORST_PHOTO_COUNT])
        if any(_badness(photo))
    ]
    return list(dict.fromkeys(index for _, index in sorted(ranked, key=lambda pair: pair[0])))


def _pictures(case: Case, models: list[Model], spelling: dict[str, str]) -> list[Thumbnail]:
    """The labels, and then each model's answer. A class has one colour in all of them."""
    predictions = [model.predict(case.photo) for model in models]
    truth = truth_of(case) if isinstance(case, MaskedCase) else Regions(case.photo.size, ())

    def thumbnail(regions: Regions) -> Thumbnail:
        items = tuple(replace(r, class_name=spelling.get(name_key(r.class_name), LEAF)) for r in regions.items)
        return Picture(predictions[0].pixels, Regions(regions.size, tuple(spelling.values()), items)).thumbnail()

    return [thumbnail(regions) for regions in (truth, *(prediction.decoded for prediction in predictions))]
