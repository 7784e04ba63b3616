"""What a run asks of an architecture: build a network, train it, try it out, and write its files."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lesionkit.architectures import find_architecture, named
from lesionkit.errors import InputError
from lesionkit.models.card import Card
from lesionkit.models.model import Model
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.config import Config, Settings
from lesionkit.training.crew import Crew
from lesionkit.training.data import crops
from lesionkit.training.data.corpus import Corpus
from lesionkit.training.data.examples import Example
from lesionkit.training.data.survey import Survey
from lesionkit.training.loop import Schedule
from lesionkit.training.weights import inherit_encoder, inherit_matching

AfterStep = Callable[[int, float, float], None]  # takes the step, the progress from 0 to 1, and the loss


@dataclass(frozen=True)
class Job:
    config: Config  # the whole plan
    card: Card
    corpus: Corpus
    base: Model | None  # the model of `--from`
    donor: Path | None  # the model folder that lends its encoder, if no whole network is carried on
    work_folder: Path  # for a backend's own files; it outlasts a kill, and is deleted when the run ends
    crew: Crew

    @property
    def adapted(self) -> Model | None:
        """The base, if this run carries on its whole network. Another architecture lends only its encoder."""
        return self.base if self.base and is_adapting(self.config, self.base.card) else None

    @property
    def variety(self) -> crops.Variety:
        return crops.NARROW if self.config.augmentation == "narrow" else crops.WIDE


def is_adapting(config: Config, base: Card) -> bool:
    return find_architecture(config.arch, config.backend) is find_architecture(base.architecture, base.backend)


class Trainer(ABC):
    """A library with a training loop of its own overrides `fit`, and keeps `network` up to date as it goes."""

    examples: list[Example]  # one for each training photo
    network: nn.Module  # the best checkpoint is a copy of its state, and is loaded back into it before `finish`

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def backend_settings(cls, stated: Settings, survey: Survey) -> Settings:
        """What follows from the weights or the config that a backend starts from. It is laid over what is stated."""
        return {}

    @abstractmethod
    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        """Train, or carry on from the checkpoint, and give the number of steps taken."""

    @abstractmethod
    def model(self) -> Model:
        """The network as it stands, as a model that can be scored."""

    @abstractmethod
    def finish(self, folder: Path) -> Card:
        """Write the weights and the ONNX file, and give the card with their id and the thresholds."""

    def new_network(self) -> Any:
        config, card, adapted, donor = self.job.config, self.job.card, self.job.adapted, self.job.donor
        build = named(find_architecture(config.arch, config.backend).network)
        torch.manual_seed(config.seed)
        try:
            network = build(
                card.design, len(card.class_names), pretrained=bool(config.pretrained) and not adapted and not donor
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"The encoder {card.design.encoder} could not be loaded ({str(error).splitlines()[0]}). It is "
                "downloaded once from huggingface.co; with no network, add --from default."
            ) from error
        if adapted and adapted.folder:
            inherit_matching(network, adapted.folder)
        elif donor and not inherit_encoder(network.encoder, donor, card.design.encoder):
            raise InputError(f"{config.arch} can use nothing of the model in {donor}. Leave out --from.")
        return network.eval()
