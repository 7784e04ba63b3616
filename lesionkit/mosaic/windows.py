"""Running a model on one window of a mosaic, at one scale throughout."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from lesionkit.data.labels.masks import values_of
from lesionkit.detect.instances import counted_once
from lesionkit.models.card import Card
from lesionkit.models.model import InstanceModel, Model, load_model
from lesionkit.mosaic.geotiff import BLOCK_PX, NO_DATA, Mosaic
from lesionkit.regions import Box, Mask, Pixels, Region, Regions, Size, union
from lesionkit.roles import LEAF
from lesionkit.segment.extraction import MIN_SHARE_ON_LEAF, find_lesions
from lesionkit.segment.passes import EVEN_ODDS, look_once, network_input
from lesionkit.severity.flags import Flag

CORE_PX, MARGIN_PX = 768, 64  # as the network sees them
MAX_CORE_PX, MAX_SCALE = 2048, 3
MAX_COARSER = 2  # than the photos that a model learned from


@dataclass(frozen=True)
class Window:
    """The part of the mosaic that it answers for, and the part that it sees."""

    core: Box
    seen: Box


@dataclass(frozen=True)
class Sight:
    """All but `lesions` is of the core alone."""

    pixels: Pixels
    valid: Mask
    leaf: Mask | None
    diseased: Mask | None
    values: NDArray[np.uint8]  # for the mask file
    lesions: list[Region] = field(default_factory=list)  # as far as the window sees them, on the whole mosaic
    is_cut_off: bool = False


def resolution_flag(card: Card, mm_per_px: float) -> Flag | None:
    if not card.mm_per_px:
        return Flag.RESOLUTION_UNKNOWN
    return Flag.OUT_OF_RANGE if mm_per_px > MAX_COARSER * card.mm_per_px else None


def scale_for(card: Card, mm_per_px: float) -> float:
    """Out of range, enlarging would only add work."""
    is_matched = card.mm_per_px and not resolution_flag(card, mm_per_px)
    return min(MAX_SCALE, card.photo_scale * (mm_per_px / card.mm_per_px if card.mm_per_px and is_matched else 1))


class Viewer:
    def __init__(self, model: Model, mosaic: Mosaic) -> None:
        self._model, self._mosaic, self.lesion_classes = model, mosaic, model.roles.require_lesion()
        self.scale = scale_for(model.card, mosaic.mm_per_px)
        # The shipped model lends leaves and outlines only where it can see them.
        lender = None if model.card.roles.leaf else load_model()
        self._lender = lender if lender and not resolution_flag(lender.card, mosaic.mm_per_px) else None
        self.knows_leaves = bool(model.card.roles.leaf or self._lender)
        self.knows_areas = model.card.output != "boxes"
        self.finds_instances = model.card.output != "pixels"

    def windows(self) -> list[Window]:
        """Row by row."""
        frame, scale = self._mosaic.frame, self.scale
        finest = max(scale, scale_for(self._lender.card, self._mosaic.mm_per_px) if self._lender else 0)
        step = min(MAX_CORE_PX, BLOCK_PX * max(1, math.floor(CORE_PX / finest / BLOCK_PX)))
        margin = min(step // 4, round(MARGIN_PX / scale))
        cores = (Box(x, y, step, step) for y in range(0, frame.height, step) for x in range(0, frame.width, step))
        return [Window(core.overlap(frame), core.grown(margin).overlap(frame)) for core in cores]

    def see(self, window: Window) -> Sight | None:
        """None where the core has no data."""
        (pixels, valid), core = self._mosaic.read(window.seen), window.core.within(window.seen)
        if not valid[core.slices].any():
            return None
        leaf, found, is_cut_off = self._find(pixels)
        lesions = [
            own for region in found if region.class_name in self.lesion_classes and (own := _valid(region, valid))
        ]
        if leaf is not None:
            lesions = [own for own in lesions if _share_on(own, leaf) >= MIN_SHARE_ON_LEAF]
        outlined = [own.moved(-core.x, -core.y) for own in lesions if own.mask is not None]
        frame, valid = Box(0, 0, *core.size), valid[core.slices]
        diseased = union(outlined, frame) if self.knows_areas else None
        if leaf is not None:  # dead tissue is still leaf
            leaf = leaf[core.slices] & valid if diseased is None else leaf[core.slices] & valid | diseased
        planes = [
            Region(name, frame, union([r for r in outlined if r.class_name == name], frame))
            for name in self.lesion_classes
        ]
        planes += [] if leaf is None else [Region(LEAF, frame, leaf)]
        values = values_of(Regions(core.size, (LEAF, *self.lesion_classes), tuple(planes)))
        values[~valid] = NO_DATA
        placed = [own.moved(*window.seen[:2]) for own in lesions]
        return Sight(pixels[core.slices], valid, leaf, diseased, values, placed, is_cut_off)

    def _find(self, pixels: Pixels) -> tuple[Mask | None, list[Region], bool]:
        model, card, look, is_cut_off = self._model, self._model.card, None, False
        if isinstance(model, InstanceModel):
            candidates, is_cut_off = model.candidates_in(network_input(pixels, self.scale), Size.of(pixels))
            found = counted_once(candidates, card.lesion_threshold)
        else:
            look = look_once(pixels, model.network, card, self.scale)
            found = find_lesions(look, card, (card.design.leaf_span_px / self.scale) ** 2)
        if lender := self._lender:
            look = look_once(pixels, lender.network, lender.card, scale_for(lender.card, self._mosaic.mm_per_px))
        return look.evidence[LEAF] > int(EVEN_ODDS) if look and self.knows_leaves else None, found, is_cut_off


def _valid(region: Region, valid: Mask) -> Region | None:
    inside = valid[region.box.slices]
    if region.mask is None:
        return region if inside.mean() > 0.5 else None
    clipped = replace(region, mask=region.mask & inside)
    return clipped if clipped.area_px else None


def _share_on(region: Region, leaf: Mask) -> float:
    under = leaf[region.box.slices]
    return float((under if region.mask is None else under[region.mask]).mean())
