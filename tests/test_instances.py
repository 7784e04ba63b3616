"""Instance models: pasting, limits, composing with the shipped model, crops and losses."""

import json

import cv2
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torchvision.models.detection.roi_heads import project_masks_on_boxes

import lesionkit
from lesionkit.data.cases import read_cases
from lesionkit.data.photos import Photo
from lesionkit.detect.faster_rcnn import FasterRcnn
from lesionkit.detect.instances import Detections, paste
from lesionkit.detect.ssd import Ssd
from lesionkit.geometry import connected_regions
from lesionkit.models.card import Card, Design
from lesionkit.models.model import InstanceModel
from lesionkit.regions import Box, Regions, Size, union
from lesionkit.roles import Roles
from lesionkit.segment.mask_rcnn import at_corners
from lesionkit.training.data.crops import WIDE
from lesionkit.training.data.examples import Example
from lesionkit.training.instances.crops import InstanceCropper
from lesionkit.training.weights import outputs_of
from tests.spotted import spot
from tests.support import EXAMPLE, disc, read_csv, run

DESIGN = Design(photo_span_px=256, head_channels=16, anchor_sizes_px=((8,), (32,)), anchor_ratios=(1,), max_count=1000)
ROLES = Roles((), ("rust", "mould"), ("rust", "mould"))
SPOTS, HEALTHY = (EXAMPLE / "photos/plot-1" / name for name in ("spots.jpg", "healthy.jpg"))


def finder(boxes, scores=0.9, classes=0, masks=None, cut_score=0):
    """A model whose network finds these boxes, given on an example photo, whatever it is shown."""
    corners = np.array([(box.x, box.y, box.right, box.bottom) for box in boxes], np.float32)
    shares = corners / np.tile(Photo("", SPOTS).size, 2)

    def network(pixels):
        each = (np.broadcast_to(values, len(boxes)) for values in (scores, classes))
        return Detections(shares * np.tile(Size.of(pixels), 2), *each, np.float32(cut_score), masks)

    card = Card(architecture="ssd" if masks is None else "mask-rcnn", design=DESIGN, roles=ROLES)
    return InstanceModel(card, network)


def labelled(path):
    [case] = [case for case in read_cases(EXAMPLE / "labels.json") if case.photo.source == path]
    return case.regions()


