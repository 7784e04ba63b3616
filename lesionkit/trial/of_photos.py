"""The trial's part in `severity --layout`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lesionkit.data.clues import Clues, named_clues
from lesionkit.data.photos import Photo
from lesionkit.report.severity import SeverityResult
from lesionkit.report.tables import Table
from lesionkit.severity.scales import Scale
from lesionkit.trial.analysis import Analysis, TrialResult
from lesionkit.trial.days import DAY_FIRST, refuse_if_no_order
from lesionkit.trial.evidence import Evidence
from lesionkit.trial.layout import read_layout
from lesionkit.trial.matching import folder_days, folder_of, match_photos
from lesionkit.trial.report import log_trial, result_of, write_trial


class PhotoTrial:
    """A faulty layout, control or folder date is refused here, before any photo is measured."""

    def __init__(self, layout: Path, control: str | None, date_order: str | None) -> None:
        refuse_if_no_order(date_order)
        self._layout, self._date_order = read_layout(layout), date_order
        self._control = self._layout.treatment_called(control) if control else None

    def unnamed(self, photos: Sequence[Photo]) -> set[str]:
        """The photos whose names give no plot. Only these are worth a closer look for a small QR code."""
        named = list(map(named_clues, photos))
        folder_days(list(map(folder_of, named)), self._date_order)
        return {name for name, plot in self.plots(named).items() if not plot}

    def plots(self, clues: Sequence[Clues]) -> dict[str, str | None]:
        matches = match_photos(clues, self._layout, self._date_order or DAY_FIRST)
        return {own.photo: match.plot.name if match.plot else None for own, match in zip(clues, matches, strict=True)}

    def analyse(
        self,
        measured: SeverityResult,
        clues: list[Clues],
        run: dict[str, Any],
        folder: Path | None,
        scale: Scale,
        healthy_pct: float,
    ) -> TrialResult:
        """It also adds each photo's plot, treatment and date to the rows of photos and leaves."""
        matches, evidence = match_photos(clues, self._layout, self._date_order), Evidence(runs=[run])
        evidence.add_photos(measured.photos, measured.leaves, clues, matches, folder)
        evidence.settle_days()
        by_photo = {own.photo: match for own, match in zip(clues, matches, strict=True)}
        for row in (*measured.photos, *measured.leaves):
            plot, day = (match := by_photo[str(row["photo"])]).plot, match.day
            row |= {"plot": plot.name if plot else None, "treatment": plot.treatment if plot else None}
            row["date"] = day.text if day else None
        self._analysis = Analysis(evidence, self._layout, self._control, scale, healthy_pct)
        self._result = result_of(self._analysis)
        return self._result

    def write(self, folder: Path, photos_page: str) -> dict[str, Table]:
        return write_trial(folder, self._analysis, self._result, photos_page)

    def announce(self) -> None:
        log_trial(self._result)
