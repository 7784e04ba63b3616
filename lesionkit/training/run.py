"""One training run, from settings to a finished model folder."""

import hashlib
import logging
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec.structs import replace

from lesionkit import __version__
from lesionkit.data.cases import RatedCase
from lesionkit.data.output import STATE_FOLDER, output_folder
from lesionkit.errors import InputError
from lesionkit.evaluation.scoring import Scores, score
from lesionkit.evaluation.wording import describe, verdict
from lesionkit.models.card import ONNX_FILE, Card, read_card
from lesionkit.models.model import Model, load_model
from lesionkit.models.provenance import read_digests, write_digests
from lesionkit.models.runtime import OnnxNetwork
from lesionkit.parallel import each
from lesionkit.segment.unet import UNet
from lesionkit.training import crops
from lesionkit.training.calibration import best_threshold
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.config import Config
from lesionkit.training.corpus import Corpus, gather, merge_roles
from lesionkit.training.examples import Example
from lesionkit.training.familiarity import MAX_PHOTOS, learn_familiarity
from lesionkit.training.loop import Schedule, batches_of, best_device, fit
from lesionkit.training.losses import pixel_loss
from lesionkit.training.targets import example_for
from lesionkit.training.weights import TorchNetwork, export, inherit

log = logging.getLogger(__name__)

ENCODER_RATE_SHARE = 0.35
RIVAL_HEAD_RATE_SHARE = 20  # in adapting, new classes start as copies of one another, and must part quickly
FRESH_DEFAULTS: dict[str, object] = {
    "minutes": 15,
    "batch_size": 16,
    "crop_px": 256,
    "learning_rate": 3e-3,
    "augmentation": "wide",
}
ADAPTING_DEFAULTS: dict[str, object] = {
    "minutes": 2,
    "batch_size": 6,
    "crop_px": 192,
    "learning_rate": 1e-3,
    "augmentation": "narrow",
}


def run(config: Config, out: Path, base_folder: Path | None, started: float) -> Card:
    config = _with_defaults(config, ADAPTING_DEFAULTS if base_folder else FRESH_DEFAULTS)
    learned_before = read_digests(base_folder) if base_folder else set()
    corpus = gather(config, learned_before)
    base = load_model(base_folder) if base_folder else None
    card = _new_card(config, corpus, base)
    inputs = [Path(source.labels) for source in (*config.data, *config.val)] + ([base_folder] if base_folder else [])

    with output_folder(out, "train", inputs) as folder:
        log.info(f"Learning {', '.join(card.class_names)} from {len(corpus.train)} photos on {best_device()}.")
        before = {name: score(base, cases) for name, cases in corpus.val.items()} if base else {}
        examples = list(each(lambda case: example_for(case, card, base), corpus.train, "Preparing"))
        network = _new_network(config, card, base_folder)
        fingerprint = _fingerprint(config, card, corpus, examples, base)
        checkpoint = Checkpoint(out / STATE_FOLDER / "checkpoint.safetensors", fingerprint)
        deadline = started + 60 * config.minutes - _closing_seconds(network, card, corpus) if config.minutes else None
        assert config.batch_size and config.learning_rate and config.crop_px
        variety = crops.NARROW if config.augmentation == "narrow" else crops.WIDE
        cropper = crops.Cropper(examples, corpus.weights, card, config.crop_px, config.seed, variety)
        schedule = Schedule(config.learning_rate, config.steps, deadline, config.checkpoint_seconds, 0 if base else 0.5)
        rival_count = len(card.roles.non_leaf)
        steps = fit(
            network,
            lambda batch: pixel_loss(network(batch[0])[0], batch[1], batch[2], rival_count),
            partial(batches_of, cropper, config.batch_size),
            {network.encoder: ENCODER_RATE_SHARE, network.head: RIVAL_HEAD_RATE_SHARE if rival_count > 1 else 1},
            schedule,
            checkpoint,
        )

        unfamiliar_above = learn_familiarity(network, examples, card, base.card.unfamiliar_above if base else None)
        training = {
            "lesionkit": __version__,
            "from": base.name if base else None,
            "photos": corpus.files,
            "steps": steps,
            **{key: getattr(config, key) for key in ("batch_size", "crop_px", "learning_rate", "seed")},
        }
        weights_id = export(network, folder, examples[0].pixels())
        card = replace(card, weights_id=weights_id, unfamiliar_above=unfamiliar_above, training=training)
        write_digests(folder, learned_before.union(corpus.digests))
        model = Model(card, OnnxNetwork(folder / ONNX_FILE))
        threshold = config.lesion_threshold or (best_threshold(model, corpus.train) if base else card.lesion_threshold)
        card = replace(card, lesion_threshold=threshold)
        model = Model(card, model.network)
        after = {name: score(model, cases) for name, cases in corpus.val.items()}
        card = replace(card, scores={name: _for_card(after[name], before.get(name)) for name in after})
        card.write(folder)
    checkpoint.path.unlink()
    _announce(before, after, card)
    return card


