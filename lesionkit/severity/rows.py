"""The rows of photos.csv, leaves.csv and lesions.csv."""

from dataclasses import dataclass, fields

from lesionkit.regions import Region, Zoom
from lesionkit.severity.measure import Lesion, Measurement
from lesionkit.severity.scales import Scale
from lesionkit.severity.shape import Shape, shape_of

Row = dict[str, str | int | float | None]

OK, NO_LEAF, UNREADABLE = "ok", "no_leaf", "unreadable"
LESION_COLUMNS = (
    "photo",
    "leaf",
    "lesion",
    "class",
    "score",
    "x",
    "y",
    "width",
    "height",
    *(f.name for f in fields(Shape)),
)
DECIMALS = 4


def lesion_row(photo_name: str, number: int, leaf: int | None, region: Region, zoom: Zoom) -> Row:
    shape: Row = dict.fromkeys(f.name for f in fields(Shape))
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

    @property
    def amount_columns(self) -> tuple[str, ...]:
        return tuple(self.amounts(Measurement([], [])))

    @property
    def lesion_columns(self) -> tuple[str, ...]:
        return LESION_COLUMNS + (("area_mm2", "length_mm", "breadth_mm", "perimeter_mm") if self.px_per_mm else ())

    def amounts(self, measurement: Measurement, leaf: int | None = None) -> Row:
        amount = measurement.amount(leaf)
        severity_pct = _rounded(amount.severity_pct)  # the stage must fit the figure that is shown
        row: Row = {
            "leaf_area_px": amount.leaf_area_px,
            "lesion_area_px": amount.lesion_area_px,
            "lesion_count": amount.lesion_count,
            "severity_pct": severity_pct,
            "stage": None if severity_pct is None else self.scale.stage(severity_pct, self.healthy_pct),
        }
        if self.px_per_mm:
            row["leaf_area_mm2"] = self._real(amount.leaf_area_px, 2)
            row["lesion_area_mm2"] = self._real(amount.lesion_area_px, 2)
        for name in self.lesion_classes if len(self.lesion_classes) > 1 else ():
            part = measurement.amount(leaf, name)
            row[f"lesion_area_px ({name})"] = part.lesion_area_px
            row[f"lesion_count ({name})"] = part.lesion_count
            row[f"severity_pct ({name})"] = _rounded(part.severity_pct)
        return row

    def lesion(self, photo_name: str, number: int, lesion: Lesion, zoom: Zoom) -> Row:
        row = lesion_row(photo_name, number, lesion.leaf, lesion.region, zoom)
        if self.px_per_mm:
            row["area_mm2"] = self._real(row["area_px"], 2)
            for name in ("length", "breadth", "perimeter"):
                row[f"{name}_mm"] = self._real(row[f"{name}_px"], 1)
        return row

    def _real(self, value_px: str | float | None, power: int) -> float | None:
        return None if value_px is None or not self.px_per_mm else _rounded(float(value_px) / self.px_per_mm**power)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, DECIMALS)
