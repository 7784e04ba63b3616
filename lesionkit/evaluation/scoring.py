"""Comparing a model's regions with the truth: photo by photo, then as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from lesionkit.data.cases import Case, RatedCase
from lesionkit.errors import UnreadablePhotoError
from lesionkit.evaluation.agreement import Agreement, agreement
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Box, Region, union
from lesionkit.roles import LEAF, name_key
from lesionkit.severity.measure import measure

LOW_SEVERITY_PCT = 5
LESION = "lesion"


@dataclass(frozen=True)
class PhotoScore:
    photo: str
    true_severity_pct: float | None = None
    severity_pct: float | None = None
    true_lesion_count: int | None = None
    lesion_count: int | None = None
    iou: dict[str, float] = field(default_factory=dict)  # lacks a class that is in neither the truth nor the answer
    doubt_pct: float | None = None
    flags: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class Scores:
    photo_count: int
    unreadable_count: int
    leaf_missed_count: int  # photos with a true severity in which the model found no leaf; not in `severity`
    lesion_iou: float | None
    leaf_iou: float | None
    class_iou: dict[str, float]
    severity: Agreement
    low_severity: Agreement  # the photos whose true severity is 5% or less
    lesion_count: Agreement
    photos: list[PhotoScore]


def score(model: Model, cases: Sequence[Case]) -> Scores:
    return summarise(list(each(lambda case: _score_photo(model, case), cases, "Scoring")))


def summarise(photos: list[PhotoScore]) -> Scores:
    names = dict.fromkeys(name for photo in photos for name in photo.iou)
    iou = {name: fmean(photo.iou[name] for photo in photos if name in photo.iou) for name in names}
    severities = [(photo.true_severity_pct, photo.severity_pct) for photo in photos]
    return Scores(
        photo_count=len(photos),
        unreadable_count=sum(photo.problem is not None for photo in photos),
        leaf_missed_count=sum(truth is not None and estimate is None for truth, estimate in severities),
        lesion_iou=iou.pop(LESION, None),
        leaf_iou=iou.pop(LEAF, None),
        class_iou=iou,
        severity=_agreement(severities),
        low_severity=_agreement([pair for pair in severities if (pair[0] or 0) <= LOW_SEVERITY_PCT]),
        lesion_count=_agreement([(photo.true_lesion_count, photo.lesion_count) for photo in photos]),
        photos=photos,
    )


def _agreement(pairs: Sequence[tuple[float | None, float | None]]) -> Agreement:
    known = [(truth, estimate) for truth, estimate in pairs if truth is not None and estimate is not None]
    return agreement([truth for truth, _ in known], [estimate for _, estimate in known])


def _score_photo(model: Model, case: Case) -> PhotoScore:
    try:
        prediction = model.predict(case.photo)
    except UnreadablePhotoError as error:
        return PhotoScore(case.photo.name, problem=str(error))
    amount = measure(prediction.decoded, model.roles.lesion or (), prediction.zoom).amount()
    result = PhotoScore(
        case.photo.name,
        severity_pct=amount.severity_pct if model.roles.lesion else None,
        lesion_count=amount.lesion_count,
        doubt_pct=prediction.doubt.severity_pct,
        flags=prediction.doubt.flags,
    )
    if isinstance(case, RatedCase):
        return replace(result, true_severity_pct=case.severity_pct)

    found, found_classes = prediction.regions, model.roles.lesion or ()
    truth, true_classes = case.regions(with_others=case.roles.lesion is None), case.roles.lesion or ()
    pairs = {
        name: (truth.of([name]), found.of([own]))
        for name in truth.class_names
        for own in found.class_names
        if name_key(name) == name_key(own)
    }
    if true_classes and found_classes:
        pairs[LESION] = (truth.of(true_classes), found.of(found_classes))
    result = replace(result, iou={name: _iou(*pair) for name, pair in pairs.items() if any(pair)})
    if not (true_classes and found_classes):
        return result
    true_amount = measure(truth, true_classes).amount()
    if not case.roles.leaf:  # these labels mark lesions wherever they lie
        return replace(result, true_lesion_count=len(pairs[LESION][0]), lesion_count=len(pairs[LESION][1]))
    return replace(result, true_severity_pct=true_amount.severity_pct, true_lesion_count=true_amount.lesion_count)


def _iou(truth: list[Region], found: list[Region]) -> float:
    box = Box.around(region.box for region in [*truth, *found])
    first, second = union(truth, box), union(found, box)
    return float(np.count_nonzero(first & second) / np.count_nonzero(first | second))
