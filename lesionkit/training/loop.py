"""The training loop."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lesionkit.errors import InputError
from lesionkit.parallel import thread_count
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.config import Optimiser
from lesionkit.training.crew import Crew
from lesionkit.training.muon import Muon
from lesionkit.training.precision import mixed_precision

log = logging.getLogger(__name__)

Batch = Sequence[Any]  # whatever the loss takes
AnyCrop = TypeVar("AnyCrop")

SETTLING_BATCHES, SETTLED_RATE_SHARE = 20, 0.5
REPORT_SECONDS = 15


class DivergedError(InputError):
    pass


@dataclass(frozen=True)
class Schedule:
    """Training ends after `steps` or at `deadline` (by `time.monotonic`), whichever comes first."""

    learning_rate: float
    steps: int | None
    deadline: float | None
    checkpoint_seconds: float
    # Batches of unlike photos make batch statistics noisy, so from this share of the run on they are held fixed.
    settle_at: float
    optimiser: Optimiser = "adamw"
    crew: Crew = field(default_factory=Crew)
    batch_size: int = 2  # for whoever makes the batches
    momentum: float = 0.9


def fit(
    network: nn.Module,
    loss_of: Callable[[Batch], torch.Tensor],
    batches_from: Callable[[int], Iterator[Batch]],
    rate_shares: dict[nn.Module, float],
    schedule: Schedule,
    checkpoint: Checkpoint,
    after_step: Callable[[int, float, float], None] = lambda step, progress, loss: None,
) -> int:
    """Train in place, and give the number of steps taken. `batches_from` starts at a step, so that runs resume."""
    crew, device = schedule.crew, schedule.crew.device
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    shares = {weights: share for part, share in rate_shares.items() for weights in part.parameters()}
    groups = [
        {"params": [weights for weights in network.parameters() if shares.get(weights, 1) == share], "share": share}
        for share in sorted({1, *shares.values()})
    ]
    optimiser = _optimiser(groups, schedule)
    step, progress = checkpoint.restore(network, optimiser, crew)
    if step:
        log.info("Carrying on from step %d, %.0f%% of the way through.", step, 100 * progress)

    started = saved = reported = time.monotonic()
    first_progress, losses = progress, []
    batches = batches_from(step)
    while progress < 1:
        settled = progress >= schedule.settle_at
        _set_training(network, settled)
        torch.manual_seed(step)  # some losses sample, and a resumed run must sample alike
        rate = schedule.learning_rate * _rate_factor(step, progress) * (SETTLED_RATE_SHARE if settled else 1)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["share"]
        with mixed_precision(network, device):
            loss = loss_of(next(batches))
        optimiser.zero_grad()
        loss.backward()
        if crew.size > 1:
            loss = _shared(crew, network, loss)
        if not loss.isfinite():
            raise DivergedError("Training diverged. Set a lower learning_rate in a --config file.")
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()

        step, now = step + 1, time.monotonic()
        losses.append(loss.item())
        # A resumed run gets only the share of the time that its work left undone needs.
        by_clock = first_progress + (now - started) / max(1e-3, schedule.deadline - started) if schedule.deadline else 0
        progress = crew.leaders(min(1, max(by_clock, step / schedule.steps if schedule.steps else 0)))
        if not settled and progress >= schedule.settle_at:
            _settle(network, loss_of, islice(batches_from(0), min(step, SETTLING_BATCHES)))
            crew.average(own for name, own in network.named_buffers() if "running_" in name)
        if not crew.is_leader:
            continue
        after_step(step, progress, losses[-1])
        if now - reported > REPORT_SECONDS or progress == 1:
            minutes, seconds = divmod(round((now - started) * (1 - progress) / (progress - first_progress)), 60)
            log.info(
                "%3.0f%%  step %d  loss %.3f  %d:%02d left", 100 * progress, step, np.mean(losses), minutes, seconds
            )
            reported, losses = now, []
        if now - saved > schedule.checkpoint_seconds or progress == 1:
            checkpoint.save(network, optimiser, step, progress)
            saved = now
    network.cpu().eval()
    return step


def _optimiser(groups: list[dict[str, Any]], schedule: Schedule) -> torch.optim.Optimizer:
    betas, fused = (schedule.momentum, 0.99), schedule.crew.device.type in ("cpu", "cuda")
    match schedule.optimiser:
        case "sgd":
            return torch.optim.SGD(groups, momentum=schedule.momentum, nesterov=True)
        case "nadam":
            return torch.optim.NAdam(groups, betas=betas)
        case "adam":
            return torch.optim.Adam(groups, betas=betas, fused=fused)
    kind = Muon if schedule.optimiser == "muon" else torch.optim.AdamW
    return kind(groups, betas=betas, weight_decay=0.03, fused=fused)


def _shared(crew: Crew, network: nn.Module, loss: torch.Tensor) -> torch.Tensor:
    """Average the gradients and the loss. Crops with no lesion leave some weights without a gradient."""
    learning = [weights for weights in network.parameters() if weights.requires_grad]
    for weights in learning:
        weights.grad = torch.zeros_like(weights) if weights.grad is None else weights.grad
    loss = loss.detach().float()
    crew.average([loss, *(weights.grad for weights in learning if weights.grad is not None)])
    return loss


def _rate_factor(step: int, progress: float) -> float:
    """A short warm-up, then a straight line down to nothing."""
    return min(1, max((step + 1) / 100, progress / 0.05)) * (1 - progress)


@torch.no_grad()
def _settle(network: nn.Module, loss_of: Callable[[Batch], torch.Tensor], batches: Iterator[Batch]) -> None:
    """Make the batch statistics a plain mean over these batches."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.reset_running_stats()
            module.momentum = None
    for batch in batches:
        loss_of(batch)


def _set_training(network: nn.Module, settled: bool) -> None:
    for module in network.modules():
        module.training = not (settled and isinstance(module, nn.BatchNorm2d))


def batches_of(crop: Callable[[int], tuple[NDArray[Any], ...]], size: int, crew: Crew, step: int) -> Iterator[Batch]:
    for crops in crops_by_step(crop, size, crew, step):
        yield [torch.from_numpy(np.stack(part)).to(crew.device) for part in zip(*crops, strict=True)]


def crops_by_step(crop: Callable[[int], AnyCrop], size: int, crew: Crew, step: int) -> Iterator[list[AnyCrop]]:
    starts = count((step * crew.size + crew.rank) * size, crew.size * size)
    with ThreadPoolExecutor(thread_count()) as pool:
        batches = (pool.map(crop, range(start, start + size)) for start in starts)
        if crew.device.type != "cpu":  # on a CPU, working ahead would only take cores from the network
            batches = (batch for batch, _ in pairwise(batches))
        yield from map(list, batches)
