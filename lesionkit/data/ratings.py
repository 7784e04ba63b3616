"""Tables that give each photo a severity."""

import logging
from dataclasses import dataclass
from pathlib import Path

from lesionkit.data import tables
from lesionkit.data.finding import PhotoLocator
from lesionkit.data.labels.yolo import holds_yolo_labels
from lesionkit.data.photos import Photo
from lesionkit.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RatedCase:
    photo: Photo
    severity_pct: float
    plot: str | None = None
    split: None = None  # a table has none


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*tables.SUFFIXES, *tables.OTHER_SPREADSHEETS) and not holds_yolo_labels(path)


def read_ratings(path: Path, photo_folder: Path | None) -> list[RatedCase]:
    names, values = [], []
    for line, row in tables.read_table(path, ("photo", "severity_pct"), optional=("plot",)).items():
        rating = tables.percentage(row["severity_pct"], f"Line {line} of {path}")
        if rating is None or not row["photo"]:
            log.warning("Line %d of %s lacks a photo or a rating, and is left out.", line, path)
            continue
        names.append(row["photo"])
        values.append((rating, row.get("plot") or None))
    if not values:
        raise InputError(f"{path} has no rated photos.")
    photos = PhotoLocator(path, photo_folder).locate_all(names)
    return [RatedCase(photo, *own) for photo, own in zip(photos, values, strict=True)]
