"""Who trains: one process on one device, or several that `torchrun` started, each with its own crops."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

from lesionkit.errors import InputError

Value = TypeVar("Value")

MAX_WAIT = timedelta(hours=1)  # the others wait while the leader scores the check photos


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@dataclass(frozen=True)
class Crew:
    device: torch.device = field(default_factory=best_device)
    rank: int = 0
    size: int = 1

    def __str__(self) -> str:
        return f"{self.device}, in {self.size} processes" if self.size > 1 else str(self.device)

    @property
    def is_leader(self) -> bool:
        """Only the leader writes files."""
        return self.rank == 0

    def leaders(self, value: Value) -> Value:
        """The leader's value, in every process."""
        held = [value]
        if self.size > 1:
            distributed.broadcast_object_list(held)
        return held[0]

    @torch.no_grad()
    def average(self, tensors: Iterable[Tensor]) -> None:
        """In place, and in one exchange."""
        if self.size > 1 and (parts := list(tensors)):
            flat = torch.cat([part.flatten() for part in parts])
            distributed.all_reduce(flat)
            for part, total in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
                part.copy_(total.view(part.shape) / self.size)


@contextmanager
def assembled(device_name: str) -> Iterator[Crew]:
    size, device = (
        int(os.environ.get("WORLD_SIZE", 1)),
        best_device() if device_name == "auto" else torch.device(device_name),
    )
    if size > 1 and device.type in ("cuda", "xpu"):
        device = torch.device(device.type, int(os.environ["LOCAL_RANK"]))
    if device.type != "cpu":
        if device.type != best_device().type or (device.index or 0) >= torch.accelerator.device_count():
            raise InputError(f"PyTorch finds no device {device}. Give --device cpu, or leave it out.")
        if device.index is not None:
            torch.accelerator.set_device_index(device)
    if size == 1:
        yield Crew(device)
        return
    distributed.init_process_group(distributed.get_default_backend_for_device(device), timeout=MAX_WAIT)
    try:
        yield Crew(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
