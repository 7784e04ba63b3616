"""A model's network in PyTorch, on a GPU. Of what measures photos, only this file needs PyTorch."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from lesionkit.architectures import find_architecture, named
from lesionkit.detect.instances import Detections
from lesionkit.errors import InputError
from lesionkit.models.card import WEIGHTS_FILE
from lesionkit.models.model import Model
from lesionkit.regions import Pixels

MAX_BATCH_PX = 8_000_000
# Half precision rounds a box's corners, and changes what a SegNet's pooling chooses.
IN_HALF_PRECISION = ("unet",)


def on_device(model: Model, device: str) -> Model:
    card = model.card
    if not model.folder or not (model.folder / WEIGHTS_FILE).exists() or card.design.side_limits_px:
        raise InputError(f"The model '{model.name}' runs only from its ONNX file, on the CPU.")
    network = named(find_architecture(card.architecture, card.backend).network)(
        card.design, len(card.class_names), False
    )
    network.load_state_dict(load_file(model.folder / WEIGHTS_FILE))
    in_half = card.architecture in IN_HALF_PRECISION and device != "cpu"
    run = Batcher(network.to(device).eval(), torch.device(device), in_half, card.output == "pixels")

    def logits_of(pixels: Pixels) -> tuple[NDArray[np.float32], float]:
        logits, unfamiliarity = run(pixels)
        return logits, float(unfamiliarity)

    own = {"network": logits_of} if card.output == "pixels" else {"find": lambda pixels: Detections(*run(pixels))}
    return model.changed(device=device, precision="fp16" if in_half else "fp32", **own)


@dataclass(eq=False)
class _Call:
    pixels: Pixels
    outputs: list[NDArray[Any]] | None = None


class Batcher:
    """Threads take turns on the device. Each takes along the pictures of its own shape that came while it waited."""

    def __init__(self, network: torch.nn.Module, device: torch.device, in_half: bool, takes_batches: bool) -> None:
        self._network, self._device, self._in_half, self._takes_batches = network, device, in_half, takes_batches
        self._waiting: list[_Call] = []
        self._turn = threading.Lock()

    def __call__(self, pixels: Pixels) -> list[NDArray[Any]]:
        call = _Call(pixels)
        self._waiting.append(call)
        with self._turn:
            self._waiting.remove(call)
            if call.outputs is None:
                alike = [own for own in self._waiting[:] if own.outputs is None and own.pixels.shape == pixels.shape]
                self._run([call, *alike[: self._takes_batches * 3 * MAX_BATCH_PX // pixels.size]])
        assert call.outputs is not None
        return call.outputs

    @torch.no_grad()
    def _run(self, calls: list[_Call]) -> None:
        batch = torch.from_numpy(np.stack([call.pixels for call in calls])).to(self._device)
        with torch.autocast(self._device.type, torch.float16, enabled=self._in_half):
            outputs = [
                (own.float() if own.is_floating_point() else own).contiguous().cpu().numpy()
                for own in self._network(batch)
            ]
        for index, call in enumerate(calls):
            call.outputs = [own[index] for own in outputs] if self._takes_batches else outputs
