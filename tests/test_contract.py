"""What every architecture must do. Each is trained once, on five painted photos with two classes."""

import json
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest
import yaml
from PIL import Image

import lesionkit
from lesionkit.architectures import find_architecture
from lesionkit.models.accelerated import on_device
from lesionkit.regions import union
from tests.spotted import write_spotted
from tests.support import ROOT, read_csv, run

TINY = {"val_share": 0, "batch_size": 4, "crop_px": 96, "augmentation": "narrow"}
# From smaller crops, or over the shipped encoder, a feature pyramid misses lesions far from a whole photo's edges.
PYRAMID = {"steps": 150, "pretrained": "published", "crop_px": 160, "batch_size": 2}
# What each needs beyond TINY to overfit.
RECIPES = {
    "unet": {"arch": "unet", "steps": 200, "learning_rate": 0.01},
    # With no skips, SegNet leans on a wide view, which crops of 96 pixels do not teach.
    "segnet": {"arch": "segnet", "steps": 220, "learning_rate": 0.008, "crop_px": 192, "design": {"leaf_span_px": 448}},
    "mask-rcnn": {"arch": "mask-rcnn", **PYRAMID},
    "faster-rcnn": {"arch": "faster-rcnn", **PYRAMID},
    "ssd": {"arch": "ssd", **PYRAMID},
    "yolo": {"arch": "yolo", "steps": 150, "design": {"encoder": "mobilenetv4_conv_small", "head_channels": 40}},
    "yolo-seg": {
        "arch": "yolo-seg",
        "steps": 220,
        "design": {"encoder": "mobilenetv4_conv_small", "head_channels": 40},
    },
    "faster-rcnn-detectron2": {"arch": "faster-rcnn", "backend": "detectron2", **PYRAMID},
    "mask-rcnn-detectron2": {"arch": "mask-rcnn", "backend": "detectron2", **PYRAMID},
}


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spotted")
    return folder, *write_spotted(folder)


@pytest.fixture(scope="module", params=RECIPES)
def model(request, spotted, tmp_path_factory):
    recipe, folder = TINY | RECIPES[request.param], tmp_path_factory.mktemp(request.param)
    architecture = find_architecture(recipe["arch"], recipe.get("backend"))
    if not all(map(find_spec, architecture.needs)):
        pytest.skip(f"it needs {architecture.install}")
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    options = "--lesion-class", "all", "--config", folder / "recipe.yaml", "-o", folder / "model"
    assert run("train", spotted[0] / "labels.json", *options) == 0
    return lesionkit.load_model(folder / "model")


def test_it_overfits_a_tiny_set_and_tells_its_classes_apart(model, spotted):
    [entry] = lesionkit.evaluate_model(spotted[0] / "labels.json", models=model, lesion_classes=["all"]).models
    assert [scores.box_ap50 > 0.9 for scores in entry.scores.classes.values()] == [True, True]
    if model.card.output != "boxes":
        assert entry.scores.mask_ap50 > 0.9
        assert entry.scores.lesion_iou > 0.7


def test_a_healthy_leaf_reads_zero(model, spotted):
    [row] = lesionkit.measure_severity(spotted[0] / "healthy.png", model=model).photos
    assert (row["lesion_count"], row["severity_pct"]) == (0, 0)


def test_600_lesions_are_counted(model, spotted, tmp_path):
    folder, spots, _ = spotted
    assert run("detect", folder / "crowded.png", "--model", model.folder, "-o", tmp_path) == 0
    found = Counter(row["class"] for row in read_csv(tmp_path / "lesions.csv"))
    assert found == pytest.approx(Counter(spot.class_name for spot in spots["crowded.png"]), rel=0.05)
    assert "count_cut_off" not in read_csv(tmp_path / "photos.csv")[0]["flags"]


