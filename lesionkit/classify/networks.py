"""The classifiers' networks. Each gives its Grad-CAM in closed form, so that ONNX can explain without gradients."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn

from lesionkit.classify.guide import Guide
from lesionkit.models.card import Design

FAMILIAR_COUNT = 512  # of training photos whose features a network keeps
DCNN_WIDTHS, DCNN_DENSE_WIDTH = (3, 16, 32, 64, 96, 128), 128


class ClassifierNetwork(nn.Module):
    encoder: Any  # the convolutions, or the backbone

    def __init__(
        self, feature_count: int, class_count: int, mean: tuple[float, ...], spread: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.dropout, self.head = nn.Dropout(0), nn.Linear(feature_count, class_count)
        self.pixel_mean, self.pixel_spread = (
            nn.Buffer(255 * torch.tensor(rgb).view(3, 1, 1)) for rgb in (mean, spread)
        )
        self.familiar = nn.Buffer(torch.zeros(FAMILIAR_COUNT, feature_count))  # unit vectors

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """uint8 (batch, side, side, 3) to the fields of `Outputs`."""
        maps = self.maps_of(pixels)
        features = self.features_of(maps)
        # Softmax is blind to what all logits share, so a class is explained against the mean of the classes.
        weights = self.channel_weights(self.head.weight - self.head.weight.mean(0), features)
        evidence = (weights @ maps.flatten(2)).unflatten(2, maps.shape[2:])
        likeness = nn.functional.normalize(features) @ self.familiar.T
        return self.head(features), features, evidence, 1 - likeness.amax(1)

    def logits_of(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(self.features_of(self.maps_of(pixels))))
        return logits

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_spread

    def maps_of(self, pixels: Tensor) -> Tensor:
        """To (batch, channels, rows, columns)."""
        raise NotImplementedError

    def features_of(self, maps: Tensor) -> Tensor:
        raise NotImplementedError

    def channel_weights(self, head_weights: Tensor, features: Tensor) -> Tensor:
        """Each logit's gradient, summed over each map: (classes, channels), or that for each photo."""
        raise NotImplementedError


class Transfer(ClassifierNetwork):
    """Any timm backbone under one linear layer, which reads each channel's mean and its mean deviation.

    A plain mean drowns a few small lesions, so the guide weights it towards them. The deviation covers the whole photo.
    """

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        assert design.side_px
        stock = timm.get_pretrained_cfg(design.encoder)
        sized: dict[str, Any] = {"img_size": design.side_px} if stock and stock.fixed_input_size else {}
        encoder: Any = timm.create_model(design.encoder, pretrained=pretrained, num_classes=0, **sized)
        colours = encoder.pretrained_cfg["mean"], encoder.pretrained_cfg["std"]
        super().__init__(2 * encoder.num_features, class_count, *colours)
        if hasattr(encoder, "pre_logits"):  # VGG's dense layers, which are nine tenths of its weights, go unused
            encoder.pre_logits = nn.Identity()
        self.encoder, self._guide = encoder, Guide() if design.guided else None
        nn.init.zeros_(self.head.weight)  # a random head's first gradients would harm the backbone

    def maps_of(self, pixels: Tensor) -> Tensor:
        maps = self._encoded(self.normalised(pixels))
        weighted = maps * self._guide(pixels, int(maps.shape[2])) if self._guide else maps
        return torch.cat([weighted, (maps - maps.mean((2, 3), keepdim=True)).abs()], 1)

    def _encoded(self, image: Tensor) -> Tensor:
        maps: Tensor = self.encoder.forward_features(image)
        if maps.ndim == 3:  # a transformer's tokens, with those of the patches last
            patches = maps[:, getattr(self.encoder, "num_prefix_tokens", 0) :].transpose(1, 2)
            side = round(int(patches.shape[2]) ** 0.5)
            return patches.reshape(-1, self.encoder.num_features, side, side)
        return maps if maps.shape[1] == self.encoder.num_features else maps.permute(0, 3, 1, 2)

    def features_of(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3))

    def channel_weights(self, head_weights: Tensor, features: Tensor) -> Tensor:
        return head_weights


class Dcnn(ClassifierNetwork):
    """Stages of one convolution and one max-pooling, then two dense layers. It is never pretrained."""

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        assert design.side_px and design.stages
        super().__init__(DCNN_DENSE_WIDTH, class_count, (0.45,) * 3, (0.25,) * 3)
        widths = DCNN_WIDTHS[: design.stages + 1]
        self.encoder = nn.Sequential()
        for narrow, wide in pairwise(widths):
            convolution = nn.Conv2d(narrow, wide, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            self.encoder.extend([convolution, nn.MaxPool2d(2), nn.ReLU()])  # the same as ReLU first, on fewer pixels
        self._shape = widths[-1], (design.side_px >> design.stages) ** 2
        self.dense = nn.Linear(self._shape[0] * self._shape[1], DCNN_DENSE_WIDTH)

    def maps_of(self, pixels: Tensor) -> Tensor:
        maps: Tensor = self.encoder(self.normalised(pixels))
        return maps

    def features_of(self, maps: Tensor) -> Tensor:
        return torch.relu(self.dense(maps.flatten(1)))

    def channel_weights(self, head_weights: Tensor, features: Tensor) -> Tensor:
        by_channel = self.dense.weight.view(-1, *self._shape).sum(2)
        return (head_weights * (features > 0)[:, None]) @ by_channel
