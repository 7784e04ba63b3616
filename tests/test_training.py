import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import lesionkit
from datasets.drawing.leaves import draw_leaf
from datasets.drawing.scene import Scene
from lesionkit.data.cases import RatedCase, read_cases
from lesionkit.data.photos import Photo
from lesionkit.models.card import SHIPPED_FOLDER, Card, Design
from lesionkit.roles import Roles
from lesionkit.severity.measure import measure
from lesionkit.training.config import Config, Source
from lesionkit.training.data.corpus import gather, merge_roles
from lesionkit.training.data.crops import WIDE, Cropper
from lesionkit.training.pixels.losses import mask_loss
from lesionkit.training.pixels.ratings import best_colour_weight
from lesionkit.training.pixels.targets import examples_for
from tests.support import EXAMPLE, LEAF, ROOT, SPOT, run, write_labels

LABELS = EXAMPLE / "labels.json"
SMALL = "batch_size: 6\ncrop_px: 96\ndesign: {overview_span_px: 96, leaf_span_px: 96}\n"


def config(tmp_path, text=""):
    (tmp_path / "config.yaml").write_text(SMALL + text)
    return tmp_path / "config.yaml"


def only(class_name, path):
    """The example labels, saying nothing of the other class."""
    content = json.loads(LABELS.read_text())
    content["categories"] = [entry for entry in content["categories"] if entry["name"] == class_name]
    content["annotations"] = [a for a in content["annotations"] if a["category_id"] == content["categories"][0]["id"]]
    path.write_text(json.dumps(content))
    return path


def test_leaf_only_and_lesion_only_files_train_one_model(tmp_path):
    files = [only(name, tmp_path / f"{name}.json") for name in ("leaf", "lesion")]
    settings = config(tmp_path, "val_share: 0\nlearning_rate: 0.01")
    assert run("train", *files, "--photos", EXAMPLE, "--steps", 220, "--config", settings, "-o", tmp_path / "m") == 0
    [entry] = lesionkit.evaluate_model(LABELS, models=tmp_path / "m").models
    assert entry.scores.leaf_iou > 0.8
    assert entry.scores.severity.ccc > 0.8
    assert "learned from 9 photos" in entry.cautions[0]


def test_a_class_that_a_file_does_not_list_adds_nothing_to_the_loss():
    logits = torch.zeros(1, 2, 4, 4, requires_grad=True)
    mask_loss(logits, torch.zeros(1, 2, 4, 4), torch.tensor([[False, True]])).backward()
    assert (logits.grad[0, 0] == 0).all()
    assert (logits.grad[0, 1] > 0).all()


@pytest.mark.parametrize("cover", [0.2, 0.5, 0.9])
def test_the_loss_is_least_where_a_partly_covered_pixel_is_guessed_as_such(cover):
    guesses, known = torch.arange(1, 20) / 20, torch.tensor([[True]])
    losses = [mask_loss(guess.logit().expand(1, 1, 8, 8), torch.full((1, 1, 8, 8), cover), known) for guess in guesses]
    assert guesses[torch.stack(losses).argmin()] == pytest.approx(cover)


def test_crops_keep_masks_on_their_pixels_and_never_repeat():
    card = Card(design=Design(), roles=Roles(("leaf",), ("lesion",), ("lesion",)))
    [case] = [case for case in read_cases(LABELS) if "two-leaves" in case.photo.name]
    cropper = Cropper(examples_for([case], card, None), [1], card, 256, 0, WIDE)
    crops = [cropper(number) for number in range(12)]
    for pixels, cover, _ in crops:
        on_blue_sheet = pixels[::2, ::2, 2] > pixels[::2, ::2, 1]
        assert np.mean(on_blue_sheet == (cover[0] < 0.5)) > 0.96
    assert len({pixels.tobytes() for pixels, *_ in crops}) == 12
    assert np.array_equal(cropper(5)[0], crops[5][0])


