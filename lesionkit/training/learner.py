"""What training and searching ask of any architecture, be it for lesions or for classes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from torch import Tensor, nn

from lesionkit.errors import InputError
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.loop import Schedule

AfterStep = Callable[[int, float, float], None]  # takes the step, the progress from 0 to 1, and the loss


class Learner(ABC):
    network: nn.Module  # the best checkpoint is a copy of its state, and is loaded back into it after `fit`

    @abstractmethod
    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        """Train, or carry on from the checkpoint, and give the number of steps taken."""

    @abstractmethod
    def check_score(self) -> float | None:
        """How the network as it stands does on the check photos, from 0 to 1. None if they cannot say."""

    def twin(self) -> Self:
        """One with the same photos, and a copy of the network."""
        twin = copy.copy(self)
        twin.network = copy.deepcopy(self.network)
        return twin

    @contextmanager
    def dropping_out(self, rate: float) -> Iterator[None]:
        """Networks with no dropout of their own lose channels before their widest convolution, which lies deep."""

        def dropped(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return nn.functional.dropout2d(inputs[0], rate, layer.training)

        if isinstance(own := getattr(self.network, "dropout", None), nn.Dropout):
            own.p = rate
            yield
        else:
            layers = (layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d))
            with max(layers, key=lambda layer: layer.out_channels).register_forward_pre_hook(dropped):
                yield


@contextmanager
def downloading(encoder: str) -> Iterator[None]:
    """For building a network, whose pretrained encoder may not be there."""
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The encoder {encoder} could not be loaded ({str(error).splitlines()[0]}). It is "
            "downloaded once from huggingface.co; with no network, use --from default in its place."
        ) from error
