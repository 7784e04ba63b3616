"""A model's card: what it is, how to run it, what it learned from and how it scored."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lesionkit.architectures import Output, find_architecture
from lesionkit.errors import InputError
from lesionkit.roles import Roles

FORMAT_VERSION = 3  # each only adds to the one before, so all are read alike
CARD_FILE, ONNX_FILE, WEIGHTS_FILE = "card.json", "model.onnx", "weights.safetensors"
MIN_LESION_PCT = 0.005
SHIPPED_FOLDER = Path(__file__).parent / "default"

Channels = Annotated[int, msgspec.Meta(ge=1, le=2048)]
SpanPx = Annotated[int, msgspec.Meta(ge=64, le=16384)]
Positives = Annotated[tuple[Annotated[float, msgspec.Meta(gt=0)], ...], msgspec.Meta(min_length=1)]


class Design(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The network and the scales that it works at. A span is the square root of an area."""

    encoder: Annotated[str, msgspec.Meta(pattern=r"^[\w.]+$")] = "mobilenetv4_conv_small.e2400_r224_in1k"

    # For pixel models.
    decoder_channels: tuple[Channels, Channels, Channels, Channels] = (96, 48, 24, 16)
    overview_span_px: SpanPx = 256  # of the whole photo, when looking for leaves
    leaf_span_px: SpanPx = 340  # of the largest leaf, when looking for lesions

    # For instance models.
    photo_span_px: SpanPx | None = None
    side_limits_px: tuple[int, int] | None = None  # if set, the short and long side to fit, in place of that span
    head_channels: Annotated[int, msgspec.Meta(ge=8, le=2048)] | None = None
    # For each level of the feature pyramid. The last has a stride of 32, and each one before it half the next one's.
    anchor_sizes_px: Annotated[tuple[Positives, ...], msgspec.Meta(min_length=1, max_length=4)] | None = None
    anchor_ratios: Positives | None = None  # height over width
    max_count: Annotated[int, msgspec.Meta(ge=1)] | None = None  # in one photo; reaching it raises a flag

    # For classifiers.
    side_px: Annotated[int, msgspec.Meta(ge=32, le=2048)] | None = None  # of the square that a photo is resized to
    stages: Literal[3, 4, 5] | None = None  # of a dcnn
    guided: bool | None = None  # whether the shipped model shows it where the lesions are


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    architecture: str = "unet"
    backend: str | None = None  # None is the architecture's first
    weights_id: str = ""  # the start of the weights' SHA-256, which results quote
    design: Design
    roles: Roles
    lesion_threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.5  # a pixel's, or an instance's score
    min_lesion_pct: float = MIN_LESION_PCT  # of the largest leaf's area
    min_lesion_score: float = 0  # a pixel model's mean over the lesion
    overview_weight: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0  # the first pass's say on lesions
    redness_logits: float = 0  # added for lesion where the leaf is more red than green
    green_is_healthy: bool = False  # even where the network takes most of a green leaf for lesion
    unfamiliar_above: float | None = None
    counts_validated: bool = True  # ratings say nothing of counts
    # For mosaics, which have no frame or lone leaf to take a scale from.
    photo_scale: Annotated[float, msgspec.Meta(gt=0)] = 1  # the network's pixels to one of a typical training photo
    mm_per_px: Annotated[float, msgspec.Meta(gt=0)] | None = None  # on those photos
    # For classifiers.
    temperature: Annotated[float, msgspec.Meta(gt=0)] = 1  # divides the logits, so that a score is a chance
    unsure_below: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}

    @property
    def output(self) -> Output:
        return find_architecture(self.architecture, self.backend).output

    @property
    def class_names(self) -> tuple[str, ...]:
        """One for each of the network's outputs. The leaf comes first, if there is one."""
        return (*self.roles.leaf, *self.roles.non_leaf)

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


class _Version(msgspec.Struct):
    format: int


def model_folder(model: str | os.PathLike[str] | None) -> Path:
    return SHIPPED_FOLDER if model in (None, "default") else Path(model or "")


def model_name(folder: Path | None) -> str:
    return "default" if folder == SHIPPED_FOLDER else folder.resolve().name if folder else "unsaved"


def read_card(folder: Path) -> Card:
    try:
        text = (folder / CARD_FILE).read_bytes()
        if msgspec.json.decode(text, type=_Version).format > FORMAT_VERSION:
            raise InputError(f"The model in {folder} was made by a newer lesionkit. Upgrade lesionkit to use it.")
        return msgspec.json.decode(text, type=Card)
    except OSError as error:
        raise InputError(f"{folder} has no {CARD_FILE}. Give a folder that `lesionkit train` finished.") from error
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / CARD_FILE} is damaged: {error}.") from error
