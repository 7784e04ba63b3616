"""Saving a run as it goes, so that the same command carries on after a kill."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from lesionkit.errors import InputError
from lesionkit.training.crew import Crew


def other_run_error(kept: Path) -> InputError:
    return InputError(
        "The output folder holds an unfinished run with other data or settings. "
        f"Repeat that command to finish it, give another folder, or delete {kept}."
    )


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str  # of the data and the settings

    def save(self, network: torch.nn.Module, optimiser: torch.optim.Optimizer, step: int, progress: float) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        notes = {"fingerprint": self.fingerprint, "step": str(step), "progress": str(progress)}
        draft = self.path.with_suffix(".draft")
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft, notes)
        draft.replace(self.path)

    def restore(self, network: torch.nn.Module, optimiser: torch.optim.Optimizer, crew: Crew) -> tuple[int, float]:
        """Load the leader's saved state, if there is one. Gives the step and the progress to go on from."""
        notes, groups = crew.leaders(self._read() if crew.is_leader else ({}, {}))
        if not notes:
            return 0, 0.0
        if notes["fingerprint"] != self.fingerprint:
            raise other_run_error(self.path)
        network.load_state_dict(groups.pop("network"))
        state = {int(index): tensors for index, tensors in groups.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        # The fused step needs each weight's state laid out in memory as the weight is, and the file is not.
        for weights, own in optimiser.state.items():
            own |= {key: torch.empty_like(weights).copy_(value) for key, value in own.items() if value.ndim}
        return int(notes["step"]), float(notes["progress"])

    def _read(self) -> tuple[dict[str, str], dict[str, dict[str, torch.Tensor]]]:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        if not self.path.exists():
            return {}, groups
        with safe_open(self.path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 - not a dict
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
            return file.metadata(), groups
