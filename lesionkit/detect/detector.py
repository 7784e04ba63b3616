"""What the instance networks share: their interface, and a feature pyramid over a timm encoder."""

from collections.abc import Sequence

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork

from lesionkit.models.card import Design

Target = dict[str, Tensor]  # one crop's truth, by the names of `InstanceCrop`'s fields
Features = dict[str, Tensor]  # the finest first

TUTOR_ZOOM = 2


class Detector(nn.Module):
    """An instance network. Its constructor takes a design, the number of classes, and whether it is pretrained."""

    encoder: nn.Module  # the pretrained part, which learns more slowly

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """uint8 (1, height, width, 3) to the fields of `Detections`. This is what ONNX traces."""
        raise NotImplementedError

    def loss(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        raise NotImplementedError


class PyramidDetector(Detector):
    """Runs torchvision's heads without its transform, which would resize the picture and inflate the masks."""

    pixel_mean: Tensor
    pixel_spread: Tensor

    def __init__(self, design: Design, pretrained: bool) -> None:
        super().__init__()
        assert design.anchor_sizes_px and design.anchor_ratios and design.head_channels and design.max_count
        self.out_channels, self.max_count = design.head_channels, design.max_count
        self.levels = [str(level) for level in range(len(design.anchor_sizes_px))]
        self.encoder = encoder = smp.encoders.get_encoder(f"tu-{design.encoder}", weights=pretrained or None)
        self.pyramid = FeaturePyramidNetwork(
            encoder.out_channels[-len(self.levels) :], self.out_channels, norm_layer=nn.BatchNorm2d
        )
        self.tutor = nn.Conv2d(self.out_channels, TUTOR_ZOOM**2, 1)
        self.anchors = AnchorGenerator(design.anchor_sizes_px, (design.anchor_ratios,) * len(self.levels))
        self.register_buffer("pixel_mean", torch.tensor([123.7, 116.3, 103.5]).view(3, 1, 1))
        self.register_buffer("pixel_spread", torch.tensor([58.4, 57.1, 57.4]).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.detect(*self._encode(pixels))

    def loss(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        images, features = self._encode(pixels)
        with torch.autocast(pixels.device.type, enabled=False):  # bf16 would round coordinates to 2 pixels
            losses = self.losses(images, features, targets).values()
            return torch.stack([*losses, self._tutor_loss(features, targets)]).sum()

    def detect(self, images: ImageList, features: Features) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def losses(self, images: ImageList, features: Features, targets: Sequence[Target]) -> dict[str, Tensor]:
        raise NotImplementedError

    def _tutor_loss(self, features: Features, targets: Sequence[Target]) -> Tensor:
        """In training only, the finest level must also say which pixels are diseased. A few boxes teach it slowly."""
        logits = nn.functional.pixel_shuffle(self.tutor(features[self.levels[0]]), TUTOR_ZOOM)
        diseased = torch.stack([target["diseased"] for target in targets])[:, None] / 255
        cover = nn.functional.avg_pool2d(diseased, diseased.shape[-1] // logits.shape[-1])
        return 2 * nn.functional.binary_cross_entropy_with_logits(logits, cover)

    def _encode(self, pixels: Tensor) -> tuple[ImageList, Features]:
        images = (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_spread
        features = self.pyramid(dict(zip(self.levels, self.encoder(images)[-len(self.levels) :], strict=True)))
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        return ImageList(images, sizes), {level: maps.float() for level, maps in features.items()}


def score_at(scores: Tensor, limit: int) -> Tensor:
    """The last score that gets in under this limit on numbers, or 0 if there is room to spare."""
    return torch.cat([scores.flatten(), scores.new_zeros(limit)]).topk(limit).values[-1]
