"""A classifier's figures, from its verdicts on photos whose class is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from lesionkit.classify.outputs import UNSURE

CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Answer:
    photo: str
    true_label: str
    best_label: str
    label: str  # or `unsure`
    score: float

    @property
    def is_right(self) -> bool:
        return self.best_label == self.true_label


@dataclass(frozen=True)
class ClassRates:
    precision: float | None
    recall: float | None
    f1: float | None
    true_count: int
    found_count: int


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: list[list[int]]  # [true][found]


@dataclass(frozen=True)
class ClassScores:
    """All go by `best_label`, but for the two that say what `unsure` does."""

    photo_count: int
    accuracy: float
    accuracy_low: float  # Wilson's 95% interval
    accuracy_high: float
    balanced_accuracy: float  # the mean of the classes' recalls
    f1: float
    unsure_share: float
    sure_accuracy: float | None
    calibration_error: float  # the mean gap between score and accuracy, over ten bins of score
    classes: dict[str, ClassRates]
    confusion: Confusion

    @classmethod
    def of(cls, answers: Sequence[Answer], class_names: Sequence[str]) -> "ClassScores":
        names = list(dict.fromkeys([*class_names, *(answer.true_label for answer in answers)]))
        counts = np.zeros((len(names), len(names)), int)
        for answer in answers:
            counts[names.index(answer.true_label), names.index(answer.best_label)] += 1
        rates = dict(
            zip(
                names,
                map(_rates, *(own.tolist() for own in (counts.diagonal(), counts.sum(1), counts.sum(0)))),
                strict=True,
            )
        )
        interval = binomtest(int(counts.trace()), len(answers)).proportion_ci(method="wilson")
        sure = [answer.is_right for answer in answers if answer.label != UNSURE]
        bins = [min(CALIBRATION_BINS - 1, int(answer.score * CALIBRATION_BINS)) for answer in answers]
        gaps = np.bincount(bins, [answer.score - answer.is_right for answer in answers])
        return cls(
            photo_count=len(answers),
            accuracy=fmean(answer.is_right for answer in answers),
            accuracy_low=float(interval.low),
            accuracy_high=float(interval.high),
            balanced_accuracy=fmean(own.recall for own in rates.values() if own.recall is not None),
            f1=fmean(own.f1 for own in rates.values() if own.f1 is not None),
            unsure_share=1 - len(sure) / len(answers),
            sure_accuracy=fmean(sure) if sure else None,
            calibration_error=float(np.abs(gaps).sum() / len(answers)),
            classes=rates,
            confusion=Confusion(names, counts.tolist()),
        )

    def describe(self) -> str:
        interval = f"95% interval {self.accuracy_low:.1%} to {self.accuracy_high:.1%}"
        text = f"accuracy {self.accuracy:.1%} ({interval}), mean F1 {self.f1:.3f}, unsure of {self.unsure_share:.1%}"
        return text + ("" if self.sure_accuracy is None else f" and right in {self.sure_accuracy:.1%} of the rest")


def _rates(right_count: int, true_count: int, found_count: int) -> ClassRates:
    def share(count: float) -> float | None:
        return right_count / count if count else None

    return ClassRates(
        share(found_count), share(true_count), share((true_count + found_count) / 2), true_count, found_count
    )
