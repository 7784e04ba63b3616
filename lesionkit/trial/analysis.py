"""A whole trial's tables, and what a reader must know about them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from lesionkit.severity.rows import Row, rounded
from lesionkit.severity.scales import Scale
from lesionkit.trial.comparison import Anova, Comparison, Estimate
from lesionkit.trial.days import Day
from lesionkit.trial.evidence import Evidence
from lesionkit.trial.layout import Layout, Plot
from lesionkit.trial.plots import PlotVisit, analysed_days, audpc, audps, curve_of, summarise, visits_of
from lesionkit.wording import counted, some_of

PLOT_MEASURES = ("severity_pct", "incidence_pct", "severity_index_pct", "lesion_count")
LOW_CONTROL_PCT = 2


@dataclass
class TrialResult:
    """The tables. Each row is a dict with the columns of the CSV file; None is a missing value."""

    plots: list[Row] = field(default_factory=list)
    treatments: list[Row] = field(default_factory=list)
    progress: list[Row] = field(default_factory=list)
    curves: list[Row] = field(default_factory=list)
    anova: list[Row] = field(default_factory=list)
    left_out: list[Row] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Analysis:
    """The main measure is AUDPC if there are several visits, and severity otherwise."""

    def __init__(
        self, evidence: Evidence, layout: Layout, control: str | None, scale: Scale, healthy_pct: float
    ) -> None:
        self.evidence, self.layout, self.control, self.scale, self.healthy_pct = (
            evidence,
            layout,
            control,
            scale,
            healthy_pct,
        )
        self.observations = evidence.observations
        self._visits = visits_of(self.observations)
        self.by_day = summarise(self.observations, self._visits, scale, healthy_pct)
        self.days = analysed_days(self.by_day)
        self.severities = {day: self._compare(day, "severity_pct") for day in self.days}
        curves = {plot: curve_of(plot, self.by_day, self.days) for plot in layout.plots.values()}
        if self.days and 2 * sum(map(bool, curves.values())) < len(self.by_day[self.days[-1]]):
            curves = {}
        numbers = [day.number for day in self.days]
        self.audpc = {plot: audpc(numbers, curve) for plot, curve in curves.items() if curve}
        self.audps = {plot: audps(numbers, curve) for plot, curve in curves.items() if curve}
        self.last = self.severities[self.days[-1]] if self.days else None
        self.main = Comparison(self.audpc) if self.audpc else self.last

    @property
    def main_values(self) -> dict[Plot, float]:
        return self.audpc or {plot: own.severity_pct for plot, own in self.by_day[self.days[-1]].items()}

    @cached_property
    def anova(self) -> Anova | None:
        return self.main.anova() if self.main else None

    @cached_property
    def last_anova(self) -> Anova | None:
        return self.last.anova() if self.last and self.audpc else self.anova

    def efficacy_pct(self, treatment: str) -> Estimate:
        is_diseased = self.control and any(
            (own.mean(self.control).value or 0) > self.healthy_pct for own in self.severities.values() if own
        )
        return (
            self.main.efficacy_pct(treatment, self.control)
            if self.main and self.control and is_diseased
            else Estimate()
        )

    def tables(self) -> TrialResult:
        return TrialResult(
            self._plot_rows(),
            self._treatment_rows(),
            self._progress_rows(),
            self._curve_rows(),
            self._anova_rows(),
            [{"item": item, "reason": reason} for item, reason in (*self.evidence.left_out, *self._gaps())],
            notes=[*self.evidence.notes, *self._notes_on_data(), *self._notes_on_statistics()],
        )

    def _compare(self, day: Day, measure: str) -> Comparison | None:
        values = {plot: getattr(own, measure) for plot, own in self.by_day[day].items()}
        known = {plot: values[plot] for plot in self.layout.plots.values() if values.get(plot) is not None}
        return Comparison(known, 100 if measure.endswith("_pct") else float("inf")) if known else None

    def _plot_rows(self) -> list[Row]:
        """A row for each plot and visit that has data."""

        def row(plot: Plot, day: Day, own: PlotVisit) -> Row:
            leaf_count = len(own.leaves) if own.incidence_pct is not None else None
            measures = {name: rounded(getattr(own, name)) for name in PLOT_MEASURES}
            stage = self.scale.stage(own.severity_pct, self.healthy_pct)
            cells = {**_named(plot), "date": day.text or None, "leaf_count": leaf_count, **measures, "stage": stage}
            if is_reviewed:
                known = [leaf.by_model_pct for leaf in own.leaves if leaf.by_model_pct is not None]
                cells["corrected_count"] = sum(leaf.is_corrected for leaf in own.leaves)
                cells["model_severity_pct"] = rounded(sum(known) / len(known)) if known else None
            return cells

        plots = self.layout.plots.values()
        is_reviewed = any(own.is_corrected or own.by_model_pct != own.severity_pct for own in self.observations)
        return [row(plot, day, own[plot]) for plot in plots for day, own in self.by_day.items() if plot in own]

    def _curve_rows(self) -> list[Row]:
        return [{**_named(plot), **self._areas(value, self.audps[plot])} for plot, value in self.audpc.items()]

    def _areas(self, audpc: float | None, audps: float | None) -> Row:
        if audpc is None or audps is None:
            return dict.fromkeys(("audpc", "audps", "relative_audpc", "relative_audps"))
        full, count = 100 * (self.days[-1].number - self.days[0].number), len(self.days)
        relative = {
            "relative_audpc": rounded(audpc / full),
            "relative_audps": rounded(audps / full * (count - 1) / count),
        }
        return {"audpc": rounded(audpc), "audps": rounded(audps), **relative}

    def _treatment_rows(self) -> list[Row]:
        by_curve, by_steps = (self.main, Comparison(self.audps)) if self.audpc else (None, None)
        others = {name: self._compare(self.days[-1], name) if self.days else None for name in PLOT_MEASURES[1:]}
        rows: list[Row] = []
        for name in self.layout.treatments:
            severity, area = _mean(self.last, name), _mean(by_curve, name)
            areas = self._areas(area.value, _mean(by_steps, name).value)
            rows.append(
                {
                    "treatment": name,
                    "plot_count": len(self.main.by_treatment.get(name, ())) if self.main else 0,
                    **_with_interval("severity_pct", severity),
                    "stage": None if severity.value is None else self.scale.stage(severity.value, self.healthy_pct),
                    **_with_interval("audpc", area),
                    **areas,
                    **_with_interval("efficacy_pct", self.efficacy_pct(name)),
                    "group": self.anova.letters.get(name) if self.anova else None,
                    "severity_group": self.last_anova.letters.get(name) if self.last_anova else None,
                    **{measure: rounded(_mean(own, name).value) for measure, own in others.items()},
                }
            )
        return rows

    def _progress_rows(self) -> list[Row]:
        return [
            {
                "treatment": name,
                "date": day.text or None,
                "plot_count": len(own.by_treatment[name]),
                **_with_interval("severity_pct", own.mean(name)),
            }
            for name in self.layout.treatments
            for day, own in self.severities.items()
            if own and name in own.by_treatment
        ]

    def _anova_rows(self) -> list[Row]:
        tests = {"audpc": self.anova if self.audpc else None, "severity_pct": self.last_anova}
        return [
            {
                "measure": measure,
                **source._asdict(),
                "cv_pct": rounded(anova.cv_pct) if source.source == "residual" else None,
            }
            for measure, anova in tests.items()
            if anova
            for source in anova.sources
        ]

    def _gaps(self) -> Iterable[tuple[str, str]]:
        for plot in self.layout.plots.values():
            missed = [day for day in self.days if plot not in self.by_day[day]]
            if len(missed) == len(self.days):
                yield f"Plot {plot.name}", "the plot is empty: it has no photos or ratings"
            elif missed:
                outcome = "its curve is bridged there" if plot in self.audpc else "it has no AUDPC"
                yield f"Plot {plot.name}", f"it was missed on {some_of([day.text for day in missed])}, so {outcome}"
        for day in self.by_day.keys() - set(self.days):
            yield (
                f"Visit {day.text}",
                f"it has only {counted(len(self.by_day[day]), 'plot')}, so it is in plots.csv alone",
            )

    def _notes_on_data(self) -> Iterable[str]:
        if merged := [day.text for day, first in self._visits.items() if day != first]:
            yield f"A visit that took several days counts on its first, and not on {some_of(merged)}."
        if corrected := {(own.results, own.name) for own in self.observations if own.is_corrected}:
            which = counted(len(corrected), "photo was", "photos were")
            yield f"{which} corrected in review. plots.csv has the model's values too."
        if flagged := {(own.results, own.name) for own in self.observations if own.is_flagged}:
            yield f"{counted(len(flagged), 'photo is', 'photos are')} flagged as doubtful, yet counted."
        if len({(run.get("model_id"), run.get("lesion_threshold")) for run in self.evidence.runs}) > 1:
            yield "The results come from different models, whose numbers can differ. Measure all visits with one."
        if self.layout.has_unused_reps:
            yield "The design is taken as fully random. If the column `rep` means blocks, rename it to `block`."

    def _notes_on_statistics(self) -> Iterable[str]:
        main, names = self.main, self.layout.treatments
        if not main:
            return

        def treatments_where(test: Callable[[list[float]], bool]) -> str:
            return some_of([name for name in names if test(main.by_treatment.get(name, []))])

        if self.days[1:] and not self.audpc:
            yield "Most plots lack the first or the last visit, so treatments are compared on the last alone."
        if lacking := len(self.layout.plots) - len(self.main_values):
            yield f"{counted(lacking, 'plot is', 'plots are')} missing from the comparison."
        if main.adjustment:
            yield f"Not every block has every treatment, so means are adjusted for the blocks, {main.adjustment}."
        if not main.uses_blocks and len({plot.block for plot in self.layout.plots.values()}) > 1:
            yield "The blocks cannot be told apart from the treatments, so they are not in the analysis."
        if empty := treatments_where(lambda values: not values):
            yield f"No plot has the data to rank {empty}."
        if single := treatments_where(lambda values: len(values) == 1):
            yield f"A single plot gives no interval, however many leaves it has: {single}."
        if flat := treatments_where(lambda values: len(values) > 1 == len(set(values))):
            yield f"All plots of {flat} have one value, so the interval has no width and overstates the certainty."
        if self.anova and self.anova.spreads_differ:
            yield "Some treatments vary far more than others, which the letters ignore. Go by the intervals."
        if self.control and self.control in main.by_treatment:
            yield from self._notes_on_control(self.control)

    def _notes_on_control(self, control: str) -> Iterable[str]:
        efficacies = [self.efficacy_pct(name) for name in self.layout.treatments if name != control]
        if self.efficacy_pct(control).value is None:
            yield f"The control, {control}, is free of disease, so no efficacy can be given."
            return
        if (_mean(self.last, control).value or 0) < LOW_CONTROL_PCT:
            yield f"The control has under {LOW_CONTROL_PCT}% severity, which is a weak test of any treatment."
        if any(own.value is not None and own.low is None for own in efficacies):
            yield "An efficacy has no interval where plots are too few, or the control varies too much to bound it."


def _named(plot: Plot) -> Row:
    return {"plot": plot.name, "treatment": plot.treatment, "block": plot.block}


def _mean(comparison: Comparison | None, treatment: str) -> Estimate:
    return comparison.mean(treatment) if comparison else Estimate()


def _with_interval(column: str, estimate: Estimate) -> Row:
    stem = column.removesuffix("_pct")
    return dict(zip((column, f"{stem}_low", f"{stem}_high"), map(rounded, estimate), strict=True))
