"""The oracles are agricolae's, the APS tutorial's, Del Ponte's and those of R's PlantGrowth data."""

import itertools

import numpy as np
import pandas
import pytest
import statsmodels.api
import statsmodels.formula.api
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lesionkit import analyse_trial
from lesionkit.trial.comparison import Comparison, letters_for
from lesionkit.trial.layout import Plot


def analysed(folder, rows, header="plot,treatment,block,date,severity_pct", **options):
    (folder / "ratings.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return analyse_trial(folder / "ratings.csv", folder / "out", **options)


def compared(table, blocked):
    """A row for each treatment, and a column for each block. NaN is a missing plot."""
    cells = ((row, column, value) for (row, column), value in np.ndenumerate(table) if not np.isnan(value))
    return Comparison({Plot(f"{r}-{c}", "ABCD"[r], str(c) if blocked else None): value for r, c, value in cells})


@pytest.mark.parametrize(
    ("days", "severities", "areas"),
    [
        ((14, 21, 28), (40, 80, 90), (1015, 1470, 0.725, 0.7)),
        ((0, 2, 5, 6), (1, 2, 7, 7.5), (23.75, 32.25, 0.0396, 0.0403)),
    ],
)
def test_areas_under_the_curve_and_the_stairs(tmp_path, days, severities, areas):
    [row] = analysed(tmp_path, [(1, "A", "", *pair) for pair in zip(days, severities, strict=True)]).treatments
    assert tuple(row[key] for key in ("audpc", "audps", "relative_audpc", "relative_audps")) == areas


def test_severity_index_and_incidence_on_the_users_own_scale(tmp_path):
    limits = (0, 5, 10, 25, 50, 75, 100)
    (tmp_path / "mine.csv").write_text("Grade;Upper (%)\n" + "\n".join(f"{n};{pct}" for n, pct in enumerate(limits)))
    scores = {1: (2, 3, 1, 1, 3, 4, 5, 0, 2, 5, 2, 1), 2: (3, 4, 4, 6, 5, 4, 4, 0, 2, 1, 1, 5)}
    rows = [(plot, "A", "", "", limits[score]) for plot, own in scores.items() for score in own]
    first, second = analysed(tmp_path, rows, scale=tmp_path / "mine.csv").plots
    assert (first["severity_index_pct"], first["incidence_pct"], first["leaf_count"]) == (40.2778, 91.6667, 12)
    assert second["severity_index_pct"] == 54.1667


def test_a_fully_random_design_gives_plantgrowths_anova_and_letters():
    weights = [
        [4.17, 5.58, 5.18, 6.11, 4.50, 4.61, 5.17, 4.53, 5.33, 5.14],
        [4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69],
        [6.31, 5.12, 5.54, 5.50, 5.37, 5.29, 4.92, 6.15, 5.80, 5.26],
    ]
    comparison = compared(weights, blocked=False)
    anova = comparison.anova()
    assert anova.sources[0][1:] == pytest.approx((2, 3.7663, 1.8832, 4.8461, 0.01591), rel=1e-3)
    assert (anova.letters, round(anova.cv_pct, 2)) == ({"C": "a", "A": "ab", "B": "b"}, 12.29)
    assert comparison.mean("A")[1:] == pytest.approx(stats.ttest_1samp(weights[0], 0).confidence_interval())


def test_blocks_with_a_missing_plot_give_yatess_mean_and_the_adjusted_anova():
    table = np.random.default_rng(0).normal([[30], [20], [12]], 2, (3, 4)) + np.array([0, 4, 8, 12])
    table[1, 3] = np.nan
    filled = (3 * np.nansum(table[1]) + 4 * np.nansum(table[:, 3]) - np.nansum(table)) / (2 * 3)
    comparison = compared(table, blocked=True)
    assert comparison.mean("B").value == pytest.approx((np.nansum(table[1]) + filled) / 4)
    frame = pandas.DataFrame([(*place, value) for place, value in np.ndenumerate(table)], columns=["t", "b", "y"])
    expected = statsmodels.api.stats.anova_lm(statsmodels.formula.api.ols("y ~ C(t) + C(b)", frame).fit(), typ=2)
    sources = comparison.anova().sources
    assert [own.sum_of_squares for own in sources] == pytest.approx(list(expected["sum_sq"]))
    assert [own.p for own in sources[:2]] == pytest.approx(list(expected["PR(>F)"][:2]))


def test_a_missing_plot_in_a_bad_block_gives_a_healthy_treatment_no_disease():
    comparison = compared([[20, 30, 40, 70], [np.nan, 3, 4, 7], [0, 0, 0, np.nan]], blocked=True)
    assert [comparison.mean(name).value for name in "ABC"] == pytest.approx([40, 4, 0])


@given(st.lists(st.booleans(), min_size=21, max_size=21))
def test_two_treatments_share_a_letter_exactly_if_they_are_alike(pairs):
    alike = np.eye(7, dtype=bool)
    alike[np.triu_indices(7, 1)] = pairs
    letters = letters_for(alike | alike.T)
    assert [bool(set(a) & set(b)) for a, b in itertools.combinations(letters, 2)] == pairs


@pytest.mark.parametrize(
    ("blocked", "spreads", "missing"),
    [
        (False, (3, 3, 3), 0),
        (False, (6, 3, 1), 0),
        (True, (3, 3, 3), 0),
        (True, (6, 3, 1), 0),
        (True, (4, 3, 2), 1),
        (True, (6, 3, 1), 1),
    ],
)
def test_the_intervals_cover_93_to_97_times_in_100(blocked, spreads, missing):
    random, means, hits = np.random.default_rng(1), np.array([40, 20, 10]), []
    for _ in range(1200):
        table = random.normal(means[:, None], np.array(spreads)[:, None], (3, 4))
        table += blocked * means[:, None] * random.normal(0, 0.08, 4)
        table[2, :missing] = np.nan
        comparison = compared(table, blocked)
        estimates = [*map(comparison.mean, "ABC"), *(comparison.efficacy_pct(name, "A") for name in "BC")]
        truths = (*means, 50, 75)
        assert all(own.low is not None for own in estimates[:3])
        hits.append(
            [own.low is None or own.low <= truth <= own.high for own, truth in zip(estimates, truths, strict=True)]
        )
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.02)


