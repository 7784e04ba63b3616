"""The settings that follow from a survey of the data, and the plan as a recipe that can be edited and run."""

import logging
import math
import textwrap
from collections.abc import Iterable

import msgspec
import numpy as np
import yaml

from lesionkit.architectures import Output
from lesionkit.training.config import Config, Settings
from lesionkit.training.data.survey import Survey

log = logging.getLogger(__name__)

PLAN_FILE = "config.yaml"

SMALL_PERCENTILE, SMALL_LESION_PX = 10, 8  # the working size makes the small lesions this many pixels across
LEAF_SPANS_PX, PHOTO_SPANS_PX = (224, 512), (256, 1536)
MAX_ENLARGEMENT = 1.5
CROPS_PX = (256, 512)
ANCHOR_SIZES_PER_LEVEL = 2
MIN_LARGEST_ANCHOR_PX = 128  # smaller ones would leave gaps on the coarsest level
FINE_LEVEL_BELOW_PX = 16  # lesions this small need a level with a stride of 4, which narrower heads pay for
MIN_MAX_COUNT, COUNT_HEADROOM = 1000, 3
MAX_CLASS_WEIGHT = 4

PIXEL_DESIGN = ("encoder", "decoder_channels", "overview_span_px", "leaf_span_px")
CLASS_DESIGN = ("encoder", "side_px", "stages", "guided")


def derived_settings(survey: Survey, output: Output, stated_span_px: int | None) -> Settings:
    """A stated working size is kept, and the crops and anchors then follow from it."""
    if not any(survey.lesion_counts):
        return {}
    commonest = max(survey.photos_by_class.values())
    weights = {name: min(MAX_CLASS_WEIGHT, math.sqrt(commonest / n)) for name, n in survey.photos_by_class.items()}
    balance = {"class_weights": {name: round(weight, 1) for name, weight in weights.items() if weight > 1.05}}
    if output == "pixels":
        wanted_px = SMALL_LESION_PX / survey.lesion_share(SMALL_PERCENTILE, of_leaf=True)
        limits_px = _widened(LEAF_SPANS_PX, survey.lesion_share(50, of_leaf=True), survey.leaf_span_px(50))
        return balance | {"design": {"leaf_span_px": _rounded(wanted_px, limits_px)}}

    wanted_px = min(SMALL_LESION_PX / survey.lesion_share(SMALL_PERCENTILE), MAX_ENLARGEMENT * survey.photo_span_px(50))
    limits_px = _widened(PHOTO_SPANS_PX, survey.lesion_share(50), survey.photo_span_px(50))
    span_px = stated_span_px or _rounded(wanted_px, limits_px)
    smallest_px, largest_px = (span_px * survey.lesion_share(percentile) for percentile in (5, 98))
    levels, channels = (4, 40) if smallest_px < FINE_LEVEL_BELOW_PX else (3, 64)
    sizes_px = np.geomspace(
        max(4, 0.9 * smallest_px), max(MIN_LARGEST_ANCHOR_PX, 1.1 * largest_px), levels * ANCHOR_SIZES_PER_LEVEL
    )
    elongation = round(float(np.clip(survey.elongation(80), 1.3, 5)), 1)
    design = {
        "photo_span_px": span_px,
        "head_channels": channels,
        "anchor_sizes_px": sizes_px.round().reshape(levels, -1).tolist(),
        "anchor_ratios": [round(1 / elongation, 2), 1, elongation],
        "max_count": max(MIN_MAX_COUNT, COUNT_HEADROOM * max(survey.lesion_counts)),
    }
    crop_px = min(_rounded(1.5 * span_px * survey.lesion_share(90), CROPS_PX), 32 * math.ceil(span_px / 32))
    return balance | {"design": design, "crop_px": crop_px}


def _widened(limits_px: tuple[int, int], typical_share: float, own_span_px: float) -> tuple[float, float]:
    """The usual limits keep a model quick. Where they would lose even the typical lesion, it works in tiles."""
    return limits_px[0], max(limits_px[1], min(SMALL_LESION_PX / typical_share, own_span_px))


def _rounded(value_px: float, limits_px: tuple[float, float]) -> int:
    return 32 * round(float(np.clip(value_px, *limits_px)) / 32)


def announce_plan(data_lines: Iterable[str], config: Config, output: Output) -> None:
    log.info("The data:\n%s", textwrap.indent("\n".join(data_lines), "  "))
    recipe = textwrap.indent(as_recipe(config, output), "  ").rstrip()
    log.info("The plan, which is saved as %s:\n%s", PLAN_FILE, recipe)


def as_recipe(config: Config, output: Output) -> str:
    """YAML, without the settings that are empty or that this kind of model does not read."""
    settings = msgspec.json.decode(msgspec.json.encode(config))
    used = [key for key in settings["design"] if key == "encoder" or (key in PIXEL_DESIGN) == (output == "pixels")]
    settings["design"] = {key: settings["design"][key] for key in (CLASS_DESIGN if output == "classes" else used)}
    return str(yaml.safe_dump(_filled(settings), sort_keys=False, default_flow_style=None, allow_unicode=True))


def _filled(value: object) -> object:
    if isinstance(value, list):
        return list(map(_filled, value))
    if isinstance(value, dict):
        return {key: _filled(inner) for key, inner in value.items() if inner not in (None, [], {})}
    return value
