"""Training settings, from a YAML recipe or from their defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lesionkit.errors import InputError
from lesionkit.models.card import Design

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A label file or a ratings table. Paths are relative to the folder that the command runs in."""

    labels: str
    photos: str | None = None
    share: Positive | None = None  # of the crops, against the other files'; by default, its number of photos
    leaf_classes: tuple[str, ...] = ()
    lesion_classes: tuple[str, ...] = ()


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()
    design: Design = Design()
    pretrained: bool = True
    minutes: Positive | None = None
    steps: Annotated[int, msgspec.Meta(gt=0)] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    batch_size: Annotated[int, msgspec.Meta(ge=2)] | None = None
    learning_rate: Positive | None = None
    crop_px: Annotated[int, msgspec.Meta(ge=64, multiple_of=32)] | None = None
    augmentation: Literal["wide", "narrow"] | None = None
    lesion_threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    brown_leaves_are_dead: bool = False
    val_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2  # kept back when there is no `val`
    checkpoint_seconds: Positive = 60


def read_config(path: Path | None, overrides: dict[str, Any]) -> Config:
    """Values in `overrides` that are not None take the place of the file's."""
    try:
        stated = msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any] | None) if path else None
        given = {key: value for key, value in overrides.items() if value is not None}
        return msgspec.convert({**(stated or {}), **msgspec.to_builtins(given)}, Config, strict=False)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except msgspec.DecodeError as error:
        raise InputError(f"Faulty training settings: {error}.") from error
