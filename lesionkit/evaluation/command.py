"""`lesionkit evaluate`."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from lesionkit.classify.classifier import Classifier, is_classifier, load_classifier
from lesionkit.data.cases import Case, read_cases
from lesionkit.data.class_folders import ClassCase, class_key, hinting_at_classes, read_class_folders
from lesionkit.data.finding import PathLike
from lesionkit.data.output import output_folder
from lesionkit.errors import InputError, UnreadablePhotoError
from lesionkit.evaluation.assessment import ModelScores, assess
from lesionkit.evaluation.classes.assessment import ClassifierScores, assess_classifier
from lesionkit.evaluation.classes.page import write_classifier_page
from lesionkit.evaluation.page import write_evaluation_page
from lesionkit.models.devices import AUTO, set_up
from lesionkit.models.model import Model, ModelLike, load_model
from lesionkit.models.provenance import digest, read_digests
from lesionkit.report.run_record import warn_of_left_out
from lesionkit.tiles import View
from lesionkit.wording import counted, some_of

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

AnyModel = ModelLike | Classifier
AnyCase = TypeVar("AnyCase", Case, ClassCase)


@dataclass(frozen=True)
class Evaluation:
    models: Sequence[ModelScores] | Sequence[ClassifierScores]

    @property
    def unreadable(self) -> dict[str, str]:
        return self.models[0].unreadable


def evaluate_model(
    data: PathLike,
    out: PathLike | None = None,
    *,
    models: AnyModel | Sequence[AnyModel] = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
    zoom: float = 1,
    tile_px: int | None = None,
    device: str = AUTO,
) -> Evaluation:
    """Score one model or several against labels, ratings or class folders. With `out`, also write a report there."""
    listed = [models] if models is None or isinstance(models, str | os.PathLike | Model | Classifier) else models
    classifiers = [load_classifier(model) for model in listed if not isinstance(model, Model) and is_classifier(model)]
    if classifiers and len(classifiers) < len(listed):
        raise InputError("Classifiers and lesion models are scored on different data. Evaluate them apart.")
    if classifiers and (photo_folder or leaf_classes or lesion_classes or unlabelled or View(zoom, tile_px) != View()):
        raise InputError("A classifier takes no option for label files or tiles. Give only its class folders.")
    if classifiers:
        evaluation = _of_classifiers(Path(data), out, classifiers)
    else:
        with hinting_at_classes(data, "evaluate a classifier, given as --model"):
            cases = read_cases(data, photo_folder, leaf_classes, lesion_classes, unlabelled)
        photos, view = [case.photo for case in cases], View(zoom, tile_px)
        loaded = [set_up(m, photos, device, view) for m in listed or [None] if not isinstance(m, Classifier)]
        loaded = [
            model.with_lesion_classes(lesion_classes) if model.roles.lesion is None else model for model in loaded
        ]
        evaluation = _of_lesion_models(Path(data), out, loaded, _without_learned_split(cases, loaded))
    warn_of_left_out(evaluation.unreadable)
    for entry in evaluation.models:
        log.info("%s, on %s: %s", entry.name, counted(entry.scores.photo_count, "photo"), entry.describe())
        for caution in entry.cautions:
            log.warning(caution)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return evaluation


def _of_lesion_models(data: Path, out: PathLike | None, models: list[Model], cases: list[Case]) -> Evaluation:
    with output_folder(Path(out), "evaluate", [data]) if out else nullcontext() as folder:
        entries = [assess(name, model, cases) for name, model in zip(_names(models), models, strict=True)]
        if folder:
            _write_metrics(folder / "metrics.json", data.name, entries)
            write_evaluation_page(folder / "report.html", data.name, entries, models, cases)
    return Evaluation(entries)


def _of_classifiers(data: Path, out: PathLike | None, models: list[Classifier]) -> Evaluation:
    known = [name for model in models for name in model.class_names]
    cases, leaf_model = _without_learned_split(read_class_folders(data, known), models), load_model()
    if {class_key(case.label) for case in cases}.isdisjoint(map(class_key, known)):
        found, wanted = some_of(sorted({case.label for case in cases})), ", ".join(dict.fromkeys(known))
        raise InputError(f"The classes in {data} ({found}) are not the model's. Name the folders {wanted}.")
    with output_folder(Path(out), "evaluate", [data]) if out else nullcontext() as folder:
        named = zip(_names(models), models, strict=True)
        entries = [assess_classifier(name, model, cases, leaf_model) for name, model in named]
        if folder:
            _write_metrics(folder / "metrics.json", data.name, entries)
            write_classifier_page(folder / "report.html", data.name, entries, models, leaf_model)
    return Evaluation(entries)


def _without_learned_split(cases: list[AnyCase], models: Sequence[Model | Classifier]) -> list[AnyCase]:
    """A whole data set may be given, with the split that a model learned from."""
    learned = {key for model in models if model.folder for key in read_digests(model.folder)}
    for case in cases:
        with suppress(UnreadablePhotoError):
            if case.split == "train" and digest(case.photo) in learned:
                log.info("The training split is not scored, since a model learned from it.")
                return [case for case in cases if case.split != "train"]
    return cases


def _names(models: Sequence[Model | Classifier]) -> list[str]:
    """Folders such as `a/model` and `b/model` are told apart by their parents, or failing that by number."""
    names = [model.name for model in models]
    names = [
        "/".join(model.folder.resolve().parts[-2:]) if model.folder and names.count(model.name) > 1 else model.name
        for model in models
    ]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _write_metrics(path: Path, data_name: str, entries: Sequence[ModelScores | ClassifierScores]) -> None:
    metrics = {"format": FORMAT_VERSION, "data": data_name, "models": [entry.as_json() for entry in entries]}
    path.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)))
