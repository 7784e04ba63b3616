"""Frozen DINOv2-small under a small head. Its edges are rough, but it knows which of SAM's outlines is the leaf."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional
from tqdm import tqdm

from lesionkit.data.photos import Photo
from lesionkit.geometry import resize
from lesionkit.regions import Size

SIDE_PX = 364
OUTPUT = Size(SIDE_PX // 2, SIDE_PX // 2)
BATCH = 12


@dataclass
class Item:
    """A photo and what is known of it. A mask of None is unknown."""

    photo: Photo
    leaf: np.ndarray | None = None
    lesion: np.ndarray | None = None
    weight: float = 1


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.BatchNorm2d(outputs), nn.ReLU())


class Head(nn.Module):
    """DINOv2 says what each 14-pixel patch is; the photo's own pixels place the edges."""

    def __init__(self) -> None:
        super().__init__()
        self.meaning = nn.Sequential(nn.Dropout2d(0.2), block(3 * 384, 96, 1), block(96, 64), block(64, 24, 1))
        self.fine = block(3, 8, stride=2)
        self.middle = block(8, 16, stride=2)
        self.mix = nn.Sequential(block(40, 24), block(24, 16))
        self.out = nn.Sequential(block(24, 16, 1), nn.Conv2d(16, 2, 1))

    def forward(self, pixels: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        def joined(coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
            return torch.cat([functional.interpolate(coarse, fine.shape[2:], mode="bilinear"), fine], 1)

        fine = self.fine(pixels)
        return self.out(joined(self.mix(joined(self.meaning(features), self.middle(fine))), fine))


class Picker:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self.backbone = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIDE_PX).eval()
        self.head = Head().to(memory_format=torch.channels_last)

    def inputs(self, photo: Photo) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = resize(photo.read(SIDE_PX**2), Size(SIDE_PX, SIDE_PX))
        image = ((torch.tensor(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / 0.226).permute(2, 0, 1)[None]
        path = self.cache / f"{photo.name}.npy"
        if not path.exists():
            with torch.no_grad():
                layers = self.backbone.get_intermediate_layers(image, [5, 8, 11], reshape=True, norm=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, torch.cat(list(layers), 1).half().numpy())
        return image, torch.tensor(np.load(path)).float()

    def fit(self, items: list[Item], steps: int) -> None:
        random = np.random.default_rng(0)
        chances = np.array([item.weight for item in items])
        optimiser = torch.optim.AdamW(self.head.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.1)
        self.head.train()
        for _ in tqdm(range(steps), "picker"):
            batch = [items[index] for index in random.choice(len(items), BATCH, p=chances / chances.sum())]
            masks = [(item.leaf, item.lesion) for item in batch]
            known = torch.tensor([[mask is not None for mask in pair] for pair in masks])
            truth = torch.tensor(np.array([[_soft_target(mask) for mask in pair] for pair in masks]))
            tensors = [*map(torch.cat, zip(*(self.inputs(item.photo) for item in batch), strict=True)), truth]
            turns = int(random.integers(4))
            pixels, features, truth = (t.rot90(turns, (2, 3)).to(memory_format=torch.channels_last) for t in tensors)
            logits = self.head(pixels, features)
            guess = logits.sigmoid()
            dice = 1 - (2 * (guess * truth).sum((2, 3)) + 20) / ((guess + truth).sum((2, 3)) + 20)
            entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((2, 3))
            optimiser.zero_grad()
            (entropy + dice)[known].mean().backward()
            optimiser.step()
            schedule.step()

    @torch.no_grad()
    def predict(self, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
        """The chances of leaf and of lesion at each pixel."""
        logits = self.head.eval()(*self.inputs(photo))
        leaf, lesion = functional.interpolate(logits, photo.size[::-1], mode="bilinear")[0].sigmoid().numpy()
        return leaf, lesion


def _soft_target(mask: np.ndarray | None) -> np.ndarray:
    return np.zeros(OUTPUT, np.float32) if mask is None else resize(mask.astype(np.float32), OUTPUT)
