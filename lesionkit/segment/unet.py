"""The U-Net, from segmentation-models-pytorch's encoders and decoder blocks.

It differs from the stock one in two ways that together double its speed on a CPU: 1 x 1 convolutions narrow the
encoder's features, and the decoder stops at half size, from where the logits are enlarged.
"""

import segmentation_models_pytorch as smp
import torch
from segmentation_models_pytorch.base.modules import Conv2dReLU
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from torch import nn

from lesionkit.models.card import Design

OUTPUT_STRIDE = 2


class UNet(nn.Module):
    pixel_mean: torch.Tensor
    pixel_spread: torch.Tensor
    familiar_centre: torch.Tensor
    familiar_whitening: torch.Tensor

    def __init__(self, design: Design, class_count: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = smp.encoders.get_encoder(f"tu-{design.encoder}", weights=pretrained or None)
        widths = design.decoder_channels
        found = self.encoder.out_channels[:0:-1]  # deepest first
        kept = [
            min(pair)
            for pair in zip(found, (widths[0], widths[0], 2 * widths[1], 2 * widths[2], widths[3]), strict=True)
        ]
        self.narrowers = nn.ModuleList(
            Conv2dReLU(wide, narrow, 1) if narrow < wide else nn.Identity()
            for wide, narrow in zip(found, kept, strict=True)
        )
        self.decoder = nn.ModuleList(map(UnetDecoderBlock, (kept[0], *widths), kept[1:], widths))
        self.head = nn.Conv2d(widths[-1], class_count, 1)
        self.register_buffer("pixel_mean", torch.tensor([123.7, 116.3, 103.5]))
        self.register_buffer("pixel_spread", torch.tensor([58.4, 57.1, 57.4]))
        self.register_buffer("familiar_centre", torch.zeros(kept[0]))
        self.register_buffer("familiar_whitening", torch.eye(kept[0]))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """uint8 (batch, height, width, 3) to logits (batch, classes, height / 2, width / 2) and unfamiliarity."""
        features, *skips = self.encode(pixels)
        deviation = (features.mean((2, 3)) - self.familiar_centre) @ self.familiar_whitening
        for block, skip in zip(self.decoder, skips, strict=True):
            # The block's own forward resizes to a shape; onnxruntime is far quicker with a fixed factor.
            joined = torch.cat([nn.functional.interpolate(features, scale_factor=2.0), skip], 1)
            features = block.conv2(block.conv1(joined))  # type: ignore[operator]
        return self.head(features), deviation.square().mean(1).sqrt()

    def encode(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        image = (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean.view(3, 1, 1)) / self.pixel_spread.view(3, 1, 1)
        return [narrow(features) for narrow, features in zip(self.narrowers, self.encoder(image)[:0:-1], strict=True)]
