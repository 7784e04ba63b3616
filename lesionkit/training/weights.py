"""A network's weights, into and out of a model folder."""

import hashlib
import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from lesionkit.errors import InputError
from lesionkit.geometry import resize
from lesionkit.models.card import ONNX_FILE, WEIGHTS_FILE, Card
from lesionkit.models.runtime import OnnxNetwork
from lesionkit.regions import Pixels, Size
from lesionkit.roles import LEAF
from lesionkit.segment.unet import UNet

MAX_EXPORT_ERROR = 0.002  # in probability


class TorchNetwork:
    """Lets a network that is still in training serve as a model."""

    def __init__(self, network: UNet) -> None:
        self._network = network

    def __call__(self, pixels: Pixels) -> tuple[NDArray[np.float32], float]:
        with torch.no_grad():
            logits, unfamiliarity = self._network.eval()(
                torch.tensor(pixels[None], device=self._network.head.weight.device)
            )
        return logits[0].contiguous().cpu().numpy(), float(unfamiliarity[0])


def inherit(network: UNet, card: Card, base_folder: Path, base_card: Card) -> None:
    """Start from another model's weights. A new class starts as a copy of that model's last one, its lesion."""
    try:
        weights = load_file(base_folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{base_folder / WEIGHTS_FILE} is missing or damaged. Copy the model folder again.") from error
    known = base_card.class_names
    rows = [known.index(name) if name in known else -1 for name in card.class_names]
    weights |= {key: weights[key][rows] for key in ("head.weight", "head.bias")}
    if LEAF in card.class_names and LEAF not in known:
        weights["head.weight"][0] = weights["head.bias"][0] = 0
    network.load_state_dict(weights)


def export(network: UNet, folder: Path, sample: Pixels) -> str:
    """Write the weights and the ONNX file, check on a real photo that the two agree, and give the weights' id."""
    weights = save({name: tensor.contiguous() for name, tensor in network.state_dict().items()})
    (folder / WEIGHTS_FILE).write_bytes(weights)
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but ten times as quick
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),),
            folder / ONNX_FILE,
            input_names=["pixels"],
            output_names=["logits", "unfamiliarity"],
            dynamic_axes={"pixels": {1: "height", 2: "width"}, "logits": {2: "half_height", 3: "half_width"}},
            dynamo=False,
        )
    pixels = resize(sample, Size(288, 224))
    expected, exported = (run(pixels)[0] for run in (TorchNetwork(network), OnnxNetwork(folder / ONNX_FILE)))
    error = float(np.abs(np.tanh(expected / 2) - np.tanh(exported / 2)).max() / 2)
    if not error < MAX_EXPORT_ERROR:
        raise InputError(f"The ONNX export differs from the network by {error:.3f}. Try another encoder.")
    return hashlib.sha256(weights).hexdigest()[:12]