def test_a_photo_in_two_files_falls_on_one_side_of_the_split(tmp_path):
    sources = tuple(Source(str(only(name, tmp_path / f"{name}.json")), str(EXAMPLE)) for name in ("leaf", "lesion"))
    corpus = gather(Config(data=sources), set())
    kept_back = {case.photo.name for cases in corpus.val.values() for case in cases}
    assert kept_back
    assert not kept_back & {case.photo.name for case in corpus.train}


def test_training_photos_given_as_validation_are_not_scored():
    source = (Source(str(LABELS)),)
    assert gather(Config(data=source, val=source), set()).val == {}


def test_one_name_is_one_class_across_files(tmp_path):
    first = write_labels(tmp_path / "1", {"a.png": [("Rust", SPOT[1])]}, ("Rust",))
    second = write_labels(tmp_path / "2", {"a.png": [("healthy", LEAF[1])]}, ("healthy", "rust "))
    assert merge_roles(read_cases(first) + read_cases(second), None) == Roles(("leaf",), ("Rust",), ("Rust",))


def test_a_killed_run_carries_on_to_the_same_weights(tmp_path, capsys):
    settings = config(tmp_path, "pretrained: false\ncheckpoint_seconds: 0.01")
    command = ["train", LABELS, "--steps", 25, "--config", settings, "-o"]
    checkpoint = tmp_path / "killed/.lesionkit/checkpoint.safetensors"
    with subprocess.Popen(
        [sys.executable, "-m", "lesionkit", *map(str, command), tmp_path / "killed"], cwd=ROOT
    ) as child:
        while not checkpoint.exists() and child.poll() is None:
            time.sleep(0.01)
        child.kill()
    assert run(*command, tmp_path / "killed", "--seed", 1) == 2
    assert run(*command, tmp_path / "killed") == run(*command, tmp_path / "whole") == 0
    assert "Carrying on from step" in capsys.readouterr().out
    resumed, whole = (load_file(tmp_path / name / "weights.safetensors") for name in ("killed", "whole"))
    assert np.allclose(resumed["head.weight"], whole["head.weight"], atol=1e-6)
    assert not checkpoint.exists()
    assert run(*command, tmp_path / "whole") == 2  # a finished model is never replaced


def test_a_model_with_no_leaf_class_borrows_the_shipped_models_leaves(tmp_path, photos):
    settings = config(tmp_path, "pretrained: false\nlesion_threshold: 0.9999")  # lesions at the rim would add to it
    lesions = only("lesion", tmp_path / "lesion.json")
    card = lesionkit.train_model(lesions, tmp_path / "m", photo_folder=EXAMPLE, steps=2, config=settings)
    assert card.class_names == ("lesion",)
    own, shipped = (lesionkit.measure_severity(photos, model=model).photos[0] for model in (tmp_path / "m", None))
    assert own["leaf_area_px"] == shipped["leaf_area_px"]


@pytest.mark.parametrize("rating", [0, 3, 60, 100])
def test_a_rating_becomes_that_share_of_the_leaf(rating):
    model = lesionkit.load_model()
    [example] = examples_for([RatedCase(Photo("", EXAMPLE / "photos/plot-2/blight.jpg"), rating)], model.card, model)
    assert measure(example.regions, ["lesion"]).amount().severity_pct == pytest.approx(rating, abs=0.2)


def test_colour_counts_only_for_a_symptom_that_the_model_misses():
    model, cases = lesionkit.load_model(), []
    for seed, share in enumerate([0.1, 0.3, 0.5, 0.7]):
        leaf = draw_leaf(np.random.default_rng(seed), 400)
        leaf.pixels[: round(400 * share), :, 0] += 22  # paler, yet still green
        scene = Scene(np.full((450, 450, 3), 235))
        scene.place(np.random.default_rng(0), leaf, 225, 225, shadow=0)
        cases.append(RatedCase(Photo("", scene.photo()), 100 * leaf.leaf[: round(400 * share)].sum() / leaf.leaf.sum()))
    assert best_colour_weight(model, cases) >= 200
    rows = lesionkit.measure_severity(EXAMPLE / "photos/plot-2").photos
    agreed = [
        RatedCase(Photo("", EXAMPLE / "photos/plot-2" / row["photo"]), row["severity_pct"])
        for row in rows
        if row["status"] == "ok"
    ]
    assert best_colour_weight(model, agreed) == 0


