"""From leaves to plots, which are a trial's units: their means at each visit, and the areas under their curves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from lesionkit.severity.scales import Scale
from lesionkit.trial.days import Day
from lesionkit.trial.evidence import Observation
from lesionkit.trial.layout import Plot

MAX_VISIT_DAYS = 2  # after its first
MIN_VISIT_SHARE = 0.5  # of the plots that the fullest visit has


@dataclass(frozen=True)
class PlotVisit:
    leaves: list[Observation]
    severity_pct: float
    # These two need single leaves. A rating of a whole plot cannot give them.
    incidence_pct: float | None
    severity_index_pct: float | None
    lesion_count: float | None  # the mean for a leaf


def audpc(days: Sequence[float], severities_pct: Sequence[float]) -> float:
    return float(np.trapezoid(severities_pct, days))


def audps(days: Sequence[float], severities_pct: Sequence[float]) -> float:
    """AUDPC gives the first and last visit half the weight of the others. This gives them a mean step's worth."""
    mean_step = (days[-1] - days[0]) / (len(days) - 1)
    return audpc(days, severities_pct) + (severities_pct[0] + severities_pct[-1]) / 2 * mean_step


def severity_index_pct(scores: Sequence[float], top_score: float) -> float:
    return 100 * fmean(scores) / top_score


def visits_of(observations: Sequence[Observation]) -> dict[Day, Day]:
    """The first day of each day's visit. A visit runs on while the next day has mostly other plots."""
    plots_by_day = defaultdict(set)
    for own in observations:
        assert own.day
        plots_by_day[own.day].add(own.plot)
    visits: dict[Day, Day] = {}
    first, seen = None, set[Plot]()
    for day in sorted(plots_by_day):
        are_mostly_seen = 2 * len(seen & plots_by_day[day]) > len(plots_by_day[day])
        if first is None or day.number - first.number > MAX_VISIT_DAYS or are_mostly_seen:
            first, seen = day, set()
        visits[day] = first
        seen |= plots_by_day[day]
    return visits


def summarise(
    observations: Sequence[Observation], visits: dict[Day, Day], scale: Scale, healthy_pct: float
) -> dict[Day, dict[Plot, PlotVisit]]:
    groups: dict[Day, dict[Plot, list[Observation]]] = {day: defaultdict(list) for day in sorted(set(visits.values()))}
    for own in observations:
        assert own.day
        groups[visits[own.day]][own.plot].append(own)
    stage_scores = scale.scores
    cells = [leaves for plots in groups.values() for leaves in plots.values()]
    are_leaves = 2 * sum(bool(leaves[1:] or leaves[0].clues) for leaves in cells) > len(cells)

    def summary(leaves: list[Observation]) -> PlotVisit:
        severities = [leaf.severity_pct for leaf in leaves]
        counts = [leaf.lesion_count for leaf in leaves if leaf.lesion_count is not None]
        scores = [stage_scores[scale.index(severity, healthy_pct)] for severity in severities]
        return PlotVisit(
            leaves,
            fmean(severities),
            100 * fmean(severity > healthy_pct for severity in severities) if are_leaves else None,
            severity_index_pct(scores, stage_scores[-1]) if are_leaves else None,
            fmean(counts) if counts else None,
        )

    return {day: {plot: summary(leaves) for plot, leaves in plots.items()} for day, plots in groups.items()}


def analysed_days(by_day: dict[Day, dict[Plot, PlotVisit]]) -> list[Day]:
    """A stray date would leave most plots with a gap in their curves, so a thin visit does not count."""
    most = max(map(len, by_day.values()), default=0)
    return [day for day, plots in by_day.items() if len(plots) >= MIN_VISIT_SHARE * most]


def curve_of(plot: Plot, by_day: dict[Day, dict[Plot, PlotVisit]], days: list[Day]) -> list[float] | None:
    """A missed visit is bridged by a straight line. Without the first or last, the area would be of a shorter time."""
    known = {day.number: by_day[day][plot].severity_pct for day in days if plot in by_day[day]}
    if len(days) < 2 or not {days[0].number, days[-1].number} <= known.keys():
        return None
    return np.interp([day.number for day in days], [*known], [*known.values()]).tolist()
