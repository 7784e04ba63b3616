"""`lesionkit train`."""

import logging
import os
import re
import time
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import get_args

from msgspec import to_builtins
from msgspec.structs import replace

from lesionkit.architectures import BACKBONES, find_architecture
from lesionkit.data.finding import PathLike, one_or_more
from lesionkit.data.results.reviewed import is_results
from lesionkit.errors import InputError
from lesionkit.models.card import CARD_FILE, Card, model_folder, read_card
from lesionkit.models.devices import AUTO, refuse_if_no_device
from lesionkit.severity.command import measure_again
from lesionkit.training.config import Augmentation, Config, Settings, Source, config_of, read_settings

log = logging.getLogger(__name__)


def train_model(
    data: PathLike | Sequence[PathLike] = (),
    out: PathLike = "model",
    *,
    arch: str | None = None,
    backbone: str | None = None,
    frozen: bool | None = None,
    stages: int | None = None,
    augment: Sequence[str] | None = None,
    search: int | None = None,
    backend: str | None = None,
    weights: PathLike | None = None,
    backend_config: PathLike | None = None,
    from_model: PathLike | None = None,
    val: PathLike | Sequence[PathLike] = (),
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
    unlabelled: str | None = None,
    mm_per_px: float | None = None,
    device: str = AUTO,
) -> Card:
    """Train a model on labels or class folders, or adapt `from_model`, and write its folder to `out`.

    Arguments take the place of the same settings in the `config` file. The same call carries on a killed run.
    Reviewed results that a model is adapted to are then measured again with it.
    """
    started = time.monotonic()
    refuse_if_no_device(device)
    if (Path(out) / CARD_FILE).exists():
        raise InputError(f"{out} holds a finished model. Give another folder, or delete that one.")

    def sources(paths: PathLike | Sequence[PathLike]) -> list[Source] | None:
        return [Source(os.fspath(path)) for path in one_or_more(paths)] or None

    files = {"from_model": from_model, "weights": weights, "backend_config": backend_config}
    overrides = {key: os.fspath(path) for key, path in files.items() if path} | {
        "arch": arch,
        "backend": backend,
        "frozen": frozen,
        "augment": None if augment is None else _augmentations(augment),
        "search": search,
        "data": sources(data),
        "val": sources(val),
        "minutes": minutes,
        "steps": steps,
        "seed": seed,
        "mm_per_px": mm_per_px,
    }
    stated = read_settings(Path(config) if config else None, overrides)
    stated = _with_design(stated, encoder=backbone, stages=stages)
    asked = config_of(stated)
    options = {
        "photos": photo_folder and os.fspath(photo_folder),
        "leaf_classes": leaf_classes,
        "lesion_classes": lesion_classes,
        "unlabelled": unlabelled,
    }
    given = {key: value if isinstance(value, str) else tuple(value) for key, value in options.items() if value}
    stated |= {key: to_builtins([replace(s, **given) for s in getattr(asked, key)]) for key in ("data", "val")}
    if asked.weights and asked.steps == 0:  # DATA is then what the checkpoint learned from, so none of it can score it
        stated = {"val_share": 0, "check_share": 0} | stated
    if asked.from_model and "arch" not in stated:
        base = read_card(model_folder(asked.from_model))
        stated = {"arch": base.architecture, "backend": base.backend} | stated
    if backbone and asked.from_model:
        own = read_card(model_folder(asked.from_model)).design.encoder
        if own != asked.design.encoder:
            raise InputError(f"--from brings its own backbone, {own}. Leave out one of --from and --backbone.")
    _refuse_if_untrainable(config_of(stated))

    # torch takes seconds to import, so faulty requests are refused first.
    from lesionkit.training.crew import assembled

    if find_architecture(config_of(stated).arch, config_of(stated).backend).output == "classes":
        from lesionkit.training.classes.run import run
    else:
        from lesionkit.training.run import run

    with assembled(device) as crew:
        if not crew.is_leader:
            logging.getLogger("lesionkit").setLevel(logging.ERROR)
        card = run(stated, Path(out), started, crew)
    if crew.is_leader and asked.from_model and card.output != "classes":
        _measure_reviewed_runs(config_of(stated), out, card.training["adapting_helped"], device)
    return card


