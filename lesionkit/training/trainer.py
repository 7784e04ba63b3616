"""What a run asks of an architecture: build a network, train it, try it out, and write its files."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lesionkit.architectures import find_architecture, named
from lesionkit.errors import InputError
from lesionkit.evaluation.detection import mean_of_known
from lesionkit.evaluation.scoring import score
from lesionkit.models.card import Card
from lesionkit.models.model import Model
from lesionkit.training.config import Config, Settings
from lesionkit.training.crew import Crew
from lesionkit.training.data import crops
from lesionkit.training.data.corpus import Corpus
from lesionkit.training.data.examples import Example
from lesionkit.training.data.survey import Survey
from lesionkit.training.learner import Learner, downloading
from lesionkit.training.weights import inherit_encoder, inherit_matching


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
        return crops.variety_for(self.config)


def is_adapting(config: Config, base: Card) -> bool:
    return find_architecture(config.arch, config.backend) is find_architecture(base.architecture, base.backend)


class Trainer(Learner):
    """A library with a training loop of its own overrides `fit`, and keeps `network` up to date as it goes."""

    examples: list[Example]  # one for each training photo

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def backend_settings(cls, stated: Settings, survey: Survey) -> Settings:
        """What follows from the weights or the config that a backend starts from. It is laid over what is stated."""
        return {}

    @abstractmethod
    def model(self) -> Model:
        """The network as it stands, as a model that can be scored."""

    @abstractmethod
    def finish(self, folder: Path) -> Card:
        """Write the weights and the ONNX file, and give the card with their id and the thresholds."""

    def check_score(self) -> float | None:
        if not self.job.corpus.check:
            return None
        scores, output = score(self.model(), self.job.corpus.check), self.job.card.output
        if output != "pixels":
            return scores.mask_ap50 if output == "masks" else scores.box_ap50
        overlap = mean_of_known([scores.leaf_iou, *(scores.class_iou.values() or [scores.lesion_iou])])
        error_pct = scores.severity.mean_absolute_error  # all that ratings can say
        return 1 - error_pct / 100 if overlap is None and error_pct is not None else overlap

    def new_network(self) -> Any:
        config, card, adapted, donor = self.job.config, self.job.card, self.job.adapted, self.job.donor
        build = named(find_architecture(config.arch, config.backend).network)
        torch.manual_seed(config.seed)
        with downloading(card.design.encoder):
            network = build(
                card.design, len(card.class_names), pretrained=bool(config.pretrained) and not adapted and not donor
            )
        if adapted and adapted.folder:
            inherit_matching(network, adapted.folder)
        elif donor and not inherit_encoder(network.encoder, donor, card.design.encoder):
            raise InputError(f"{config.arch} can use nothing of the model in {donor}. Leave out --from.")
        return network.eval()
