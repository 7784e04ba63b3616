"""Running a pixel model: once over the whole photo to find the leaves, then over each leaf at a scale set by the leaf.

Both scales follow from areas within the photo, so the answer does not depend on the camera's megapixels.
"""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionkit.data.photos import Photo
from lesionkit.geometry import connected_regions, resize
from lesionkit.models.card import Card, Design
from lesionkit.regions import Box, Mask, Pixels, Size
from lesionkit.segment.blending import Network, blended
from lesionkit.segment.colour import discolouring, green_taken_for_lesion
from lesionkit.tiles import View

# A logit packed into a byte, since these maps are as large as the decoded photo.
Evidence = NDArray[np.uint8]
STEPS_PER_LOGIT = 16
EVEN_ODDS = 127.5

ASSUMED_LEAF_SHARE = 0.45  # of the photo, where leaves are not known
MIN_LEAF_SHARE_OF_PHOTO = 0.001
MIN_LEAF_SHARE_OF_LARGEST = 0.04
MAX_WINDOW_SPANS = 2.5  # bounds the work on a thin leaf that lies across the photo
MAX_CLOSE_LEAF_LOGIT = 4
HEALTHY_LOGIT = -4
MIN_INPUT_SIDE_PX = 192
MIN_DECODED_PX, MAX_DECODED_PX = 600_000, 8_000_000


@dataclass(frozen=True)
class Look:
    """What the network saw in a photo. The maps are of the size of `pixels`."""

    pixels: Pixels
    evidence: dict[str, Evidence]
    overview_leaf: Evidence | None  # the first pass's opinion, at its own size
    unfamiliarity: float
    zoom: float = 1  # how much closer than its working scale the model looked


def level(probability: float) -> float:
    """The evidence that stands for this probability."""
    return EVEN_ODDS + STEPS_PER_LOGIT * math.log(probability / (1 - probability))


def overview_scale(size: Size, design: Design) -> float:
    return design.overview_span_px / math.sqrt(size.area_px)


def leaf_scale(size: Size, largest_leaf_px: float | None, design: Design) -> float:
    return design.leaf_span_px / math.sqrt(largest_leaf_px or ASSUMED_LEAF_SHARE * size.area_px)


def network_input(pixels: Pixels, scale: float) -> Pixels:
    size = Size(*(32 * max(1, round(side * scale / 32)) for side in Size.of(pixels)))
    return pixels if size == Size.of(pixels) else resize(pixels, size)


def look(photo: Photo, network: Network, card: Card, view: View) -> Look:
    run, design = partial(_run, partial(blended, network, view), card), card.design
    pixels = photo.read(MIN_DECODED_PX)
    overview, unfamiliarity = run(pixels, overview_scale(Size.of(pixels), design))
    coarse = Size.of(overview[0])
    boxes, largest_px = [Box(0, 0, *coarse)], ASSUMED_LEAF_SHARE * coarse.area_px
    if card.roles.leaf:
        boxes, largest_px = _leaf_boxes(overview[0] > 0)

    zoom = 1.0
    if boxes:
        needed_px = design.leaf_span_px**2 * coarse.area_px / largest_px
        zoom = view.zoom_at(math.sqrt(needed_px / photo.size.area_px))
        needed_px = zoom**2 * min(needed_px, max(MAX_DECODED_PX, (2 * design.leaf_span_px) ** 2))
        if needed_px > Size.of(pixels).area_px and photo.size != Size.of(pixels):
            pixels = photo.read(needed_px)
    size = Size.of(pixels)

    maps = _evidence(overview, size)
    for box in _merged(boxes):
        window = box.rescaled(coarse, size)
        scale = leaf_scale(size, largest_px * size.area_px / coarse.area_px, design)
        area_limit_px = len(boxes) * (MAX_WINDOW_SPANS * design.leaf_span_px) ** 2
        scale = min(scale, math.sqrt(area_limit_px / window.size.area_px))
        logits, _ = run(pixels[window.slices], scale)
        weights = [0.0] * len(maps)
        if card.roles.leaf:
            # The overview knows better which leaf is the subject, and the close look where its edge runs.
            logits[0] = logits[0].clip(-MAX_CLOSE_LEAF_LOGIT, MAX_CLOSE_LEAF_LOGIT)
            weights = [0.5] + [card.overview_weight] * len(card.roles.non_leaf)
        for whole, closer, weight in zip(maps, _evidence(logits, window.size), weights, strict=True):
            whole[window.slices] = cv2.addWeighted(closer, 1 - weight, whole[window.slices], weight, 0)
        if zoom > 1:  # this only adds, since from so close the network may not know a large lesion
            lesions = slice(len(card.roles.leaf), None)
            closest = _evidence(run(pixels[window.slices], scale * zoom)[0][lesions], window.size)
            for whole, own in zip(maps[lesions], closest, strict=True):
                np.maximum(whole[window.slices], own, out=whole[window.slices])
    evidence = dict(zip(card.class_names, maps, strict=True))
    overview_leaf = _evidence(overview[:1], coarse)[0] if card.roles.leaf else None
    return Look(pixels, evidence, overview_leaf, unfamiliarity, zoom)


