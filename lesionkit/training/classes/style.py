"""Neural style transfer: a small network learns to give one photo the colours and textures of another.

It is a feed-forward network with adaptive instance norm, trained on a perceptual loss. The shipped model's encoder
judges content and style, so nothing is downloaded.
"""

from collections.abc import Iterator
from typing import Any

import timm
import torch
from torch import Tensor, nn

from lesionkit.models.card import SHIPPED_FOLDER, read_card
from lesionkit.training.classes.maker import Maker, to_pixels, to_unit_range
from lesionkit.training.foreign_weights import load_fitting
from lesionkit.training.loop import Batch
from lesionkit.training.weights import read_weights

STYLE_WEIGHT = 10
MAX_CHANGE = 0.5  # of the range from black to white
ENCODER_GAIN = 2.2  # from -1..1 to about the spread that the encoder expects


class Stylist(Maker):
    side_px, batch_size, learning_rate, share = 96, 8, 3e-3, 0.2

    def __init__(self, class_count: int) -> None:
        super().__init__(class_count)
        self.down = nn.Sequential(_convolution(3, 16, 2), nn.ReLU(), _convolution(16, 32, 2), nn.ReLU())
        grow, last = nn.Upsample(scale_factor=2), _convolution(16, 3)
        self.up = nn.Sequential(_convolution(64, 32), nn.ReLU(), grow, _convolution(32, 16), nn.ReLU(), grow, last)
        nn.init.zeros_(last.weight)  # it starts by changing nothing
        self._judges = [_shipped_layers()]  # in a list, so that it is neither trained nor saved

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        own, (mean, spread) = self.down(content), _moments(self.down(style))
        restyled = nn.functional.instance_norm(own) * spread + mean
        change = nn.functional.interpolate(self.up(torch.cat([own, restyled], 1)), content.shape[2:])
        return content + 2 * MAX_CHANGE * change.tanh()

    def loss(self, batch: Batch) -> Tensor:
        content = to_unit_range(batch[0])
        style, judge = content.roll(1, 0), self._judges[0].to(content.device)
        made = self(content, style)
        with torch.no_grad():
            wanted = [content, *judge(ENCODER_GAIN * content)]
        found = [made, *judge(ENCODER_GAIN * made)]
        style_loss = sum(
            (own - target.roll(1, 0)).square().mean() / maps.var()
            for maps, made_maps in zip(wanted, found, strict=True)
            for own, target in zip(_moments(made_maps), _moments(maps), strict=True)
        )
        content_loss: Tensor = (found[-1] - wanted[-1]).square().mean() / wanted[-1].var()
        return content_loss + STYLE_WEIGHT * style_loss / len(found)

    def made(self, label: int, photos: Iterator[Tensor]) -> Tensor:
        """Both photos are of the class, since colour and texture are its symptoms."""
        return to_pixels(self(to_unit_range(next(photos)), to_unit_range(next(photos))))


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="replicate")


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    return maps.mean((2, 3), keepdim=True), (maps.var((2, 3), keepdim=True) + 1e-5).sqrt()


def _shipped_layers() -> Any:
    """The encoder's maps at a half, a quarter and an eighth of the picture's size."""
    layers: Any = timm.create_model(read_card(SHIPPED_FOLDER).design.encoder, features_only=True, out_indices=(0, 1, 2))
    load_fitting(
        layers, {name.removeprefix("encoder.model."): own for name, own in read_weights(SHIPPED_FOLDER).items()}
    )
    del layers.blocks[2:]
    return layers.eval().requires_grad_(False)