def test_a_half_copied_rated_photo_is_named(tmp_path):
    (tmp_path / "half.jpg").write_bytes((EXAMPLE / "photos/plot-2/blight.jpg").read_bytes()[:9000])
    (tmp_path / "ratings.csv").write_text("photo,severity_pct\nhalf.jpg,10")
    with pytest.raises(lesionkit.InputError, match=r"half\.jpg.*cannot be read"):
        lesionkit.train_model(tmp_path / "ratings.csv", tmp_path / "m", from_model="default", steps=1)


def test_adapting_to_ratings_follows_the_rater(tmp_path, capsys):
    """This rater counts more of each leaf as diseased than the shipped model does."""
    shutil.copytree(EXAMPLE / "photos", tmp_path, dirs_exist_ok=True)
    rows = [row for row in lesionkit.measure_severity(tmp_path).photos if row["status"] == "ok"]
    lines = [f"{row['photo']},{1.5 * row['severity_pct']}" for row in rows]
    (tmp_path / "ratings.csv").write_text("\n".join(["photo,severity_pct", *lines]))
    assert run("train", tmp_path / "ratings.csv", "--from", "default", "--steps", 60, "-o", tmp_path / "m") == 0
    assert "before: severity" in capsys.readouterr().out
    before, after = lesionkit.evaluate_model(tmp_path / "ratings.csv", models=["default", tmp_path / "m"]).models
    assert after.scores.severity.mean_absolute_error < 0.6 * before.scores.severity.mean_absolute_error
    lesionkit.measure_severity(tmp_path, tmp_path / "out", model=tmp_path / "m")
    assert "do not validate its counts" in (tmp_path / "out/report.html").read_text()


def test_the_users_own_classes_get_their_own_areas(tmp_path):
    content = json.loads(LABELS.read_text())
    content["categories"][1:] = [{"id": 2, "name": "spot"}, {"id": 3, "name": "blight"}]
    blighted = {image["id"] for image in content["images"] if "blight" in image["file_name"]}
    for entry in content["annotations"]:
        entry["category_id"] += entry["category_id"] == 2 and entry["image_id"] in blighted
    (tmp_path / "labels.json").write_text(json.dumps(content))
    (tmp_path / "all.yaml").write_text("val_share: 0")
    options = {"photo_folder": EXAMPLE, "lesion_classes": ["all"], "config": tmp_path / "all.yaml"}
    lesionkit.train_model(tmp_path / "labels.json", tmp_path / "m", from_model="default", steps=150, **options)
    paths = [EXAMPLE / "photos/plot-2" / name for name in ("late-blight.jpg", "many-spots.jpg")]
    blight, spots = lesionkit.measure_severity(paths, model=tmp_path / "m").photos
    assert blight["severity_pct (blight)"] > 0.8 * blight["severity_pct"] > 25
    assert spots["severity_pct (spot)"] > 0.8 * spots["severity_pct"] > 3


def test_unknown_settings_are_refused(tmp_path):
    with pytest.raises(lesionkit.InputError, match="learning_rat"):
        lesionkit.train_model(LABELS, tmp_path / "m", config=config(tmp_path, "learning_rat: 1"))


def test_a_model_from_a_newer_version_is_refused(tmp_path):
    (tmp_path / "card.json").write_text(
        json.dumps(json.loads((SHIPPED_FOLDER / "card.json").read_text()) | {"format": 99})
    )
    with pytest.raises(lesionkit.InputError, match="newer"):
        lesionkit.load_model(tmp_path)
