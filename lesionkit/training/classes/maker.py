"""What the networks that make up training pictures have in common."""

from collections.abc import Iterator

from torch import Tensor, nn

from lesionkit.training.loop import Batch


class Maker(nn.Module):
    side_px: int  # of the pictures that it learns from
    batch_size: int
    learning_rate: float
    momentum = 0.9
    share: float  # of the classifier's pictures, against the real ones

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.class_count = class_count

    def loss(self, batch: Batch) -> Tensor:
        """Of uint8 pixels (batch, side, side, 3) and their labels."""
        raise NotImplementedError

    def made(self, label: int, photos: Iterator[Tensor]) -> Tensor:
        """A new picture of that class, given photos of it. All are uint8 (1, side, side, 3)."""
        raise NotImplementedError


def to_unit_range(pixels: Tensor) -> Tensor:
    """To (batch, 3, side, side), from -1 to 1."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1


def to_pixels(image: Tensor) -> Tensor:
    return (127.5 * (image.permute(0, 2, 3, 1) + 1)).clamp(0, 255).round().byte()
