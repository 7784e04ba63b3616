"""The shipped model, telling a classifier where in a photo the lesions are."""

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from lesionkit.models.card import SHIPPED_FOLDER, WEIGHTS_FILE, read_card
from lesionkit.segment.unet import UNet

SIDE_PX = 224
# Against a lesion's 1. Where no lesion is found the leaf decides, and where no leaf is, the whole photo.
LEAF_WEIGHT, BACKGROUND_WEIGHT = 0.02, 0.001
PIXELS_PER_CELL = 8


class Guide:
    """It is no module of the classifier, so training leaves it alone. The ONNX file holds a copy."""

    def __init__(self) -> None:
        card = read_card(SHIPPED_FOLDER)
        self._network = UNet(card.design, len(card.class_names), pretrained=False).eval().requires_grad_(False)
        self._network.load_state_dict(load_file(SHIPPED_FOLDER / WEIGHTS_FILE))

    @torch.no_grad()
    def __call__(self, pixels: Tensor, cell_count: int) -> Tensor:
        """uint8 (batch, side, side, 3) to weights (batch, 1, cell_count, cell_count), whose mean is 1."""
        image = interpolate(pixels.permute(0, 3, 1, 2).float(), SIDE_PX, mode="bilinear")
        logits, _ = self._network.to(pixels.device)(image.permute(0, 2, 3, 1))
        leaf, lesion = interpolate(logits.float(), cell_count * PIXELS_PER_CELL, mode="bilinear").sigmoid().split(1, 1)
        weights = max_pool2d(leaf * (lesion + LEAF_WEIGHT), PIXELS_PER_CELL) + BACKGROUND_WEIGHT
        return weights / weights.mean((2, 3), keepdim=True)
