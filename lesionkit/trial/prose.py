"""A trial in words: its answer, and a paragraph of methods."""

import math
from collections.abc import Iterator
from statistics import median

from lesionkit import __version__
from lesionkit.trial.analysis import Analysis
from lesionkit.wording import counted, some_of


def answer_of(analysis: Analysis) -> list[str]:
    main, last, control = analysis.main, analysis.last, analysis.control
    if not main or not last:
        return ["Nothing could be tied to a plot and a day, so there is no answer. See what was left out."]
    if all(own.severity_pct <= analysis.healthy_pct for day in analysis.days for own in analysis.by_day[day].values()):
        return ["No plot shows disease, so this trial cannot tell the treatments apart."]
    means = {name: main.mean(name).value or 0 for name in main.by_treatment}
    best, *others = sorted(means, key=means.__getitem__)
    when = " at the last visit" if analysis.days[1:] else ""

    def severity(name: str) -> str:
        value = last.mean(name).value
        return "no figure" if value is None else f"{value:.1f}%"

    if not others:
        return [f"{best} had a severity of {severity(best)}{when}. There is no other treatment to compare it with."]
    if math.isclose(means[best], means[others[-1]]):
        return [f"All the treatments had the same amount of disease, with a severity of {severity(best)}{when}."]
    equals = [name for name in others if math.isclose(means[name], means[best])]
    reference = control if control in others else others[-1]
    over = " over the whole trial" if analysis.audpc else ""
    sentences = [
        f"{best} had the least disease{over}{', level with ' + some_of(equals) if equals else ''}. "
        f"Its severity was {severity(best)}{when}, "
        f"against {severity(reference)} for {reference}."
    ]
    efficacy = analysis.efficacy_pct(best)
    if efficacy.value is not None and best != control:
        interval = "" if efficacy.low is None else f" (95% interval {efficacy.low:.0f} to {efficacy.high:.0f}%)"
        sentences.append(f"That is an efficacy of {efficacy.value:.0f}%{interval}{' on AUDPC' * bool(analysis.audpc)}.")
    sentences += _certainty(analysis, best, others)
    if unranked := [f"{name} ({severity(name)})" for name in last.by_treatment if name not in means]:
        sentences.append(f"Not ranked, for want of a whole curve, but with a last severity: {some_of(unranked)}.")
    return sentences


def _certainty(analysis: Analysis, best: str, others: list[str]) -> Iterator[str]:
    if not analysis.anova:
        yield "Without replicated plots, nothing says whether the differences are more than chance."
        return
    anova, control = analysis.anova, analysis.control
    tied = [name for name in others if anova.are_alike(best, name)]
    if len(tied) == len(others):
        yield "But with all comparisons allowed for, it differs clearly from no other, so its lead may be chance."
    elif tied:
        yield f"With all comparisons allowed for, it cannot be told apart from {some_of(tied)}."
    else:
        yield "It is clearly better than all the others."
    unproven = [
        name for name in others if control in others and name != control and anova.are_alike(name, str(control))
    ]
    if unproven and len(tied) < len(others):
        yield f"No clear difference from the control shows for {some_of(unproven)}."


def methods_of(analysis: Analysis) -> str:
    if not analysis.main:
        return ""
    days, blocked = analysis.days, analysis.main.uses_blocks
    cells = [own for day in days for own in analysis.by_day[day].values()]
    block_count = len({plot.block for plot in analysis.main_values})
    design = f"{block_count} blocks" if blocked else "a completely randomised design"
    dates = f" ({', '.join(day.text if day.is_date else 'day ' + day.text for day in days)})" if days[0].text else ""
    sentences = [
        f"The trial had {counted(len(analysis.layout.treatments), 'treatment')} on "
        f"{counted(len(analysis.layout.plots), 'plot')} in {design}, "
        f"and was assessed {counted(len(days), 'time')}{dates}.",
        *dict.fromkeys(map(_measuring, analysis.evidence.runs)),
    ]
    if cells[0].incidence_pct is not None:
        sentences.append(
            f"Leaves (a median of {median(len(own.leaves) for own in cells):g} for each plot and visit) were averaged "
            f"to plots, the experimental units. A leaf counted as diseased above {analysis.healthy_pct:g}% severity. "
            f"The severity index is the mean score as a share of the top score, on {analysis.scale.citation}."
        )
    if analysis.audpc:
        sentences.append("Each plot's areas under the disease progress curve (AUDPC) and stairs (AUDPS) were computed.")
    adjusted = f" were adjusted for blocks {analysis.main.adjustment}, and" if analysis.main.adjustment else ""
    sentences.append(f"Treatment means{adjusted} are given with 95% t intervals from each treatment's own plots.")
    if analysis.anova:
        factors = "treatment and block as factors" if blocked else "treatment as the factor"
        sentences.append(
            f"Untransformed {'AUDPC and final severity were' if analysis.audpc else 'severity was'} analysed by ANOVA "
            f"with {factors}, and means were separated by Tukey's test at the 5% level."
        )
    if analysis.control and analysis.efficacy_pct(analysis.control).value is not None:
        sentences.append(
            f"Efficacy is Abbott's, against {analysis.control}, with Fieller's 95% interval "
            f"{'from plots paired within blocks' if blocked else 'for unequal variances'}."
        )
    return " ".join([*sentences, f"The analysis was made with lesionkit {__version__}, on SciPy and statsmodels."])


def _measuring(run: dict[str, object]) -> str:
    start = f"Severity, the share of leaf area under lesions, was measured with lesionkit {run.get('lesionkit')}"
    if not run.get("model"):
        return f"{start} from labelled outlines."
    name = "its general model" if run["model"] == "default" else f"the model '{run['model']}'"
    details = (
        f"{run.get('architecture', 'unet')}, id {run.get('model_id')}, lesion threshold {run.get('lesion_threshold')}"
    )
    return f"{start} from photographs, using {name} ({details})."