TRIAL = [
    (f"{name}{block}", name, block, date, share * level * wobble)
    for name, share, wobbles in (("Control", 1, (1, 1.1, 0.9)), ("Spray", 0.25, (1.2, 0.8, 1)))
    for block, wobble in enumerate(wobbles, 1)
    for date, level in (("2026-06-01", 4), ("2026-06-11", 20), ("2026-06-21", 40))
]


def without(*gaps):
    return [row for row in TRIAL if (row[0], row[3][-2:]) not in gaps]


def test_the_answer_and_efficacy_on_audpc(tmp_path):
    result = analysed(tmp_path, TRIAL, control="control")
    control, spray = result.treatments
    assert (control["audpc"], spray["severity_pct"], spray["efficacy_pct"]) == (420, 10, 75)
    assert (control["group"], spray["group"], control["efficacy_pct"], control["efficacy_low"]) == ("a", "b", 0, None)
    assert spray["efficacy_low"] < 75 < spray["efficacy_high"]
    assert result.answer[0].startswith("Spray had the least disease over the whole trial. Its severity was 10.0%")
    assert result.notes == result.left_out == []


def test_more_leaves_in_a_plot_add_neither_weight_nor_certainty(tmp_path):
    columns = ("plot_count", "severity_pct", "severity_low", "audpc", "efficacy_low")
    few, many = (analysed(tmp_path, rows, control="Control").treatments for rows in (TRIAL, TRIAL + TRIAL[-3:] * 30))
    assert [[row[key] for key in columns] for row in few] == [[row[key] for key in columns] for row in many]


def test_a_missed_middle_date_is_bridged_and_a_missed_last_one_gives_no_area(tmp_path):
    result = analysed(tmp_path, without(("Control1", "11"), ("Spray2", "21")))
    areas = {row["plot"]: row["audpc"] for row in result.curves}
    assert (areas["Control1"], "Spray2" in areas, result.treatments[1]["plot_count"]) == (440, False, 2)
    assert [row["reason"].split(", so ")[1] for row in result.left_out] == [
        "its curve is bridged there",
        "it has no AUDPC",
    ]
    assert "adjusted for the blocks" in result.notes[1]


def test_a_visit_may_take_two_days_and_a_stray_date_does_not_void_the_curves(tmp_path):
    rows = [(*row[:3], row[3].replace("-21", "-22") if row[2] == 3 else row[3], row[4]) for row in TRIAL]
    result = analysed(tmp_path, [*rows, ("Spray1", "Spray", 1, "2026-08-30", 90)])
    assert [row["audpc"] for row in result.treatments] == [420, 105]
    assert [row["item"] for row in result.left_out] == ["Visit 2026-08-30"]


def test_a_stray_middle_date_and_a_retaken_plot_change_no_area(tmp_path):
    rows = [(*row[:3], row[3].replace("-01", "-02") if row[2] > 1 else row[3], row[4]) for row in TRIAL]
    more = [("Control1", "Control", 1, "2026-06-02", 4), ("Spray1", "Spray", 1, "2026-06-16", 9)]
    assert analysed(tmp_path, rows + more).curves == analysed(tmp_path, TRIAL).curves


def test_a_treatment_without_a_whole_curve_is_named_in_the_answer(tmp_path):
    late = [(f"New{block}", "New", block, "2026-06-21", 0) for block in (1, 2, 3)]
    assert analysed(tmp_path, TRIAL + late).answer[-1].endswith("New (0.0%).")


def test_a_single_replicate_has_a_mean_and_nothing_more(tmp_path):
    result = analysed(tmp_path, [row for row in TRIAL * 5 if row[2] == 1], control="Control")
    spray = result.treatments[1]
    assert (spray["efficacy_pct"], spray["severity_low"], spray["efficacy_low"], spray["group"]) == (
        70,
        None,
        None,
        None,
    )
    assert "A single plot gives no interval" in result.notes[0]
    assert "Without replicated plots" in result.answer[-1]


@pytest.mark.parametrize("spray_share", [0, 1])
def test_a_disease_free_control_gives_no_efficacy(tmp_path, spray_share):
    rows = [(*row[:4], row[4] * (spray_share if row[1] == "Spray" else 0)) for row in TRIAL]
    result = analysed(tmp_path, rows, control="Control")
    assert [row["efficacy_pct"] for row in result.treatments] == [None, None]
    assert "free of disease" in result.notes[-1]


def test_a_control_that_varies_wildly_gives_no_interval():
    assert compared([[1, 50, 2], [5, 6, 4]], blocked=False).efficacy_pct("B", "A")[1:] == (None, None)
