"""What is particular to YOLO. The contract test covers the rest."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lesionkit.errors import InputError
from lesionkit.models.card import Design, read_card
from tests.support import EXAMPLE, ROOT, run

pytest.importorskip("lesionkit.detect.yolo", reason="it needs the yolo extra")
import torch
from ultralytics.nn.tasks import DetectionModel, SegmentationModel
from ultralytics.utils.nms import non_max_suppression

from lesionkit.detect.instances import MIN_SCORE
from lesionkit.detect.yolo import MAX_DUPLICATE_IOU, Yolo, YoloSeg
from lesionkit.training.foreign_weights import load_fitting, read_checkpoint
from lesionkit.training.instances import yolo as starting
from lesionkit.training.weights import read_weights

PIXELS = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (1, 96, 128, 3), np.uint8))


def ultralytics_checkpoint(path, name, class_count=2):
    """Ultralytics' own network, pickled whole and in half precision as its trainer does it."""
    torch.manual_seed(0)
    model = (SegmentationModel if "-seg" in name else DetectionModel)(f"{name}.yaml", nc=class_count, verbose=False)
    for module in model.modules():
        module.momentum = 1  # one batch then sets the statistics, without which the signal dies out
    model(PIXELS.permute(0, 3, 1, 2) / 255)
    for scores in model.model[-1].cv3:
        torch.nn.init.constant_(scores[-1].bias, -3.5)
    torch.save({"model": None, "ema": model.half(), "best_fitness": np.float64(0.5), "date": "today"}, path)
    return model.float().eval()


@pytest.mark.parametrize("name", ["yolov8n", "yolo11s", "yolo26n-seg"])
def test_ultralytics_weights_give_the_boxes_that_ultralytics_gives(tmp_path, name):
    theirs = ultralytics_checkpoint(tmp_path / "best.pt", name)
    weights = read_checkpoint(tmp_path / "best.pt")
    design = Design(encoder=Yolo.stock_name_of(weights), max_count=1000)
    assert design.encoder == name.removesuffix("-seg")
    ours = (YoloSeg if "-seg" in name else Yolo)(design, 2, pretrained=False).eval()
    assert not [name for name in load_fitting(ours, weights) if name.startswith("model.")]
    with torch.no_grad():
        boxes, scores, classes, *_ = ours(PIXELS)
        raw = theirs(PIXELS.permute(0, 3, 1, 2) / 255)[0]
    raw = raw[0] if "-seg" in name else raw
    [expected] = non_max_suppression(raw, MIN_SCORE, MAX_DUPLICATE_IOU, multi_label=True, nc=2, max_det=1000)
    assert len(scores) == len(expected) > 10
    differences = torch.column_stack([boxes, scores, classes])[:, None] - expected[:, :6]  # ties come in any order
    assert differences.abs().amax(dim=2).amin(dim=0).max() < 0.01


def test_reaching_the_limit_on_numbers_is_reported():
    def found(max_count):
        torch.manual_seed(0)
        network = Yolo(Design(head_channels=16, max_count=max_count), 1, pretrained=False).eval()
        for scores in network.model[-1].cv3:
            torch.nn.init.zeros_(scores[-1].bias)
        with torch.no_grad():
            _, scores, _, cut_score = network(PIXELS.repeat(1, 4, 4, 1))
        return len(scores), float(cut_score)

    count, cut_score = found(10_000)
    assert (count > 600, cut_score) == (True, 0)
    assert found(count - 1) == (count - 1, pytest.approx(0.5, abs=0.05))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copy, (__file__, str(self.path))


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    torch.save({"model": {"weight": torch.ones(1)}, "extra": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    assert read_checkpoint(tmp_path / "trap.pt") == {"weight": torch.ones(1)}
    assert not (tmp_path / "ran").exists()


def test_a_file_that_is_no_yolo_checkpoint_is_refused(tmp_path, capsys):
    (tmp_path / "yolo11n.pt").write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot be read as weights"):
        read_checkpoint(tmp_path / "yolo11n.pt")
    torch.save(torch.nn.Linear(1, 1).state_dict(), tmp_path / "other.pt")
    assert run("train", EXAMPLE, "--arch", "yolo", "--weights", tmp_path / "other.pt", "-o", tmp_path / "m") == 2
    assert "is not a YOLOv8, YOLO11 or YOLO26" in capsys.readouterr().err


def test_it_starts_from_ultralytics_weights_if_the_hub_has_them_and_else_from_timm(tmp_path, monkeypatch):
    def hub(repository, file_name):
        return (tmp_path / repository / file_name).resolve(strict=True)

    monkeypatch.setattr(starting, "hf_hub_download", hub)
    assert starting.YoloTrainer.backend_settings({"arch": "yolo"}, None)["design"]["encoder"] == Design().encoder

    (tmp_path / "Ultralytics/YOLO11").mkdir(parents=True)
    theirs = ultralytics_checkpoint(tmp_path / "Ultralytics/YOLO11/yolo11n.pt", "yolo11n", class_count=80)
    assert run("train", EXAMPLE, "--arch", "yolo", "--steps", 0, "-o", tmp_path / "m") == 0
    assert read_card(tmp_path / "m").design.encoder == "yolo11n"
    assert torch.equal(read_weights(tmp_path / "m")["model.16.cv1.conv.weight"], theirs.model[16].cv1.conv.weight)


WATCHED_TRAINING = """
import os, sys
sys.addaudithook(lambda event, _: event.startswith(("socket.connect", "socket.get", "socket.send")) and os._exit(9))
import cv2, PIL.Image, torch
from lesionkit.cli.main import main
def state():
    return PIL.Image.open, torch.save, cv2.getNumThreads(), os.environ.get("OMP_NUM_THREADS")
before = state()
assert main() == 0 and "ultralytics" in sys.modules
assert state() == before
"""


def test_training_makes_no_connection_and_changes_nothing_of_the_users(tmp_path):
    home = shutil.copytree(EXAMPLE, tmp_path / "home")
    with (home / "photos/plot-1/spots.jpg").open("ab") as photo:
        photo.write(b"a phone's trailer")  # Ultralytics' own loader would re-encode this file in place
    ultralytics_checkpoint(home / "it's mine.pt", "yolo11n-seg")
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    # Ultralytics mutes itself when it sees CI or pytest in the environment.
    clean = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "ULTRALYTICS_API_KEY": "made-up",
        "OMP_WAIT_POLICY": "passive",
    }
    options = ["train", home, "--arch", "yolo-seg", "--weights", home / "it's mine.pt", "--steps", "1"]
    subprocess.run(
        [sys.executable, "-c", WATCHED_TRAINING, *options, "-o", tmp_path / "m"], cwd=ROOT, env=clean, check=True
    )
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
