"""Setting an adapted model's lesion threshold, so that it reads its training leaves neither high nor low."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lesionkit.data.cases import Case, RatedCase
from lesionkit.models.model import Model
from lesionkit.regions import union
from lesionkit.roles import LEAF
from lesionkit.segment.passes import level
from lesionkit.severity.measure import measure

MAX_PHOTOS = 30
THRESHOLDS = sorted(np.arange(10, 91, 2) / 100, key=lambda threshold: abs(threshold - 0.5))  # ties go to the middle


def best_threshold(model: Model, cases: Sequence[Case]) -> float:
    chosen = cases[:: len(cases) // MAX_PHOTOS + 1]
    errors = [found for case in chosen if (found := _errors(model, case)) is not None]
    return float(THRESHOLDS[np.abs(errors).mean(axis=0).argmin()]) if errors else model.card.lesion_threshold


def _errors(model: Model, case: Case) -> NDArray[np.float64] | None:
    """The severity error at each threshold, if the photo has a severity."""
    if isinstance(case, RatedCase):
        true_pct: float | None = case.severity_pct
    else:
        true_pct = measure(case.regions(), case.roles.lesion).amount().severity_pct if case.roles.lesion else None
    if true_pct is None or not model.roles.lesion:
        return None
    seen = model.look(case.photo)
    found = model.interpret(case.photo, seen).decoded
    on_leaf = union(found.of([LEAF]), found.frame)
    if not on_leaf.any():
        return None
    evidence = np.maximum.reduce([seen.evidence[name][on_leaf] for name in model.roles.lesion])
    return np.array([100 * np.mean(evidence > int(level(threshold))) - true_pct for threshold in THRESHOLDS])
