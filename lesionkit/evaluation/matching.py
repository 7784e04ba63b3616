"""Pairing a photo's found regions with its true ones, by COCO's rules but with no limit on their number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lesionkit.regions import Region

Ious = NDArray[np.float64]  # (found, true)
Pair = tuple[str | None, str | None]  # the true class and the found class; None where there is no such region

MIN_IOU = 0.5
IOU_THRESHOLDS = np.linspace(MIN_IOU, 0.95, 10)
UNPAIRED = -1


@dataclass(frozen=True, eq=False)
class Hits:
    """Which candidates of one class are right."""

    true_count: int
    scores: NDArray[np.float64]  # (candidates,), highest first
    by_box: NDArray[np.bool_]  # (candidates, IoU thresholds)
    by_mask: NDArray[np.bool_] | None  # likewise; None unless both sides have masks

    @classmethod
    def of(cls, truth: Sequence[Region], candidates: Sequence[Region], with_masks: bool) -> "Hits":
        ranked = _best_first(candidates)

        def hits(ious: Ious) -> NDArray[np.bool_]:
            return np.stack([pair_up(ious, threshold) != UNPAIRED for threshold in IOU_THRESHOLDS], axis=1)

        scores = np.array([region.score or 0 for region in ranked], float)
        return cls(
            len(truth), scores, hits(box_ious(ranked, truth)), hits(mask_ious(ranked, truth)) if with_masks else None
        )


def confusion(truth: Sequence[Region], found: Sequence[Region]) -> Counter[Pair]:
    """Boxes pair within their class first, so the diagonal holds COCO's true positives, and then across classes."""
    found = _best_first(found)
    ious = box_ious(found, truth)
    alike = np.equal.outer(*(np.array([region.class_name for region in side], str) for side in (found, truth)))
    partners = pair_up(ious * alike)
    paired = partners != UNPAIRED
    ious[paired] = ious[:, partners[paired]] = 0
    partners = np.maximum(partners, pair_up(ious)).tolist()
    pairs: list[Pair] = [
        (None if index == UNPAIRED else truth[index].class_name, region.class_name)
        for region, index in zip(found, partners, strict=True)
    ]
    return Counter(pairs + [(truth[index].class_name, None) for index in set(range(len(truth))) - set(partners)])


def pair_up(ious: Ious, min_iou: float = MIN_IOU) -> NDArray[np.intp]:
    """Row by row, each found region takes the free true one that it overlaps most. Gives that one's index."""
    partners = np.full(len(ious), UNPAIRED)
    taken = set()
    rows, columns = np.nonzero(ious >= min_iou)
    order = np.lexsort((-columns, -ious[rows, columns], rows))  # COCO gives a tie to the later label
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if partners[row] == UNPAIRED and column not in taken:
            partners[row] = column
            taken.add(column)
    return partners


def box_ious(found: Sequence[Region], truth: Sequence[Region]) -> Ious:
    return _ious(_shared_box_px(found, truth), *([r.box.size.area_px for r in side] for side in (found, truth)))


def mask_ious(found: Sequence[Region], truth: Sequence[Region]) -> Ious:
    """Pairs that cannot reach `MIN_IOU` are given as 0, which spares comparing most masks."""
    found_px, true_px = (np.array([region.area_px for region in side]) for side in (found, truth))
    at_most_px = np.minimum(_shared_box_px(found, truth), np.minimum.outer(found_px, true_px))
    shared_px = np.zeros(at_most_px.shape)
    for row, column in np.argwhere(_ious(at_most_px, found_px.tolist(), true_px.tolist()) >= MIN_IOU).tolist():
        shared_px[row, column] = found[row].overlap_px(truth[column])
    return _ious(shared_px, found_px.tolist(), true_px.tolist())


def _shared_box_px(found: Sequence[Region], truth: Sequence[Region]) -> NDArray[np.float64]:
    first, second = (np.array([region.box for region in side], float).reshape(-1, 4) for side in (found, truth))
    starts = np.maximum(first[:, None, :2], second[:, :2])
    ends = np.minimum((first[:, :2] + first[:, 2:])[:, None], second[:, :2] + second[:, 2:])
    return np.asarray((ends - starts).clip(0).prod(axis=2))


def _ious(shared_px: NDArray[np.float64], found_px: list[int], true_px: list[int]) -> Ious:
    return np.asarray(shared_px / np.maximum(1, np.add.outer(found_px, true_px) - shared_px))


def _best_first(regions: Sequence[Region]) -> list[Region]:
    return sorted(regions, key=lambda region: -(region.score or 0))
