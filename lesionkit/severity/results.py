"""A run's measurements and their review, and the tables and report that follow from them."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict

from lesionkit.data.clues import CLUES_FILE, Clues
from lesionkit.data.photos import Photo
from lesionkit.data.results.edits import Step, last_revision, matched
from lesionkit.data.results.measurements import Measurements
from lesionkit.data.results.outlines import unpacked_regions
from lesionkit.errors import InputError
from lesionkit.parallel import each
from lesionkit.regions import Regions
from lesionkit.report.pictures import Thumbnail
from lesionkit.report.run_record import write_run_record
from lesionkit.report.severity import SeverityResult, tables_of, write_severity_page
from lesionkit.report.tables import Table, write_csv, write_xlsx
from lesionkit.segment.passes import MIN_DECODED_PX
from lesionkit.severity.corrections import corrected, marks
from lesionkit.severity.one_photo import Measured, measured_regions, picture_of
from lesionkit.severity.rows import Row, Tabulator, is_in_mm
from lesionkit.tiles import View
from lesionkit.wording import counted, some_of

if TYPE_CHECKING:
    from lesionkit.trial.of_photos import PhotoTrial

log = logging.getLogger(__name__)

PHOTOS_PAGE = "photos.html"  # where report.html is the trial's


@dataclass(frozen=True)
class TrialPlan:
    """The layout is kept whole, since its file may be gone when the results are reviewed."""

    file_name: str
    layout: bytes
    control: str | None
    date_order: str | None

    def opened(self, path: Path | None = None) -> "PhotoTrial":
        from lesionkit.trial.of_photos import PhotoTrial  # its libraries take a second to import

        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, Path(self.file_name).name)).write_bytes(self.layout)
            return PhotoTrial(path or copy, self.control, self.date_order)


@dataclass
class Run:
    tabulator: Tabulator
    method: dict[str, str]  # for people
    facts: dict[str, Any]  # for run.json
    trial: TrialPlan | None = None
    model_folder: str | None = None
    classifier_folder: str | None = None
    view: View = field(default_factory=View)
    taught_from: str | None = None  # the model that the first round of teaching replaced
    gallery: dict[str, Thumbnail] = field(default_factory=dict)  # of the most doubtful photos, by name


class Results:
    def __init__(
        self, run: Run, measured: list[Measured], trial: "PhotoTrial | None", stored: Measurements | None = None
    ) -> None:
        self.stored = stored
        self.run, self.trial, self.measured = run, trial, {own.clues.photo: own for own in measured}
        self.steps: dict[str, Step] = {}
        self.revision = 0
        self._corrected: dict[str, tuple[int, Measured]] = {}

    @classmethod
    def read(cls, stored: Measurements) -> "Results":
        run_record, records = stored.records()
        run = msgspec.msgpack.decode(run_record, type=Run)
        measured = list(map(msgspec.msgpack.Decoder(Measured).decode, records))
        return cls(run, measured, run.trial.opened() if run.trial else None, stored)

    def take_edits(self, logged: dict[str, Step], digests: dict[str, str]) -> list[str]:
        """Gives the edited photos that this run lacks."""
        self.steps, strays = matched(logged, digests)
        self.revision = last_revision(logged)
        return strays

    def current(self, name: str) -> Measured:
        step = self.steps.get(name)
        if not step or not step.edit:
            return self.measured[name]
        if name not in self._corrected or self._corrected[name][0] != step.revision:
            self._corrected[name] = step.revision, corrected(self.measured[name], step.edit, self.run.tabulator)
        return self._corrected[name][1]

    def has_own_outlines(self, name: str) -> bool:
        return bool((edit := self.steps.get(name, Step()).edit) and edit.outlines)

    def outlines(self, name: str) -> Regions:
        """As a person approved them, or else the model's."""
        if (edit := self.steps.get(name, Step()).edit) and edit.outlines:
            return unpacked_regions(edit.outlines)
        assert self.stored
        return self.stored.outlines(name)

    def redraw(self, folder: Path, photos: list[Photo]) -> None:
        """The overlays, and the pictures for the page."""

        def draw(photo: Photo) -> None:
            with suppress(InputError):  # the photo has gone, and keeps its earlier overlay
                regions = self.outlines(photo.name)
                picture = picture_of(photo.read(MIN_DECODED_PX), regions, measured_regions(regions, photo.size))
                picture.save_overlay(folder, photo.name)
                if photo.name in self.run.gallery:
                    self.run.gallery[photo.name] = picture.thumbnail()

        list(each(draw, photos, "Drawing"))

    def tabulate(self, overlays_in: Path | None) -> SeverityResult:
        result, current = SeverityResult(), list(map(self.current, self.measured))
        is_reviewed = any(step.edit for step in self.steps.values())
        has_mm = self.run.tabulator.px_per_mm or any(own.row["px_per_mm"] for own in current)

        def shown(row: Row) -> Row:
            marked = row | marks(row) if is_reviewed and "review" not in row else row
            return {column: value for column, value in marked.items() if has_mm or not is_in_mm(column)}

        for own in current:
            result.photos.append(shown(own.row))
            result.leaves += map(shown, own.leaves)
            result.packed_lesions.add(own.lesions, own.lesion_count)
        if self.trial:
            scale, healthy_pct = self.run.tabulator.scale, self.run.tabulator.healthy_pct
            result.trial = self.trial.analyse(result, self.clues, self.run.facts, overlays_in, scale, healthy_pct)
        return result

    @property
    def clues(self) -> list[Clues]:
        return [own.clues for own in self.measured.values()]

    def write_tables(self, folder: Path, result: SeverityResult) -> None:
        tabulator = self.run.tabulator
        for name, table in tables_of(result, tabulator).items():
            write_csv(folder / f"{name}.csv", table)
        write_csv(folder / CLUES_FILE, Table(Clues.__struct_fields__, list(map(asdict, self.clues))))
        write_run_record(
            folder,
            "severity",
            photo_count=len(self.measured),
            **self.run.facts,
            scale=tabulator.scale.name,
            healthy_pct=tabulator.healthy_pct,
            px_per_mm=tabulator.px_per_mm,
            lesion_classes=tabulator.lesion_classes,
            scale_classes=msgspec.to_builtins(tabulator.scale),
            review_revision=self.revision,
        )

    def write_report(self, folder: Path, result: SeverityResult) -> None:
        page, method = PHOTOS_PAGE if self.trial else "report.html", self._method(result)
        write_severity_page(folder / page, result, self.run.gallery, self.run.tabulator, method)
        notes = Table(("item", "note"), [{"item": item, "note": note} for item, note in method.items()])
        sheets = tables_of(result, self.run.tabulator) | {"method": notes}
        write_xlsx(folder / "report.xlsx", (self.trial.write(folder, page) if self.trial else {}) | sheets)

    def _method(self, result: SeverityResult) -> dict[str, str]:
        tabulator = self.run.tabulator
        units = (
            "Areas are in pixels of the full-size photo, so they depend on the camera's distance. Severity does not."
        )
        if tabulator.px_per_mm:
            units = f"{tabulator.px_per_mm:.4g} pixels to the millimetre, as given."
        elif card_count := sum(bool(row.get("px_per_mm")) for row in result.photos):
            units = (
                f"Millimetres come from the marker card, with its tilt corrected, in {card_count:,} of "
                f"{len(result.photos):,} photos. They hold only where the leaf lies flat beside the card."
            )
        review = (
            "A person looked at the marked photos, and their outlines or typed percent take the place of the model's. "
            "A typed percent gives no lesion area or count."
        )
        return {
            "Severity": "The share of the leaf's area that lesions cover. A photo with no leaf has no severity, and is "
            "in no average. A photo with several leaves pools their areas.",
            **self.run.method,
            **({"Review": review} if "review" in result.photos[0] else {}),
            "Stage": f"By {tabulator.scale.citation}. A leaf is healthy up to {tabulator.healthy_pct:g}%.",
            "Units": units,
        }


def warn_of_strays(names: list[str]) -> None:
    if names:
        message = "The review of %s is kept but not used, since that picture is not in this run: %s."
        log.warning(message, counted(len(names), "photo"), some_of(names))
