"""Setting an adapted model's lesion threshold, so that it reads its training leaves neither high nor low."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.data.cases import Case, RatedCase
from lesionkit.data.photos import Photo
from lesionkit.models.model import Model
from lesionkit.parallel import each
from lesionkit.regions import Mask, Regions, union
from lesionkit.roles import LEAF
from lesionkit.segment.colour import redness
from lesionkit.segment.passes import level
from lesionkit.severity.measure import measure

MAX_PHOTOS = 30
# A few leaves fix the best threshold poorly, so of those that are nearly best, the nearest to the usual one is taken.
THRESHOLDS = sorted(np.arange(10, 91, 2) / 100, key=lambda threshold: abs(threshold - 0.44))
NEARLY_BEST = 1.08
CLOSE_PCT, CLOSE_SHARE_OF_SPREAD = 8, 0.7
CLOSE_SHARE_OF_MEAN = 0.4  # errors grow with severity, and review picks out the severe leaves


@dataclass(frozen=True)
class LeafView:
    """What a model sees on the leaves of a photo."""

    found: Regions
    on_leaf: Mask
    evidence: NDArray[np.uint8]  # (lesion classes, pixels on the leaves)
    redness: NDArray[np.float32]  # of those pixels

    @classmethod
    def of(cls, model: Model, photo: Photo) -> "LeafView":
        seen = model.look(photo)
        found = model.interpret(photo, seen).decoded
        on_leaf = union(found.of([LEAF]), found.frame)
        evidence = np.stack([seen.evidence[name][on_leaf] for name in model.roles.require_lesion()])
        return cls(
            found, on_leaf, evidence, redness(np.asarray(cv2.GaussianBlur(seen.pixels, (3, 3), 0), np.uint8)[on_leaf])
        )


class Calibration(NamedTuple):
    threshold: float
    is_close: bool  # whether the model, at that threshold, already follows the severities


def calibrate(model: Model, cases: Sequence[Case]) -> Calibration:
    chosen = cases[:: len(cases) // MAX_PHOTOS + 1]
    rows = [row for row in each(partial(_severities, model), chosen, "Calibrating") if row]
    if not rows:
        return Calibration(model.card.lesion_threshold, is_close=False)
    true_pct, *read_pct = np.transpose(rows)
    errors_pct = np.sqrt(np.square(read_pct - true_pct).mean(axis=1))
    best = np.argmax(errors_pct <= NEARLY_BEST * errors_pct.min())
    close_pct = max(min(CLOSE_PCT, CLOSE_SHARE_OF_SPREAD * true_pct.std()), CLOSE_SHARE_OF_MEAN * true_pct.mean())
    return Calibration(float(THRESHOLDS[best]), bool(errors_pct[best] < close_pct))


def _severities(model: Model, case: Case) -> list[float] | None:
    """The true severity and then the model's at each threshold, if the photo has one."""
    if isinstance(case, RatedCase):
        true_pct: float | None = case.severity_pct
    else:
        true_pct = measure(case.regions(), case.roles.lesion).amount().severity_pct if case.roles.lesion else None
    if true_pct is None or not model.roles.lesion:
        return None
    evidence = LeafView.of(model, case.photo).evidence.max(axis=0)
    return [true_pct, *(100 * float(np.mean(evidence > int(level(t)))) for t in THRESHOLDS)] if evidence.size else None
