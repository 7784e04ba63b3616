"""Reading the tensors out of another library's checkpoint, without running anything that it names."""

from pathlib import Path

import torch
from torch import Tensor, nn

from lesionkit.errors import InputError


class _Inert(nn.Module):
    """Stands in for every class and function in a pickle. A pickled network thus still has its `state_dict`."""

    def __init__(self, *arguments: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        super().__init__()
        if isinstance(state, dict):
            vars(self).update({key: state[key] for key in ("_parameters", "_buffers", "_modules") if key in state})


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in named]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        network = content.get("ema") or content.get("model") or content
        found = network.state_dict() if isinstance(network, _Inert) else network
        return {name: tensor for name, tensor in found.items() if isinstance(tensor, Tensor)}
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"{path} cannot be read as weights alone. Give a .pt or .pth checkpoint as training wrote it: a .pkl file "
            "or an exported model could run code."
        ) from error


def load_fitting(network: nn.Module, weights: dict[str, Tensor]) -> list[str]:
    """Load the tensors whose name and shape fit, and name those of the network that got none."""
    own = network.state_dict()
    fitting = {name: tensor for name, tensor in weights.items() if name in own and own[name].shape == tensor.shape}
    network.load_state_dict(fitting, strict=False)
    return [name for name in own if name not in fitting]
