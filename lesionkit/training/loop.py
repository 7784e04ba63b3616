"""The training loop."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn import functional

from lesionkit.errors import InputError
from lesionkit.parallel import thread_count
from lesionkit.segment.unet import UNet
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.crops import Crop

log = logging.getLogger(__name__)

ENCODER_RATE_SHARE = 0.35
RIVAL_HEAD_RATE_SHARE = 20  # in adapting, new classes start as copies of one another, and must part quickly
# Batches of unlike photos make batch statistics noisy, so the later part of a run settles them and holds them fixed.
SETTLE_AT, SETTLING_BATCHES, SETTLED_RATE_SHARE = 0.5, 20, 0.5
REPORT_SECONDS = 15


@dataclass(frozen=True)
class Schedule:
    """Training ends after `steps` or at `deadline` (by `time.monotonic`), whichever comes first."""

    batch_size: int
    learning_rate: float
    steps: int | None
    deadline: float | None
    checkpoint_seconds: float
    settled: bool  # from the start, as in a model that is being adapted


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fit(
    network: UNet, crop: Callable[[int], Crop], schedule: Schedule, checkpoint: Checkpoint, rival_count: int
) -> int:
    """Train in place, and give the number of steps taken. The last `rival_count` classes exclude one another."""
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    shares = dict.fromkeys(network.encoder.parameters(), ENCODER_RATE_SHARE)
    shares |= dict.fromkeys(network.head.parameters(), RIVAL_HEAD_RATE_SHARE if rival_count > 1 else 1)
    groups = [{"params": [weights], "share": shares.get(weights, 1)} for weights in network.parameters()]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.03, fused=device.type == "cuda")
    step, progress = checkpoint.restore(network, optimiser)
    if step:
        log.info("Carrying on from step %d, %.0f%% of the way through.", step, 100 * progress)

    started = saved = reported = time.monotonic()
    first_progress, losses = progress, []
    batches = _batches(crop, schedule.batch_size, step, device)
    while progress < 1:
        settled = schedule.settled or progress >= SETTLE_AT
        _set_training(network, settled)
        rate = schedule.learning_rate * _rate_factor(step, progress) * (SETTLED_RATE_SHARE if settled else 1)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["share"]
        pixels, cover, known = next(batches)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bf16(device)):
            logits, _ = network(pixels)
        loss = mask_loss(logits.float(), cover, known)
        if rival_count > 1:
            loss = loss + rivalry_loss(*(part[:, -rival_count:] for part in (logits.float(), cover, known)))
        if not loss.isfinite():
            raise InputError("Training diverged. Set a lower learning_rate in a --config file.")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()

        step, now = step + 1, time.monotonic()
        losses.append(loss.item())
        # A resumed run gets only the share of the time that its work left undone needs.
        by_clock = first_progress + (now - started) / max(1e-3, schedule.deadline - started) if schedule.deadline else 0
        progress = min(1, max(by_clock, step / schedule.steps if schedule.steps else 0))
        if not settled and progress >= SETTLE_AT:
            samples = islice(_batches(crop, schedule.batch_size, 0, device), min(step, SETTLING_BATCHES))
            torch.optim.swa_utils.update_bn(samples, network)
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


def mask_loss(logits: torch.Tensor, cover: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus Dice for each crop and class, over the classes that the crop's photo has labels for."""
    entropy = functional.binary_cross_entropy_with_logits(logits, cover, reduction="none").mean((2, 3))
    guess = logits.sigmoid()
    smoothing = 0.002 * cover[0, 0].numel()
    dice = 1 - (2 * (guess * cover).sum((2, 3)) + smoothing) / ((guess + cover).sum((2, 3)) + smoothing)
    return (2 * entropy + dice)[known].mean()


def rivalry_loss(logits: torch.Tensor, cover: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of which class a diseased pixel is. A small lesion weighs as much in its crop as a large one."""
    log_chances = logits.masked_fill(~known[..., None, None], -1e4).log_softmax(1)
    return (-(cover * log_chances).sum((2, 3)) / (cover.sum((2, 3)) + 20)).sum(1).mean()


def _rate_factor(step: int, progress: float) -> float:
    """A short warm-up, then a straight line down to nothing."""
    return min(1, max((step + 1) / 100, progress / 0.05)) * (1 - progress)


def _set_training(network: UNet, settled: bool) -> None:
    for module in network.modules():
        module.training = not (settled and isinstance(module, torch.nn.BatchNorm2d))


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _batches(crop: Callable[[int], Crop], size: int, step: int, device: torch.device) -> Iterator[list[torch.Tensor]]:
    with ThreadPoolExecutor(thread_count()) as pool:
        upcoming = None
        while True:
            crops = upcoming or pool.map(crop, range(step * size, (step + 1) * size))
            step += 1
            if device.type != "cpu":  # on a CPU, working ahead would only take cores from the network
                upcoming = pool.map(crop, range(step * size, (step + 1) * size))
            yield [torch.from_numpy(np.stack(part)).to(device) for part in zip(*crops, strict=True)]
