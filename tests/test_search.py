import time
from itertools import islice

import pytest
import torch

import lesionkit
from lesionkit.models.card import read_card
from lesionkit.training.checkpoint import Checkpoint
from lesionkit.training.classes.trainer import ClassTrainer
from lesionkit.training.config import Config, config_of, read_settings
from lesionkit.training.course import Course, learn
from lesionkit.training.crew import Crew
from lesionkit.training.learner import Learner
from lesionkit.training.loop import DivergedError
from lesionkit.training.search import candidates
from tests.classed import TINY_DCNN, write_classes
from tests.support import EXAMPLE, run

PLAN = {"batch_size": 8, "learning_rate": 0.001, "optimiser": "muon"}


class Scripted(Learner):
    """Scores by its dropout, diverges with SGD, and uses all the time that it is given."""

    def __init__(self):
        self.network, self.fitted = torch.nn.ModuleDict({"dropout": torch.nn.Dropout()}), []

    def fit(self, schedule, checkpoint, after_step):
        self.fitted.append(schedule)
        if schedule.optimiser == "sgd":
            raise DivergedError
        time.sleep(max(0, (schedule.deadline or 0) - time.monotonic()))
        return 100

    def check_score(self):
        return self.network.dropout.p


def test_the_draws_follow_from_the_seed_and_cover_the_four_settings():
    first, *drawn = islice(candidates(Config(**PLAN)), 60)
    assert (first.optimiser, first.learning_rate, first.batch_size) == ("muon", 0.001, 8)
    assert (
        drawn
        == list(islice(candidates(Config(**PLAN)), 1, 60))
        != list(islice(candidates(Config(**PLAN, seed=1)), 1, 60))
    )
    assert {trial.optimiser for trial in drawn} == {"adam", "nadam", "sgd"}
    for key, low, high in [("batch_size", 4, 16), ("dropout", 0, 0.5), ("learning_rate", 1e-4, 0.09)]:
        values = {getattr(trial, key) for trial in drawn}
        assert len(values) > 6 and low <= min(values) and max(values) <= high


def test_the_search_takes_half_the_time_and_the_best_trial_the_rest(tmp_path):
    (tmp_path / ".lesionkit").mkdir()
    learner, deadline = Scripted(), time.monotonic() + 4
    learned = learn(learner, Course(Config(**PLAN, search=8), tmp_path, "", Crew(), deadline, 0.5))
    *trials, last = learner.fitted
    assert len(trials) == 8
    assert (trials[-1].deadline, last.deadline) == (pytest.approx(deadline - 2, abs=0.3), deadline)
    assert {trial.optimiser for trial in learned.trials if trial.score is None} == {"sgd"}
    best = max(trial.dropout for trial in learned.trials if trial.optimiser != "sgd")
    assert learned.config.dropout == learner.network.dropout.p == best > 0


def test_a_killed_search_carries_on_to_the_same_model(tmp_path, monkeypatch):
    (tmp_path / "tiny.yaml").write_text(TINY_DCNN + "checkpoint_seconds: 0.000001")
    data, options = write_classes(tmp_path / "in", 10), {"config": tmp_path / "tiny.yaml", "steps": 16, "search": 5}
    whole = lesionkit.train_model(data, tmp_path / "whole", **options)
    assert {"nadam", "sgd"} <= {trial["optimiser"] for trial in whole.training["search"]}
    save, fit, fitted, killed = Checkpoint.save, ClassTrainer.fit, [], set()

    def save_and_die(checkpoint, network, optimiser, step, progress):
        save(checkpoint, network, optimiser, step, progress)
        if checkpoint.path not in killed:
            killed.add(checkpoint.path)
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_die)
    monkeypatch.setattr(ClassTrainer, "fit", lambda *given: fitted.append(given[2].path.stem) or fit(*given))
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            lesionkit.train_model(data, tmp_path / "killed", **options)
    with pytest.raises(lesionkit.InputError, match="other data or settings"):
        lesionkit.train_model(data, tmp_path / "killed", seed=1, **options)
    carried_on = lesionkit.train_model(data, tmp_path / "killed", **options)
    assert (carried_on.weights_id, carried_on.training["search"]) == (whole.weights_id, whole.training["search"])
    assert fitted == [name for name in (*(f"trial-{n}" for n in range(1, 6)), "checkpoint") for _ in range(2)]


@pytest.mark.parametrize("arch", ["unet", "ssd"])
def test_lesion_models_search_on_check_photos_and_save_the_winning_plan(tmp_path, arch):
    (tmp_path / "small.yaml").write_text("crop_px: 128\nbatch_size: 4")  # from less, batch statistics are wild
    options = ["--arch", arch, "--search", 2, "--steps", 4, "--augment", "pca", "--config", tmp_path / "small.yaml"]
    assert run("train", EXAMPLE / "labels.json", *options, "-o", tmp_path / "m") == 0
    training, plan = read_card(tmp_path / "m").training, config_of(read_settings(tmp_path / "m/config.yaml", {}))
    best = max(training["search"], key=lambda trial: trial["score"])
    assert training["check_photos"] > 0 and len(training["search"]) == 2
    assert (plan.search, plan.optimiser, plan.dropout) == (None, best["optimiser"], best["dropout"])


def test_a_network_with_no_dropout_gets_it_in_training_only():
    learner, ones = Scripted(), torch.ones(1, 400, 1, 1)
    learner.network = layer = torch.nn.Conv2d(400, 400, 1, groups=400, bias=False)
    torch.manual_seed(0)
    with learner.dropping_out(0.25):
        assert (layer.train()(ones) == 0).float().mean() == pytest.approx(0.25, abs=0.06)
        assert layer.eval()(ones).all()
    assert layer.train()(ones).all()
