"""Measuring one photo: its rows in each table, its scale, and its pictures."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lesionkit.card.reading import look_for_card
from lesionkit.classify.classifier import Classifier
from lesionkit.data.clues import Clues, clues_of
from lesionkit.data.photos import Photo
from lesionkit.data.results.outlines import packed_regions
from lesionkit.errors import UnreadablePhotoError
from lesionkit.models.model import Prediction
from lesionkit.regions import Box, Pixels, Regions, Size, Zoom
from lesionkit.report.pictures import Picture, Thumbnail
from lesionkit.roles import LEAF
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import Measurement, measure
from lesionkit.severity.rows import NO_LEAF, OK, UNREADABLE, Row, Tabulator, packed, rounded
from lesionkit.severity.units import Ruler

MAX_SCALE_CONFLICT = 0.03  # between a stated scale and the card's

Homography = list[list[float]]  # a marker card's: from shares of the photo's sides to millimetres


@dataclass
class Measured:
    row: Row
    clues: Clues
    leaves: list[Row] = field(default_factory=list)
    lesions: bytes = packed([])
    lesion_count: int = 0
    to_mm: Homography | None = None
    # These two are stored or shown as they come, and not held for every photo.
    outlines: bytes = b""
    thumbnail: Thumbnail | None = None

    @property
    def size(self) -> Size:
        return Size(self.clues.width or 1, self.clues.height or 1)


def measure_photo(
    see: Callable[[Photo], Prediction],
    classifier: Classifier | None,
    tabulator: Tabulator,
    wanting_codes: set[str],
    photo: Photo,
    folder: Path | None,
) -> Measured:
    row: Row = {"photo": photo.name, "status": UNREADABLE, "leaf_count": None, **tabulator.amounts(Measurement([], []))}
    row |= dict.fromkeys(("px_per_mm", "flags", "doubt_pct", "problem"))
    try:
        seen = see(photo)
        card = look_for_card(photo, seen.pixels, photo.name in wanting_codes)
        if card.pixels is not None and seen.is_by_model:  # a model could take the card for a leaf
            seen = replace(see(replace(photo, hidden=card.pixels)), pixels=seen.pixels)
        regions = counted_classes(seen.decoded, tabulator.lesion_classes)
        measurement = measured_regions(regions, seen.photo_size)
        diseases = classifier.of_leaves(photo, measurement.leaves, regions.size) if classifier else []
    except UnreadablePhotoError as error:
        return Measured(row | {"problem": str(error)}, Clues(photo.name))

    blank = Measured(row, clues_of(photo), to_mm=None if card.to_mm is None else card.to_mm.tolist())
    blank.clues.qr_codes, stated, doubt = "\n".join(card.qr_codes), tabulator.px_per_mm, seen.doubt
    by_card = _card_px_per_mm(seen, blank.to_mm)
    flags = [*doubt.flags, *[Flag.CARD_UNUSABLE] * (card.pixels is not None and not by_card and not stated)]
    flags += [Flag.SCALE_CONFLICT] * bool(stated and by_card and abs(by_card / stated - 1) > MAX_SCALE_CONFLICT)
    row["px_per_mm"], row["flags"] = rounded(stated or by_card), ";".join(flags) or None
    row["doubt_pct"] = None if doubt.severity_pct is None else round(doubt.severity_pct, 2)
    result = tabulated(blank, measurement, tabulator)
    for leaf, disease in zip(result.leaves, diseases, strict=False):
        leaf |= disease
    if folder:
        picture = picture_of(seen.pixels, regions, measurement)
        picture.save_overlay(folder, photo.name)
        result.thumbnail, result.outlines = picture.thumbnail(), packed_regions(regions)
    return result


def counted_classes(regions: Regions, lesion_classes: tuple[str, ...]) -> Regions:
    names = (*[LEAF] * (LEAF in regions.class_names), *lesion_classes)
    return replace(regions, class_names=names, items=tuple(regions.of(names)))


def measured_regions(regions: Regions, photo_size: Size) -> Measurement:
    """For regions whose every class but the leaf is disease."""
    return measure(regions, set(regions.class_names) - {LEAF}, Zoom(regions.size, photo_size))


def tabulated(
    own: Measured, measurement: Measurement, tabulator: Tabulator, left_out: Collection[int] = ()
) -> Measured:
    """With its rows filled in. The leaves with the numbers `left_out` get a row, and no part in any other."""
    name, zoom, counted = own.clues.photo, measurement.zoom, measurement.without(left_out)
    ruler = None if own.to_mm is None else Ruler.from_shares(np.array(own.to_mm), zoom.reduced)
    if tabulator.px_per_mm:  # a stated scale goes before the card's
        ruler = Ruler.even(tabulator.px_per_mm, zoom.full, zoom.reduced)
    row = own.row | tabulator.amounts(counted, None, ruler)
    row["status"], row["leaf_count"] = OK if counted.leaves else NO_LEAF, len(counted.leaves)
    leaves: list[Row] = [
        {"photo": name, "leaf": number, **tabulator.amounts(measurement, number, ruler), "flags": row["flags"]}
        | leaf.box.rescaled(*zoom)._asdict()
        for number, leaf in enumerate(measurement.leaves, 1)
    ]
    kept = (lesion for lesion in measurement.lesions if lesion.leaf not in left_out)
    lesions = [tabulator.lesion(name, number, lesion, zoom, ruler) for number, lesion in enumerate(kept, 1)]
    return replace(own, row=row, leaves=leaves, lesions=packed(lesions), lesion_count=len(lesions))


def picture_of(pixels: Pixels, regions: Regions, measurement: Measurement) -> Picture:
    """It shows only what was counted."""
    return Picture(pixels, replace(regions, items=(*measurement.leaves, *(own.region for own in measurement.lesions))))


def _card_px_per_mm(seen: Prediction, to_mm: Homography | None) -> float | None:
    """At the leaves."""
    if to_mm is None:
        return None
    ruler = Ruler.from_shares(np.array(to_mm), seen.decoded.size)
    box = Box.around([leaf.box for leaf in seen.decoded.of([LEAF])] or [seen.decoded.frame])
    return seen.zoom.factors[0] / math.sqrt(ruler.pixel_mm2(box.x + box.width / 2, box.y + box.height / 2))
