"""Comparing treatments on one value for each plot: means, intervals, ANOVA, Tukey's letters and efficacy.

Disease varies more where there is more of it, so intervals rest on each treatment's own spread, not on a pooled one.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.regression.linear_model import OLS

from lesionkit.trial.layout import Plot

LEVEL = 0.95
UNEQUAL_SPREAD_P = 0.01
MAX_ADDITIVE_SPREAD = 2  # the widest standard deviation over the narrowest
PROPORTION_ROUNDS = 100


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Source(NamedTuple):
    """A row of the ANOVA table. Each sum of squares is adjusted for the other factor."""

    source: str
    df: int
    sum_of_squares: float
    mean_square: float
    f: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Anova:
    sources: list[Source]
    cv_pct: float | None
    letters: dict[str, str]
    spreads_differ: bool

    def are_alike(self, first: str, second: str) -> bool:
        return not set(re.findall(r"\w'*", self.letters[first])).isdisjoint(re.findall(r"\w'*", self.letters[second]))


class Comparison:
    """In blocks with missing plots, each mean is what the treatment would average over all the blocks."""

    def __init__(self, values: Mapping[Plot, float], highest: float = math.inf) -> None:
        self._values, self._highest = values, highest
        self.by_treatment: dict[str, list[float]] = defaultdict(list)
        for plot, value in values.items():
            self.by_treatment[plot.treatment].append(value)
        self.by_treatment = dict(self.by_treatment)
        treatments = _indicators([plot.treatment for plot in values])
        blocks = _indicators([plot.block for plot in values])
        # Block effects that add up to nothing make each treatment's coefficient its adjusted mean.
        design = np.hstack([treatments, blocks[:, 1:] - blocks[:, :1]])
        self.uses_blocks = bool(blocks.shape[1] > 1 and np.linalg.matrix_rank(design) == design.shape[1])
        self._design, self._blocks = (design, blocks) if self.uses_blocks else (treatments, np.ones((len(values), 1)))
        self._fit = OLS(np.array([*values.values()]), self._design).fit()
        self._means = dict(zip(self.by_treatment, self._fit.params.round(10).tolist(), strict=False))
        counts = treatments.T @ blocks
        is_balanced = not self.uses_blocks or np.allclose(counts, np.outer(counts.sum(1), counts.sum(0)) / len(values))
        self.adjustment = "" if is_balanced else "by least squares" if self._spreads_are_alike() else "in proportion"
        self._reported = (
            self._proportional_means(treatments, blocks) if "proportion" in self.adjustment else self._means
        )

    def _spreads_are_alike(self) -> bool:
        spreads = [np.std(own, ddof=1) for own in self.by_treatment.values() if own[1:]]
        return bool(max(spreads, default=0) <= MAX_ADDITIVE_SPREAD * min(spreads, default=0) + 1e-9)

    def _proportional_means(self, treatments: NDArray[np.float64], blocks: NDArray[np.float64]) -> dict[str, float]:
        """With each block as a factor. Adding a bad block's excess would give a healthy treatment disease."""
        values, counts, factors = np.array([*self._values.values()]), treatments.T @ blocks, np.ones(blocks.shape[1])
        for _ in range(PROPORTION_ROUNDS):
            levels = values @ treatments / np.maximum(counts @ factors, 1e-12)
            factors = values @ blocks / np.maximum(levels @ counts, 1e-12)
        return dict(zip(self.by_treatment, (levels * factors.mean()).round(10).tolist(), strict=True))

    def mean(self, treatment: str) -> Estimate:
        if treatment not in self._means:
            return Estimate()
        mean, own = self._reported[treatment], self.by_treatment[treatment]
        reach = _t(len(own) - 1) * math.sqrt(_variance_of_mean(own)) if own[1:] else None
        bounds = [] if reach is None else [mean - reach, mean + reach]
        return Estimate(*(min(max(value, 0), self._highest) for value in (mean, *bounds)))

    def efficacy_pct(self, treatment: str, control: str) -> Estimate:
        """Abbott's, with Fieller's interval for a ratio. A control that may be free of disease gives none."""
        treated, untreated = self.mean(treatment).value, self.mean(control).value
        if treated is None or not untreated:
            return Estimate()
        efficacy = 100 * (1 - treated / untreated)
        spread = self._covariance(treatment, control, treated / untreated) if treatment != control else None
        if not spread:
            return Estimate(efficacy)
        ((treated_variance, shared), (_, control_variance)), df = spread
        t2 = _t(df) ** 2
        square, linear = untreated**2 - t2 * control_variance, treated * untreated - t2 * shared
        if square <= 0:
            return Estimate(efficacy)
        reach = math.sqrt(max(0, linear**2 - square * (treated**2 - t2 * treated_variance)))
        return Estimate(
            efficacy, 100 * (1 - (linear + reach) / square), min(100, 100 * (1 - (linear - reach) / square))
        )

    def _covariance(self, treatment: str, control: str, ratio: float) -> tuple[list[list[float]], float] | None:
        """Of the two means, with its degrees of freedom: from their pairs in blocks, or else by Welch's rule."""
        cells: dict[str | None, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for plot, value in self._values.items():
            if self.uses_blocks and plot.treatment in (treatment, control):
                cells[plot.block][plot.treatment].append(value)
        pairs = [(fmean(own[treatment]), fmean(own[control])) for own in cells.values() if len(own) == 2]
        if len(pairs) > 1:
            return (np.cov(np.transpose(pairs)) / len(pairs)).tolist(), len(pairs) - 1
        sides = self.by_treatment[treatment], self.by_treatment[control]
        if min(map(len, sides)) < 2:
            return None
        first, second = map(_variance_of_mean, sides)
        parts = first, ratio**2 * second
        below = sum(part**2 / (len(side) - 1) for part, side in zip(parts, sides, strict=True))
        return [[first, 0], [0, second]], sum(parts) ** 2 / below if below else len(sides[1]) - 1

    def anova(self) -> Anova | None:
        """None without two treatments, or without replicates to judge them by."""
        fit, count = self._fit, len(self._means)
        if count < 2 or fit.df_resid < 1:
            return None
        mean_square, values = round(float(fit.ssr / fit.df_resid), 18), fit.model.endog

        def source(name: str, without: NDArray[np.float64]) -> Source:
            df, gain = (
                self._design.shape[1] - without.shape[1],
                max(0.0, float(OLS(values, without).fit().ssr - fit.ssr)),
            )
            f = gain / df / mean_square if mean_square else None
            return Source(name, df, gain, gain / df, f, None if f is None else float(stats.f.sf(f, df, fit.df_resid)))

        sources = [source("treatment", self._blocks)]
        sources += [source("block", self._design[:, :count])] if self.uses_blocks else []
        sources.append(Source("residual", int(fit.df_resid), float(fit.ssr), mean_square))
        cv_pct = 100 * math.sqrt(mean_square) / float(values.mean()) if values.any() else None
        return Anova(sources, cv_pct, self._letters(mean_square), self._spreads_differ())

    def _letters(self, mean_square: float) -> dict[str, str]:
        """Tukey's test, in Kramer's form for unequal numbers. The highest mean has an `a`."""
        count = len(self._means)
        means = np.array([*self._means.values()])
        covariance = mean_square * self._fit.normalized_cov_params[:count, :count]
        errors = np.sqrt((np.add.outer(*[covariance.diagonal()] * 2) - 2 * covariance).clip(0) / 2)
        alike = (
            np.abs(np.subtract.outer(means, means))
            <= stats.studentized_range.ppf(LEVEL, count, self._fit.df_resid) * errors
        )
        order = np.argsort(-means, kind="stable")
        names = [*self._means]
        return dict(zip((names[index] for index in order), letters_for(alike[np.ix_(order, order)]), strict=True))

    def _spreads_differ(self) -> bool:
        groups = [own for own in self.by_treatment.values() if len(set(own)) > 1]
        return len(groups) > 1 and bool(stats.bartlett(*groups).pvalue < UNEQUAL_SPREAD_P)


def letters_for(alike: NDArray[np.bool_]) -> list[str]:
    """Two items share a letter exactly if they are alike."""
    groups: list[list[int]] = []
    uncovered = alike.copy()
    for first in range(len(alike)):
        while uncovered[first].any():
            second = int(uncovered[first].argmax())
            group, open_to = [], alike[first] & alike[second]
            for item in range(len(alike)):
                if open_to[item]:
                    group.append(item)
                    open_to &= alike[item]
            uncovered[np.ix_(group, group)] = False
            groups.append(group)
    groups.sort()
    marks = [ascii_letters[index % 52] + "'" * (index // 52) for index in range(len(groups))]
    return ["".join(mark for mark, own in zip(marks, groups, strict=True) if item in own) for item in range(len(alike))]


def _indicators(levels: Sequence[Any]) -> NDArray[np.float64]:
    """A column for each level, in their first order."""
    columns = {level: index for index, level in enumerate(dict.fromkeys(levels))}
    return np.eye(len(columns))[[columns[level] for level in levels]]


def _variance_of_mean(values: Sequence[float]) -> float:
    return float(np.var(values, ddof=1)) / len(values)


def _t(df: float) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, df))
