"""Signs that a pixel model's answer for a photo may be wrong."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from lesionkit.geometry import resize
from lesionkit.models.card import Card
from lesionkit.regions import Box, Region, Size, union
from lesionkit.segment.colour import MIN_PLANT_COLOURED_SHARE, colours_of
from lesionkit.segment.passes import EVEN_ODDS, STEPS_PER_LOGIT, Look, level
from lesionkit.severity.flags import Flag

MIN_LEAF_SPAN_PX = 100
MIN_SHARPNESS = 0.12
DARK_BELOW, BRIGHT_ABOVE = 45, 245  # the leaf's median of its brightest channel
SURE_OF_LEAF = 0.97
MAX_LEAF_DOUBT = 0.25  # as a share of its area
MAX_LESION_DOUBT_PCT, MAX_LESION_DOUBT_SHARE = 3.0, 0.35
MAX_UNCOUNTED_PCT = 8  # of the leaf: discoloured, yet not lesion
MARGIN = STEPS_PER_LOGIT  # evidence this near the threshold could have gone either way


@dataclass(frozen=True)
class Doubt:
    flags: tuple[Flag, ...] = ()
    severity_pct: float | None = None  # how far severity would move if the close calls went the other way


def assess(look: Look, leaf_look: Look, card: Card, leaves: list[Region], photo_size: Size) -> Doubt:
    """`leaf_look` is the look that gave the leaves: the same one, unless the model borrows them."""
    if not leaves:
        return Doubt()
    size = Size.of(look.pixels)
    box = Box.around(leaf.box for leaf in leaves)
    on_leaf = union(leaves, box)
    leaf_px = np.count_nonzero(on_leaf)

    threshold = level(card.lesion_threshold)
    evidence = np.maximum.reduce(
        [look.evidence[name][box.slices] for name in card.roles.lesion or card.class_names[-1:]]
    )
    most, severity, least = (
        100 * np.count_nonzero((evidence > int(threshold + shift)) & on_leaf) / leaf_px
        for shift in (-MARGIN, 0, MARGIN)
    )
    lesion_doubt_pct = (most - least) / 2
    leaf_doubt = _leaf_doubt(leaf_look)

    largest = max(leaves, key=lambda leaf: leaf.area_px)
    sharpness, brightness = _quality(look, largest)
    colours = colours_of(largest, look.pixels)
    hardly_green = colours.green < 0.1
    might_be_no_plant = colours.plant < MIN_PLANT_COLOURED_SHARE or (
        hardly_green and (largest.score or 0) < SURE_OF_LEAF
    )
    # A dead leaf, a red variety and a healthy leaf under a warm lamp look alike, and raters differ on yellowing.
    uncounted_pct = max(0, 100 * colours.discoloured - severity)
    raised = {
        Flag.BLURRED: sharpness < MIN_SHARPNESS,
        Flag.TOO_DARK: brightness < DARK_BELOW,
        Flag.TOO_BRIGHT: brightness > BRIGHT_ABOVE,
        Flag.LEAF_TOO_SMALL: largest.area_px * photo_size.area_px / size.area_px < MIN_LEAF_SPAN_PX**2,
        Flag.LEAF_UNSURE: leaf_doubt > MAX_LEAF_DOUBT or might_be_no_plant,
        Flag.LESIONS_UNSURE: hardly_green
        or uncounted_pct > MAX_UNCOUNTED_PCT
        or lesion_doubt_pct > max(MAX_LESION_DOUBT_PCT, MAX_LESION_DOUBT_SHARE * min(severity, 20)),
        Flag.UNLIKE_TRAINING: look.unfamiliarity > (card.unfamiliar_above or math.inf),
    }
    doubt_pct = lesion_doubt_pct + severity * min(1, leaf_doubt) / 2
    return Doubt(tuple(flag for flag, is_raised in raised.items() if is_raised), float(doubt_pct))


def _leaf_doubt(look: Look) -> float:
    """The area that is nearly leaf, barely leaf, or leaf in one pass only, as a share of the leaf."""
    assert look.overview_leaf is not None
    first = look.overview_leaf
    final = resize(next(iter(look.evidence.values())), Size.of(first))
    unsure = (np.abs(final - EVEN_ODDS) < MARGIN) | ((first > EVEN_ODDS) != (final > EVEN_ODDS))
    return int(np.count_nonzero(unsure)) / max(1, int(np.count_nonzero(final > EVEN_ODDS)))


def _quality(look: Look, leaf: Region) -> tuple[float, float]:
    """Sharpness and brightness, with the leaf at one fixed size.

    Sharpness is the share of the strongest edges' slope that a slight blur takes away, so it ignores contrast.
    """
    size = leaf.box.size.times(min(1, 200 / math.sqrt(leaf.area_px)))
    red, green, blue = cv2.split(resize(look.pixels[leaf.box.slices], size))
    inside = cv2.resize(leaf.pixels.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(bool)
    grey = green.astype(np.float32)
    sharp, soft = (
        float(np.mean(cv2.magnitude(cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1)) ** 2))
        for plane in (grey, cv2.blur(grey, (3, 3)))
    )
    return 1 - math.sqrt(soft / (sharp + 1e-6)), float(np.median(cv2.max(cv2.max(red, green), blue)[inside]))
