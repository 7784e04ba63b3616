"""Step 4: train the teacher, a U-Net that also sees DINOv2-base's features. It is far too slow to ship.

usage: python -m configs.shipped.teach
"""

import logging

import peft
import timm
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from configs.shipped.lessons import RECIPE, WORK, Lessons
from lesionkit.models.card import Design
from lesionkit.segment.unet import UNet
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.loop import Schedule, fit
from lesionkit.training.pixels.losses import pixel_loss

TEACHER_FILE = WORK / "teacher.safetensors"
DINO_LAYERS = [5, 8, 11]
PATCH_PX = 14


class Teacher(UNet):
    def __init__(self) -> None:
        super().__init__(Design(decoder_channels=(128, 96, 48, 24)), class_count=2, pretrained=True)
        dino = timm.create_model("vit_base_patch14_dinov2.lvd142m", pretrained=True, dynamic_img_size=True)
        # Low-rank updates fit it to lesions, and keep what it knows of crops that we have no photos of.
        self.dino = peft.get_peft_model(dino, peft.LoraConfig(r=16, lora_alpha=16, target_modules=["qkv", "fc1"]))
        self.meaning = nn.Sequential(
            nn.Dropout2d(0.1), nn.Conv2d(len(DINO_LAYERS) * dino.embed_dim, 128 + 96, 1), nn.BatchNorm2d(128 + 96)
        )

    def encode(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        deepest, deep, *fine = super().encode(pixels)
        image = ((pixels - self.pixel_mean) / self.pixel_spread).permute(0, 3, 1, 2)
        image = functional.interpolate(image, [PATCH_PX * side for side in deep.shape[2:]], mode="bilinear")
        layers = self.dino.forward_intermediates(image, DINO_LAYERS, norm=True, intermediates_only=True)
        for_deepest, for_deep = self.meaning(torch.cat(layers, 1)).split([128, 96], 1)
        return [deepest + functional.avg_pool2d(for_deepest, 2), deep + for_deep, *fine]

    def learned(self) -> dict[str, torch.Tensor]:
        """All but DINOv2's own weights, which stay as they were downloaded."""
        weights = self.state_dict().items()
        return {name: tensor.contiguous() for name, tensor in weights if "lora" in name or "dino" not in name}


def load_teacher() -> Teacher:
    teacher = Teacher()
    teacher.load_state_dict(teacher.state_dict() | load_file(TEACHER_FILE))
    teacher.dino = teacher.dino.merge_and_unload()
    return teacher.eval().requires_grad_(False)


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    teacher, settings = Teacher(), RECIPE["teacher"]
    fit(
        teacher,
        lambda batch: pixel_loss(teacher(batch[0])[0], *batch[1:3]),
        Lessons("teacher", seed=0).batches_from,
        {teacher.encoder: 0.3, teacher.dino: 0.5},
        Schedule(settings["learning_rate"], settings["steps"], None, checkpoint_seconds=600, settle_at=2),
        Checkpoint(WORK / "teacher.checkpoint", str(RECIPE)),
    )
    save_file(teacher.learned(), TEACHER_FILE)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
