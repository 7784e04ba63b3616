"""Following a run: its loss, its score on the check photos, and the weights that scored best."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import msgspec
from safetensors.torch import load_file
from torch import nn

from lesionkit.training.weights import packed

log = logging.getLogger(__name__)

POINTS, CHECKS = 50, 5  # in a whole run
MIN_STEPS_BETWEEN_CHECKS = 60  # on a slow machine, checks would otherwise take the time for learning
# A few photos give a noisy score, and the last weights are usually the best, so earlier ones must win clearly.
MIN_LEAD = 0.03


class Point(msgspec.Struct):
    step: int
    progress: float
    loss: float  # the mean since the last point
    check_score: float | None = None


class History:
    """It is kept in `folder`, so that a resumed run has the whole of it."""

    def __init__(self, folder: Path, network: nn.Module, check: Callable[[], float | None]) -> None:
        self._folder, self._network, self._check = folder, network, check
        self._path = folder / "history.json"
        self._losses: list[float] = []
        self.points = msgspec.json.decode(self._path.read_bytes(), type=list[Point]) if self._path.exists() else []

    def after_step(self, step: int, progress: float, loss: float) -> None:
        self.points = [point for point in self.points if point.step < step]  # a kill undoes the steps since a save
        self._losses.append(loss)
        last = self.points[-1].progress if self.points else 0
        if math.floor(progress * POINTS) == math.floor(last * POINTS):
            return
        point = Point(step, progress, fmean(self._losses))
        checked_at = max((earlier.step for earlier in self.points if earlier.check_score is not None), default=0)
        is_due = math.floor(progress * CHECKS) > math.floor(last * CHECKS)
        if progress == 1 or (is_due and step - checked_at >= MIN_STEPS_BETWEEN_CHECKS):
            point.check_score = self._check()
        if point.check_score is not None:
            log.info("%3.0f%%  step %d  scores %.3f on the check photos", 100 * progress, step, point.check_score)
            self._weights_path(point).write_bytes(packed(self._network))
        self.points.append(point)
        self._losses = []
        draft = self._path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(self.points))
        draft.replace(self._path)

    def restore_best(self) -> Point | None:
        """Load an earlier checkpoint into the network and give its point, if it clearly beats the last."""
        checked = [point for point in self.points if point.check_score is not None]
        best = max(checked, key=lambda point: point.check_score or 0, default=None)
        if not best or (best.check_score or 0) < (checked[-1].check_score or 0) + MIN_LEAD:
            return None
        self._network.load_state_dict(load_file(self._weights_path(best)))
        log.info("Keeping the weights of step %d, which did better on the check photos than the last.", best.step)
        return best

    def _weights_path(self, point: Point) -> Path:
        return self._folder / f"step-{point.step}.safetensors"
