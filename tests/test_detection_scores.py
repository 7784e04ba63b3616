import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lesionkit.data.labels.coco import annotations_of
from lesionkit.evaluation.detection import Matches, class_scores, confusion_matrix, mean_of_known
from lesionkit.regions import Box, Region, Regions, Size
from tests.support import block

SIZE, CLASSES = Size(300, 300), ("rust", "blight")


def photo(*regions):
    return Regions(SIZE, CLASSES, regions)


def found(name, x, y, width, height, score=0.9):
    return replace(block(name, x, y, width, height), score=score)


def matched(truths, answers):
    return [Matches.of(truth, answer, answer, with_masks=True) for truth, answer in zip(truths, answers, strict=True)]


def pycocotools_ap(truths, answers, kind, cap=100):
    """AP50 and AP."""

    def loaded(photos):
        entries = [
            entry | {"image_id": number, "category_id": CLASSES.index(entry["category"])}
            for number, regions in enumerate(photos)
            for entry in annotations_of(regions)
        ]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number, "width": SIZE.width, "height": SIZE.height} for number in range(len(photos))],
            "categories": [{"id": number} for number in range(len(CLASSES))],
            "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        oracle = COCOeval(loaded(truths), loaded(answers), kind)
        oracle.params.maxDets, oracle.params.areaRng = [cap], oracle.params.areaRng[:1]
        oracle.evaluate()
        oracle.accumulate()
    precision = oracle.eval["precision"]
    return precision[0][precision[0] >= 0].mean(), precision[precision >= 0].mean()


def our_ap(truths, answers, kind):
    scores = class_scores(matched(truths, answers)).values()
    keys = ("box_ap50", "box_ap") if kind == "bbox" else ("mask_ap50", "mask_ap")
    return tuple(mean_of_known(getattr(entry, key) for entry in scores) for key in keys)


def crowded(random, count):
    """Ragged regions that overlap one another, with ties in both score and IoU."""
    regions = []
    for _ in range(count):
        width, height = random.integers(6, 10, 2)
        mask = random.random((height, width)) < random.choice([0.85, 1])
        x, y = random.integers(0, 4, 2).tolist()
        regions.append(Region.from_mask(CLASSES[random.integers(2)], mask, x, y, random.integers(1, 6) / 5))
    return photo(*regions)


@given(st.integers(0, 10**6), st.sampled_from(["bbox", "segm"]))
def test_average_precision_is_that_of_pycocotools(seed, kind):
    random = np.random.default_rng(seed)
    truths = [crowded(random, count) for count in (5, 0, random.integers(8))]
    answers = [crowded(random, count) for count in random.integers(0, 12, 3)]
    assert our_ap(truths, answers, kind) == pytest.approx(pycocotools_ap(truths, answers, kind), abs=1e-12)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_three_hundred_perfect_finds_score_one_where_pycocotools_stops_at_a_hundred(kind):
    spots = [photo(*(found("rust", 10 * (i % 20), 10 * (i // 20), 5, 5) for i in range(300)))]
    assert pycocotools_ap(spots, spots, kind) == pytest.approx((0.337, 0.337), abs=1e-3)
    assert our_ap(spots, spots, kind) == (1, 1)


def test_beyond_the_cap_it_is_pycocotools_with_the_cap_lifted():
    random = np.random.default_rng(0)
    truths, answers = [crowded(random, 230)], [crowded(random, 260)]
    assert our_ap(truths, answers, "bbox") == pytest.approx(pycocotools_ap(truths, answers, "bbox", cap=1000))


def test_the_confusion_matrix_and_the_rates_that_follow_from_it():
    truth = photo(*(block("rust", x, 0, 10, 10) for x in (0, 20, 40, 60)))
    answer = photo(
        found("blight", 0, 0, 10, 10, score=1),  # outscores the right answer, yet does not take its label
        found("rust", 0, 0, 10, 5),
        found("blight", 20, 0, 10, 10),
        found("rust", 40, 0, 10, 4),
    )
    matches = matched([truth], [answer])
    assert confusion_matrix(matches).counts == [[1, 1, 2], [0, 0, 0], [1, 1, 0]]
    rust, blight = class_scores(matches).values()
    assert (rust.precision, rust.recall, rust.f1) == pytest.approx((1 / 2, 1 / 4, 1 / 3))
    assert (blight.precision, blight.recall, blight.box_ap50) == (0, None, None)


def test_a_find_below_the_threshold_adds_to_average_precision_but_not_to_recall():
    sure, faint = found("rust", 0, 0, 9, 9), found("rust", 20, 0, 9, 9, score=0.1)
    rust = class_scores([Matches.of(photo(sure, faint), photo(sure), photo(sure, faint), True)])["rust"]
    assert (rust.box_ap50, rust.recall) == (1, 0.5)


def test_finding_nothing_scores_zero():
    rust = class_scores(matched([photo(block("rust", 0, 0, 9, 9))], [photo()]))["rust"]
    assert (rust.box_ap, rust.mask_ap, rust.recall, rust.f1, rust.precision) == (0, 0, 0, 0, None)


def test_boxes_have_no_mask_scores():
    boxes = photo(Region("rust", Box(0, 0, 9, 9), score=1))
    rust = class_scores([Matches.of(boxes, boxes, boxes, with_masks=False)])["rust"]
    assert (rust.box_ap, rust.mask_ap) == (1, None)
