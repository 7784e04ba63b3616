"""Training in bf16, wherever that is quicker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def mixed_precision(network: nn.Module, device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        if _has_fast_bf16(device):
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
            for layer in filter(_is_slow_in_bf16, network.modules() if device.type == "cpu" else ()):
                stack.enter_context(layer.register_forward_pre_hook(_into_fp32))
                stack.enter_context(layer.register_forward_hook(_back_to_bf16))
        yield


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _is_slow_in_bf16(layer: nn.Module) -> bool:
    """oneDNN has quick bf16 gradients for one kind of depthwise convolution. Others take up to 25 times as long."""
    if not isinstance(layer, nn.Conv2d):
        return False
    return layer.groups == layer.in_channels > 1 and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1))


def _into_fp32(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    torch.set_autocast_enabled("cpu", False)
    return inputs[0].float()


def _back_to_bf16(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    torch.set_autocast_enabled("cpu", True)
    return output.bfloat16()