def on_healthy_leaf(*offsets_px):
    [leaf] = labelled(HEALTHY).of(["leaf"])
    return [Box(leaf.box.x + leaf.box.width // 2 + x, leaf.box.y + leaf.box.height // 2, 20, 20) for x in offsets_px]


@pytest.mark.parametrize("diameter_px", [5, 10, 50])
def test_pasting_keeps_a_discs_area_and_place(diameter_px):
    grid = disc(280).reshape(28, 10, 28, 10).mean((1, 3)).astype(np.float32)
    starts = np.random.default_rng(0).uniform(10, 11, (200, 2))
    pasted = [paste("rust", grid, np.array([*start, *(start + diameter_px)]), 1) for start in starts]
    assert np.mean([region.area_px for region in pasted]) == pytest.approx(np.pi * diameter_px**2 / 4, rel=0.03)
    centres = [np.argwhere(region.mask).mean(0)[::-1] + region.box[:2] + 0.5 for region in pasted]
    assert np.mean(centres - starts, axis=0) == pytest.approx(diameter_px / 2, abs=0.05)


def test_a_small_lesion_comes_back_whole_from_its_training_target():
    mask = np.pad(disc(5), 10)
    box = torch.tensor([[10.0, 10, 15, 15]])
    [target] = project_masks_on_boxes(at_corners(torch.tensor(mask[None] * 255)), box, torch.tensor([0]), 28).numpy()
    pasted = paste("rust", target, box[0].numpy(), 1)
    assert pasted.box == (10, 10, 5, 5)
    assert np.array_equal(pasted.mask, disc(5))


def test_touching_lesions_are_counted_apart_and_their_area_once():
    model = finder(on_healthy_leaf(0, 15), masks=np.ones((2, 28, 28), np.float32))
    [row] = lesionkit.measure_severity(HEALTHY, model=model).photos
    assert (row["lesion_count"], row["lesion_area_px"]) == (2, 35 * 20)


def test_a_lesion_with_two_classes_counts_as_the_likelier():
    model = finder(on_healthy_leaf(0, 1), scores=[0.6, 0.8], classes=[0, 1])
    assert [row["class"] for row in lesionkit.detect_lesions(HEALTHY, model=model).lesions] == ["mould"]


def test_min_score_takes_the_place_of_the_models_threshold():
    model = finder(on_healthy_leaf(0, 30, 60), scores=[0.2, 0.6, 0.9])
    counts = [len(lesionkit.detect_lesions(HEALTHY, model=model, min_score=s).lesions) for s in (0.1, None, 0.7)]
    assert counts == [3, 2, 1]


def test_boxes_get_the_shipped_models_pixels_and_not_their_own_area():
    boxes = [lesion.box.grown(6) for lesion in labelled(SPOTS).of(["lesion"])]
    composed, shipped = (lesionkit.measure_severity(SPOTS, model=model).photos[0] for model in (finder(boxes), None))
    assert composed["lesion_count"] == len(boxes)
    assert composed["severity_pct"] == pytest.approx(shipped["severity_pct"], rel=0.05)
    assert sum(box.size.area_px for box in boxes) > 1.5 * composed["lesion_area_px"]


def test_a_disease_that_the_shipped_model_cannot_outline_has_a_count_and_no_severity(tmp_path, caplog):
    result = lesionkit.measure_severity(HEALTHY, tmp_path, model=finder(on_healthy_leaf(0, 30)), px_per_mm=10)
    for row in (*read_csv(tmp_path / "photos.csv"), *read_csv(tmp_path / "leaves.csv")):
        assert (row["lesion_count"], row["severity_pct"], row["lesion_area_px"], row["stage"]) == ("2", "", "", "")
        assert "lesions_not_outlined" in row["flags"]
    assert [(row["width"], row["area_px"], row["area_mm2"]) for row in result.lesions] == [(20, None, None)] * 2
    assert "No severity could be measured" in (tmp_path / "report.html").read_text()


def test_one_class_that_cannot_be_outlined_is_flagged():
    lesions = labelled(SPOTS).of(["lesion"])
    [leaf] = labelled(SPOTS).of(["leaf"])
    healthy = union([leaf], leaf.box) & ~union(lesions, leaf.box)
    y, x = np.unravel_index(
        cv2.distanceTransform(np.pad(healthy, 1).view(np.uint8), cv2.DIST_L2, 3).argmax(), np.add(healthy.shape, 2)
    )
    boxes = [*(lesion.box for lesion in lesions), Box(leaf.box.x + x - 4, leaf.box.y + y - 4, 8, 8)]
    known, mixed = (finder(boxes, classes=[0] * len(lesions) + [last]) for last in (0, 1))
    flags = [lesionkit.measure_severity(SPOTS, model=model).photos[0]["flags"] or "" for model in (known, mixed)]
    assert ["lesions_unsure" in raised for raised in flags] == [False, True]


@pytest.mark.parametrize(("cut_score", "flagged"), [(0.1, False), (0.7, True)])
def test_a_limit_is_flagged_if_it_may_have_cut_off_a_lesion_that_counts(cut_score, flagged):
    [row] = lesionkit.measure_severity(HEALTHY, model=finder(on_healthy_leaf(0), cut_score=cut_score)).photos
    assert ("count_cut_off" in row["flags"]) == flagged


def eager(build, max_count):
    """A network that takes everything for a lesion."""
    torch.manual_seed(0)
    network = build(replace(DESIGN, max_count=max_count), 1, pretrained=False)
    for name, weights in network.named_parameters():
        if name.endswith("bias") and ("cls_" in name or "classification" in name):
            weights.data[:] = 3 * (torch.arange(len(weights)) % 2 == (len(weights) > 1))
    return network


@pytest.mark.parametrize("build", [FasterRcnn, Ssd])
def test_networks_pass_torchvisions_own_limits_and_report_ours(build):
    pixels = np.zeros((384, 384, 3), np.uint8)
    roomy, tight = (Detections(*outputs_of(eager(build, limit), pixels)) for limit in (1000, 50))
    assert len(roomy.scores) > 300
    assert roomy.cut_score == 0
    assert len(tight.scores) == 50
    assert tight.cut_score > 0.9


@pytest.mark.parametrize("build", [FasterRcnn, Ssd])
def test_a_healthy_photo_teaches_that_there_is_nothing_there(build):
    network, pixels = eager(build, 1000).train(), torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    nothing = {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, dtype=int), "diseased": torch.zeros(64, 64)}
    network.loss(pixels, [nothing]).backward()
    biases = [b for name, b in network.named_parameters() if name.endswith("bias") and b.detach().max() == 3]
    assert sum(bias.grad[-1] for bias in biases) > 0.5


@pytest.mark.parametrize("only_boxes", [False, True])
def test_crops_keep_boxes_and_masks_on_their_lesions(only_boxes):
    spots = [spot("rust", 30 + 60 * column, 30 + 60 * row, 21) for column in range(4) for row in range(4)]
    pixels = np.zeros((256, 256, 3), np.uint8)
    for region in spots:
        pixels[region.box.slices][region.mask] = (255, 0, 0)
    items = tuple(type(r)(r.class_name, r.box, None if only_boxes else r.mask) for r in spots)
    example = Example.of(Photo("", pixels), Regions(Size(256, 256), ROLES.non_leaf, items), DESIGN)
    card = Card(architecture="ssd" if only_boxes else "mask-rcnn", design=DESIGN, roles=ROLES)
    cropper = InstanceCropper([example], [1], card, 160, 0, WIDE)
    for crop in map(cropper.instances, range(12)):
        redness = crop.pixels[..., 0].astype(int) - crop.pixels[..., 1]
        red = redness > redness.max() / 2
        whole = [
            r.box for r in connected_regions("", red) if r.box.grown(1).overlap(Box(0, 0, 160, 160)) == r.box.grown(1)
        ]
        assert whole
        for box in whole:
            assert np.abs(crop.boxes - (box.x, box.y, box.right, box.bottom)).max(1).min() <= 2
        assert only_boxes or np.mean((crop.masks.max(0) > 127) == red) > 0.98


def test_boxes_alone_train_a_detector_but_no_mask_model(tmp_path, capsys):
    content = json.loads((EXAMPLE / "labels.json").read_text())
    for annotation in content["annotations"]:
        del annotation["segmentation"]
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    (tmp_path / "tiny.yaml").write_text("{pretrained: false, crop_px: 64, design: {photo_span_px: 96}}")
    command = "train", tmp_path / "boxes.json", "--photos", EXAMPLE, "--steps", 2, "--config", tmp_path / "tiny.yaml"
    assert run(*command, "--arch", "ssd", "-o", tmp_path / "ssd") == 0
    (tmp_path / "tiny.yaml").write_text("pretrained: false")
    for arch in ("mask-rcnn", "segnet"):
        assert run(*command, "--arch", arch, "-o", tmp_path / arch) == 2
        assert "a box is not an area" in capsys.readouterr().err
