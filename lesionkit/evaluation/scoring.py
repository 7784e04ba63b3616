"""Comparing a model's regions with the truth: photo by photo, then as a whole."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from lesionkit.data.cases import Case, MaskedCase, RatedCase
from lesionkit.errors import UnreadablePhotoError
from lesionkit.evaluation.agreement import Agreement, agreement
from lesionkit.evaluation.detection import (
    ClassScores,
    Confusion,
    Matches,
    class_scores,
    confusion_matrix,
    mean_of_known,
)
from lesionkit.geometry import rescale
from lesionkit.models.model import Model, Prediction
from lesionkit.parallel import each
from lesionkit.regions import Box, Region, Regions, union
from lesionkit.roles import LEAF, Roles, name_key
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
    leaf_found: bool = False
    matches: Matches | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Scores:
    photo_count: int
    unreadable_count: int
    leaf_missed_count: int  # photos with a true severity in which the model found no leaf; not in `severity`
    unmeasured_count: int  # likewise, where it found a leaf and still gave no severity
    lesion_iou: float | None
    leaf_iou: float | None
    class_iou: dict[str, float]
    severity: Agreement
    low_severity: Agreement  # the photos whose true severity is 5% or less
    lesion_count: Agreement
    # Means over the classes, leaves apart.
    box_ap50: float | None
    box_ap: float | None
    mask_ap50: float | None
    mask_ap: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    classes: dict[str, ClassScores]
    confusion: Confusion
    photos: list[PhotoScore]

    def as_json(self) -> dict[str, Any]:
        photos = [{key: value for key, value in vars(photo).items() if key != "matches"} for photo in self.photos]
        return asdict(replace(self, photos=[])) | {"photos": photos}


def score(model: Model, cases: Sequence[Case]) -> Scores:
    return summarise(list(each(lambda case: _score_photo(model, case), cases, "Scoring")))


def summarise(photos: list[PhotoScore]) -> Scores:
    names = dict.fromkeys(name for photo in photos for name in photo.iou)
    iou = {name: fmean(photo.iou[name] for photo in photos if name in photo.iou) for name in names}
    severities = [(photo.true_severity_pct, photo.severity_pct) for photo in photos]
    left_out = [photo for photo in photos if photo.true_severity_pct is not None and photo.severity_pct is None]
    matches = [photo.matches for photo in photos if photo.matches]
    classes = class_scores(matches)
    present = [scores for scores in classes.values() if scores.true_count]
    return Scores(
        photo_count=len(photos),
        unreadable_count=sum(photo.problem is not None for photo in photos),
        leaf_missed_count=sum(not photo.leaf_found for photo in left_out),
        unmeasured_count=sum(photo.leaf_found for photo in left_out),
        lesion_iou=iou.pop(LESION, None),
        leaf_iou=iou.pop(LEAF, None),
        class_iou=iou,
        severity=_agreement(severities),
        low_severity=_agreement([pair for pair in severities if (pair[0] or 0) <= LOW_SEVERITY_PCT]),
        lesion_count=_agreement([(photo.true_lesion_count, photo.lesion_count) for photo in photos]),
        box_ap50=mean_of_known(scores.box_ap50 for scores in present),
        box_ap=mean_of_known(scores.box_ap for scores in present),
        mask_ap50=mean_of_known(scores.mask_ap50 for scores in present),
        mask_ap=mean_of_known(scores.mask_ap for scores in present),
        precision=mean_of_known(scores.precision for scores in classes.values()),
        recall=mean_of_known(scores.recall for scores in present),
        f1=mean_of_known(scores.f1 for scores in present),
        classes=classes,
        confusion=confusion_matrix(matches),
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
        lesion_count=amount.lesion_count if model.roles.lesion else None,
        leaf_found=amount.leaf_area_px is not None,
        doubt_pct=prediction.doubt.severity_pct,
        flags=prediction.doubt.flags,
    )
    if isinstance(case, RatedCase):
        return replace(result, true_severity_pct=case.severity_pct)

    found, found_classes = prediction.regions, model.roles.lesion or ()
    truth, true_classes = truth_of(case), case.roles.lesion or ()
    result = replace(result, matches=_match(truth, prediction, case, model))
    if true_classes and found_classes:  # without leaves, labels mark lesions wherever they lie
        counts = len(truth.of(true_classes)), len(found.of(found_classes))
        result = replace(result, true_lesion_count=counts[0], lesion_count=counts[1])
    if case.only_boxes:
        return result

    pairs = {
        name: (truth.of([name]), found.of([own]))
        for name in truth.class_names
        for own in found.class_names
        if name_key(name) == name_key(own)
    }
    if true_classes and found_classes:
        pairs[LESION] = (truth.of(true_classes), found.of(found_classes))
    drawn = {name: pair for name, pair in pairs.items() if any(r.is_outlined for side in pair for r in side)}
    result = replace(result, iou={name: pixel_iou(*pair) for name, pair in drawn.items()})
    if not (true_classes and found_classes and case.roles.leaf):
        return result
    true_amount = measure(truth, true_classes).amount()
    return replace(
        result,
        true_severity_pct=true_amount.severity_pct,
        true_lesion_count=true_amount.lesion_count,
        lesion_count=amount.lesion_count,
    )


def truth_of(case: MaskedCase) -> Regions:
    with_others = case.roles.lesion is None
    return case.boxes(with_others) if case.only_boxes else case.regions(with_others)


def scored_names(labels: Roles, model: Roles) -> tuple[dict[str, str], dict[str, str]]:
    """What the labels' classes and the model's are scored as. With no name in common, all disease is one class."""
    true_names = labels.lesion or labels.non_leaf
    shared = {own: name for name in true_names for own in model.non_leaf if name_key(own) == name_key(name)}
    if shared or not (labels.lesion and model.lesion):
        return {name: name for name in true_names}, shared
    pooled = LESION if labels.lesion[1:] else labels.lesion[0]
    return dict.fromkeys(labels.lesion, pooled), dict.fromkeys(model.lesion, pooled)


def _match(truth: Regions, prediction: Prediction, case: MaskedCase, model: Model) -> Matches:
    true_names, own_names = scored_names(case.roles, model.roles)
    candidates = rescale(prediction.candidates, truth.size) if prediction.candidates else prediction.regions
    with_masks = not case.only_boxes and model.card.output != "boxes"
    return Matches.of(
        _renamed(truth, true_names),
        _renamed(prediction.regions, own_names),
        _renamed(candidates, own_names),
        with_masks,
    )


def _renamed(regions: Regions, names: dict[str, str]) -> Regions:
    items = tuple(replace(region, class_name=names[region.class_name]) for region in regions.of(names))
    return Regions(regions.size, tuple(dict.fromkeys(names.values())), items)


def pixel_iou(truth: list[Region], found: list[Region]) -> float:
    box = Box.around(region.box for region in [*truth, *found])
    first, second = union(truth, box), union(found, box)
    return float(np.count_nonzero(first & second) / np.count_nonzero(first | second))
