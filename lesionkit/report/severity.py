"""The severity report: a page, a workbook and three CSV files."""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from lesionkit.data.results.edits import ACCEPTED, CORRECTED, EXCLUDED, RATED
from lesionkit.regions import Box
from lesionkit.report.pages import axis_ticks, write_page
from lesionkit.report.pictures import Thumbnail, class_colours
from lesionkit.report.tables import Table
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
        push(self._heap, (concern(row), -self._count, row, thumbnail))

    def by_photo(self) -> dict[str, Thumbnail]:
        return {str(row["photo"]): thumbnail for *_, row, thumbnail in self._heap}


def concern(row: Row) -> tuple[bool, float]:
    """The higher, the sooner a person should look at the photo."""
    if row.get("review"):
        return False, -1
    if row["severity_pct"] is None:
        return True, math.inf
    return bool(row["flags"]), float(row["doubt_pct"] or 0)


def summary(result: SeverityResult, healthy_pct: float) -> list[str]:
    """What was found, in a few plain sentences."""
    severities = _severities(result.photos)
    statuses = Counter(row["status"] for row in result.photos)
    verdicts = Counter(row.get("review") for row in result.photos)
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
    if diseases := Counter(row["disease"] for row in _named(result.leaves)):
        tally = ", ".join(f"{name} {count:,}" for name, count in diseases.most_common())
        sentences.append(f"Leaves by the classifier's answer: {tally}.")
    notes = [
        (statuses[NO_LEAF], "No leaf, and so no severity: {}."),
        (statuses[OK] - len(severities), "Lesions found but not outlined, so in no average, which may read low: {}."),
        (statuses[UNREADABLE], "Left out as unreadable: {}."),
        (
            sum(bool(row["flags"]) and not row.get("review") for row in result.photos),
            "Counted, but flagged for you to check: {}.",
        ),
        (verdicts[ACCEPTED], "Accepted in review: {}."),
        (verdicts[CORRECTED] + verdicts[RATED], "Corrected in review: {}."),
        (verdicts[EXCLUDED], "Excluded in review: {}."),
    ]
    return sentences + [text.format(counted(count, "photo")) for count, text in notes if count]


def tables_of(result: SeverityResult, tabulator: Tabulator) -> dict[str, Table]:
    first = result.photos[0]
    amounts = [column for column in tabulator.amounts(Measurement([], [])) if column in first]
    leaf_columns = [*dict.fromkeys(chain(*result.leaves))] or ("photo", "leaf", *amounts, "flags", *Box._fields)
    return {
        "photos": Table(list(first), result.photos),
        "leaves": Table(leaf_columns, result.leaves),
        "lesions": Table(result.lesion_columns, result.packed_lesions),
    }


def write_severity_page(
    path: Path, result: SeverityResult, gallery: dict[str, Thumbnail], tabulator: Tabulator, method: dict[str, str]
) -> None:
    stage_counts = Counter(row["stage"] for row in result.leaves)
    raised = {flag for row in result.photos for flag in str(row["flags"] or "").split(";")}
    severities = _severities(result.photos)
    photos = sorted(result.photos, key=concern, reverse=True)
    pictures = [(row, gallery[str(row["photo"])]) for row in photos if row["photo"] in gallery]
    write_page(
        path,
        "severity.html",
        today=date.today().isoformat(),
        summary=summary(result, tabulator.healthy_pct),
        mean_pct=fmean(severities) if severities else None,
        result=result,
        measured_count=len(_severities(result.leaves)),
        photos=photos,
        to_check_count=sum(bool(row["flags"] or row["status"] != OK) and not row.get("review") for row in photos),
        histogram=_histogram(_severities(result.leaves)),
        stages=[
            (stage, limits, stage_counts[stage])
            for stage, limits in tabulator.scale.ranges(tabulator.healthy_pct).items()
        ],
        folders=_by_folder(result.photos),
        diseases=_diseases(result.leaves),
        gallery=pictures,
        anchors={row["photo"]: number for number, (row, _) in enumerate(pictures, 1)},
        colours=class_colours(tabulator.lesion_classes),
        classes=tabulator.lesion_classes if len(tabulator.lesion_classes) > 1 else (),
        area_unit="mm2" if "px_per_mm" in photos[0] else "px",
        advice={flag.value: text for flag, text in ADVICE.items() if flag in raised},
        method=method,
    )


def _named(leaves: list[Row]) -> list[Row]:
    return [row for row in leaves if row.get("disease") and row.get("review") != EXCLUDED]


def _diseases(leaves: list[Row]) -> dict[str, str]:
    """What the classifier says of each photo's leaves."""
    names: dict[str, set[str]] = defaultdict(set)
    for row in _named(leaves):
        names[str(row["photo"])].add(str(row["disease"]))
    return {photo: ", ".join(sorted(own)) for photo, own in names.items()}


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
