import pytest

from lesionkit.evaluation.agreement import Agreement, agreement

# From Del Ponte's R for Plant Disease Epidemiology, which computes them with epiR.
# fmt: off
ACTUAL = [0.25, 2.5, 7.24, 7.31, 9.07, 11.6, 12.46, 13.1, 14.61, 16.06, 16.7, 19.5, 20.75, 23.56, 23.77, 24.45, 25.78,
          26.03, 26.42, 28.89]
ESTIMATE = [0.6, 0.7, 5, 4, 14, 6, 18, 30, 2, 9, 7, 23, 35, 10, 20, 30, 53, 6.8, 20, 22]
# fmt: on


def test_the_published_concordance():
    result = agreement(ACTUAL, ESTIMATE)
    assert (result.ccc, result.pearson_r, result.bias_correction) == pytest.approx(
        (0.5230656, 0.5845291, 0.8948494), abs=1e-7
    )
    assert (result.ccc_low, result.ccc_high) == pytest.approx((0.18434, 0.75073), abs=1e-5)


def test_a_steady_offset_is_bias_and_lowers_concordance():
    result = agreement([0, 2, 4], [2, 4, 6])
    assert (result.bias, result.mean_absolute_error, result.ccc) == pytest.approx((2, 2, 4 / 7))


def test_perfect_agreement():
    result = agreement(ACTUAL, ACTUAL)
    assert (result.ccc, result.ccc_low, result.ccc_high) == pytest.approx((1, 1, 1))


def test_what_the_data_cannot_give_is_missing():
    assert agreement([], []) == Agreement(0)
    assert agreement([0, 0], [1, 3]) == Agreement(2, 2, 2)
    assert agreement([1, 3], [2, 2]).ccc == 0
