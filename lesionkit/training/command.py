"""`lesionkit train`."""

import logging
import os
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from lesionkit.architectures import find_architecture
from lesionkit.data.finding import PathLike, one_or_more
from lesionkit.errors import InputError
from lesionkit.models.card import CARD_FILE, Card, model_folder, read_card
from lesionkit.models.devices import AUTO, refuse_if_no_device
from lesionkit.training.config import Config, Source, config_of, read_settings


def train_model(
    data: PathLike | Sequence[PathLike] = (),
    out: PathLike = "model",
    *,
    arch: str | None = None,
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
    """Train a model on labels, or adapt `from_model` to masks or ratings, and write its folder to `out`.

    Arguments take the place of the same settings in the `config` file. The same call carries on a killed run.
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
        "data": sources(data),
        "val": sources(val),
        "minutes": minutes,
        "steps": steps,
        "seed": seed,
        "mm_per_px": mm_per_px,
    }
    stated = read_settings(Path(config) if config else None, overrides)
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
    _refuse_if_untrainable(config_of(stated))

    # torch takes seconds to import, so faulty requests are refused first.
    from lesionkit.training.crew import assembled
    from lesionkit.training.run import run

    with assembled(device) as crew:
        if not crew.is_leader:
            logging.getLogger("lesionkit").setLevel(logging.ERROR)
        return run(stated, Path(out), started, crew)


def _refuse_if_untrainable(config: Config) -> None:
    architecture = find_architecture(config.arch, config.backend)
    if not all(map(find_spec, architecture.needs)):
        raise InputError(f"Training needs {architecture.install}")
    if config.from_model and (config.weights or config.backend_config):
        raise InputError("--from is a start of its own. Leave out --weights and --backend-config.")
    for key, path in {"weights": config.weights, "backend_config": config.backend_config}.items():
        option = "--" + key.replace("_", "-")
        if path and key not in architecture.files:
            raise InputError(f"{config.arch} on {architecture.backend} takes no {option}. Use --from or --config.")
        if path and not Path(path).is_file():
            raise InputError(f"There is no file {path}. Check the path given as {option}.")