def test_tiles_change_neither_its_count_nor_its_area(model, spotted):
    """Roughly, since a network that learned from small crops leans on a picture's edges. test_tiles.py is exact."""
    pixels = np.asarray(Image.open(spotted[0] / "crowded.png"))
    whole, tiled = (lesionkit.detect_lesions(pixels, model=model, tile_px=px).lesions for px in (0, 320))
    assert whole != tiled
    assert len(tiled) == pytest.approx(len(whole), rel=0.05)
    if model.card.output != "boxes":
        assert sum(row["area_px"] for row in tiled) == pytest.approx(sum(row["area_px"] for row in whole), rel=0.08)


def test_pytorch_agrees_with_its_onnx_file_as_a_gpu_must(model, spotted):
    photo = spotted[0] / "spots-2.png"
    expected, found = (lesionkit.detect_lesions(photo, model=own).lesions for own in (model, on_device(model, "cpu")))
    assert len(found) == pytest.approx(len(expected), abs=1)


def test_it_gives_a_severity(model, spotted, tmp_path):
    folder, spots, leaf_px = spotted
    photo, rust = folder / "spots-1.png", [spot for spot in spots["spots-1.png"] if spot.class_name == "rust"]
    assert run("severity", photo, "--model", model.folder, "--lesion-class", "rust", "-o", tmp_path) == 0
    [row] = read_csv(tmp_path / "photos.csv")
    rust_px = sum(spot.area_px for spot in rust)
    if model.card.output == "boxes":
        outlines = lesionkit.segment_photos(photo).regions[photo.name].of(["lesion"])
        rust_px = sum(union(outlines, spot.box).sum() for spot in rust)
    assert float(row["severity_pct"]) == pytest.approx(100 * rust_px / leaf_px, rel=0.25)
    assert int(row["lesion_count"]) == pytest.approx(len(rust), abs=1)


@pytest.mark.parametrize("size", [(1, 1), (37, 1001), (901, 667)])
def test_regions_lie_within_a_photo_of_any_size(model, spotted, size):
    folder, spots, _ = spotted
    pixels = np.asarray(Image.open(folder / "spots-1.png").resize(size))
    regions = lesionkit.segment_photos({"odd": pixels}, model=model).regions["odd"]
    assert regions.size == size
    assert all(region.box.overlap(regions.frame) == region.box for region in regions.items)
    if size == (901, 667):
        centres = [
            (2.01 * (s.box.x + s.box.width / 2), 1.985 * (s.box.y + s.box.height / 2)) for s in spots["spots-1.png"]
        ]
        boxes = [region.box for region in regions.of(["rust", "mould"])]
        hits = [any(box.x < x < box.right and box.y < y < box.bottom for box in boxes) for x, y in centres]
        assert np.mean(hits) > 0.9


def test_saved_weights_reload_to_the_same_output(model, spotted, tmp_path):
    """`--steps 0` loads the weights into a new network, and exports that."""
    (tmp_path / "same.yaml").write_text(f"val_share: 0\nlesion_threshold: {model.card.lesion_threshold}")
    options = {"steps": 0, "lesion_classes": ["all"], "config": tmp_path / "same.yaml"}
    lesionkit.train_model(spotted[0] / "labels.json", tmp_path / "copy", from_model=model.folder, **options)
    first, second = (
        lesionkit.detect_lesions(spotted[0] / "spots-2.png", model=own).lesions for own in (model, tmp_path / "copy")
    )
    assert first
    assert first == second


def test_it_runs_without_pytorch(model, spotted, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from lesionkit.cli.main import main; sys.exit(main())"
    command = ["segment", spotted[0] / "spots-1.png", "--model", model.folder, "-o", tmp_path]
    subprocess.run([sys.executable, "-c", script, *map(str, command)], cwd=ROOT, check=True)
    assert json.loads((tmp_path / "run.json").read_text())["architecture"] == model.card.architecture
    assert set(np.unique(Image.open(tmp_path / "masks/spots-1.png.png"))) >= {0, 1, 2}


def test_the_folder_holds_its_plan_its_curves_and_no_pickle(model):
    files = [path for path in model.folder.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".onnx", ".safetensors", ".txt", ".yaml", ".html", ".jpg", ""}
    assert yaml.safe_load((model.folder / "config.yaml").read_text())["arch"] == model.card.architecture
    assert "<polyline" in (model.folder / "training.html").read_text()
