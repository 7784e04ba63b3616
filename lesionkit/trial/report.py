"""The trial's report: a page, and a CSV file and a sheet for each table."""

import logging
from datetime import date
from pathlib import Path

from lesionkit.report.pages import write_page
from lesionkit.report.tables import Table, write_csv
from lesionkit.trial import figures
from lesionkit.trial.analysis import PLOT_MEASURES, Analysis, TrialResult
from lesionkit.trial.prose import answer_of, methods_of

log = logging.getLogger(__name__)

MAX_LOGGED, MAX_LISTED = 10, 300  # of what was left out; left_out.csv has it all
# For a table that has no rows.
COLUMNS = {
    "plots": ("plot", "treatment", "block", "date", "leaf_count", *PLOT_MEASURES, "stage"),
    "left_out": ("item", "reason"),
}


def result_of(analysis: Analysis) -> TrialResult:
    result = analysis.tables()
    result.answer = answer_of(analysis)
    return result


def write_trial(
    folder: Path, analysis: Analysis, result: TrialResult, photos_page: str | None = None
) -> dict[str, Table]:
    """Gives the sheets for the workbook."""
    tables = {}
    for name in ("treatments", "plots", "progress", "curves", "anova", "left_out"):
        if (rows := getattr(result, name)) or name in COLUMNS:
            tables[name] = Table([*rows[0]] if rows else COLUMNS[name], rows)
            write_csv(folder / f"{name}.csv", tables[name])
    methods, has_data = methods_of(analysis), bool(analysis.main)
    measure = "audpc" if analysis.audpc else "severity_pct"
    write_page(
        folder / "report.html",
        "trial.html",
        today=date.today().isoformat(),
        analysis=analysis,
        result=result,
        measure=measure,
        ranked=sorted(result.treatments, key=lambda row: (row[measure] is None, row[measure])),
        curves=figures.curves_of(analysis) if has_data else [],
        field_map=figures.field_map(analysis) if has_data else None,
        examples=figures.examples_of(analysis) if has_data else {},
        diagram=figures.area_diagram(analysis),
        methods=methods,
        max_listed=MAX_LISTED,
        photos_page=photos_page,
    )
    texts = {"answer": [" ".join(result.answer)], "note": result.notes, "methods": [methods]}
    notes = [{"kind": kind, "text": text} for kind, own in texts.items() for text in own]
    return tables | {"notes": Table(("kind", "text"), notes)}  # type: ignore[arg-type]


def log_trial(result: TrialResult) -> None:
    log.info("\n".join(result.answer))
    for note in result.notes:
        log.warning(note)
    for row in result.left_out[:MAX_LOGGED]:
        log.warning("%s: %s.", row["item"], row["reason"])
    if len(result.left_out) > MAX_LOGGED:
        log.warning("left_out.csv lists %d more.", len(result.left_out) - MAX_LOGGED)
