"""SegNet: the decoder gets no skip connections, only the places that the encoder's max-pooling chose.

VGG pools as it is. A lighter encoder shrinks by strided convolutions, so each of those becomes a max-pool and then
the same convolution without its stride. As with the U-Net, the first halving is not undone.
"""

from collections.abc import Iterator
from itertools import pairwise

import timm
import torch
from segmentation_models_pytorch.base.modules import Conv2dReLU
from torch import Tensor, nn

from lesionkit.models.card import Design

Striding = nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d


class SegNet(nn.Module):
    pixel_mean: Tensor
    pixel_spread: Tensor
    familiar_centre: Tensor
    familiar_whitening: Tensor

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = _pooling_stages(timm.create_model(design.encoder, pretrained, features_only=True))
        deepest, *pooled = _widths(self.encoder)
        widths = design.decoder_channels
        self.narrower = Conv2dReLU(deepest, widths[0], 1)
        # Unpooling needs as many channels as were pooled, so each stage starts with a 1 x 1 convolution to those.
        self.matchers = nn.ModuleList(
            Conv2dReLU(own, needed, 1) for own, needed in zip((widths[0], *widths), pooled, strict=False)
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(Conv2dReLU(unpooled, width, 3, padding=1), Conv2dReLU(width, width, 3, padding=1))
            for unpooled, width in zip(pooled, widths, strict=True)
        )
        self.head = nn.Conv2d(widths[-1], class_count, 1)
        self.register_buffer("pixel_mean", torch.tensor([123.7, 116.3, 103.5]).view(3, 1, 1))
        self.register_buffer("pixel_spread", torch.tensor([58.4, 57.1, 57.4]).view(3, 1, 1))
        self.register_buffer("familiar_centre", torch.zeros(widths[0]))
        self.register_buffer("familiar_whitening", torch.eye(widths[0]))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 (batch, height, width, 3) to logits (batch, classes, height / 2, width / 2) and unfamiliarity."""
        features, *chosen = self.encode(pixels)
        deviation = (features.mean((2, 3)) - self.familiar_centre) @ self.familiar_whitening
        for match, block, indices in zip(self.matchers, self.decoder, chosen, strict=True):
            features = block(unpool(match(features), indices))
        return self.head(features), deviation.square().mean(1).sqrt()

    def encode(self, pixels: Tensor) -> list[Tensor]:
        """The deepest features, then each pooling's indices, the deepest first."""
        first, *others = self.encoder
        features = first((pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_spread)
        chosen = []
        for stage in others:
            features, indices = nn.functional.max_pool2d(features, 2, return_indices=True)
            chosen.append(indices)
            features = stage(features)
        return [self.narrower(features), *chosen[::-1]]


def unpool(features: Tensor, indices: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return nn.functional.max_unpool2d(features, indices, (2, 2))
    empty = torch.zeros_like(nn.functional.interpolate(features, scale_factor=2.0))  # the exporter lacks max_unpool2d
    return empty.flatten(2).scatter(2, indices.flatten(2), features.flatten(2)).view_as(empty)


def _pooling_stages(encoder: nn.Module) -> nn.ModuleList:
    """The encoder's layers, cut at each halving but the first, and with those halvings taken out."""
    layers = list(_layers(encoder))
    halvings = [index for index, layer in enumerate(layers) if _strided(layer)]
    if len(halvings) != 5:
        raise ValueError("SegNet needs an encoder that halves the picture five times, as VGG, ResNet and MobileNet do")
    for index in halvings[1:]:
        for part in _strided(layers[index]):
            part.stride = (1, 1)
            if not isinstance(part, nn.Conv2d):
                part.kernel_size, part.padding = 1, 0
    return nn.ModuleList(nn.Sequential(*layers[a:b]) for a, b in pairwise([0, *halvings[1:], len(layers)]))


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from _layers(child) if isinstance(child, nn.Sequential) else [child]


def _strided(layer: nn.Module) -> list[Striding]:
    return [p for p in layer.modules() if isinstance(p, Striding) and p.stride in (2, (2, 2))]


@torch.no_grad()
def _widths(stages: nn.ModuleList) -> list[int]:
    """Each stage's number of channels, the deepest first."""
    features, widths = torch.zeros(1, 3, 16, 16), []
    for stage in stages.eval():
        features = stage(features)
        widths.append(features.shape[1])
    return widths[::-1]
