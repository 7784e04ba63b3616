"""Training a classifier by gradient, and what any classifier needs to be finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from lesionkit.architectures import find_architecture, named
from lesionkit.classify.classifier import Classifier, open_classifier, squared
from lesionkit.classify.networks import FAMILIAR_COUNT, ClassifierNetwork
from lesionkit.classify.outputs import Outputs
from lesionkit.errors import InputError
from lesionkit.geometry import resize
from lesionkit.models.card import Card, read_card
from lesionkit.regions import Pixels, Size
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.classes.calibration import HeldOut
from lesionkit.training.classes.corpus import ClassCorpus
from lesionkit.training.classes.crops import ClassCropper, Sample
from lesionkit.training.classes.plan import is_transformer, photo_weights
from lesionkit.training.config import Config
from lesionkit.training.data.crops import variety_for
from lesionkit.training.foreign_weights import load_fitting
from lesionkit.training.learner import AfterStep, Learner, downloading
from lesionkit.training.loop import Batch, Schedule, batches_of, fit
from lesionkit.training.weights import outputs_of, read_weights, refuse_if_unlike, write_files

BACKBONE_RATE_SHARE, TRANSFORMER_RATE_SHARE = 0.35, 0.02
LABEL_SMOOTHING = 0.05
BATCH_SIZE = 8  # when only looking
MIN_INHERITED_SHARE = 0.9  # of a backbone's tensors; a lesion model lacks those of its last layers


@dataclass(frozen=True)
class ClassJob:
    config: Config  # the whole plan
    card: Card
    corpus: ClassCorpus
    base_folder: Path | None  # the model of `--from`


class ClassTrainer(Learner):
    network: ClassifierNetwork

    def __init__(self, job: ClassJob) -> None:
        config, corpus = job.config, job.corpus
        assert config.design.side_px
        self.job, self.side_px = job, config.design.side_px
        facts = zip(corpus.train, corpus.labels_of(corpus.train), photo_weights(corpus, config), strict=True)
        self.samples = [Sample.of_photo(item.case.photo, self.side_px, label, weight) for item, label, weight in facts]
        self.generated: list[Sample] = []
        self._check_samples = [
            Sample.of_pixels(squared(item.case.photo, self.side_px), label, 1)
            for item, label in zip(corpus.check, corpus.labels_of(corpus.check), strict=True)
        ]
        torch.manual_seed(config.seed)
        with downloading(config.design.encoder):
            build = named(find_architecture(config.arch).network)
            self.network = build(
                config.design, len(corpus.class_names), bool(config.pretrained) and not job.base_folder
            )
        if job.base_folder:
            self._inherit(job.base_folder)
        try:
            self.outputs([self.plain(self.samples[0])])
        except (RuntimeError, AssertionError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{config.design.encoder} does not work at {self.side_px} pixels ({cause}). "
                "Set design.side_px in a --config file, or take another backbone."
            ) from error

    def cropper(self) -> ClassCropper:
        config = self.job.config
        return ClassCropper([*self.samples, *self.generated], self.side_px, config.seed, variety_for(config))

    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        network, batches = self.network, partial(batches_of, self.cropper(), schedule.batch_size, schedule.crew)

        def loss_of(batch: Batch) -> Tensor:
            return nn.functional.cross_entropy(network.logits_of(batch[0]), batch[1], label_smoothing=LABEL_SMOOTHING)

        rate_shares = {}
        if (config := self.job.config).pretrained:
            is_delicate = is_transformer(config.design.encoder)
            rate_shares[network.encoder] = TRANSFORMER_RATE_SHARE if is_delicate else BACKBONE_RATE_SHARE
        return fit(network, loss_of, batches, rate_shares, schedule, checkpoint, after_step)

    def check_score(self) -> float | None:
        """Balanced accuracy."""
        if not (held := self.held_out()):
            return None
        are_right = held.logits.argmax(1) == held.labels
        return float(np.mean([are_right[held.labels == label].mean() for label in np.unique(held.labels)]))

    def held_out(self) -> HeldOut | None:
        if not self._check_samples:
            return None
        logits, _, _, unfamiliarity = self.outputs([self.plain(sample) for sample in self._check_samples])
        return HeldOut(logits.numpy(), np.array([own.label for own in self._check_samples]), unfamiliarity.numpy())

    def familiar_places(self) -> list[int]:
        """Of the training photos whose features are kept: every class's first, then their second, and so on."""
        return self.in_turns()[:FAMILIAR_COUNT]

    def in_turns(self) -> list[int]:
        order, turns = np.random.default_rng(0).permutation(len(self.samples)), np.zeros(len(self.samples))
        labels = np.array([sample.label for sample in self.samples])
        for label in np.unique(labels):
            turns[order[labels[order] == label]] = np.arange(np.sum(labels == label))
        return list(np.argsort(turns, kind="stable").tolist())

    def remember(self, features: Tensor) -> None:
        """Keep these features of training photos, to measure unfamiliarity from."""
        self.network.familiar.copy_(nn.functional.normalize(features)[torch.arange(FAMILIAR_COUNT) % len(features)])

    def plain(self, sample: Sample) -> Pixels:
        return resize(sample.pixels(), Size(self.side_px, self.side_px))

    @torch.no_grad()
    def outputs(self, pictures: Sequence[Pixels]) -> list[Tensor]:
        """The fields of `Outputs`, each for all the pictures."""
        network, device = self.network.eval(), self.network.head.weight.device
        batches = (np.stack(pictures[start : start + BATCH_SIZE]) for start in range(0, len(pictures), BATCH_SIZE))
        return [
            torch.cat(own).cpu()
            for own in zip(*(network(torch.from_numpy(b).to(device)) for b in batches), strict=True)
        ]

    def export(self, card: Card, folder: Path) -> Classifier:
        """Write the network's files, and check on a real photo that the two agree."""
        network, first, last = self.network.cpu(), self.plain(self.samples[0]), self.plain(self.samples[-1])
        weights_id = write_files(network, folder, first, {name: {} for name in Outputs._fields}, any_size=False)
        exported = open_classifier(replace(card, weights_id=weights_id), folder)
        expected = Classifier(card, lambda pixels: Outputs(*(own[0] for own in outputs_of(network, pixels))))
        refuse_if_unlike(float(np.abs(exported.judge(last).chances - expected.judge(last).chances).max()))
        return exported

    def _inherit(self, folder: Path) -> None:
        """A classifier's last layer is kept only for the same classes. A lesion model lends its encoder."""
        weights = {name.replace("encoder.model.", "encoder."): own for name, own in read_weights(folder).items()}
        if (base := read_card(folder)).output != "classes" or base.class_names != self.job.card.class_names:
            weights = {
                name: own for name, own in weights.items() if not name.startswith(("head.", "pixel_", "familiar"))
            }
        missing = [name for name in load_fitting(self.network, weights) if name.startswith("encoder.")]
        if len(missing) > (1 - MIN_INHERITED_SHARE) * len(self.network.encoder.state_dict()):
            raise InputError(f"A classifier can use nothing of the model in {folder}. Leave out --from.")
