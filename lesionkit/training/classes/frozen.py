"""A classifier on frozen features: logistic regression, cross-validated so that no photo is spent on checking."""

import logging
import time
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import normalize
from tqdm import tqdm

from lesionkit.errors import InputError
from lesionkit.training.classes.calibration import HeldOut, fitted_temperature
from lesionkit.training.classes.trainer import ClassTrainer
from lesionkit.training.course import Course

log = logging.getLogger(__name__)

WANTED_VIEWS, MAX_VIEWS_OF_A_PHOTO = 150, 4  # few photos are each seen several times, augmented
CHUNK = 16
FOLDS = 5
PENALTIES = (100, 10, 1)  # the inverse of scikit-learn's C


@dataclass(frozen=True)
class _Views:
    features: NDArray[np.float32]
    labels: NDArray[np.int64]
    weights: NDArray[np.float64]
    groups: NDArray[np.int64]
    are_plain: NDArray[np.bool_]


def fit_frozen(trainer: ClassTrainer, course: Course) -> HeldOut | None:
    """Set the last layer. Gives each photo's logits from a layer that was fitted without it, if there are enough."""
    views, network = _views(trainer, course), trainer.network.cpu()
    plain, class_count = np.flatnonzero(views.are_plain), network.head.out_features
    trainer.remember(torch.from_numpy(views.features[plain[: len(network.familiar)]]))
    penalty, held = PENALTIES[1], None
    if folds := _folds(views):
        checked = np.concatenate([own for _, own in folds])
        directions = normalize(views.features)
        banks = (rest[views.are_plain[rest]][: len(network.familiar)] for rest, _ in folds)
        nearest = [(directions[own] @ directions[bank].T).max(1) for (_, own), bank in zip(folds, banks, strict=True)]

        def held_out(penalty: float) -> HeldOut:
            layers = (_layer(views, rest, penalty, class_count) for rest, _ in folds)
            logits = [
                views.features[own] @ weights.T + bias for (_, own), (weights, bias) in zip(folds, layers, strict=True)
            ]
            return HeldOut(np.concatenate(logits), views.labels[checked], 1 - np.concatenate(nearest))

        held, penalty = min(((held_out(own), own) for own in PENALTIES), key=lambda pair: _surprise(pair[0]))
    weights, bias = _layer(views, np.arange(len(views.labels)), penalty, class_count)
    network.head.load_state_dict({"weight": torch.from_numpy(weights), "bias": torch.from_numpy(bias)})
    return held


def _views(trainer: ClassTrainer, course: Course) -> _Views:
    """The classes take turns, so a deadline costs them alike. Finished chunks outlast a kill."""
    samples, config, cropper = trainer.samples, course.config, trainer.cropper()
    is_varied = set(config.augment) != {"none"}
    view_count = int(np.clip(WANTED_VIEWS // len(samples), 1, MAX_VIEWS_OF_A_PHOTO)) if is_varied else 1
    wanted = list(product(range(view_count), trainer.in_turns()))
    trainer.network.to(course.crew.device)
    parts: list[NDArray[np.float32]] = []
    for start in tqdm(range(0, len(wanted), CHUNK), "Looking", disable=None, leave=False):
        path = course.kept(f"features-{course.fingerprint[:12]}-{start}.safetensors").path
        if not path.exists():
            if (
                course.deadline
                and time.monotonic() > course.deadline
                and start >= FOLDS * len(trainer.job.card.class_names)
            ):
                break
            pictures = [
                cropper.varied(samples[place], np.random.default_rng([config.seed, view, place]))
                if view
                else trainer.plain(samples[place])
                for view, place in wanted[start : start + CHUNK]
            ]
            save_file({"features": trainer.outputs(pictures)[1].numpy()}, path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)
        parts.append(load_file(path)["features"])
    features = np.concatenate(parts)
    if len(features) < len(samples):
        log.warning("Only %d of the %d photos fitted in the time. Give more --minutes.", len(features), len(samples))
    if not np.isfinite(features).all():
        raise InputError(f"{config.design.encoder} gives no usable features. Take another backbone.")
    views, places = np.array(wanted[: len(features)]).T
    labels, groups = np.array([[samples[own].label, trainer.job.corpus.train[own].group] for own in places]).T
    class_weights = np.bincount([own.label for own in samples], [own.weight for own in samples])
    weights = (class_weights / np.bincount(labels))[labels]
    return _Views(features, labels, weights / weights.mean(), groups, views == 0)


def _folds(views: _Views) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """The views to fit on, and the plain ones to check on. A fold that takes a whole class away is left out."""
    fold_count, class_count = min(FOLDS, len(np.unique(views.groups))), len(np.unique(views.labels))
    if fold_count < 2 or np.bincount(views.labels).max() < fold_count:
        return []
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer photos than there are folds
        folds = list(StratifiedGroupKFold(fold_count).split(views.features, views.labels, views.groups))
    whole = [(rest, own) for rest, own in folds if own.size and len(np.unique(views.labels[rest])) == class_count]
    return [(rest, own[views.are_plain[own]]) for rest, own in whole]


def _layer(
    views: _Views, places: NDArray[np.int64], penalty: float, class_count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Weights and biases that act on the features as they are, though fitted on standardised ones."""
    features = views.features[places].astype(np.float64)
    centre, spread = features.mean(0), features.std(0) + 0.1 * features.std(0).mean() + 1e-9
    regression = LogisticRegression(C=1 / penalty, max_iter=1000)
    regression.fit((features - centre) / spread, views.labels[places], views.weights[places])
    weights = regression.coef_ / spread
    bias = regression.intercept_ - weights @ centre
    if class_count == 2:  # scikit-learn then gives only the difference of the two logits
        return np.concatenate([-weights, weights]) / 2, np.concatenate([-bias, bias]) / 2
    return weights, bias


def _surprise(held: HeldOut) -> float:
    chances = log_softmax(held.logits / fitted_temperature(held), axis=1)
    return float(-chances[np.arange(len(chances)), held.labels].mean())
