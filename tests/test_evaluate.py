"""The shipped model is scored against edited copies of its own outlines, so every right answer is known."""

import json
import shutil

import numpy as np
import pytest

import lesionkit
from lesionkit.data.cases import read_cases
from lesionkit.detect.instances import Detections
from lesionkit.evaluation.scoring import score
from lesionkit.models.card import SHIPPED_FOLDER, Card, Design
from lesionkit.models.model import InstanceModel
from lesionkit.regions import Size
from lesionkit.roles import Roles
from tests.support import run


@pytest.fixture
def labels(photos):
    """Writes the model's outlines as a label file, after `edit(content, lesions)`."""
    lesionkit.segment_photos(photos, photos.parent / "own")

    def write(edit):
        content = json.loads((photos.parent / "own/annotations.json").read_text())
        edit(content, [entry for entry in content["annotations"] if entry["category_id"] == 2])
        (photos / "labels.json").write_text(json.dumps(content))
        return photos / "labels.json"

    return write


def add_rust(content, lesions):
    content["categories"].append({"id": 3, "name": "rust"})
    for entry in lesions[:3]:
        entry["category_id"] = 3


def test_labels_that_are_only_boxes_give_box_scores_and_no_areas(labels):
    path = labels(lambda content, lesions: [entry.pop("segmentation") for entry in content["annotations"]])
    [entry] = lesionkit.evaluate_model(path, path.parent.parent / "out").models
    scores = entry.scores
    assert (scores.box_ap, scores.f1, scores.lesion_count.mean_absolute_error) == (1, 1, 0)
    assert (scores.mask_ap, scores.lesion_iou, scores.leaf_iou, scores.severity.n) == (None, None, None, 0)
    assert "only boxes" in entry.cautions[0]


def test_a_class_that_the_model_lacks_counts_as_missed(labels):
    [entry] = lesionkit.evaluate_model(labels(add_rust)).models
    lesion_count = entry.scores.classes["lesion"].true_count
    assert entry.scores.confusion.counts == [[lesion_count, 0, 0], [3, 0, 0], [0, 0, 0]]
    assert (entry.scores.classes["rust"].box_ap50, entry.scores.recall) == (0, 0.5)
    assert "does not know rust" in entry.cautions[-1]


def test_with_no_class_name_in_common_all_disease_is_one_class(labels):
    def rename(content, lesions):
        add_rust(content, lesions)
        content["categories"][1]["name"] = "blight"

    [entry] = lesionkit.evaluate_model(labels(rename), lesion_classes=["all"]).models
    assert (list(entry.scores.classes), entry.scores.mask_ap) == (["lesion"], 1)
    assert "scored as one class" in entry.cautions[-1]


def test_models_in_folders_of_one_name_are_told_apart(labels, tmp_path):
    first, second = (shutil.copytree(SHIPPED_FOLDER, tmp_path / name / "model") for name in "ab")
    assert run("evaluate", labels(add_rust), "--model", first, "--model", second, "-o", tmp_path / "out") == 0
    models = json.loads((tmp_path / "out/metrics.json").read_text())["models"]
    assert [entry["model"] for entry in models] == ["a/model", "b/model"]
    assert models[0]["classes"]["rust"]["true_count"] == 3


def test_an_unreadable_photo_is_left_out_and_named(labels, photos, tmp_path):
    path = labels(lambda content, lesions: None)
    (photos / "healthy.jpg").write_bytes(b"")
    assert run("evaluate", path, "-o", tmp_path / "out") == 1
    [scores] = json.loads((tmp_path / "out/metrics.json").read_text())["models"]
    assert (scores["box_ap"], scores["cautions"]) == (1, ["1 photo could not be read."])


def test_a_box_that_cannot_be_outlined_is_scored_as_a_box_and_gives_no_severity(labels, photos):
    path = labels(lambda content, lesions: None)
    [leaf] = lesionkit.segment_photos(photos / "healthy.jpg").regions["healthy.jpg"].items
    [case] = [case for case in read_cases(path) if case.photo.name == "healthy.jpg"]
    middle = np.add(leaf.box[:2], np.divide(leaf.box.size, 2)) / case.photo.size

    def on_green(pixels):
        centre = middle * Size.of(pixels)
        return Detections(np.array([[*centre - 9, *centre + 9]]), np.array([0.9]), np.array([0]), np.array(0))

    card = Card(architecture="ssd", design=Design(photo_span_px=256), roles=Roles.assign(["lesion"]))
    scores = score(InstanceModel(card, on_green), [case])
    assert (scores.precision, scores.mask_ap, scores.lesion_iou) == (0, None, None)
    assert (scores.severity.n, scores.unmeasured_count, scores.leaf_missed_count) == (0, 1, 0)


def test_a_model_with_no_class_chosen_as_disease_gives_no_count(labels):
    cases = read_cases(labels(lambda content, lesions: None))
    undecided = lesionkit.load_model().with_card(roles=Roles(("leaf",), None, ("lesion",)))
    assert [photo.lesion_count for photo in score(undecided, cases).photos] == [None, None]
