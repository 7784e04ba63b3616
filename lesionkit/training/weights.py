"""A network's weights, into and out of a model folder."""

import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import segmentation_models_pytorch as smp
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from lesionkit.errors import InputError
from lesionkit.geometry import resize
from lesionkit.models.card import ONNX_FILE, WEIGHTS_FILE, Card
from lesionkit.models.runtime import OnnxNetwork
from lesionkit.regions import Pixels, Size
from lesionkit.roles import LEAF
from lesionkit.segment.segnet import SegNet
from lesionkit.training.foreign_weights import load_fitting

MAX_EXPORT_ERROR = 0.002  # in probability


class TorchNetwork:
    """Lets a network that is still in training serve as a model."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    def __call__(self, pixels: Pixels) -> tuple[NDArray[np.float32], float]:
        logits, unfamiliarity = outputs_of(self._network, pixels)
        return logits[0], float(unfamiliarity[0])


@torch.no_grad()
def outputs_of(network: nn.Module, pixels: Pixels) -> list[NDArray[Any]]:
    outputs = network.eval()(torch.tensor(pixels[None], device=next(network.parameters()).device))
    return [output.contiguous().cpu().numpy() for output in outputs]


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder / WEIGHTS_FILE} is missing or damaged. Copy the model folder again.") from error


def packed(network: nn.Module) -> bytes:
    return save({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()})


def inherit_matching(network: nn.Module, base_folder: Path) -> None:
    """Take another model's weights wherever name and shape are the same."""
    load_fitting(network, read_weights(base_folder))


def inherit_encoder(encoder: nn.Module, donor_folder: Path, name: str) -> bool:
    """Take another model's timm encoder, if it has that one. SegNet regroups its layers, so they pair by order."""
    offered = {key.removeprefix("encoder."): tensor for key, tensor in read_weights(donor_folder).items()}
    if not load_fitting(encoder, offered):
        return bool(encoder.state_dict())
    stock = smp.encoders.get_encoder(f"tu-{name}", weights=None)
    if load_fitting(stock, offered):
        return False
    encoder.load_state_dict(dict(zip(encoder.state_dict(), stock.state_dict().values(), strict=True)))
    return True


def inherit(network: nn.Module, card: Card, base_folder: Path, base_card: Card) -> None:
    """Start from another model's weights. A new class starts as a copy of that model's last one, its lesion."""
    weights = read_weights(base_folder)
    known = base_card.class_names
    rows = [known.index(name) if name in known else -1 for name in card.class_names]
    weights |= {key: weights[key][rows] for key in ("head.weight", "head.bias")}
    if LEAF in card.class_names and LEAF not in known:
        weights["head.weight"][0] = weights["head.bias"][0] = 0
    network.load_state_dict(weights)


def export(network: nn.Module, folder: Path, sample: Pixels) -> str:
    """Write a pixel network's files, check on a real photo that the two agree, and give the weights' id."""
    axes = {"logits": {2: "half_height", 3: "half_width"}, "unfamiliarity": {}}
    weights_id = write_files(network, folder, np.zeros((64, 64, 3), np.uint8), axes)
    pixels = resize(sample, Size(288, 224))
    expected, exported = (run(pixels)[0] for run in (TorchNetwork(network), OnnxNetwork(folder / ONNX_FILE)))
    errors = np.abs(np.tanh(expected / 2) - np.tanh(exported / 2)) / 2
    # Where a SegNet pools two nearly equal values, rounding decides which wins, and a patch then differs.
    refuse_if_unlike(float(np.quantile(errors, 0.8 if isinstance(network, SegNet) else 1)))
    return weights_id


def write_files(
    network: nn.Module, folder: Path, traced: Pixels, outputs: Mapping[str, Mapping[int, str]], any_size: bool = True
) -> str:
    """Write the weights and the ONNX file, and give the weights' id. `outputs` names the axes whose length varies."""
    weights = packed(network)
    (folder / WEIGHTS_FILE).write_bytes(weights)
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but ten times as quick
        torch.onnx.export(
            network.eval(),
            (torch.tensor(traced[None]),),
            folder / ONNX_FILE,
            input_names=["pixels"],
            output_names=list(outputs),
            dynamic_axes={"pixels": {1: "height", 2: "width"}, **outputs} if any_size else None,
            dynamo=False,
        )
    return hashlib.sha256(weights).hexdigest()[:12]


def refuse_if_unlike(error: float) -> None:
    if not error < MAX_EXPORT_ERROR:
        raise InputError(f"The ONNX export differs from the network by {error:.3f}. Try another encoder.")
