"""Step 5: train the shipped network on the labels, and on the teacher's opinion of every crop.

usage: python -m configs.shipped.distil
"""

import logging

import torch
from safetensors.torch import save_file
from torch.nn import functional

from configs.shipped.lessons import CARD, RECIPE, WORK, Lessons
from configs.shipped.teach import Teacher, load_teacher
from lesionkit.segment.unet import UNet
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.crew import best_device
from lesionkit.training.loop import Batch, Schedule, fit
from lesionkit.training.pixels.losses import mask_loss

STUDENT_FILE = WORK / "student.safetensors"
MINGLED_SHARE = 0.15
TRUST_IN_LABELS = 0.5  # of real photos; the rest of the target is the teacher's opinion


def mingled(pixels: torch.Tensor, count: int) -> torch.Tensor:
    """Let the first crops melt into the last ones, in patches. Only the teacher can label these."""
    patches = torch.randn(count, 1, 4, 4, device=pixels.device)
    share = (4 * functional.interpolate(patches, pixels.shape[1:3], mode="bicubic").float()).sigmoid()
    melted = pixels[:count].float().lerp(pixels[-count:].float(), share.permute(0, 2, 3, 1))
    return torch.cat([melted.to(pixels.dtype), pixels[count:]])


def loss_of(student: UNet, teacher: Teacher, batch: Batch) -> torch.Tensor:
    pixels, cover, known, exact = batch
    trust = known * torch.where(exact, 1, TRUST_IN_LABELS)[:, None]
    count = max(1, round(MINGLED_SHARE * len(pixels)))
    pixels, trust[:count] = mingled(pixels, count), 0
    with torch.no_grad():
        opinion = teacher(pixels)[0].float().sigmoid()
    target = opinion.lerp(cover, trust[..., None, None])
    return mask_loss(student(pixels)[0].float(), target, torch.ones_like(known))


def main() -> None:
    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    teacher = load_teacher().to(best_device(), memory_format=torch.channels_last)
    student, settings = UNet(CARD.design, len(CARD.class_names), pretrained=True), RECIPE["student"]
    fit(
        student,
        lambda batch: loss_of(student, teacher, batch),
        Lessons("student", seed=1).batches_from,
        {student.encoder: 0.4},
        Schedule(settings["learning_rate"], settings["steps"], None, checkpoint_seconds=60, settle_at=0.93),
        Checkpoint(WORK / "student.checkpoint", str(RECIPE)),
    )
    save_file({name: tensor.contiguous() for name, tensor in student.state_dict().items()}, STUDENT_FILE)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
