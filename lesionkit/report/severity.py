"""The severity report: a page, a workbook and three CSV files."""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from lesionkit.regions import Box
from lesionkit.report.pages import axis_ticks, write_page
from lesionkit.report.pictures import Thumbnail, class_colours
from lesionkit.report.tables import Table, write_csv
from lesionkit.severity.flags import ADVICE
from lesionkit.severity.measure import Measurement
from lesionkit.severity.rows import (
    LESION_COLUMNS,
    LESION_MM_COLUMNS,
    NO_LEAF,
    OK,
    UNREADABLE,
    PackedRows,
    Row,
    Tabulator,
)
from lesionkit.wording import counted

if TYPE_CHECKING:
    from lesionkit.trial.analysis import TrialResult

MAX_GALLERY = 200  # keeps the page small enough to send by mail


@dataclass
class SeverityResult:
    """The three tables. Each row is a dict with the columns of the CSV file; None is a missing value."""

    photos: list[Row] = field(default_factory=list)
    leaves: list[Row] = field(default_factory=list)
    packed_lesions: PackedRows = field(default_factory=PackedRows, repr=False, compare=False)
    trial: "TrialResult | None" = None  # with a layout

    @cached_property
    def lesions(self) -> list[Row]:
        return [{column: row[column] for column in self.lesion_columns} for row in self.packed_lesions]

    @property
    def lesion_columns(self) -> tuple[str, ...]:
        return LESION_COLUMNS + LESION_MM_COLUMNS * ("px_per_mm" in self.photos[0])

    @property
    def unreadable(self) -> dict[str, str]:
        """Why each photo that could not be read was not."""
        return {str(row["photo"]): str(row["problem"]) for row in self.photos if row["status"] == UNREADABLE}


class Gallery:
    """Keeps the pictures of the most doubtful photos."""

    def __init__(self) -> None:
        self._heap: list[tuple[tuple[bool, float], int, Row, Thumbnail]] = []
        self._count = 0

    def offer(self, row: Row, thumbnail: Thumbnail) -> None:
        self._count += 1
        push = heapq.heappush if len(self._heap) < MAX_GALLERY else heapq.heappushpop
        push(self._heap, (_concern(row), -self._count, row, thumbnail))

    def most_doubtful_first(self) -> list[tuple[Row, Thumbnail]]:
        return [entry[2:] for entry in sorted(self._heap, reverse=True)]


def _concern(row: Row) -> tuple[bool, float]:
    if row["severity_pct"] is None:
        return True, math.inf
    return bool(row["flags"]), float(row["doubt_pct"] or 0)


def summary(result: SeverityResult, healthy_pct: float) -> list[str]:
    """What was found, in a few plain sentences."""
    severities = _severities(result.photos)
    statuses = Counter(row["status"] for row in result.photos)
    sentences = ["No severity could be measured."]
    if severities:
        by_leaf = _severities(result.leaves)
        diseased = sum(severity > healthy_pct for severity in by_leaf)
        sentences = [
            f"Measured {counted(len(by_leaf), 'leaf', 'leaves')} in {counted(len(severities), 'photo')}.",
            f"Lesions cover {fmean(severities):.2f}% of the leaf in the average photo "
            f"(median {median(severities):.2f}%, from {min(severities):.2f} to {max(severities):.2f}%).",
            f"Disease shows on {counted(diseased, 'leaf', 'leaves')} ({diseased / len(by_leaf):.0%}).",
        ]
    notes = [
        (statuses[NO_LEAF], "No leaf, and so no severity: {}."),
        (statuses[OK] - len(severities), "Lesions found but not outlined, so in no average, which may read low: {}."),
        (statuses[UNREADABLE], "Left out as unreadable: {}."),
        (sum(bool(row["flags"]) for row in result.photos), "Counted, but flagged for you to check: {}."),
    ]
    return sentences + [text.format(counted(count, "photo")) for count, text in notes if count]


def write_report(
    folder: Path, page: str, result: SeverityResult, gallery: Gallery, tabulator: Tabulator, method: dict[str, str]
) -> dict[str, Table]:
    """Writes the page and the CSV files, and gives the sheets for the workbook."""
    first = result.photos[0]
    has_mm = "px_per_mm" in first
    amounts = [column for column in tabulator.amounts(Measurement([], [])) if column in first]
    leaf_columns = [*result.leaves[0]] if result.leaves else ("photo", "leaf", *amounts, "flags", *Box._fields)
    tables = {
        "photos": Table(list(first), result.photos),
        "leaves": Table(leaf_columns, result.leaves),
        "lesions": Table(result.lesion_columns, result.packed_lesions),
    }
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)

    stage_counts = Counter(row["stage"] for row in result.leaves)
    raised = {flag for row in result.photos for flag in str(row["flags"] or "").split(";")}
    severities = _severities(result.photos)
    pictures = gallery.most_doubtful_first()
    write_page(
        folder / page,
        "severity.html",
        today=date.today().isoformat(),
        summary=summary(result, tabulator.healthy_pct),
        mean_pct=fmean(severities) if severities else None,
        result=result,
        measured_count=len(_severities(result.leaves)),
        photos=sorted(result.photos, key=_concern, reverse=True),
        histogram=_histogram(_severities(result.leaves)),
        stages=[
            (stage, limits, stage_counts[stage])
            for stage, limits in tabulator.scale.ranges(tabulator.healthy_pct).items()
        ],
        folders=_by_folder(result.photos),
        gallery=pictures,
        anchors={row["photo"]: number for number, (row, _) in enumerate(pictures, 1)},
        colours=class_colours(tabulator.lesion_classes),
        classes=tabulator.lesion_classes if len(tabulator.lesion_classes) > 1 else (),
        area_unit="mm2" if has_mm else "px",
        advice={flag.value: text for flag, text in ADVICE.items() if flag in raised},
        method=method,
    )
    return tables | {"method": Table(("item", "note"), [{"item": item, "note": note} for item, note in method.items()])}


def _severities(rows: list[Row]) -> list[float]:
    return [float(row["severity_pct"]) for row in rows if row["severity_pct"] is not None]


def _histogram(severities: list[float]) -> tuple[list[float], list[int]]:
    """The axis's ticks, and the counts in four bins to a tick."""
    ticks = axis_ticks(max(severities, default=0))
    bin_count = 4 * (len(ticks) - 1)
    counts = Counter(min(int(severity / ticks[-1] * bin_count), bin_count - 1) for severity in severities)
    return ticks, [counts[index] for index in range(bin_count)]


def _by_folder(photos: list[Row]) -> list[tuple[str, int, float, float]]:
    """Each folder's photo count, and its mean and highest severity."""
    groups: dict[str, list[float]] = defaultdict(list)
    for row in photos:
        groups[str(row["photo"]).rpartition("/")[0] or "."] += _severities([row])
    return [(name, len(values), fmean(values), max(values)) for name, values in groups.items() if values]
