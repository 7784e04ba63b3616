import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from sklearn import metrics

import lesionkit
from lesionkit.classify.heat import grad_cam, occlusion
from lesionkit.classify.networks import Dcnn, Transfer
from lesionkit.data.photos import Photo
from lesionkit.evaluation.classes.scores import Answer, ClassScores
from lesionkit.models.card import Design, read_card
from lesionkit.regions import Size
from lesionkit.training.classes.calibration import HeldOut, fitted_temperature, unsure_threshold
from tests.classed import (
    SPOT_COLOURS,
    TINY_DCNN,
    by_rule,
    by_rust,
    leaf_photo,
    write_classes,
    write_telling_backgrounds,
)
from tests.reviewing import serving
from tests.support import EXAMPLE, block, read_csv, rectangle, run, write_labels

WITHOUT_PYTORCH = """
import sys
from lesionkit.cli.main import main
sys.exit(main() or not {"torch", "timm", "optuna"}.isdisjoint(sys.modules))
"""


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    (folder / "tiny.yaml").write_text(TINY_DCNN)
    write_classes(folder / "train", 30), write_classes(folder / "val", 6, first_seed=100)
    return folder


@pytest.fixture(scope="module")
def model(sets):
    lesionkit.train_model(sets / "train", sets / "model", val=sets / "val", config=sets / "tiny.yaml", steps=200)
    return sets / "model"


def test_a_trained_model_names_new_photos_without_pytorch(sets, model, tmp_path):
    for command in ("classify", "evaluate"):
        arguments = [command, sets / "val", "--model", model, "-o", tmp_path / command]
        subprocess.run([sys.executable, "-c", WITHOUT_PYTORCH, *arguments], check=True)
    rows = read_csv(tmp_path / "classify/photos.csv")
    assert [row["best_label"] for row in rows] == [label for label in SPOT_COLOURS for _ in range(6)]
    assert sum(row["label"] == row["best_label"] for row in rows) >= 14
    assert all(Image.open(tmp_path / f"classify/heatmaps/{row['photo']}.jpg").size == (640, 640) for row in rows)
    [scores] = json.loads((tmp_path / "evaluate/metrics.json").read_text())["models"]
    assert scores["confusion"]["counts"] == (6 * np.eye(3)).tolist()
    assert [photo["score"] for photo in scores["photos"]] == [float(row["score"]) for row in rows]
    assert "flatter" not in str(scores["cautions"])


def test_the_validation_photos_have_no_say_in_the_weights_or_the_threshold(sets, model, tmp_path):
    other = write_classes(tmp_path / "other", 2, first_seed=200)
    card = lesionkit.train_model(sets / "train", tmp_path / "m", val=other, config=sets / "tiny.yaml", steps=200)
    fitted = ("weights_id", "temperature", "unsure_below", "unfamiliar_above")
    assert [getattr(card, key) for key in fitted] == [getattr(read_card(model), key) for key in fitted]
    [entry] = lesionkit.evaluate_model(sets / "train/rust", models=model).models
    assert "learned from 30 photos" in entry.cautions[0]


def test_grad_cam_lies_on_the_spot(model):
    pixels = leaf_photo("healthy", 500)
    pixels[17:31, 33:47] = SPOT_COLOURS["rust"]
    verdict = lesionkit.load_classifier(model).judge(pixels)
    assert verdict.best_label == "rust"
    assert np.unravel_index(grad_cam(verdict).argmax(), (4, 4)) == (1, 2)


@pytest.mark.parametrize(
    ("build", "design"),
    [
        (Dcnn, Design(side_px=64, stages=4)),
        (Transfer, Design(encoder="test_resnet", side_px=64)),
        (Transfer, Design(encoder="test_vit", side_px=64)),
    ],
)
def test_grad_cam_in_closed_form_equals_that_by_gradients(build, design):
    torch.manual_seed(0)
    network, pixels = build(design, 3, False).eval(), torch.tensor(leaf_photo("rust", 0)[None])
    torch.nn.init.normal_(network.head.weight)
    maps = network.maps_of(pixels)
    logits = network.head(network.features_of(maps))[0]
    for logit, evidence in zip(logits - logits.mean(), network(pixels)[2][0], strict=True):
        [gradient] = torch.autograd.grad(logit, maps, retain_graph=True)
        torch.testing.assert_close(
            evidence, (gradient.sum((2, 3), keepdim=True) * maps).sum(1)[0], atol=1e-3, rtol=1e-3
        )


