"""What a trial is analysed from: measured leaves or ratings, each tied to its plot and day."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lesionkit.data import tables
from lesionkit.data.clues import CLUES_FILE, Clues, read_clues
from lesionkit.data.results.edits import CORRECTED, EXCLUDED, RATED, EditLog, last_revision
from lesionkit.errors import InputError
from lesionkit.regions import Box
from lesionkit.report.run_record import FORMAT_VERSION
from lesionkit.severity.flags import Flag
from lesionkit.severity.rows import NO_LEAF, Row
from lesionkit.trial.days import UNDATED, Day, days_in_cells
from lesionkit.trial.layout import OTHER_NAMES, Layout, Plot, key_of
from lesionkit.trial.matching import Match, match_photos
from lesionkit.wording import counted

RATING_NAMES = {
    "plot": OTHER_NAMES["plot"],
    "date": ("day", "days", "dai", "dap", "dat", "assessment_date", "datum", "fecha", "data", "time"),
}
LEAF_NUMBERS = ("severity_pct", "lesion_count", *Box._fields)
MODEL_SEVERITY = "model_severity_pct"


@dataclass(frozen=True)
class Observation:
    """A leaf, or a row of ratings."""

    plot: Plot
    day: Day | None
    severity_pct: float
    lesion_count: float | None = None
    name: str = ""
    source: tuple[Path | None, str] = (None, "")  # the table or results, and the photo's folder
    clues: Clues | None = None
    results: Path | None = None  # the folder with its overlay
    box: Box | None = None
    is_flagged: bool = False
    is_corrected: bool = False
    model_severity_pct: float | None = None  # in a run that was reviewed

    @property
    def by_model_pct(self) -> float | None:
        return (
            self.severity_pct if self.model_severity_pct is None and not self.is_corrected else self.model_severity_pct
        )


@dataclass
class Evidence:
    observations: list[Observation] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # what, and why
    notes: list[str] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)  # the run.json of each folder of results

    def add_photos(
        self,
        photos: Sequence[Row],
        leaves: Sequence[Row],
        clues: Sequence[Clues],
        matches: Sequence[Match],
        results: Path | None,
    ) -> None:
        by_photo = defaultdict(list)
        for leaf in leaves:
            by_photo[leaf["photo"]].append(leaf)
        for row, own, match in zip(photos, clues, matches, strict=True):
            measured = [leaf for leaf in by_photo[row["photo"]] if leaf["severity_pct"] is not None]
            if row["status"] == EXCLUDED:
                self.left_out.append((own.photo, f"excluded in review ({row.get('review_reason')})"))
                continue
            for leaf in (leaf for leaf in by_photo[row["photo"]] if leaf.get("review") == EXCLUDED):
                self.left_out.append(
                    (f"{own.photo}, leaf {leaf['leaf']}", f"excluded in review ({leaf['review_reason']})")
                )
            if not measured or not match.plot:
                unmeasured = (
                    "no leaf was found" if row["status"] == NO_LEAF else row.get("problem") or "it has no severity"
                )
                self.left_out.append((own.photo, str(match.problem if measured else unmeasured)))
                continue
            for leaf in measured:
                severity_pct, count, *corner = (
                    None if leaf.get(key) is None else float(leaf[key] or 0) for key in LEAF_NUMBERS
                )
                box = None if None in corner else Box(*(int(value or 0) for value in corner))
                self.observations.append(
                    Observation(
                        match.plot,
                        match.day,
                        severity_pct or 0,
                        count,
                        own.photo,
                        (results, match.folder),
                        own,
                        results,
                        box,
                        bool(row["flags"]) and not leaf.get("review"),
                        leaf.get("review") in (CORRECTED, RATED),
                        None if leaf.get(MODEL_SEVERITY) is None else float(leaf[MODEL_SEVERITY] or 0),
                    )
                )
        if count := sum(match.camera_disagrees for match in matches):
            self.notes.append(
                f"The camera's date differs from the folder's in {counted(count, 'photo')}; the folder's is used."
            )

    def add_results(self, folder: Path, layout: Layout, date_order: str | None) -> None:
        self.runs.append(_run_record(folder))
        photos = [
            *tables.read_table(
                folder / "photos.csv", ("photo", "status"), ("flags", "problem", "review_reason")
            ).values()
        ]
        leaves: list[Row] = []
        if any(row["status"] == "ok" for row in photos):
            for line, row in tables.read_table(
                path := folder / "leaves.csv",
                ("photo", "severity_pct"),
                (*LEAF_NUMBERS[1:], MODEL_SEVERITY, "leaf", "review", "review_reason"),
            ).items():
                numbers = {
                    key: tables.number(row[key], f"Line {line} of {path}", key)
                    for key in (*LEAF_NUMBERS, MODEL_SEVERITY)
                    if key in row
                }
                leaves.append({**row, **numbers})
        known = read_clues(folder / CLUES_FILE) if (folder / CLUES_FILE).exists() else {}
        clues = [known.get(row["photo"]) or Clues(row["photo"]) for row in photos]
        matches = match_photos(clues, layout, date_order)
        if not any(match.day for match in matches):  # the results' own folder may be named after the visit
            [own] = match_photos([Clues("photo", folder.absolute().name)], layout, date_order)
            matches = [replace(match, day=own.day) for match in matches]
        self.add_photos([{"flags": None, **row} for row in photos], leaves, clues, matches, folder)

    def add_table(self, path: Path, layout: Layout, date_order: str | None) -> None:
        optional = "plot", "photo", "date", "lesion_count", "flags"
        rows, flagged = tables.read_table(path, ("severity_pct",), optional, RATING_NAMES), Counter[str]()
        columns = next(iter(rows.values())).keys()
        if not {"plot", "photo"} & columns:
            raise InputError(f"{path} needs a column `plot`, or a column `photo` whose names hold the plot.")
        dates = (row["date"] for row in rows.values() if row.get("date", "").casefold() not in tables.MISSING)
        days = days_in_cells(dates, date_order, str(path))
        by_name = match_photos(
            [Clues(row.get("photo", "")) for row in rows.values() if "plot" not in row], layout, date_order
        )
        for index, (line, row) in enumerate(rows.items()):
            place = f"Line {line} of {path.name}"
            match = by_name[index] if by_name else _match_cell(row["plot"], layout)
            severity_pct = tables.percentage(row["severity_pct"], place)
            if severity_pct is None or not match.plot:
                self.left_out.append((place, match.problem or "it has no rating"))
                continue
            flags = set(row.get("flags", "").split(";")) & set(Flag)
            if Flag.OUT_OF_RANGE in flags:
                self.left_out.append((place, "the mosaic is too coarse for the model that measured it"))
                continue
            flagged.update(flags)
            count = tables.number(row.get("lesion_count", ""), place, "lesion_count")
            day = days.get(row["date"]) if "date" in row else match.day
            self.observations.append(Observation(match.plot, day, severity_pct, count, place, (path, match.folder)))
        if flagged:
            tally = ", ".join(f"{flag} {count:,}" for flag, count in sorted(flagged.items()))
            self.notes.append(f"Rows of {path.name} are flagged as doubtful, yet counted: {tally}.")
        if "date" not in columns and not by_name and len(rows) > len({row["plot"] for row in rows.values()}):
            self.notes.append(f"{path.name} has no column `date`, so a plot's rows are taken as leaves of one visit.")

    def settle_days(self) -> None:
        """With no dates at all, it is one visit. Among dated ones, an observation without a date is left out."""
        days = {own.day for own in self.observations if own.day}
        if len({day.is_date for day in days}) > 1:
            raise InputError("Some ratings have dates and others numbers of days. Give all the same kind.")
        if days:
            self._leave_out(lambda own: None if own.day else "it has no date, and others have")
            return
        sources = defaultdict(set)
        for own in self.observations:
            sources[own.plot].add(own.source)
        # They may be two visits, whose mean would be neither's severity.
        advice = "its plot is in several folders or tables that have no date; give each one, as in 2026-04-23"
        self._leave_out(lambda own: advice if len(sources[own.plot]) > 1 else None)
        self.observations = [replace(own, day=UNDATED) for own in self.observations]

    def _leave_out(self, reason_for: Callable[[Observation], str | None]) -> None:
        self.left_out += dict.fromkeys((own.name, why) for own in self.observations if (why := reason_for(own)))
        self.observations = [own for own in self.observations if not reason_for(own)]


def _match_cell(text: str, layout: Layout) -> Match:
    plot = layout.by_key.get(key_of(text))
    return Match(plot, None, None if plot else f"the layout has no plot '{text}'")


def _run_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        record = None
    if not isinstance(record, Mapping) or record.get("command") != "severity":
        raise InputError(f"{folder} holds no results of `lesionkit severity`. For photos, run that with --layout.")
    if record.get("format") not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"The results in {folder} are from a newer lesionkit. Upgrade lesionkit to use them.")
    if record.get("review_revision", 0) != last_revision(EditLog(folder).latest()):
        raise InputError(f"The tables in {folder} lack the last edits. Run `lesionkit review` on it, then stop that.")
    return dict(record)
