"""The rows of photos.csv, leaves.csv and lesions.csv."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields

import msgspec

from lesionkit.regions import Region, Zoom
from lesionkit.severity.measure import Lesion, Measurement
from lesionkit.severity.scales import Scale
from lesionkit.severity.shape import Shape, shape_of
from lesionkit.severity.units import Ruler

Row = dict[str, str | int | float | None]

OK, NO_LEAF, UNREADABLE = "ok", "no_leaf", "unreadable"
SHAPE_COLUMNS = tuple(field.name for field in fields(Shape))
LESION_COLUMNS = ("photo", "leaf", "lesion", "class", "score", "x", "y", "width", "height", *SHAPE_COLUMNS)
LESION_MM_COLUMNS = ("area_mm2", "length_mm", "breadth_mm", "perimeter_mm")
DECIMALS = 4


def lesion_row(photo_name: str, number: int, leaf: int | None, region: Region, zoom: Zoom) -> Row:
    shape: Row = dict.fromkeys(SHAPE_COLUMNS)
    if region.is_outlined:
        shape |= {name: round(value, 2) for name, value in vars(shape_of(region, zoom)).items()}
    score = None if region.score is None else round(region.score, DECIMALS)
    return {
        "photo": photo_name,
        "leaf": leaf,
        "lesion": number,
        "class": region.class_name,
        "score": score,
        **region.box.rescaled(*zoom)._asdict(),
        **shape,
    }


@dataclass(frozen=True)
class Tabulator:
    lesion_classes: tuple[str, ...]
    scale: Scale
    healthy_pct: float
    px_per_mm: float | None

    def amounts(self, measurement: Measurement, leaf: int | None = None, ruler: Ruler | None = None) -> Row:
        amount = measurement.amount(leaf)
        severity_pct = rounded(amount.severity_pct)  # the stage must fit the figure that is shown
        row: Row = {
            "leaf_area_px": amount.leaf_area_px,
            "lesion_area_px": amount.lesion_area_px,
            "lesion_count": amount.lesion_count,
            "severity_pct": severity_pct,
            "stage": None if severity_pct is None else self.scale.stage(severity_pct, self.healthy_pct),
        }
        leaves, parts, _ = measurement.parts(leaf) if ruler else ([], [], 0)
        for name, regions in (("leaf", leaves), ("lesion", parts)):
            is_known = row[f"{name}_area_px"] is not None
            row[f"{name}_area_mm2"] = rounded(ruler.area_mm2(regions)) if ruler and is_known else None
        for name in self.lesion_classes if len(self.lesion_classes) > 1 else ():
            part = measurement.amount(leaf, name)
            row[f"lesion_area_px ({name})"] = part.lesion_area_px
            row[f"lesion_count ({name})"] = part.lesion_count
            row[f"severity_pct ({name})"] = rounded(part.severity_pct)
        return row

    def lesion(self, photo_name: str, number: int, lesion: Lesion, zoom: Zoom, ruler: Ruler | None) -> Row:
        region = lesion.region
        real = (ruler.area_mm2([region]), *ruler.lengths_mm(region)) if ruler and region.is_outlined else [None] * 4
        row = lesion_row(photo_name, number, lesion.leaf, region, zoom)
        return row | dict(zip(LESION_MM_COLUMNS, map(rounded, real), strict=True))


def is_in_mm(column: str) -> bool:
    return column.endswith(("_mm", "_mm2"))


def rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), DECIMALS)


def packed(rows: list[Row]) -> bytes:
    """A twentieth of the memory that the dicts take."""
    return zlib.compress(msgspec.msgpack.encode(rows), 1)


class PackedRows:
    """The lesions of thousands of photos, which would otherwise fill the memory."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._count = 0

    def add(self, part: bytes, count: int) -> None:
        self._parts.append(part)
        self._count += count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        for part in self._parts:
            yield from msgspec.msgpack.decode(zlib.decompress(part))
