"""How well two sets of measurements of the same things agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True)
class Agreement:
    """Lin's concordance with its 95% interval, and plain errors. What the data cannot give is None."""

    n: int
    bias: float | None = None  # estimate minus truth
    mean_absolute_error: float | None = None
    ccc: float | None = None
    ccc_low: float | None = None
    ccc_high: float | None = None
    pearson_r: float | None = None
    bias_correction: float | None = None


def agreement(truths: Sequence[float], estimates: Sequence[float]) -> Agreement:
    n = len(truths)
    if not n:
        return Agreement(0)
    x, y = np.array(truths, float), np.array(estimates, float)
    bias, error = float((y - x).mean()), float(np.abs(y - x).mean())
    if not np.ptp(x):
        return Agreement(n, bias, error)
    if not np.ptp(y):
        return Agreement(n, bias, error, ccc=0.0)
    spreads = float(x.std() * y.std())
    r = float(np.corrcoef(x, y)[0, 1])
    correction = 2 * spreads / float(x.var() + y.var() + bias**2)
    ccc = r * correction
    low, high = _interval(ccc, r, correction, bias**2 / spreads, n) if n > 2 else (None, None)
    return Agreement(n, bias, error, ccc, low, high, r, correction)


def _interval(ccc: float, r: float, correction: float, shift_squared: float, n: int) -> tuple[float, float]:
    """Lin's (1989, corrected 2000) interval on Fisher's z, with ccc / r written as the correction."""
    rest = 1 - ccc**2
    if rest < 1e-12:
        return ccc, ccc
    variance = (
        (1 - r**2) * correction**2 / rest
        + 2 * ccc**2 * correction * (1 - ccc) * shift_squared / rest**2
        - ccc**2 * correction**2 * shift_squared**2 / (2 * rest**2)
    ) / (n - 2)
    reach = NormalDist().inv_cdf(0.975) * math.sqrt(max(0, variance))
    return math.tanh(math.atanh(ccc) - reach), math.tanh(math.atanh(ccc) + reach)
