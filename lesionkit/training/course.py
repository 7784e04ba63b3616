"""The middle of every run: search for settings if asked to, train within the time, and keep the best weights."""

import hashlib
import logging
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from lesionkit import __version__
from lesionkit.data.output import STATE_FOLDER
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.config import Config
from lesionkit.training.crew import Crew
from lesionkit.training.history import History, Point
from lesionkit.training.learner import AfterStep, Learner
from lesionkit.training.loop import Schedule
from lesionkit.training.search import Trial, best_of, search
from lesionkit.wording import counted

log = logging.getLogger(__name__)

MAX_CLOSING_SHARE = 0.4  # of the time; a busy moment must not leave none for learning
FEW_STEPS = 100
NOTHING_KEPT_BACK = (
    "No photo was kept back, so nothing says how good this model is. Run `lesionkit evaluate` on others."
)


def work_folder(out: Path) -> Path:
    """It outlasts a kill, and is deleted when the run ends."""
    return out / STATE_FOLDER / "work"


def deadline_for(config: Config, started: float, closing_seconds: float) -> float | None:
    seconds = 60 * (config.minutes or 0)
    return started + seconds - min(closing_seconds, MAX_CLOSING_SHARE * seconds) if seconds else None


def fingerprint_of(config: Config, *data: object) -> str:
    """What must be the same for a checkpoint to be carried on. The time allowed may change."""
    settings = replace(config, minutes=None, data=(), val=(), from_model=None, checkpoint_seconds=1)
    return hashlib.sha256(msgspec.json.encode([settings, *data])).hexdigest()


@dataclass(frozen=True)
class Course:
    config: Config
    out: Path
    fingerprint: str
    crew: Crew
    deadline: float | None  # by `time.monotonic`; only the leader's counts
    settle_at: float

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.out / STATE_FOLDER / "checkpoint.safetensors", self.fingerprint)

    def kept(self, name: str) -> Checkpoint:
        """For work that comes before the training proper."""
        if self.crew.is_leader:
            work_folder(self.out).mkdir(exist_ok=True)
        return Checkpoint(work_folder(self.out) / name, self.fingerprint)

    def schedule(self, config: Config, deadline: float | None) -> Schedule:
        assert config.learning_rate and config.batch_size
        limits = config.steps, deadline, config.checkpoint_seconds
        return Schedule(config.learning_rate, *limits, self.settle_at, config.optimiser, self.crew, config.batch_size)

    def clear(self) -> None:
        self.checkpoint.path.unlink(missing_ok=True)
        shutil.rmtree(work_folder(self.out), ignore_errors=True)


@dataclass(frozen=True)
class Learned:
    config: Config  # with the settings that a search chose
    steps: int = 0
    kept_step: int = 0
    points: list[Point] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    def facts(self, crew: Crew, started: float) -> dict[str, Any]:
        """For the card."""
        settings = ("batch_size", "learning_rate", "optimiser", "dropout", "augment", "seed")
        return {
            "lesionkit": __version__,
            "steps": self.steps,
            "seconds": round(time.monotonic() - started),  # of the last sitting, if the run was carried on
            "device": crew.device.type,
            "processes": crew.size,
            "kept_step": self.kept_step,
            **{key: msgspec.to_builtins(getattr(self.config, key)) for key in settings},
            "search": msgspec.to_builtins(self.trials),
        }

    def warn_if_brief(self) -> None:
        if self.config.steps is None and self.steps < FEW_STEPS:
            message = "Only %s fitted in the time, too few to learn much. Give more --minutes."
            log.warning(message, counted(self.steps, "step"))


def learn(learner: Learner, course: Course) -> Learned:
    """Train in place. Every process of the crew calls this, and the leader's result counts."""

    def fit(own: Learner, config: Config, deadline: float | None, kept: Checkpoint, after_step: AfterStep) -> int:
        with own.dropping_out(config.dropout):
            return own.fit(course.schedule(config, deadline), kept, after_step)

    def unrecorded(step: int, progress: float, loss: float) -> None:
        pass

    def tried(number: int, config: Config, deadline: float | None) -> tuple[int, Learner]:
        twin, kept = learner.twin(), course.kept(f"trial-{number}.safetensors")
        return fit(twin, config, deadline, kept, unrecorded), twin

    config, record = course.config, course.kept("search.json")
    trials = search(config, tried, record, course.crew, course.deadline) if config.search else []
    config = replace(best_of(trials).applied_to(config) if trials else config, search=None)
    if config.steps == 0:
        return Learned(config)
    if not course.crew.is_leader:
        return Learned(config, fit(learner, config, None, course.checkpoint, unrecorded))
    history = History(work_folder(course.out), learner.network, learner.check_score)
    steps = fit(learner, config, course.deadline, course.checkpoint, history.after_step)
    best = history.restore_best()
    return Learned(config, steps, best.step if best else steps, history.points, trials)
