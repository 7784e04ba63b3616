"""`lesionkit trial`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lesionkit.data.finding import PathLike, one_or_more
from lesionkit.data.output import output_folder
from lesionkit.errors import InputError
from lesionkit.report.run_record import write_run_record
from lesionkit.report.tables import write_xlsx
from lesionkit.severity.scales import DEFAULT_SCALE, HEALTHY_PCT, find_scale, refuse_if_no_percentage, scale_of_run
from lesionkit.trial.analysis import Analysis, TrialResult
from lesionkit.trial.days import refuse_if_no_order
from lesionkit.trial.evidence import Evidence
from lesionkit.trial.layout import read_layout
from lesionkit.trial.report import log_trial, result_of, write_trial

log = logging.getLogger(__name__)


def analyse_trial(
    data: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    layout: PathLike | None = None,
    control: str | None = None,
    scale: PathLike | None = None,
    healthy_pct: float | None = None,
    date_order: str | None = None,
) -> TrialResult:
    """Compare treatments, from folders of results or tables of ratings. With `out`, also write the report there.

    A table that has a `treatment` column is its own layout. Scale and threshold default to those of the results.
    """
    paths = list({Path(path).resolve(): Path(path) for path in one_or_more(data)}.values())
    if not paths or (layout is None and (paths[1:] or paths[0].is_dir())):
        raise InputError("Give results or ratings, and --layout: a table with the columns plot and treatment.")
    refuse_if_no_order(date_order)
    plan, evidence = read_layout(Path(layout or paths[0])), Evidence()
    control = plan.treatment_called(control) if control else None
    for path in paths:
        (evidence.add_results if path.is_dir() else evidence.add_table)(path, plan, date_order)
    evidence.settle_days()
    if not evidence.observations:
        item, reason = evidence.left_out[0]
        raise InputError(f"Nothing could be tied to a plot and a day. {item}: {reason}.")

    first_run = evidence.runs[0] if evidence.runs else {}
    healthy_pct = first_run.get("healthy_pct", HEALTHY_PCT) if healthy_pct is None else healthy_pct
    refuse_if_no_percentage(healthy_pct)
    stages = scale_of_run(first_run) if first_run and not scale else find_scale(scale or DEFAULT_SCALE)
    analysis = Analysis(evidence, plan, control, stages, healthy_pct)
    result = result_of(analysis)
    if out:
        with output_folder(Path(out), "trial", [*paths, Path(layout or paths[0])]) as folder:
            write_xlsx(folder / "report.xlsx", write_trial(folder, analysis, result))
            write_run_record(folder, "trial", control=control, scale=stages.name, healthy_pct=healthy_pct)
    log_trial(result)
    if out:
        log.info("Open %s", Path(out, "report.html"))
    return result