def _with_defaults(config: Config, defaults: dict[str, object]) -> Config:
    unset = {key: value for key, value in defaults.items() if getattr(config, key) is None}
    return replace(config, **(unset | {"minutes": config.minutes} if config.steps else unset))


def _new_card(config: Config, corpus: Corpus, base: Model | None) -> Card:
    roles = merge_roles(corpus.train, base.card.roles if base else None)
    counted = not any(isinstance(case, RatedCase) for case in corpus.train)
    design = base.card.design if base else config.design
    return Card(
        design=design, roles=roles, counts_validated=counted, brown_leaves_are_dead=config.brown_leaves_are_dead
    )


def _new_network(config: Config, card: Card, base_folder: Path | None) -> UNet:
    torch.manual_seed(config.seed)
    try:
        network = UNet(card.design, len(card.class_names), pretrained=config.pretrained and not base_folder)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The encoder {card.design.encoder} could not be loaded ({str(error).splitlines()[0]}). It is downloaded "
            "once from huggingface.co; with no network, add --from default."
        ) from error
    if base_folder:
        inherit(network, card, base_folder, read_card(base_folder))
    return network


def _fingerprint(config: Config, card: Card, corpus: Corpus, examples: list[Example], base: Model | None) -> str:
    """What must be the same for a checkpoint to be carried on. The time allowed may change."""
    areas_px = [sum(region.area_px for region in example.regions.items) for example in examples]
    settings = replace(config, minutes=None, data=(), val=(), checkpoint_seconds=1)
    data = card.class_names, corpus.digests, corpus.weights, areas_px
    return hashlib.sha256(msgspec.json.encode([settings, data, base and base.card.weights_id])).hexdigest()


def _closing_seconds(network: UNet, card: Card, corpus: Corpus) -> float:
    """The time to leave for export and scoring, judged by how long one photo takes on this machine."""
    model = Model(card, TorchNetwork(network))
    times = []
    for _ in range(2):
        start = time.monotonic()
        model.look(corpus.train[0].photo)
        times.append(time.monotonic() - start)
    photo_count = 1.5 * sum(map(len, corpus.val.values())) + 0.4 * min(MAX_PHOTOS, len(corpus.train))
    return 6 + max(0.08, min(times)) * (photo_count + 30)


def _for_card(after: Scores, before: Scores | None) -> dict[str, Any]:
    figures = {key: value for key, value in asdict(after).items() if key != "photos"}
    return figures | ({"before_adapting": _for_card(before, None)} if before else {})


def _announce(before: dict[str, Scores], after: dict[str, Scores], card: Card) -> None:
    for name, scores in after.items():
        log.info("On %d photos of %s that the model did not learn from:", scores.photo_count, name)
        if name in before:
            log.info(
                "  before: %s\n  after:  %s\n%s",
                describe(before[name]),
                describe(scores),
                verdict(before[name], scores),
            )
        else:
            log.info("  %s", describe(scores))
    if not after:
        log.warning(
            "No photo was kept back, so nothing says how good this model is. Run `lesionkit evaluate` on others."
        )
    if not card.counts_validated:
        log.info("Ratings say how much is diseased, not in how many lesions: this model's counts are not validated.")
