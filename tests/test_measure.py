import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionkit.errors import InputError
from lesionkit.regions import Regions, Size
from lesionkit.roles import Roles
from lesionkit.severity.measure import Amount, measure
from lesionkit.severity.scales import find_scale
from tests.support import block


def measured(*regions, classes=("leaf", "lesion")):
    return measure(Regions(Size(1000, 1000), classes, regions), ["lesion"])


def test_overlapping_lesions_count_apart_but_cover_once():
    result = measured(block("leaf", 0, 0, 100, 100), block("lesion", 0, 0, 20, 10), block("lesion", 10, 0, 20, 10))
    assert result.amount() == Amount(10_000, 300, 2)
    assert result.amount().severity_pct == 3


def test_lesions_are_clipped_to_the_leaf():
    result = measured(block("leaf", 0, 0, 100, 100), block("lesion", 90, 0, 20, 10), block("lesion", 200, 0, 9, 9))
    assert result.amount() == Amount(10_000, 100, 1)


def test_no_leaf_is_missing_and_a_healthy_leaf_is_zero():
    assert measured(block("lesion", 0, 0, 9, 9)).amount() == Amount(None, None, None)
    assert measured(block("leaf", 0, 0, 9, 9)).amount().severity_pct == 0


def test_where_leaves_are_unknown_lesions_have_an_area_but_no_severity():
    amount = measured(block("lesion", 0, 0, 9, 9), classes=("lesion",)).amount()
    assert (amount.lesion_area_px, amount.lesion_count, amount.severity_pct) == (81, 1, None)
    assert measured(classes=("lesion",)).amount() == Amount(None, 0, 0)


def test_leaves_are_numbered_in_reading_order_and_pooled_by_area():
    leaves = block("leaf", 0, 300, 10, 10), block("leaf", 200, 0, 100, 100), block("leaf", 0, 20, 50, 100)
    result = measured(*leaves, block("lesion", 200, 0, 100, 10))
    assert [result.amount(n) for n in (1, 2, 3)] == [Amount(5000, 0, 0), Amount(10_000, 1000, 1), Amount(100, 0, 0)]
    assert result.amount().severity_pct == pytest.approx(100 * 1000 / 15_100)


def test_counts_have_no_cap():
    spots = [block("lesion", 10 * x, 10 * y, 2, 2) for x in range(60) for y in range(50)]
    assert measured(block("leaf", 0, 0, 1000, 1000), *spots).amount() == Amount(1_000_000, 12_000, 3000)


@given(st.lists(st.tuples(st.sampled_from(["leaf", "lesion"]), *[st.integers(1, 30)] * 4), max_size=10))
def test_severity_is_the_share_of_leaf_pixels_under_lesions(boxes):
    cells = {"leaf": set(), "lesion": set()}
    for name, x, y, width, height in boxes:
        cells[name] |= {(i, j) for i in range(x, x + width) for j in range(y, y + height)}
    expected = 100 * len(cells["leaf"] & cells["lesion"]) / len(cells["leaf"]) if cells["leaf"] else None
    assert measured(*(block(*box) for box in boxes)).amount().severity_pct == expected


@pytest.mark.parametrize(
    ("scale", "stages"),
    [
        (
            "stages",
            {0: "healthy", 0.1: "healthy", 0.11: "early", 5: "early", 5.01: "middle", 25: "middle", 100: "late"},
        ),
        ("horsfall-barratt", {0: "0", 3: "1", 3.1: "2", 50: "5", 97: "9", 99.9: "10", 100: "11"}),
        ("chiang", {0.1: "0", 0.5: "2", 2: "4", 3.5: "5", 10: "6", 11: "7", 100: "15"}),
        ("bracol", {5: "very low", 10: "low", 15: "high", 15.1: "very high"}),
        ("irri-bacterial-blight", {5: "1", 12: "3", 25: "5", 50: "7", 51: "9"}),
        ("irri-leaf-blast", {0: "0", 4: "1 to 4", 10: "5", 25: "6", 50: "7", 75: "8", 76: "9"}),
        ("irri-brown-spot", {1: "1", 3: "2", 10: "4", 25: "6", 75: "8", 76: "9"}),
    ],
)
def test_stages_are_open_below_and_closed_above(scale, stages):
    assert {severity: find_scale(scale).stage(severity) for severity in stages} == stages


def test_the_users_own_scale_gets_a_healthy_stage_and_must_reach_100(tmp_path):
    (path := tmp_path / "mine.csv").write_text("stage,upper_pct\nlow,10\nhigh,100")
    assert [find_scale(path).stage(severity) for severity in (0, 10, 11)] == ["healthy", "low", "high"]
    path.write_text("stage,upper_pct\nlow,10\nhigh,50")
    with pytest.raises(InputError, match="rise to 100"):
        find_scale(path)


def test_one_class_beyond_leaf_and_background_is_the_lesion():
    assert Roles.assign(["_background_", "Healthy", "Rust"]) == Roles(("Healthy",), ("Rust",), ("Rust",))


def test_a_stem_never_counts_as_disease_unasked():
    with pytest.raises(InputError, match="--lesion-class"):
        Roles.assign(["leaf", "rust", "stem"]).require_lesion()
    assert Roles.assign(["leaf", "rust", "stem"], (), [" RUST "]) == Roles(("leaf",), ("rust",), ("rust", "stem"))
    assert Roles.assign(["leaf", "rust", "miner"], (), ["all"]).lesion == ("rust", "miner")
    with pytest.raises(InputError, match="No class is called 'rot'"):
        Roles.assign(["leaf", "rust"], (), ["rot"])
