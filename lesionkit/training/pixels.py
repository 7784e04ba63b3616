"""Training a pixel model: U-Net or SegNet."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from lesionkit.models.card import Card
from lesionkit.models.model import Model
from lesionkit.segment.unet import UNet
from lesionkit.training.calibration import calibrate
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.crops import Cropper
from lesionkit.training.familiarity import learn_familiarity
from lesionkit.training.loop import Schedule, batches_of, fit
from lesionkit.training.losses import pixel_loss
from lesionkit.training.targets import examples_for
from lesionkit.training.trainer import ENCODER_RATE_SHARE, AfterStep, Job, Trainer
from lesionkit.training.weights import TorchNetwork, export, inherit

RIVAL_HEAD_RATE_SHARE = 20  # in adapting, new classes start as copies of one another, and must part quickly
TOLERATED_ERROR_PCT = 1.2


class PixelTrainer(Trainer):
    network: UNet  # or any network with its attributes

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.examples = examples_for(job.corpus.train, job.card, job.adapted)
        self.network = self.new_network()
        if job.adapted and job.adapted.folder:
            inherit(self.network, job.card, job.adapted.folder, job.adapted.card)
        self._inherited = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}

    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        job, config, network = self.job, self.job.config, self.network
        assert config.batch_size and config.crop_px
        cropper = Cropper(self.examples, job.corpus.weights, job.card, config.crop_px, config.seed, job.variety)
        rival_count = len(job.card.roles.non_leaf)
        return fit(
            network,
            lambda batch: pixel_loss(network(batch[0])[0], batch[1], batch[2], rival_count),
            partial(batches_of, cropper, config.batch_size),
            {network.encoder: ENCODER_RATE_SHARE, network.head: RIVAL_HEAD_RATE_SHARE if rival_count > 1 else 1},
            schedule,
            checkpoint,
            after_step,
        )

    def model(self) -> Model:
        return Model(self.job.card, TorchNetwork(self.network))

    def finish(self, folder: Path) -> Card:
        card, base = self.job.card, self.job.adapted
        threshold = self._temper(base) if base else card.lesion_threshold
        limit = learn_familiarity(self.network, self.examples, card, base.card.unfamiliar_above if base else None)
        card = replace(card, unfamiliar_above=limit, lesion_threshold=self.job.config.lesion_threshold or threshold)
        return replace(card, weights_id=export(self.network, folder, self.examples[0].pixels()))

    def _temper(self, base: Model) -> float:
        """Go halfway back to the base model if that fits nearly as well, and give the threshold for what is kept.

        A few photos teach their labeller's slips along with the disease, and wear away what the base model knew.
        """
        cases = self.job.corpus.train
        whole_way = calibrate(self.model(), cases)
        if base.card.class_names != self.job.card.class_names or not whole_way.error_pct:
            return whole_way.threshold
        learned = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        self.network.load_state_dict({name: (tensor + self._inherited[name]) / 2 for name, tensor in learned.items()})
        halfway = calibrate(self.model(), cases)
        if halfway.error_pct <= whole_way.error_pct + TOLERATED_ERROR_PCT:
            return halfway.threshold
        self.network.load_state_dict(learned)
        return whole_way.threshold
