"""How well lesions are found one by one: average precision, and precision and recall at the model's threshold."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lesionkit.evaluation.matching import Hits, Pair, confusion
from lesionkit.regions import Regions

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """How one photo's regions pair up."""

    hits: dict[str, Hits]  # by class
    pairs: Counter[Pair]

    @classmethod
    def of(cls, truth: Regions, found: Regions, candidates: Regions, with_masks: bool) -> "Matches":
        """Over the classes of `truth`. `found` is what the model reports; `candidates` adds what scored too low."""
        names = truth.class_names
        hits = {name: Hits.of(truth.of([name]), candidates.of([name]), with_masks) for name in names}
        return cls(hits, confusion(truth.items, found.of(names)))

    @property
    def error_count(self) -> int:
        return sum(count for (true, found), count in self.pairs.items() if true != found)


@dataclass(frozen=True)
class ClassScores:
    """What the data cannot give is None: all but precision, for a class that no photo has."""

    true_count: int
    found_count: int
    precision: float | None
    recall: float | None
    f1: float | None
    box_ap50: float | None
    box_ap: float | None
    mask_ap50: float | None
    mask_ap: float | None


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: list[list[int]]  # [true][found], with a last row for false finds and a last column for misses


def confusion_matrix(photos: Sequence[Matches]) -> Confusion:
    names = _class_names(photos)
    pairs = sum((photo.pairs for photo in photos), Counter[Pair]())
    return Confusion(names, [[pairs[true, found] for found in (*names, None)] for true in (*names, None)])


def class_scores(photos: Sequence[Matches]) -> dict[str, ClassScores]:
    counts = np.array(confusion_matrix(photos).counts)
    scores = {}
    for index, name in enumerate(_class_names(photos)):
        right, true, found = int(counts[index, index]), int(counts[index].sum()), int(counts[:, index].sum())
        scores[name] = ClassScores(
            true,
            found,
            right / found if found else None,
            right / true if true else None,
            2 * right / (true + found) if true else None,
            *_averages(precision_curves(photos, name, by_mask=False)),
            *_averages(precision_curves(photos, name, by_mask=True)),
        )
    return scores


def precision_curves(photos: Sequence[Matches], class_name: str, by_mask: bool) -> NDArray[np.float64] | None:
    """COCO's interpolated precision, shaped (IoU thresholds, recalls)."""
    hits = [photo.hits[class_name] for photo in photos if class_name in photo.hits]
    hits = [entry for entry in hits if entry.by_mask is not None or not by_mask]
    tables = [table for entry in hits if (table := entry.by_mask if by_mask else entry.by_box) is not None]
    true_count = sum(entry.true_count for entry in hits)
    if not true_count:
        return None
    order = np.argsort(-np.concatenate([entry.scores for entry in hits]), kind="stable")
    curves = []
    for right in np.concatenate(tables)[order].cumsum(axis=0).T:
        precision = np.append(right / np.arange(1, len(right) + 1), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        curves.append(best_from_here[np.searchsorted(right / true_count, RECALLS)])
    return np.array(curves)


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _averages(curves: NDArray[np.float64] | None) -> tuple[float | None, float | None]:
    return (None, None) if curves is None else (float(curves[0].mean()), float(curves.mean()))


def _class_names(photos: Sequence[Matches]) -> list[str]:
    return list(dict.fromkeys(name for photo in photos for name in photo.hits))
