"""The two augmentations that must be trained first. They see only the photos that the classifier learns from."""

import logging
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch

from lesionkit.training.classes.crops import ClassCropper, Sample
from lesionkit.training.classes.gan import Dcgan
from lesionkit.training.classes.maker import Maker
from lesionkit.training.classes.style import Stylist
from lesionkit.training.classes.trainer import ClassTrainer
from lesionkit.training.course import Course
from lesionkit.training.data.crops import Variety
from lesionkit.training.loop import Schedule, batches_of, fit

log = logging.getLogger(__name__)

MAKERS: dict[str, type[Maker]] = {"style": Stylist, "gan": Dcgan}
TIME_SHARE = 0.2  # of what is left, for each
MAX_PICTURES = 300  # from each
TURNED = Variety(overview_share=0, min_zoom=1, max_zoom=1.3, colour=0)


def synthesised(trainer: ClassTrainer, course: Course) -> dict[str, list[Sample]]:
    """New pictures, by the kind of augmentation that made them."""
    return {kind: _made(kind, trainer, course) for kind in MAKERS if kind in course.config.augment}


def _made(kind: str, trainer: ClassTrainer, course: Course) -> list[Sample]:
    config, crew, now = course.config, course.crew, time.monotonic()
    log.info("Training the network for --augment %s.", kind)
    torch.manual_seed(config.seed)
    maker = MAKERS[kind](len(trainer.job.card.class_names))
    deadline = course.deadline and now + TIME_SHARE * (course.deadline - now)
    limits = config.steps, deadline, config.checkpoint_seconds
    schedule = Schedule(maker.learning_rate, *limits, np.inf, "adam", crew, momentum=maker.momentum)
    cropper = ClassCropper(trainer.samples, maker.side_px, config.seed, TURNED)
    batches = partial(batches_of, cropper, maker.batch_size, crew)
    fit(maker, maker.loss, batches, {}, schedule, course.kept(f"{kind}.safetensors"))

    torch.manual_seed(config.seed)
    count, pictures = max(1, min(MAX_PICTURES, len(trainer.samples)) // maker.class_count), []
    for label in range(maker.class_count):
        real = [sample for sample in trainer.samples if sample.label == label]
        photos, weight = _endless(trainer, real), maker.share * sum(sample.weight for sample in real) / count
        with torch.no_grad():
            pictures += [Sample.of_pixels(maker.made(label, photos)[0].numpy(), label, weight) for _ in range(count)]
    return pictures


def _endless(trainer: ClassTrainer, samples: Sequence[Sample]) -> Iterator[torch.Tensor]:
    while True:
        for place in torch.randperm(len(samples)).tolist():
            yield torch.from_numpy(trainer.plain(samples[place])[None])
