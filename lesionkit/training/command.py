"""`lesionkit train`."""

import os
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from lesionkit.data.finding import PathLike
from lesionkit.errors import InputError
from lesionkit.models.card import CARD_FILE, Card, model_folder
from lesionkit.training.config import Source, read_config

ARCHITECTURES = ("unet",)


def train_model(
    data: PathLike | Sequence[PathLike] = (),
    out: PathLike = "model",
    *,
    arch: str = "unet",
    from_model: PathLike | None = None,
    val: PathLike | Sequence[PathLike] = (),
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    photo_folder: PathLike | None = None,
    leaf_classes: Sequence[str] = (),
    lesion_classes: Sequence[str] = (),
) -> Card:
    """Train a model on COCO files, or adapt `from_model` to masks or ratings, and write its folder to `out`.

    Arguments take the place of the same settings in the `config` file. The same call carries on a killed run.
    """
    started = time.monotonic()
    if arch not in ARCHITECTURES:
        raise InputError(f"There is no architecture '{arch}'. Choose from: {', '.join(ARCHITECTURES)}.")
    if not all(map(find_spec, ("torch", "segmentation_models_pytorch", "albumentations"))):
        raise InputError('Training needs the train extra. In the lesionkit folder, run: pip install ".[train]"')

    if (Path(out) / CARD_FILE).exists():
        raise InputError(f"{out} holds a finished model. Give another folder, or delete that one.")

    def sources(paths: PathLike | Sequence[PathLike]) -> list[Source] | None:
        return [
            Source(os.fspath(path)) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        ] or None

    overrides = {"data": sources(data), "val": sources(val), "minutes": minutes, "steps": steps, "seed": seed}
    settings = read_config(Path(config) if config else None, overrides)
    options = {
        "photos": photo_folder and os.fspath(photo_folder),
        "leaf_classes": leaf_classes,
        "lesion_classes": lesion_classes,
    }
    given = {key: value if isinstance(value, str) else tuple(value) for key, value in options.items() if value}
    data_sources, val_sources = (tuple(replace(s, **given) for s in listed) for listed in (settings.data, settings.val))
    settings = replace(settings, data=data_sources, val=val_sources)

    from lesionkit.training.run import run  # torch takes seconds to import, so faulty requests are refused first

    return run(settings, Path(out), model_folder(from_model) if from_model else None, started)
