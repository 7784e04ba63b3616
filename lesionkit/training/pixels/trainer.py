"""Training a pixel model: U-Net or SegNet."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from lesionkit.models.card import Card
from lesionkit.models.model import Model, open_model
from lesionkit.segment.unet import UNet
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.data.crops import Cropper
from lesionkit.training.learner import AfterStep
from lesionkit.training.loop import Schedule, batches_of, fit
from lesionkit.training.pixels.calibration import calibrate
from lesionkit.training.pixels.familiarity import learn_familiarity
from lesionkit.training.pixels.losses import pixel_loss
from lesionkit.training.pixels.targets import examples_for
from lesionkit.training.trainer import Job, Trainer
from lesionkit.training.weights import TorchNetwork, export, inherit

ENCODER_RATE_SHARE = 0.35
RIVAL_HEAD_RATE_SHARE = 20  # in adapting, new classes start as copies of one another, and must part quickly
TEMPERED_SHARE = 0.35


class PixelTrainer(Trainer):
    network: UNet  # or any network with its attributes

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.examples = examples_for(job.corpus.train, job.card, job.adapted)
        self.network = self.new_network()
        if job.adapted and job.adapted.folder:
            inherit(self.network, job.card, job.adapted.folder, job.adapted.card)
        self._inherited = {name: weights.detach().clone() for name, weights in self.network.named_parameters()}

    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        job, config, network = self.job, self.job.config, self.network
        assert config.crop_px
        cropper = Cropper(self.examples, job.corpus.weights, job.card, config.crop_px, config.seed, job.variety)
        rival_count = len(job.card.roles.non_leaf)
        return fit(
            network,
            lambda batch: pixel_loss(network(batch[0])[0], batch[1], batch[2], rival_count),
            partial(batches_of, cropper, schedule.batch_size, job.crew),
            {network.encoder: ENCODER_RATE_SHARE, network.head: RIVAL_HEAD_RATE_SHARE if rival_count > 1 else 1},
            schedule,
            checkpoint,
            after_step,
        )

    def model(self) -> Model:
        return Model(self.job.card, TorchNetwork(self.network))

    def finish(self, folder: Path) -> Card:
        card, base = self.job.card, self.job.adapted
        if base and self._is_close(base):
            self._temper()
            card = replace(card, green_is_healthy=base.card.green_is_healthy)
        limit = learn_familiarity(self.network, self.examples, card, base.card.unfamiliar_above if base else None)
        card = replace(card, unfamiliar_above=limit, weights_id=export(self.network, folder, self.examples[0].pixels()))
        threshold = self.job.config.lesion_threshold
        if base and not threshold:
            threshold = calibrate(open_model(card, folder), self.job.corpus.train).threshold
        return replace(card, lesion_threshold=threshold or card.lesion_threshold)

    def _is_close(self, base: Model) -> bool:
        return base.card.class_names == self.job.card.class_names and calibrate(base, self.job.corpus.train).is_close

    def _temper(self) -> None:
        """Keep only part of the way from the base model's weights to the new ones.

        A few photos teach their labeller's slips along with the disease, and wear away what the base model knew.
        """
        learned = self.network.state_dict()
        for name, weights in self._inherited.items():
            learned[name].copy_(weights.lerp(learned[name], TEMPERED_SHARE))