def _measure_reviewed_runs(config: Config, model: PathLike, has_helped: bool | None, device: str) -> None:
    for source in config.data:
        if is_results(results := Path(source.labels)) and has_helped is False:
            log.info("The results in %s are left as they were.", results)
        elif is_results(results):
            try:
                measure_again(results, model, Path(source.photos) if source.photos else None, device)
            except InputError as error:
                raise InputError(f"The model is in {model}, but {results} is as it was. {error}") from error


def _augmentations(names: Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    kinds = [kind.replace("color", "colour") for name in listed for kind in name.lower().replace(",", " ").split()]
    if unknown := set(kinds) - set(get_args(Augmentation)):
        raise InputError(
            f"There is no augmentation '{min(unknown)}'. Choose from: {', '.join(get_args(Augmentation))}."
        )
    return kinds or ["none"]


def _with_design(stated: Settings, **given: object) -> Settings:
    """These take the place of the recipe's, and a backbone's short name becomes timm's."""
    design = stated.get("design") or {}
    if not isinstance(design, dict):
        return stated  # it is refused with the other faulty settings
    design = design | {key: value for key, value in given.items() if value is not None}
    if isinstance(name := design.get("encoder"), str):
        design["encoder"] = BACKBONES.get(name.lower(), name.removeprefix("timm/"))
        if not re.fullmatch(r"[\w.]+", design["encoder"]):
            raise InputError(f"There is no backbone '{name}'. Give {', '.join(BACKBONES)}, or a name in timm.")
    return stated | {"design": design}


def _refuse_if_misplaced(config: Config) -> None:
    """A setting that this architecture would pass over."""
    is_classifier = find_architecture(config.arch, config.backend).output == "classes"
    label_options = any(source != Source(source.labels) for source in (*config.data, *config.val))
    is_made_up = not {"style", "gan"}.isdisjoint(config.augment)
    misplaced = {
        "--frozen is for --arch classifier": config.frozen and config.arch != "classifier",
        "--stages is for --arch dcnn": config.design.stages and config.arch != "dcnn",
        "--augment style and gan are for classifiers, since they would not keep a lesion's outline": (
            is_made_up and not is_classifier
        ),
        "A classifier takes no option for label files, such as --photos or --lesion-class": (
            label_options and is_classifier
        ),
        "--search has nothing to try with --frozen, whose one setting is cross-validated": (
            config.search and config.frozen
        ),
        "--augment style and gan need a backbone that learns, and not --frozen": is_made_up and config.frozen,
        "--steps 0 is for taking over a detector's weights": config.steps == 0 and (is_classifier or config.search),
    }
    for cause in compress(misplaced, misplaced.values()):
        raise InputError(f"{cause}. Leave it out.")


def _refuse_if_untrainable(config: Config) -> None:
    _refuse_if_misplaced(config)
    architecture = find_architecture(config.arch, config.backend)
    if not all(map(find_spec, [*architecture.needs, *["optuna"] * bool(config.search)])):
        raise InputError(f"Training needs {architecture.install}")
    if config.from_model and (config.weights or config.backend_config):
        raise InputError("--from is a start of its own. Leave out --weights and --backend-config.")
    for key, path in {"weights": config.weights, "backend_config": config.backend_config}.items():
        option = "--" + key.replace("_", "-")
        if path and key not in architecture.files:
            raise InputError(f"{config.arch} on {architecture.backend} takes no {option}. Use --from or --config.")
        if path and not Path(path).is_file():
            raise InputError(f"There is no file {path}. Check the path given as {option}.")
