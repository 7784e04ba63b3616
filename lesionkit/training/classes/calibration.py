"""Making a score mean what it says, and choosing when to be unsure, on photos that the weights did not learn from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

TEMPERATURES = (0.1, 20)
MIN_SURE_SCORE = 0.7  # a label that is wrong more than three times in ten is never given, however good the rest are
MIN_PHOTOS = 6
FAMILIAR_SPREADS, MIN_FAMILIAR_SPREAD = 2.5, 0.005


@dataclass(frozen=True)
class HeldOut:
    logits: NDArray[np.floating]  # (photos, classes)
    labels: NDArray[np.int64]
    unfamiliarity: NDArray[np.floating]


def fitted_temperature(held: HeldOut) -> float:
    """Temperature scaling, with Platt's softened targets: a few photos that are all right do not prove certainty."""
    count, class_count = held.logits.shape
    targets = np.full((count, class_count), 1 / (count + 2) / (class_count - 1))
    targets[np.arange(count), held.labels] = (count + 1) / (count + 2)

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(held.logits / np.exp(log_temperature), axis=1)).sum())

    return round(float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x)), 4)


def unsure_threshold(held: HeldOut, temperature: float, sure_accuracy: float) -> float:
    """The lowest score from which that share of the answers is right, or 1 if there is none."""
    chances = softmax(held.logits / temperature, axis=1)
    scores, are_right = chances.max(1), chances.argmax(1) == held.labels
    for least in np.arange(round(100 * min(MIN_SURE_SCORE, sure_accuracy)), 100) / 100:
        if (kept := are_right[scores >= least]).size and kept.mean() >= sure_accuracy:
            return float(least)
    return 1


def unfamiliar_limit(held: HeldOut) -> float:
    """Far beyond the held-out photos' usual distance. One stray photo among them must not widen it."""
    median, upper = np.percentile(held.unfamiliarity, [50, 84])
    return round(float(median + FAMILIAR_SPREADS * max(MIN_FAMILIAR_SPREAD, upper - median)), 4)