def look_once(pixels: Pixels, network: Network, card: Card, scale: float) -> Look:
    """In one pass, for pixels whose scale is known beforehand."""
    logits, unfamiliarity = _run(network, card, pixels, scale)
    evidence = dict(zip(card.class_names, _evidence(logits, Size.of(pixels)), strict=True))
    return Look(pixels, evidence, None, unfamiliarity)


def _leaf_boxes(on_leaf: Mask) -> tuple[list[Box], float]:
    """A box with a margin round each leaf, and the largest leaf's area."""
    leaves = connected_regions("leaf", on_leaf, MIN_LEAF_SHARE_OF_PHOTO * on_leaf.size)
    largest_px = max((leaf.area_px for leaf in leaves), default=0)
    margin, frame = 2 + round(0.05 * math.sqrt(largest_px)), Box(0, 0, *Size.of(on_leaf))
    large = (leaf for leaf in leaves if leaf.area_px >= MIN_LEAF_SHARE_OF_LARGEST * largest_px)
    return [leaf.box.grown(margin).overlap(frame) for leaf in large], largest_px


def widened(pixels: Pixels) -> Pixels:
    """A narrow strip is mirrored outwards, as it was in training. On its own, a grass blade can pass for no leaf."""
    down, across = (max(0, MIN_INPUT_SIDE_PX - side) // 2 for side in pixels.shape[:2])
    return np.pad(pixels, ((down, down), (across, across), (0, 0)), "symmetric") if down or across else pixels


def _run(network: Network, card: Card, pixels: Pixels, scale: float) -> tuple[NDArray[np.float32], float]:
    scaled = network_input(pixels, scale)
    logits, unfamiliarity = network(widened(scaled))
    size, whole = Size.of(scaled).times(0.5), Size.of(logits[0])
    logits = logits[:, *Box((whole.width - size.width) // 2, (whole.height - size.height) // 2, *size).slices]
    small, on_leaf = resize(scaled, size), logits[0] > 0
    if card.redness_logits:  # labels often leave yellowed tissue out, so the network is shy of it
        logits[1:] += card.redness_logits * discolouring(small, on_leaf)
    if card.green_is_healthy:
        logits[1:, green_taken_for_lesion(small, on_leaf, logits[1:].max(axis=0) > -1)] = HEALTHY_LOGIT
    return logits, unfamiliarity


def _evidence(logits: NDArray[np.float32], size: Size) -> list[Evidence]:
    packed = (logits * STEPS_PER_LOGIT + (EVEN_ODDS + 0.5)).clip(0, 255).astype(np.uint8)
    return [resize(plane, size) for plane in packed]


def _merged(boxes: list[Box]) -> list[Box]:
    """Join boxes that overlap, so that no seam runs through a leaf."""
    apart: list[Box] = []
    for box in boxes:
        while touching := [other for other in apart if other.overlap(box).size.area_px]:
            apart = [other for other in apart if other not in touching]
            box = Box.around([box, *touching])
        apart.append(box)
    return apart
