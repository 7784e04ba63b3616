"""`lesionkit evaluate`."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lesionkit.data.cases import Case, MaskedCase, read_cases
from lesionkit.data.finding import PathLike
from lesionkit.data.output import output_folder
from lesionkit.evaluation.scoring import LOW_SEVERITY_PCT, PhotoScore, Scores, score
from lesionkit.evaluation.wording import describe
from lesionkit.models.model import Model, ModelLike, load_model
from lesionkit.models.provenance import digest, read_digests
from lesionkit.report.pages import write_page
from lesionkit.report.run_record import counted, warn_of_left_out

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelScores:
    name: str
    scores: Scores
    cautions: list[str]


@dataclass(frozen=True)
class Evaluation:
    models: list[ModelScores]

    @property
    def unreadable(self) -> dict[str, str]:
        return {photo.photo: photo.problem for photo in self.models[0].scores.photos if photo.problem}


def evaluate_model(
    data: PathLike,
    out: PathLike | None = None,
    *,
    models: ModelLike | Sequence[ModelLike] = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
) -> Evaluation:
    """Score one model or several against a COCO file or a ratings table. With `out`, also write a report there."""
    cases = read_cases(data, photo_folder, leaf_classes, lesion_classes)
    listed = [models] if models is None or isinstance(models, str | os.PathLike | Model) else models
    loaded = [load_model(model) for model in listed or [None]]
    loaded = [model.with_lesion_classes(lesion_classes) if model.roles.lesion is None else model for model in loaded]
    with output_folder(Path(out), "evaluate", [Path(data)]) if out else nullcontext() as folder:
        evaluation = Evaluation([_evaluate(model, cases) for model in loaded])
        if folder:
            _write(folder, Path(data).name, evaluation)
    warn_of_left_out(evaluation.unreadable)
    for entry in evaluation.models:
        log.info("%s, on %s: %s", entry.name, counted(entry.scores.photo_count, "photo"), describe(entry.scores))
        for caution in entry.cautions:
            log.warning(caution)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return evaluation


def _evaluate(model: Model, cases: list[Case]) -> ModelScores:
    scores = score(model, cases)
    learned = read_digests(model.folder) if model.folder else set()
    readable = [case for case, photo in zip(cases, scores.photos, strict=True) if not photo.problem]
    counts = {
        "The model learned from {} here, so these scores flatter it.": sum(
            digest(c.photo) in learned for c in readable
        ),
        "The model found no leaf in {}, which the severity agreement leaves out.": scores.leaf_missed_count,
        "{} could not be read.": scores.unreadable_count,
    }
    cautions = [text.format(counted(count, "photo")) for text, count in counts.items() if count]
    if model.roles.lesion is None or (isinstance(cases[0], MaskedCase) and cases[0].roles.lesion is None):
        cautions.append("Several classes could be disease, so severity is not scored. Name them with --lesion-class.")
    return ModelScores(model.name, scores, cautions)


def _write(folder: Path, data_name: str, evaluation: Evaluation) -> None:
    models = [
        {"model": entry.name, "cautions": entry.cautions, **entry.scores.as_json()} for entry in evaluation.models
    ]
    metrics = {"format": FORMAT_VERSION, "data": data_name, "models": models}
    (folder / "metrics.json").write_bytes(msgspec.json.format(msgspec.json.encode(metrics)))
    helpers = {"describe": describe, "charts": _charts, "worst_first": _worst_first}
    write_page(folder / "report.html", "evaluation.html", data=data_name, models=evaluation.models, **helpers)


def _charts(scores: Scores) -> list[tuple[str, str, Sequence[tuple[str, float | None, float | None]]]]:
    severities = [(p.photo, p.true_severity_pct, p.severity_pct) for p in scores.photos]
    counts = [(p.photo, p.true_lesion_count, p.lesion_count) for p in scores.photos]
    low = [point for point in severities if (point[1] or 0) <= LOW_SEVERITY_PCT]
    return [
        ("Severity", "severity (%)", [point for point in severities if None not in point]),
        ("Severity from 0 to 5%", "severity (%)", [point for point in low if None not in point]),
        ("Lesion count", "count", [point for point in counts if None not in point]),
    ]


def _worst_first(scores: Scores) -> list[PhotoScore]:
    def error(photo: PhotoScore) -> float:
        if photo.true_severity_pct is None:
            return -photo.iou.get("lesion", 1)
        return math.inf if photo.severity_pct is None else abs(photo.severity_pct - photo.true_severity_pct)

    return sorted(scores.photos, key=error, reverse=True)
