from functools import partial

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

import lesionkit
from lesionkit.architectures import BACKBONES
from lesionkit.classify.guide import Guide
from lesionkit.classify.networks import Transfer
from lesionkit.models import provenance
from lesionkit.models.card import SHIPPED_FOLDER, Design
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.classes.corpus import gather_classes
from lesionkit.training.classes.crops import ClassCropper, Sample
from lesionkit.training.classes.gan import Dcgan
from lesionkit.training.classes.plan import planned
from lesionkit.training.classes.style import Stylist
from lesionkit.training.classes.synthesis import TURNED
from lesionkit.training.config import config_of
from lesionkit.training.crew import Crew
from lesionkit.training.loop import Schedule, batches_of, fit
from tests.classed import leaf_photo, write_classes
from tests.support import EXAMPLE


def trained(tmp_path, counts, name="m", **options):
    (tmp_path / "small.yaml").write_text("design: {side_px: 64}\nbatch_size: 8")
    val = write_classes(tmp_path / "val", dict.fromkeys(counts, 8), first_seed=100)
    options = {"arch": "classifier", "from_model": "default", "config": tmp_path / "small.yaml"} | options
    card = lesionkit.train_model(write_classes(tmp_path / "in", counts), tmp_path / name, val=val, **options)
    return card, *card.scores.values()


def stem(folder, key="encoder.conv_stem.weight"):
    return load_file(folder / "weights.safetensors")[key]


def test_fine_tuning_learns_a_rare_class_and_can_be_carried_on_with_more_classes(tmp_path):
    _, scores = trained(tmp_path, {"healthy": 40, "rust": 5}, steps=40)
    assert scores["classes"]["rust"]["recall"] >= 0.85 and scores["accuracy"] >= 0.9
    assert not np.array_equal(stem(tmp_path / "m"), stem(SHIPPED_FOLDER, "encoder.model.conv_stem.weight"))
    counts = {"healthy": 8, "mildew": 8, "rust": 8}
    card, _ = trained(tmp_path, counts, "more", arch=None, from_model=tmp_path / "m", frozen=True)
    assert card.class_names == tuple(counts)
    assert np.array_equal(stem(tmp_path / "more"), stem(tmp_path / "m"))


def test_frozen_features_learn_from_every_photo_and_are_calibrated_by_folds(tmp_path):
    card, scores = trained(tmp_path, {"healthy": 12, "rust": 6}, frozen=True)
    assert scores["accuracy"] >= 0.9
    assert card.training["photos"] == {"healthy": 12, "rust": 6}
    assert card.training["calibration_photos"] == 18
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    rows = lesionkit.classify_photos([noise, leaf_photo("rust", 0)], model=tmp_path / "m").photos
    assert [(row["label"], row["flags"]) for row in rows] == [("unsure", "unlike_training"), ("rust", "")]


def test_the_guide_points_at_the_lesion_or_else_at_the_leaf():
    healthy = np.array(Image.open(EXAMPLE / "photos/plot-1/healthy.jpg").resize((224, 224)))
    spotted = cv2.circle(healthy.copy(), (112, 112), 9, (110, 55, 20), -1)
    on_leaf, on_spot = Guide()(torch.tensor(np.stack([healthy, spotted])), 7)[:, 0]
    assert on_spot.argmax() == 24 and on_spot[3, 3] > 10 * on_spot[3, 2]
    assert on_leaf[3, 3] == pytest.approx(on_leaf[3, 2], rel=0.5) and on_leaf[3, 3] > 5 * on_leaf.min()
    assert on_spot.mean() == pytest.approx(1)


def test_photos_that_the_guide_learned_from_do_not_score_a_guided_model(tmp_path, monkeypatch):
    config = {"arch": "classifier", "data": [{"labels": str(write_classes(tmp_path, 5))}]}
    corpus = gather_classes(config_of(config), set())
    assert planned(config, corpus, None).design.guided
    [[case, *_]] = corpus.val.values()
    monkeypatch.setattr(provenance, "read_digests", lambda folder: {provenance.digest(case.photo)})
    assert not planned(config, corpus, None).design.guided


@pytest.mark.parametrize("encoder", [*BACKBONES.values(), "swin_tiny_patch4_window7_224"])
def test_every_family_of_backbone_gives_logits_and_a_square_map(encoder):
    with torch.device("meta"):
        network = Transfer(Design(encoder=encoder, side_px=224), 3, False).eval()
        logits, _, evidence, _ = network(torch.zeros(1, 224, 224, 3, dtype=torch.uint8))
    assert logits.shape == evidence.shape[:2] == (1, 3)
    assert 5 <= evidence.shape[2] == evidence.shape[3] <= 16


def taught(kind, colours, steps, tmp_path):
    random = np.random.default_rng(0)
    pictures = [(colour + random.normal(0, 12, (64, 64, 1))).clip(0, 255).astype(np.uint8) for colour in colours]
    samples = [Sample.of_pixels(pixels, label, 1) for label, pixels in enumerate(pictures)]
    torch.manual_seed(0)
    maker, crew = kind(len(colours)), Crew(torch.device("cpu"))
    schedule = Schedule(maker.learning_rate, steps, None, 60, np.inf, "adam", crew, momentum=maker.momentum)
    batches = partial(batches_of, ClassCropper(samples, 64, 0, TURNED), 8, crew)
    fit(maker, maker.loss, batches, {}, schedule, Checkpoint(tmp_path / "kept", ""))
    return maker.requires_grad_(False), [torch.tensor(pixels[None]) for pixels in pictures]


def test_the_gan_learns_to_draw_each_class(tmp_path):
    gan, _ = taught(Dcgan, [(50, 170, 50), (190, 70, 40)], 150, tmp_path)
    green, rusty = (torch.cat([gan.made(n, iter(())) for _ in range(8)]).float().mean((0, 1, 2)) for n in (0, 1))
    assert green[1] > green[0] + 25
    assert rusty[0] > rusty[1] + 25


def test_style_transfer_learns_to_take_the_other_photos_colours(tmp_path):
    stylist, (dark, pale) = taught(Stylist, [(50, 110, 40), (130, 160, 60)], 80, tmp_path)
    for content, style in [(dark, pale), (pale, dark)]:
        made = stylist.made(0, iter([content, style])).float()
        assert (made - style).mean((1, 2)).norm() < 0.5 * (content.float() - style).mean((1, 2)).norm()
        assert np.corrcoef(made[..., 1].flatten(), content[..., 1].flatten())[0, 1] > 0.5
