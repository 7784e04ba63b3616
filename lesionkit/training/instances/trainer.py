"""Training an instance model: any `Detector`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from lesionkit.data.cases import Case
from lesionkit.detect.detector import Detector
from lesionkit.detect.instances import Detections, counted_once
from lesionkit.errors import needing_photo
from lesionkit.evaluation.scoring import pixel_iou
from lesionkit.geometry import resize
from lesionkit.models.card import ONNX_FILE, Card
from lesionkit.models.model import InstanceModel
from lesionkit.models.runtime import OnnxInstanceNetwork
from lesionkit.parallel import each
from lesionkit.regions import Pixels, Region, Regions, Size
from lesionkit.tiles import TILE_PX
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.data.examples import Example
from lesionkit.training.instances.crops import InstanceCropper, instances_of
from lesionkit.training.learner import AfterStep
from lesionkit.training.loop import Batch, Schedule, crops_by_step, fit
from lesionkit.training.trainer import Job, Trainer
from lesionkit.training.weights import outputs_of, refuse_if_unlike, write_files

ENCODER_RATE_SHARE = 0.17  # new heads want a high rate, at which the encoder would forget what it knows
CALIBRATION_PHOTOS = 48
THRESHOLDS = sorted(np.arange(10, 91, 2) / 100, key=lambda threshold: abs(threshold - 0.5))  # ties go to the middle
AREA_WEIGHT = 5  # large lesions score low, so a threshold that is set by counts alone loses much of the area
COMPARED_DETECTIONS = 5


class InstanceTrainer(Trainer):
    network: Detector

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.examples = list(each(self._example, job.corpus.train, "Preparing"))
        self.network = self.new_network()

    def fit(self, schedule: Schedule, checkpoint: Checkpoint, after_step: AfterStep) -> int:
        network, batches = self.network, partial(self._batches, schedule.batch_size)
        rate_shares = {network.encoder: ENCODER_RATE_SHARE}
        return fit(network, lambda batch: network.loss(*batch), batches, rate_shares, schedule, checkpoint, after_step)

    def model(self) -> InstanceModel:
        return InstanceModel(self.job.card, lambda pixels: Detections(*outputs_of(self.network, pixels)))

    def finish(self, folder: Path) -> Card:
        card, sample = self.job.card, max(self.examples, key=lambda example: len(example.regions.items)).pixels()
        names = Detections._fields if card.output == "masks" else Detections._fields[:-1]
        axes = {name: {} if name == "cut_score" else {0: "count"} for name in names}
        span_px = min(TILE_PX, 32 * round((card.design.photo_span_px or 0) / 32))
        weights_id = write_files(self.network, folder, resize(sample, Size(span_px, span_px)), axes)
        exported = InstanceModel(card, OnnxInstanceNetwork(folder / ONNX_FILE))
        self._check_export(exported, resize(sample, Size(span_px + 64, span_px - 32)))
        threshold = self.job.config.lesion_threshold or self._best_threshold(exported)
        return replace(card, weights_id=weights_id, lesion_threshold=threshold)

    def _example(self, case: Case) -> Example:
        with needing_photo(case.photo.name):
            return Example.of(case.photo, instances_of(case, self.job.card), self.job.card.design)

    def _batches(self, size: int, step: int) -> Iterator[Batch]:
        job, config, device = self.job, self.job.config, self.job.crew.device
        assert config.crop_px
        cropper = InstanceCropper(self.examples, job.corpus.weights, job.card, config.crop_px, config.seed, job.variety)
        for crops in crops_by_step(cropper.instances, size, job.crew, step):
            tensors = [{key: torch.from_numpy(part).to(device) for key, part in c._asdict().items()} for c in crops]
            yield torch.stack([target.pop("pixels") for target in tensors]), tensors

    def _check_export(self, exported: InstanceModel, pixels: Pixels) -> None:
        """By the best scores alone, since a rounding error can change which of two weak boxes survives."""
        expected, found = (
            np.sort(np.pad(model.find(pixels).scores, (0, COMPARED_DETECTIONS)))[-COMPARED_DETECTIONS:]
            for model in (self.model(), exported)
        )
        refuse_if_unlike(float(np.median(np.abs(expected - found))))

    def _best_threshold(self, model: InstanceModel) -> float:
        """The score from which counts and areas come out best, on the check photos and some training photos."""
        corpus = self.job.corpus
        wanted = max(1, CALIBRATION_PHOTOS - len(corpus.check))
        cases = [*corpus.check, *corpus.train[:: -(-len(corpus.train) // wanted)]]

        def errors(case: Case) -> list[float]:
            pixels, truth = self._example(case).sharpest()
            candidates, _ = model.candidates(pixels)
            found = counted_once(candidates, min(THRESHOLDS))
            return [error([r for r in found if (r.score or 0) >= least], truth) for least in THRESHOLDS]

        def error(found: list[Region], truth: Regions) -> float:
            # By the root, so that one crowded photo does not decide alone.
            miscount: float = abs(len(found) ** 0.5 - len(truth.items) ** 0.5)
            if not truth.items:
                return miscount
            return miscount + AREA_WEIGHT * (1 - pixel_iou(covered(truth.items), covered(found)))

        def covered(regions: Sequence[Region]) -> list[Region]:
            if model.card.output == "masks":
                return list(regions)
            return [Region(own.class_name, own.box, np.broadcast_to(True, own.box.size[::-1])) for own in regions]

        return float(THRESHOLDS[np.mean(list(each(errors, cases, "Calibrating")), axis=0).argmin()])
