"""Measuring one photo: its rows in each table, its scale, and its pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lesionkit.card.reading import Sighting, look_for_card
from lesionkit.data.clues import Clues, clues_of
from lesionkit.data.photos import Photo
from lesionkit.errors import UnreadablePhotoError
from lesionkit.models.model import Prediction
from lesionkit.regions import Box
from lesionkit.report.pictures import Picture, Thumbnail
from lesionkit.roles import LEAF
from lesionkit.severity.flags import Flag
from lesionkit.severity.measure import Measurement, measure
from lesionkit.severity.rows import NO_LEAF, OK, UNREADABLE, Row, Tabulator, packed, rounded
from lesionkit.severity.units import Ruler

MAX_SCALE_CONFLICT = 0.03  # between a stated scale and the card's


@dataclass
class Measured:
    row: Row
    leaves: list[Row]
    lesions: bytes  # packed
    lesion_count: int
    clues: Clues
    thumbnail: Thumbnail | None = None


def measure_photo(
    see: Callable[[Photo], Prediction], tabulator: Tabulator, wanting_codes: set[str], photo: Photo, folder: Path | None
) -> Measured:
    row: Row = {"photo": photo.name, "status": UNREADABLE, "leaf_count": None, **tabulator.amounts(Measurement([], []))}
    row |= dict.fromkeys(("px_per_mm", "flags", "doubt_pct", "problem"))
    try:
        seen = see(photo)
        card = look_for_card(photo, seen.pixels, photo.name in wanting_codes)
        if card.pixels is not None and seen.is_by_model:  # a model could take the card for a leaf
            seen = replace(see(replace(photo, hidden=card.pixels)), pixels=seen.pixels)
    except UnreadablePhotoError as error:
        return Measured(row | {"problem": str(error)}, [], packed([]), 0, Clues(photo.name))

    ruler, row["px_per_mm"], scale_flags = _scale(seen, card, tabulator.px_per_mm)
    measurement, doubt = measure(seen.decoded, tabulator.lesion_classes, seen.zoom), seen.doubt
    row |= tabulator.amounts(measurement, None, ruler)
    row["status"], row["leaf_count"] = OK if measurement.leaves else NO_LEAF, len(measurement.leaves)
    row["flags"] = ";".join((*doubt.flags, *scale_flags)) or None
    row["doubt_pct"] = None if doubt.severity_pct is None else round(doubt.severity_pct, 2)
    leaves: list[Row] = [
        {"photo": photo.name, "leaf": number, **tabulator.amounts(measurement, number, ruler), "flags": row["flags"]}
        | leaf.box.rescaled(*seen.zoom)._asdict()
        for number, leaf in enumerate(measurement.leaves, 1)
    ]
    lesions = [tabulator.lesion(photo.name, n, own, seen.zoom, ruler) for n, own in enumerate(measurement.lesions, 1)]
    result = Measured(row, leaves, packed(lesions), len(lesions), clues_of(photo))
    result.clues.qr_codes = "\n".join(card.qr_codes)
    if folder:
        shown = (*measurement.leaves, *(lesion.region for lesion in measurement.lesions))  # only what was counted
        picture = Picture(
            seen.pixels, replace(seen.decoded, class_names=(LEAF, *tabulator.lesion_classes), items=shown)
        )
        picture.save_overlay(folder, photo.name)
        result.thumbnail = picture.thumbnail()
    return result


def _scale(seen: Prediction, card: Sighting, stated: float | None) -> tuple[Ruler | None, float | None, list[Flag]]:
    """The ruler, and its pixels to the millimetre at the leaves. A stated scale goes before the card's."""
    size, ruler, px_per_mm = seen.decoded.size, None, None
    if card.to_mm is not None:
        ruler = Ruler.from_shares(card.to_mm, size)
        box = Box.around([leaf.box for leaf in seen.decoded.of([LEAF])] or [seen.decoded.frame])
        px_per_mm = seen.zoom.factors[0] / math.sqrt(ruler.pixel_mm2(box.x + box.width / 2, box.y + box.height / 2))
    if stated:
        conflicts = bool(px_per_mm and abs(px_per_mm / stated - 1) > MAX_SCALE_CONFLICT)
        return Ruler.even(stated, seen.photo_size, size), rounded(stated), [Flag.SCALE_CONFLICT] * conflicts
    return ruler, rounded(px_per_mm), [Flag.CARD_UNUSABLE] * (card.pixels is not None and not ruler)
