"""Random search over batch size, learning rate, dropout and optimiser, scored on the check photos alone."""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
from msgspec.structs import replace

from lesionkit.errors import InputError
from lesionkit.training.checkpoint import Checkpoint, other_run_error
from lesionkit.training.config import Config, Optimiser
from lesionkit.training.crew import Crew
from lesionkit.training.learner import Learner
from lesionkit.training.loop import DivergedError

log = logging.getLogger(__name__)

# Trains a fresh network, given a trial's number, settings and deadline. Gives the steps taken, and what learned.
Attempt = Callable[[int, Config, float | None], tuple[int, Learner]]

SEARCH_SHARE = 0.5  # of the time; the rest trains the best trial's settings afresh
OPTIMISERS = ("adam", "nadam", "sgd")
RATE_FACTORS, MAX_DROPOUT = (0.1, 3), 0.5
SGD_RATE_FACTOR = 30  # its steps are as small as the gradients, which the others scale up
FEW_TRIAL_STEPS = 20


class Trial(msgspec.Struct, frozen=True):
    batch_size: int
    learning_rate: float
    dropout: float
    optimiser: Optimiser
    steps: int = 0
    score: float | None = None  # None if it diverged

    def __str__(self) -> str:
        return (
            f"{self.optimiser}, learning rate {self.learning_rate:g}, batch {self.batch_size}, dropout {self.dropout:g}"
        )

    def applied_to(self, config: Config) -> Config:
        settings = ("batch_size", "learning_rate", "dropout", "optimiser")
        return replace(config, **{key: getattr(self, key) for key in settings})


class _Record(msgspec.Struct):
    fingerprint: str
    trials: list[Trial]


def search(config: Config, attempt: Attempt, record: Checkpoint, crew: Crew, deadline: float | None) -> list[Trial]:
    """Finished trials are kept at `record`, and are not run again after a kill. Each has an equal share of the work."""
    assert config.search and config.batch_size
    trials = crew.leaders(_read(record) if crew.is_leader else _Record(record.fingerprint, []))
    if trials.fingerprint != record.fingerprint:
        raise other_run_error(record.path.parent)
    done, started = trials.trials, time.monotonic()
    if done:
        log.info("Carrying on the search after trial %d.", len(done))
    slot_seconds = SEARCH_SHARE * (deadline - started) / config.search if deadline else 0
    end, scoring_seconds = started + slot_seconds * (config.search - len(done)), 0.0
    for trial in islice(candidates(config), len(done), config.search):
        now = time.monotonic()
        if crew.leaders(bool(deadline and done and now >= end)):
            log.warning("Only %d of the %d trials fitted in the time. Give more --minutes.", len(done), config.search)
            break
        steps = config.steps and max(1, round(config.steps * config.batch_size / trial.batch_size / config.search))
        own_end = now + (end - now) / (config.search - len(done)) - scoring_seconds if deadline else None
        try:
            steps, learner = attempt(len(done) + 1, replace(trial.applied_to(config), steps=steps), own_end)
            now = time.monotonic()
            score = crew.leaders(learner.check_score() if crew.is_leader else None)
            if score is None:
                raise InputError("No check photo can score the search. Give more labelled photos, or no --search.")
            trial, scoring_seconds = replace(trial, steps=steps, score=round(score, 4)), time.monotonic() - now
        except DivergedError:
            pass
        done.append(trial)
        outcome = "diverged" if trial.score is None else f"scores {trial.score:.3f} after {trial.steps} steps"
        log.info("Trial %d of %d (%s) %s.", len(done), config.search, trial, outcome)
        if crew.is_leader:
            draft = record.path.with_suffix(".draft")
            draft.write_bytes(msgspec.json.encode(trials))
            draft.replace(record.path)
    if best_of(done).steps < FEW_TRIAL_STEPS:
        log.warning("The trials were too short to tell settings apart. Give more --minutes, or a lower --search.")
    log.info("Training with the best: %s.", best_of(done))
    return done


def best_of(trials: list[Trial]) -> Trial:
    """Of equals the first, which is the plan's own."""
    return max(trials, key=lambda trial: -1 if trial.score is None else trial.score)


def candidates(plan: Config) -> Iterator[Trial]:
    """The plan's own settings, then draws from around them. They follow from the seed, so a search can carry on."""
    import optuna

    assert plan.batch_size and plan.learning_rate
    yield Trial(plan.batch_size, plan.learning_rate, plan.dropout, plan.optimiser)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(plan.seed))
    usual_rate = plan.learning_rate / (SGD_RATE_FACTOR if plan.optimiser == "sgd" else 1)
    while True:
        draw = study.ask()
        optimiser = draw.suggest_categorical("optimiser", OPTIMISERS)
        rate = usual_rate * draw.suggest_float("rate_factor", *RATE_FACTORS, log=True)
        drawn = {
            "optimiser": optimiser,
            "learning_rate": float(f"{rate * (SGD_RATE_FACTOR if optimiser == 'sgd' else 1):.2g}"),
            "batch_size": draw.suggest_int("batch_size", max(2, plan.batch_size // 2), 2 * plan.batch_size, log=True),
            "dropout": round(draw.suggest_float("dropout", 0, MAX_DROPOUT, step=0.05), 2),
        }
        yield msgspec.convert(drawn, Trial)


def _read(record: Checkpoint) -> _Record:
    if not record.path.exists():
        return _Record(record.fingerprint, [])
    return msgspec.json.decode(record.path.read_bytes(), type=_Record)
