"""A lab's config and checkpoint, against the real library. The contract test covers the light default."""

import json

import numpy as np
import pytest

import lesionkit
from lesionkit.data.photos import Photo
from tests.support import EXAMPLE, LEAF, SPOT, rectangle, run, write_labels

pytest.importorskip("detectron2", reason="detectron2 has an environment of its own: see docs/use-yolo-or-detectron2.md")
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_model

from lesionkit.training.weights import read_weights

BASE = """
VERSION: 2
MODEL:
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  RESNETS: {DEPTH: 18, RES2_OUT_CHANNELS: 64, OUT_FEATURES: [res2, res3, res4, res5]}
  FPN: {IN_FEATURES: [res2, res3, res4, res5], OUT_CHANNELS: 16}
  ANCHOR_GENERATOR: {SIZES: [[16], [32], [64], [128], [256]]}
  RPN: {IN_FEATURES: [p2, p3, p4, p5, p6], PRE_NMS_TOPK_TEST: 30, POST_NMS_TOPK_TEST: 30}
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5], NUM_CLASSES: 3, BATCH_SIZE_PER_IMAGE: 16}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 1, FC_DIM: 32, POOLER_RESOLUTION: 7}
  ROI_MASK_HEAD: {NUM_CONV: 1, CONV_DIM: 8}
  PIXEL_STD: [57.4, 57.1, 58.4]
  MASK_ON: true
  DEVICE: cpu
INPUT: {MIN_SIZE_TEST: 150, MAX_SIZE_TEST: 250}
"""
CLASSES_BY_ID = ("rust", "leaf", "blight")


class Lab:
    """A folder as detectron2 leaves it, with labels whose categories are not listed in the order of their ids."""

    def __init__(self, folder):
        shapes = {"a.png": [LEAF, ("rust", SPOT[1]), ("blight", rectangle(50, 50, 20, 20))]}
        self.labels = write_labels(folder, shapes, CLASSES_BY_ID, lambda content: content["categories"].reverse())
        self.folder, self.config, self.weights = folder, folder / "config.yaml", folder / "model_final.pth"
        (folder / "base.yaml").write_text(BASE)
        self.config.write_text("_BASE_: base.yaml\n")
        self.cfg = get_cfg()
        self.cfg.merge_from_file(str(self.config))

    def save_checkpoint(self, background_logit=0):
        torch.manual_seed(0)
        model = build_model(self.cfg)
        torch.nn.init.constant_(model.proposal_generator.rpn_head.objectness_logits.bias, -5)  # no crowd
        torch.nn.init.normal_(model.roi_heads.mask_head.predictor.weight)
        model.roi_heads.box_predictor.cls_score.bias.data[-1] = background_logit
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        DetectionCheckpointer(model, str(self.folder), optimizer=optimiser).save("model_final", iteration=9)

    def train(self, out, *options, arch="mask-rcnn"):
        files = "--backend-config", self.config, "--weights", self.weights
        return run("train", self.labels, "--arch", arch, "--backend", "detectron2", *files, "-o", out, *options)


@pytest.fixture
def lab(tmp_path):
    made = Lab(tmp_path / "lab")
    made.save_checkpoint()
    return made


def test_a_labs_model_gives_what_detectron2_gives_and_can_be_trained_further(lab, tmp_path):
    assert lab.train(tmp_path / "m", "--steps", 0) == 0
    model = lesionkit.load_model(tmp_path / "m")
    lab.cfg.merge_from_list(["MODEL.WEIGHTS", str(lab.weights), "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.03])
    predictor, whole = DefaultPredictor(lab.cfg), Photo("", EXAMPLE / "photos/plot-1/spots.jpg").read()
    for pixels in (whole, whole[100:301, 57:600]):  # the second is held by its long side
        expected = predictor(pixels[..., ::-1])["instances"]
        expected = expected[expected.pred_classes != CLASSES_BY_ID.index("leaf")]
        found = model.predict(Photo("photo", pixels)).candidates.items
        assert len(found) == len(expected) > 10
        assert [region.class_name for region in found] == [CLASSES_BY_ID[index] for index in expected.pred_classes]
        assert [region.score for region in found] == pytest.approx(expected.scores.tolist(), abs=1e-4)
        for region, mask in zip(found, expected.pred_masks.numpy(), strict=True):
            assert region.area_px == pytest.approx(mask.sum(), rel=0.02, abs=2)
            assert np.count_nonzero(mask[region.box.slices] & region.mask) >= 0.98 * region.area_px - 2

    assert run("train", lab.labels, "--from", tmp_path / "m", "--steps", 2, "-o", tmp_path / "further") == 0
    before, after = read_weights(tmp_path / "m"), read_weights(tmp_path / "further")
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 3e-4  # two steps at a rate of 1e-4


def test_the_mask_head_copes_with_no_boxes_at_all(lab, tmp_path):
    lab.save_checkpoint(background_logit=30)
    assert lab.train(tmp_path / "m", "--steps", 0) == 0
    assert lesionkit.load_model(tmp_path / "m").predict(Photo("a", lab.folder / "a.png")).candidates.items == ()


def test_a_checkpoint_with_other_classes_is_fine_tuned_but_not_taken_as_it_is(lab, tmp_path, capsys):
    lab.labels = write_labels(tmp_path / "other", {"a.png": [SPOT]}, ("lesion",))
    assert lab.train(tmp_path / "m", "--steps", 0) == 2
    assert "has 3 classes" in capsys.readouterr().err
    assert lab.train(tmp_path / "m", "--steps", 1, arch="faster-rcnn") == 0
    assert json.loads((tmp_path / "m/card.json").read_text())["roles"]["non_leaf"] == ["lesion"]


def test_the_weights_of_a_deeper_network_are_refused(lab, tmp_path, capsys):
    lab.cfg.MODEL.RESNETS.DEPTH = 34
    lab.save_checkpoint()
    assert lab.train(tmp_path / "m", "--steps", 0) == 2
    assert "does not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("SEED: !!python/object/apply:os.mkdir [MARK]", "Python is never run"),
        ("_BASE_: absent.yaml", "absent.yaml, which is not a file here"),
        ("_BASE_: base.yaml\nMODEL: {ROI_BOX_HEAD: {USE_SIGMOID_CE: true}}", "USE_SIGMOID_CE"),
        ("_BASE_: base.yaml\nMODEL: {ROI_HEADS: {NAME: PointRendROIHeads}}", "project's own code"),
        ("_BASE_: base.yaml\nMODEL: {MASK_ON: false}", "no mask head"),
    ],
)
def test_a_config_that_cannot_be_run_faithfully_is_refused(lab, tmp_path, capsys, text, complaint):
    lab.config.write_text(text.replace("MARK", str(tmp_path / "ran")))
    assert lab.train(tmp_path / "m", "--steps", 0) == 2
    assert complaint in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
