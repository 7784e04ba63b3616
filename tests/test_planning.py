"""The plan, the choice of checkpoint, and the recipes in configs/."""

import json

import numpy as np
import pytest
import torch
import yaml
from safetensors.numpy import load_file

import lesionkit
from lesionkit.architectures import find_architecture
from lesionkit.data.cases import read_cases
from lesionkit.models.card import SHIPPED_FOLDER, Card, Design, read_card
from lesionkit.roles import Roles
from lesionkit.segment.segnet import SegNet, unpool
from lesionkit.segment.unet import UNet
from lesionkit.training.config import Config, Source, config_of, read_settings
from lesionkit.training.data.corpus import gather
from lesionkit.training.data.survey import Survey
from lesionkit.training.history import History
from lesionkit.training.muon import orthogonalised
from lesionkit.training.plan import derived_settings
from lesionkit.training.weights import export
from tests.support import EXAMPLE, ROOT, SPOT, rectangle, run, write_labels

LABELS = EXAMPLE / "labels.json"


def squares(name, side, count):
    return [(name, rectangle(20 * index, 0, side, side)) for index in range(count)]


def test_the_survey_counts_what_is_there(tmp_path):
    shapes = {"a.png": squares("rust", 10, 3) + squares("mould", 10, 1), "b.png": squares("rust", 10, 2), "c.png": []}
    survey = Survey.of(read_cases(write_labels(tmp_path, shapes, ("rust", "mould"))))
    assert survey.lesion_counts == [4, 2, 0]
    assert survey.photos_by_class == {"rust": 2, "mould": 1}
    assert survey.lesion_share(50) == pytest.approx(10 / 20_000**0.5)
    assert derived_settings(survey, "boxes", None)["class_weights"] == {"mould": 1.4}


def test_smaller_lesions_get_a_closer_look_and_smaller_anchors(tmp_path):
    surveys = [
        Survey.of(read_cases(write_labels(tmp_path / str(side), {"a.png": squares("lesion", side, 5)}, ("lesion",))))
        for side in (2, 18)
    ]
    small, large = (derived_settings(survey, "pixels", None)["design"]["leaf_span_px"] for survey in surveys)
    assert (small, large) == (384, 224)  # 2 of the assumed leaf's 95 pixels become 8
    for survey, side in zip(surveys, (2, 18), strict=True):
        sizes_px = np.ravel(derived_settings(survey, "boxes", 512)["design"]["anchor_sizes_px"])
        assert np.abs(sizes_px / (side * 512 / 20_000**0.5) - 1).min() < 0.1


def test_the_saved_plan_trains_the_same_model_again(tmp_path, capsys):
    (tmp_path / "tiny.yaml").write_text("{crop_px: 64, batch_size: 2, design: {photo_span_px: 96}}")
    first = "train", LABELS, "--arch", "faster-rcnn", "--steps", 3, "--config", tmp_path / "tiny.yaml"
    assert run(*first, "-o", tmp_path / "first") == 0
    plan = (tmp_path / "first/config.yaml").read_text()
    assert yaml.safe_load(plan)["design"]["photo_span_px"] == 96
    printed = capsys.readouterr().out
    assert all(line in printed for line in plan.splitlines())
    assert run("train", "--config", tmp_path / "first/config.yaml", "-o", tmp_path / "again") == 0
    assert read_card(tmp_path / "again").weights_id == read_card(tmp_path / "first").weights_id


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_recipe_is_valid_and_names_its_architecture(path):
    config = config_of(read_settings(path, {}))
    assert find_architecture(config.arch, config.backend).name in path.stem


def test_check_photos_are_neither_learned_from_nor_scored(tmp_path):
    labels = write_labels(tmp_path, {f"{number}.png": [SPOT] for number in range(100)})
    corpus = gather(Config(data=(Source(str(labels)),)), set()).with_check_photos(0.1, seed=0)
    parts = [{case.photo.name for case in cases} for cases in (corpus.train, corpus.check, *corpus.val.values())]
    assert list(map(len, parts)) == [72, 8, 20]
    assert len(set.union(*parts)) == 100