def test_occlusion_finds_the_only_part_that_matters():
    classifier, pixels = by_rule(by_rust), np.zeros((64, 64, 3), np.uint8)
    pixels[16:24, 40:48] = SPOT_COLOURS["rust"]
    expected = np.zeros((8, 8))
    expected[1:4, 4:7] = np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])
    assert occlusion(classifier, pixels, classifier.judge(pixels)) == pytest.approx(expected)


def test_a_low_score_or_an_unfamiliar_photo_is_unsure():
    def row(min_score=None, **fields):
        classifier = by_rule(lambda pixels: [0, 2 * np.log(3)], temperature=2, unfamiliar_above=0.5, **fields)
        [own] = lesionkit.classify_photos(leaf_photo("rust", 0), model=classifier, min_score=min_score).photos
        return own["label"], own["best_label"], own["score"], own["flags"]

    assert row(unsure_below=0.75) == row(unsure_below=0.9, min_score=0) == ("rust", "rust", 0.75, "")
    assert row(unsure_below=0.76) == ("unsure", "rust", 0.75, "")
    assert row(unfamiliarity=0.6) == ("unsure", "rust", 0.75, "unlike_training")


def test_an_unreadable_photo_gets_a_row_and_users_text_stays_text(tmp_path, model):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/broken.jpg").write_text("no picture")
    Image.fromarray(leaf_photo("rust", 500)).save(tmp_path / "in/=1+1.png")
    assert run("classify", tmp_path / "in", "--model", model, "--heat-map", "occlusion", "-o", tmp_path / "out") == 1
    found = {row["photo"]: (row["status"], row["best_label"]) for row in read_csv(tmp_path / "out/photos.csv")}
    assert found == {"'=1+1.png": ("ok", "rust"), "broken.jpg": ("unreadable", "")}


def test_each_leaf_is_named_by_its_own_pixels_alone(model):
    pixels = np.full((200, 400, 3), 110, np.uint8)
    pixels[40:160, 60:180], pixels[40:160, 184:304] = (50, 140, 45), SPOT_COLOURS["rust"]
    leaves, photo = [block("leaf", 30, 20, 60, 60), block("leaf", 92, 20, 60, 60)], Photo("two", pixels)
    named = by_rule(by_rust).of_leaves(photo, leaves, Size(200, 100))
    assert named == [{"disease": "healthy", "disease_score": 0.8808}, {"disease": "rust", "disease_score": 1}]
    loaded = lesionkit.load_classifier(model)
    columns = [own.of_leaves(photo, leaves, Size(200, 100)) for own in (loaded, pickle.loads(pickle.dumps(loaded)))]
    assert columns[0] == columns[1]


def test_severity_names_each_leaf_and_review_keeps_the_names(tmp_path):
    leaves = [("leaf", rectangle(x, 10, 80, 80)) for x in (10, 110)]
    labels, out = write_labels(tmp_path / "in", {"two.png": leaves}), tmp_path / "out"
    pixels = np.full((100, 200, 3), (50, 140, 45), np.uint8)
    pixels[30:70, 130:170] = SPOT_COLOURS["rust"]
    Image.fromarray(pixels).save(tmp_path / "in/two.png")
    assert "disease" not in lesionkit.measure_severity(out=out, labels=labels).leaves[0]
    lesionkit.measure_severity(out=out, labels=labels, classifier=by_rule(by_rust))
    with serving(out) as server:
        server.draw("two.png", "paint", "lesion", 130, 30, 40, 40)
    found = [(row["disease"], float(row["severity_pct"])) for row in read_csv(out / "leaves.csv")]
    assert found == [("healthy", 0), ("rust", 25)]
    assert "<td>healthy, rust</td>" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["severity", "detect", "segment"])
