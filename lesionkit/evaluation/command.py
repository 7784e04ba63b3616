"""`lesionkit evaluate`."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lesionkit.data.cases import Case, read_cases
from lesionkit.data.finding import PathLike
from lesionkit.data.output import output_folder
from lesionkit.errors import UnreadablePhotoError
from lesionkit.evaluation.assessment import ModelScores, assess
from lesionkit.evaluation.page import write_evaluation_page
from lesionkit.evaluation.wording import describe
from lesionkit.models.devices import AUTO, set_up
from lesionkit.models.model import Model, ModelLike
from lesionkit.models.provenance import digest, read_digests
from lesionkit.report.run_record import warn_of_left_out
from lesionkit.tiles import View
from lesionkit.wording import counted

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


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
    unlabelled: str | None = None,
    zoom: float = 1,
    tile_px: int | None = None,
    device: str = AUTO,
) -> Evaluation:
    """Score one model or several against labels or a ratings table. With `out`, also write a report there."""
    cases = read_cases(data, photo_folder, leaf_classes, lesion_classes, unlabelled)
    listed = [models] if models is None or isinstance(models, str | os.PathLike | Model) else models
    photos, view = [case.photo for case in cases], View(zoom, tile_px)
    loaded = [set_up(model, photos, device, view) for model in listed or [None]]
    loaded = [model.with_lesion_classes(lesion_classes) if model.roles.lesion is None else model for model in loaded]
    cases = _without_learned_split(cases, loaded)
    with output_folder(Path(out), "evaluate", [Path(data)]) if out else nullcontext() as folder:
        entries = [assess(name, model, cases) for name, model in zip(_names(loaded), loaded, strict=True)]
        if folder:
            _write_metrics(folder / "metrics.json", Path(data).name, entries)
            write_evaluation_page(folder / "report.html", Path(data).name, entries, loaded, cases)
    evaluation = Evaluation(entries)
    warn_of_left_out(evaluation.unreadable)
    for entry in evaluation.models:
        log.info("%s, on %s: %s", entry.name, counted(entry.scores.photo_count, "photo"), describe(entry.scores))
        for caution in entry.cautions:
            log.warning(caution)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return evaluation


def _without_learned_split(cases: list[Case], models: list[Model]) -> list[Case]:
    """A whole data set may be given, with the split that a model learned from."""
    learned = {key for model in models if model.folder for key in read_digests(model.folder)}
    for case in cases:
        with suppress(UnreadablePhotoError):
            if case.split == "train" and digest(case.photo) in learned:
                log.info("The training split is not scored, since a model learned from it.")
                return [case for case in cases if case.split != "train"]
    return cases


def _names(models: list[Model]) -> list[str]:
    """Folders such as `a/model` and `b/model` are told apart by their parents, or failing that by number."""
    names = [model.name for model in models]
    names = [
        "/".join(model.folder.resolve().parts[-2:]) if model.folder and names.count(model.name) > 1 else model.name
        for model in models
    ]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _write_metrics(path: Path, data_name: str, entries: list[ModelScores]) -> None:
    models = [
        {"model": entry.name, "cautions": entry.cautions, "photos_per_second": entry.photos_per_second}
        | entry.scores.as_json()
        for entry in entries
    ]
    metrics = {"format": FORMAT_VERSION, "data": data_name, "models": models}
    path.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)))