@pytest.mark.parametrize(("scores", "kept"), [([0.2, 0.7, 0.6, 0.5, 0.5], 400), ([0.2, 0.3, 0.51, 0.4, 0.5], 1000)])
def test_a_clearly_better_checkpoint_is_kept_across_a_kill(tmp_path, scores, kept):
    network = torch.nn.Linear(1, 1)
    for steps in (range(1, 660), range(550, 1001)):  # the second run starts from an earlier save
        history = History(tmp_path, network, lambda: scores[int(network.bias.item()) // 200 - 1])
        for step in steps:
            network.bias.data[:] = step
            history.after_step(step, step / 1000, loss=1)
    history.restore_best()
    assert network.bias.item() == kept
    assert [point.check_score for point in history.points if point.check_score] == scores


@pytest.mark.parametrize("arch", ["mask-rcnn", "segnet"])
def test_an_interrupted_run_carries_on_to_the_same_weights(tmp_path, monkeypatch, capsys, arch):
    design = "{photo_span_px: 96}" if arch == "mask-rcnn" else "{leaf_span_px: 64, overview_span_px: 64}"
    (tmp_path / "tiny.yaml").write_text(f"{{crop_px: 64, batch_size: 2, checkpoint_seconds: 0.001, design: {design}}}")
    command = "train", LABELS, "--arch", arch, "--steps", 6, "--config", tmp_path / "tiny.yaml", "-o"

    def interrupt(history, step, progress, loss):
        if step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(History, "after_step", interrupt)
        assert run(*command, tmp_path / "resumed") == 130
    assert run(*command, tmp_path / "resumed") == run(*command, tmp_path / "whole") == 0
    assert "Carrying on from step 2" in capsys.readouterr().out
    assert read_card(tmp_path / "resumed").weights_id == read_card(tmp_path / "whole").weights_id


def test_a_detector_can_start_from_the_shipped_models_encoder(tmp_path):
    (tmp_path / "tiny.yaml").write_text("design: {photo_span_px: 96}")
    options = {"arch": "ssd", "from_model": "default", "steps": 0, "config": tmp_path / "tiny.yaml"}
    lesionkit.train_model(LABELS, tmp_path / "m", **options)
    own, shipped = (load_file(folder / "weights.safetensors") for folder in (tmp_path / "m", SHIPPED_FOLDER))
    keys = [key for key in own if key.startswith("encoder.")]
    assert keys
    assert all(np.array_equal(own[key], shipped[key]) for key in keys)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (("--arch", "rcnn"), "Choose from: unet"),
        (("--arch", "ssd", "--backend", "detectron2"), "Choose from: torchvision"),
        (("--arch", "ssd", "--weights", LABELS), "takes no --weights"),
    ],
)
def test_faulty_requests_are_refused_with_a_remedy(tmp_path, capsys, options, remedy):
    assert run("train", LABELS, *options, "-o", tmp_path / "m") == 2
    assert remedy in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recipe", "named"), [("design: {photo_span_px: 256}", "photo_span_px"), ("class_weights: {rsut: 2}", "rsut")]
)
def test_a_setting_that_cannot_do_what_it_says_is_refused(tmp_path, recipe, named):
    (tmp_path / "recipe.yaml").write_text(recipe)
    with pytest.raises(lesionkit.InputError, match=named):
        lesionkit.train_model(LABELS, tmp_path / "m", config=tmp_path / "recipe.yaml")


def test_a_card_of_format_1_opens_whole(tmp_path):
    design = {"encoder": "resnet18", "decoder_channels": [8, 8, 8, 8], "overview_span_px": 128, "leaf_span_px": 300}
    roles = {"leaf": [], "lesion": ["rust"], "non_leaf": ["rust"]}
    card = {"format": 1, "architecture": "unet", "design": design, "roles": roles, "lesion_threshold": 0.3}
    (tmp_path / "card.json").write_text(json.dumps(card))
    assert read_card(tmp_path) == Card(
        format=1,
        design=Design("resnet18", (8, 8, 8, 8), 128, 300),
        roles=Roles((), ("rust",), ("rust",)),
        lesion_threshold=0.3,
    )


@pytest.mark.parametrize(
    ("build", "encoder"), [(UNet, "resnet10t"), (UNet, "convnext_atto"), (SegNet, "resnet10t"), (SegNet, "vgg11_bn")]
)
def test_other_encoders_export(tmp_path, build, encoder):
    """`export` refuses a file that does not agree with the network."""
    pixels = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    assert export(build(Design(encoder), 2, pretrained=False), tmp_path, pixels)


def test_segnet_puts_values_back_where_pooling_took_them():
    picture = torch.tensor([[[[1.0, 9, 3, 2], [4, 5, 8, 6]]]])
    assert unpool(*torch.nn.functional.max_pool2d(picture, 2, return_indices=True)).tolist() == [
        [[[0, 9, 0, 0], [0, 0, 8, 0]]]
    ]
    network = SegNet(Design(), 1, pretrained=False)
    assert sum(getattr(part, "stride", 1) in (2, (2, 2)) for part in network.modules()) == 1  # all the rest is pooling


@pytest.mark.parametrize("shape", [(20, 70), (70, 20)])
def test_muon_keeps_singular_vectors_and_evens_out_their_values(shape):
    matrix = torch.randn(shape, generator=torch.manual_seed(0)) * torch.linspace(1, 20, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    assert torch.allclose(values, torch.eye(20), atol=0.35)
    assert torch.allclose(values, values.diag().diag(), atol=1e-3)
