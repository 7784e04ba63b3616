"""A DCGAN that draws 64-pixel pictures of the class that it is asked for."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lesionkit.training.classes.maker import Maker, to_pixels, to_unit_range
from lesionkit.training.loop import Batch

NOISE_WIDTH = 64
WIDTHS = (16, 32, 64, 128)  # at 32, 16, 8 and 4 pixels


class Dcgan(Maker):
    side_px, batch_size, learning_rate, momentum, share = 64, 16, 1e-3, 0.5, 0.1

    def __init__(self, class_count: int) -> None:
        super().__init__(class_count)
        self.generator = nn.Sequential(nn.ConvTranspose2d(NOISE_WIDTH + class_count, WIDTHS[-1], 4))
        for wide, narrow in pairwise([*WIDTHS[::-1], 3]):
            self.generator.extend([nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)])
        self.discriminator = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 2, 1), nn.LeakyReLU(0.2))
        for narrow, wide in pairwise(WIDTHS):
            self.discriminator.extend([nn.Conv2d(narrow, wide, 4, 2, 1), nn.BatchNorm2d(wide), nn.LeakyReLU(0.2)])
        self.discriminator.append(nn.Conv2d(WIDTHS[-1], class_count, 4))  # how real it looks, as each class
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)

    def forward(self, labels: Tensor) -> Tensor:
        noise = torch.randn(len(labels), NOISE_WIDTH).to(labels.device)
        asked = NOISE_WIDTH**0.5 / 2 * nn.functional.one_hot(labels, self.class_count)  # or the noise would drown it
        return torch.tanh(self.generator(torch.cat([noise, asked], 1)[..., None, None]))

    def loss(self, batch: Batch) -> Tensor:
        """The sum of the two players' losses. Each one's gradient reaches only its own weights."""
        real, labels = to_unit_range(batch[0]), batch[1]
        fake = self(labels)

        def realness(image: Tensor) -> Tensor:
            logits: Tensor = self.discriminator(image).flatten(1).gather(1, labels[:, None])
            return logits

        self.discriminator.requires_grad_(False)
        fooling = softplus(-realness(fake))
        self.discriminator.requires_grad_(True)
        return (fooling + softplus(-realness(real)) + softplus(realness(fake.detach()))).mean()

    def made(self, label: int, photos: Iterator[Tensor]) -> Tensor:
        return to_pixels(self(torch.tensor([label])))