def test_a_classifier_cannot_measure(command, model, photos, tmp_path, capsys):
    assert run(command, photos, "--model", model, "-o", tmp_path / "out") == 2
    assert "is a classifier" in capsys.readouterr().err


def test_other_mix_ups_of_models_and_data_are_refused(sets, model, tmp_path, capsys):
    for arguments, words in [
        (["classify", sets / "val", "--model", "default"], "is not a classifier"),
        (["classify", sets / "val"], "No classifier is shipped"),
        (["evaluate", sets / "val", "--model", model, "--model", "default"], "Evaluate them apart"),
        (["evaluate", EXAMPLE / "labels.json", "--model", model], "is not a folder"),
        (["evaluate", EXAMPLE / "photos", "--model", model], "are not the model's"),
        (["evaluate", sets / "val"], "If each folder is a class"),
    ]:
        assert run(*arguments, "-o", tmp_path / "out") == 2
        assert words in capsys.readouterr().err


def test_the_figures_equal_scikit_learns():
    random, names = np.random.default_rng(0), ["a", "b", "c", "unknown to the model"]
    true = random.choice(names, 200, p=[0.5, 0.3, 0.15, 0.05])
    found = np.where((random.random(200) < 0.6) & (true != names[3]), true, random.choice(names[:3], 200))
    labels = ["unsure"] * 50 + list(found[50:])
    scores = ClassScores.of([Answer("", *own, 0.95) for own in zip(true, found, labels, strict=True)], names[:3])
    assert scores.confusion.counts == metrics.confusion_matrix(true, found).tolist()
    expected = metrics.precision_recall_fscore_support(true, found, zero_division=np.nan)
    rates = [[own.precision, own.recall, own.f1, own.true_count] for own in scores.classes.values()]
    np.testing.assert_allclose(np.array(rates, float).T, expected)
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(true, found))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, found))
    assert scores.f1 == pytest.approx(metrics.f1_score(true, found, average="macro"))
    assert (scores.unsure_share, scores.sure_accuracy) == (0.25, pytest.approx(np.mean(true[50:] == found[50:])))
    assert scores.calibration_error == pytest.approx(0.95 - scores.accuracy)


def test_calibration_undoes_overconfidence_and_the_threshold_holds_on_new_photos():
    def drawn(seed):
        random = np.random.default_rng(seed)
        logits = random.normal(0, 2, (6000, 3))
        return HeldOut(3 * logits, (logits + random.gumbel(size=logits.shape)).argmax(1), np.zeros(6000))

    temperature, new = fitted_temperature(drawn(0)), drawn(1)
    assert temperature == pytest.approx(3, rel=0.06)
    kept = softmax(new.logits / temperature, axis=1).max(1) >= unsure_threshold(drawn(0), temperature, 0.95)
    assert (new.logits.argmax(1) == new.labels)[kept].mean() == pytest.approx(0.95, abs=0.015)
    assert unsure_threshold(HeldOut(new.logits, new.labels[::-1], new.unfamiliarity), 20, 0.95) == 1


def test_eight_right_answers_prove_only_nine_in_ten():
    held = HeldOut(np.tile([30.0, 0], (8, 1)), np.zeros(8, int), np.zeros(8))
    assert softmax(held.logits[0] / fitted_temperature(held))[0] == pytest.approx(0.9, abs=1e-3)


def test_a_model_that_goes_by_the_background_is_caught(tmp_path):
    folder = write_telling_backgrounds(tmp_path)
    cheat = by_rule(lambda pixels: [float(pixels[0, 0, 0]), 235])
    blind = by_rule(lambda pixels: [*by_rust(pixels), pixels[0, 0, 0] / 255 - 9], ("healthy", "rust", "other"))
    caught, flattered, sound = lesionkit.evaluate_model(folder, models=[cheat, blind, by_rule(by_rust)]).models
    assert (caught.masked.leaf_only_accuracy, caught.masked.background_only_accuracy) == (0.5, 1)
    assert (sound.masked.leaf_only_accuracy, sound.masked.background_only_accuracy) == (1, 0.5)
    assert "the model is still right in 100%" in caught.cautions[0]
    assert "can be learned from them to 100%" in flattered.cautions[0]
    assert sound.cautions == []
