"""Influences, variances and p-values on a few rows, by hand and against SciPy."""

import math

import numpy as np
import pytest
from scipy import stats

from uosr_cli.metrics import differences, significance
from uosr_cli.metrics.bounds import as_rate
from uosr_cli.metrics.influence import has_enough_for_influence, influences, variances
from uosr_cli.metrics.outcomes import Outcomes

approx = pytest.approx


def ranked(kinds, **columns):
    return Outcomes(np.arange(float(len(kinds))), np.array(kinds, np.int8), **columns)


@pytest.mark.parametrize(
    ("counts", "enough"),
    [((30, 30, 30), True), ((30, 0, 30), True), ((30, 1, 30), False), ((30, 30, 29), False)],
)
def test_the_delta_method_needs_thirty_units_of_any_kind_that_occurs(counts, enough):
    kinds = np.repeat([0, 1, 2], counts)
    assert has_enough_for_influence(ranked(kinds)) == enough
    twice = ranked(np.repeat(kinds, 2), units=np.arange(2 * len(kinds)) // 2)
    assert has_enough_for_influence(twice) == enough


def test_the_influences_of_four_rows():
    keys = ["accuracy", "auroc_inc_inw", "auroc_inc_ood", "aurc"]
    accuracy, misclassified, unknown, aurc = influences(ranked([0, 1, 0, 2]), keys)
    assert accuracy == approx([1 / 9, -2 / 9, 1 / 9, 0])
    assert misclassified == approx([0.25, 0, -0.25, 0])
    assert unknown == approx([0, 0, 0, 0])
    risks, wrong = [0, 1 / 2, 1 / 3, 1 / 2], [0, 1, 0, 1]
    later = [sum((wrong[i] - risks[k]) / (k + 1) for k in range(i, 4)) for i in range(4)]
    assert aurc == approx((np.add(risks, later) - 1 / 3) / 4)
    assert influences(ranked([1, 0, 1]), ["auroc_uosr"])[0] == approx([-0.25, 0, 0.25])
    assert np.isnan(influences(ranked([0, 1]), ["auroc_osr"])).all()


def test_variances_add_over_known_and_unknown_units():
    influence, kinds = np.array([[1.0, 2, 3, 6, 0, 4]]), [0, 1, 0, 0, 2, 2]
    assert variances(influence, ranked(kinds)) == approx([14 + 8])
    assert variances(influence, ranked(kinds, units=np.arange(6) // 2)) == approx([18])


def test_the_error_of_a_change_in_accuracy():
    before, after = ranked([0] * 60 + [1] * 40), ranked([0] * 70 + [1] * 30)
    units = np.arange(100)

    def error(first, second, is_paired):
        return differences.standard_errors([first], [second], is_paired, ["accuracy"], None, 0)

    assert error(before, after, False) == approx(math.sqrt((0.24 + 0.21) / 100))
    assert error(before, after, True) == approx(math.sqrt(0.09 / 100))
    twice = [one.take(np.repeat(units, 2)) for one in (before, after)]
    grouped = [one._replace(units=np.repeat(units, 2)) for one in twice]
    assert error(grouped[0], twice[1], True) == approx(0.03)
    assert error(twice[0], grouped[1], True) == approx(0.03)


@pytest.mark.parametrize(("asked", "draws"), [(None, 1000), (7, 7)])
def test_a_resampled_error_is_the_spread_of_the_draws_that_define_it(monkeypatch, asked, draws):
    old = [[1, 1, 1], [2, 2, np.nan], [3, np.nan, np.nan]]
    new = [[2, 2, 2], [4, 7, 2], [9, 2, 2]]
    drawn, calls = np.stack([old, new], axis=1), []

    def resample(outcomes, count, seed, stream=0, keys=()):
        calls.append((count, stream))
        return drawn if len(outcomes) == 2 else drawn[:, [stream]]

    monkeypatch.setattr(differences, "resample", resample)
    side, keys = [ranked([0, 1, 2])], ["eer", "oscr", "augrc"]
    for is_paired in (True, False):
        (errors,) = differences.standard_errors(side, side, is_paired, keys, asked, 0)
        assert errors == approx([math.sqrt(7), math.sqrt(8), math.nan], nan_ok=True)
    assert calls == [(draws, 0), (draws, 0), (draws, 1)]


@pytest.mark.parametrize("repeats", [2, 4])
def test_methods_are_tested_against_a_named_one(repeats):
    values = np.array([[5, 7, 6, 9], [1, 2, 3, 4], [2, 1.5, 5, 4.5], [2, 3, 4, 5]])[:, :repeats]
    far, near = (stats.ttest_rel(values[other], values[1]).pvalue for other in (0, 2))
    assert significance.against_one(values, 1) == approx([2 * far, None, max(near, 2 * far), None])


def test_equal_methods_do_not_differ_and_one_repeat_tests_nothing():
    assert significance.against_one(np.array([[1.0, 2], [1, 2], [2, 1]]), 0) == [None, 1, 1]
    assert significance.against_one(np.array([[1.0, 2], [1, 2]]), 0) == [None, 1]
    assert significance.against_best(np.array([[1.0], [1]])) == [None, None]


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.3), (0, 0.5), (0.7, 0.75)])
def test_an_estimate_is_worth_the_rows_that_give_walds_interval_its_width(low, high):
    share, rows = as_rate((low + 0.01, [low, high]))
    middle = (low + high) / 2
    assert share == low + 0.01
    assert stats.norm.interval(0.95, middle, math.sqrt(middle * (1 - middle) / rows)) == approx(
        (low, high), abs=1e-9
    )
    assert as_rate((low, [low, low])) == (low, math.inf)
