"""Training settings, from a YAML recipe or from their defaults."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lesionkit.errors import InputError
from lesionkit.models.card import Design

Settings = dict[str, Any]  # some of a config's keys
Positive = Annotated[float, msgspec.Meta(gt=0)]
Optimiser = Literal["adamw", "muon", "adam", "nadam", "sgd"]
Augmentation = Literal["position", "colour", "pca", "style", "gan", "none"]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A label file, a ratings table or class folders. Paths are relative to the folder that the command runs in."""

    labels: str
    photos: str | None = None
    share: Positive | None = None  # of the crops, against the other files'; by default, its number of photos
    leaf_classes: tuple[str, ...] = ()
    lesion_classes: tuple[str, ...] = ()
    unlabelled: Literal["healthy", "skip"] | None = None


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    arch: str = "unet"
    backend: str | None = None
    from_model: str | None = None
    weights: str | None = None  # a checkpoint in the backend's own format
    backend_config: str | None = None
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()
    design: Design = Design()
    pretrained: bool | Literal["published"] = True  # `published` passes over the shipped model's encoder
    frozen: bool | None = None  # whether a classifier's backbone is kept as it is
    search: Annotated[int, msgspec.Meta(ge=1)] | None = None  # the number of trials
    minutes: Positive | None = None
    steps: Annotated[int, msgspec.Meta(ge=0)] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    batch_size: Annotated[int, msgspec.Meta(ge=2)] | None = None
    learning_rate: Positive | None = None
    optimiser: Optimiser = "adamw"
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0
    crop_px: Annotated[int, msgspec.Meta(ge=64, multiple_of=32)] | None = None
    augmentation: Literal["wide", "narrow"] | None = None  # how strongly
    augment: tuple[Augmentation, ...] = ("position", "colour")
    class_weights: dict[str, Positive] = {}  # how much more often a photo with this class is shown
    lesion_threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    sure_accuracy: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None  # of a classifier's answers but `unsure`
    val_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2  # kept back when there is no `val`
    check_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1  # of the rest, to choose the best checkpoint by
    mm_per_px: Positive | None = None  # the photos' ground resolution
    checkpoint_seconds: Positive = 60


def read_settings(path: Path | None, overrides: Settings) -> Settings:
    """Values in `overrides` that are not None take the place of the file's."""
    try:
        stated = msgspec.yaml.decode(path.read_bytes(), type=Settings | None) if path else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except msgspec.DecodeError as error:
        raise InputError(f"Faulty training settings: {error}.") from error
    return (stated or {}) | msgspec.to_builtins({key: value for key, value in overrides.items() if value is not None})  # type: ignore[no-any-return]


def config_of(*layers: Settings) -> Config:
    """Each layer takes the place of those before it, key by key, within `design` too. A null leaves a key unsaid."""
    try:
        return msgspec.convert(reduce(_overlaid, layers), Config, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"Faulty training settings: {error}.") from error


def unless_stated(defaults: Settings, stated: Settings) -> Settings:
    return {key: value for key, value in defaults.items() if stated.get(key) is None}


def _overlaid(under: Settings, over: Settings) -> Settings:
    merged = dict(under)
    for key, value in over.items():
        if value is msgspec.UNSET:  # a backend takes out a setting that it does not read
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(under.get(key, {}), dict):
            merged[key] = _overlaid(under.get(key, {}), value)
        elif value is not None or key not in under:
            merged[key] = value
    return merged
