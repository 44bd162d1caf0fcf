"""The margins behind a promised risk, against SciPy's beta distribution."""

import math

import numpy as np
import pytest
from scipy import stats

from uosr_cli.metrics import bounds
from uosr_cli.metrics.decisions import decision_metrics
from uosr_cli.metrics.shares import share_weights
from uosr_cli.metrics.significance import rank_shift
from uosr_cli.metrics.thresholds import Sweep

approx = pytest.approx


def above(rate, size, level=0.05):
    return stats.beta.isf(level, rate * size + 1, (1 - rate) * size) - rate


def least_passing(passes):
    low, high = 1e-3, 0.999
    for _ in range(25):
        middle = (low + high) / 2
        low, high = (low, middle) if passes(middle) else (middle, high)
    return high


@pytest.mark.parametrize("design", ["rows", "pairs", "sampled share"])
def test_three_margins_add_in_quadrature(design):
    """400 known rows, of which 300 are accepted and 12 wrongly; 10 of 100 unknown are accepted."""
    kinds = np.repeat([0, 1, 0, 2], [288, 12, 100, 100])
    units, each = (np.arange(500) // 2, 2) if design == "pairs" else (None, 1)
    sampled = 250 if design == "sampled share" else None
    sweep = Sweep(np.arange(500.0), kinds, 0.2, units, sample_rows=sampled)
    risk = least_passing(lambda risk: sweep._passes(288, 12, 10, risk, 0.05))
    unknown = 0.2 * (1 - risk) * above(0.1, 100 / each)
    if sampled:
        unknown = (1 - risk) * above(0.02, 250) + 0.75 * (risk - 0.04) * above(0.2, 250)
    margin = math.hypot(
        0.6 * above(0.04, 300 / each), 0.8 * (risk - 0.04) * above(0.25, 400 / each), unknown
    )
    assert margin == approx(0.6 * (risk - 0.04) - 0.02 * (1 - risk), rel=1e-4)
    assert not sweep._passes(0, 0, 0, 0.9, 0.05)


def test_one_sample_passes_at_clopper_and_pearsons_bound():
    sweep = Sweep(np.arange(100.0), np.repeat([0, 1, 2], [90, 6, 4]), None)
    risk = least_passing(lambda risk: sweep._passes(90, 6, 4, risk, 0.05))
    assert risk == approx(0.1 + above(0.1, 100))


def test_the_thresholds_to_test_thin_out_and_the_starts_spread():
    sweep = Sweep(np.arange(1000.0), np.zeros(1000, int), None)
    steps = [*range(1, 20), *range(20, 30, 2), 30, 33, 36, 39, 42, 46, *range(50, 1001, 5)]
    assert list(sweep._grid) == steps
    assert sweep._starts(0.05, 0.05) == [120, 300, 750]  # 0.95 ** 117 is the first below 0.05 ** 2
    assert sweep._starts(0.001, 0.05) == [1000]


def test_a_walk_spends_one_starts_share_of_delta():
    kinds = (np.arange(1000) >= 200).astype(int)
    found = Sweep(np.arange(1000.0), kinds, None).within_risk(0.1, 0.05)
    passing = [n for n in range(200, 300, 5) if stats.binom.cdf(n - 200, n, 0.1) <= 0.05 / 2]
    assert found == passing[-1]


@pytest.mark.parametrize(("classes", "wrong"), [(19, 0), (20, 0), (25, 10), (40, 20)])
def test_enough_classes_make_a_hard_kind_unlikely_to_be_missed(classes, wrong):
    kinds = np.repeat([1, 0, 2], [wrong, 400 - wrong, classes])
    names = np.r_[np.full(400, -1), np.arange(classes)]
    sweep = Sweep(np.arange(400.0 + classes), kinds, 0.4, classes=names)
    tolerable = 0.6 * (0.1 * 300 - wrong) / 400 / (0.4 * 0.9)
    missed = (1 - tolerable) ** classes
    assert sweep.has_enough_classes(299, 0.1, 2 * missed * 1.001) == (classes >= 20)
    assert not sweep.has_enough_classes(299, 0.1, 2 * missed * 0.999)


def test_the_cheapest_threshold_is_that_of_a_moving_mean():
    random = np.random.default_rng(3)
    for _ in range(5):
        kinds = (random.random(199) < np.linspace(0, 0.6, 199)).astype(int)
        costs = 3.3 * np.r_[0, kinds.cumsum()] - np.arange(200)
        means = [costs[i - (r := min(i, 199 - i, 8)) : i + r + 1].mean() for i in range(200)]
        assert Sweep(np.arange(199.0), kinds, None).cheapest(3.3) == np.argmin(means)


def test_the_correlation_of_scores_is_the_analysis_of_variances():
    groups = np.array([0, 0, 1, 0, 1, 1, 2, 1, 2])
    scores = stats.norm.ppf(np.linspace(1 / 18, 17 / 18, 9))
    f = stats.f_oneway(*(scores[groups == g] for g in range(3))).statistic
    assert bounds.score_correlation(groups) == approx((f - 1) / (f + (9 - 29 / 9) / 2 - 1))
    assert bounds.score_correlation(np.array([0, 1, 1, 0])) == 0


def test_hits_show_a_correlation_only_among_several_groups_of_several_rows():
    def observed(hits, sizes):
        return bounds.observed_correlation(np.array(hits), np.array(sizes), 0.05)

    assert observed([1], [5]) == observed([1, 0], [1, 1]) == observed([3, 3], [3, 3]) == 0
    assert (observed([1, 0], [2, 2]), observed([1, 1], [2, 2])) == (1, 0)
    assert rank_shift(np.zeros(0), np.ones(3)) == rank_shift(np.ones(2), np.ones(3)) == 0


def test_without_a_share_unknown_rows_count_in_their_units():
    kinds, units = np.repeat([0, 2], [90, 10]), np.r_[np.arange(90), np.full(10, 90)]
    sweep = Sweep(np.arange(100.0), kinds, None, units)
    risk = least_passing(lambda risk: sweep._passes(90, 0, 10, risk, 0.05))
    assert risk == approx(0.1 + above(0.1, 100**2 / 190))


@pytest.mark.parametrize(("known", "could"), [(40, False), (400, True)])
def test_whether_rows_could_pass_does_not_depend_on_their_labels(known, could):
    for kind in (0, 1):
        sweep = Sweep(np.arange(known + 400.0), np.repeat([kind, 2], [known, 400]), 0.1)
        assert sweep.could_pass(0.05, 0.05) == could


def test_a_groups_figures_are_weighted_as_all_the_rows_are():
    kinds, among = np.array([0, 1, 2, 0, 0, 2]), np.arange(6) < 3
    sweep = Sweep(np.arange(6.0), kinds, 0.2, among=among)
    assert (sweep.mass, *sweep.at(2), *sweep.at(3)) == approx((0.5, 1, 0.8, 0.5, 1, 2, 1, 0.6, 1))
    found = decision_metrics(kinds[among], np.arange(3) > 0, None, share_weights(4, 2, 0.2))
    assert (found["coverage"][0], found["risk_ood"][0]) == approx((0.6, 1 / 3))


@pytest.mark.parametrize(("tolerable", "accepted"), [(0.2, 0), (0.9, 0), (0.2, 4)])
def test_unknown_rows_of_few_classes_count_for_less(tolerable, accepted):
    """Ten classes of four rows score alike, but for the first in the last case."""
    classes = np.r_[0, np.repeat(np.arange(10), 4) if accepted else np.tile(np.arange(10), 4)]
    sweep = Sweep(np.arange(41.0), np.repeat([0, 2], [1, 40]), 0.1, classes=classes)
    correlation = 1 if accepted else bounds.implied_correlation(0.5, min(tolerable, 0.5))
    found = sweep._effective_unknown_rows(accepted, tolerable, 0.05)
    assert found == approx(40 / (1 + 3 * correlation))


@pytest.mark.parametrize("last_kind", [0, 1])
def test_the_row_of_highest_uncertainty_counts_towards_the_rows_that_could_pass(last_kind):
    def could_pass(known, unknown_first):
        kinds = np.r_[np.zeros(known - 1, int), last_kind, np.full(400, 2)]
        scores = np.r_[np.arange(known), np.arange(400.0) + (-400 if unknown_first else known)]
        return Sweep(scores, kinds, 0.1).could_pass(0.05, 0.05)

    answers = [could_pass(known, False) for known in range(40, 400)]
    assert answers == [could_pass(known, True) for known in range(40, 400)]
    assert set(answers) == {False, True}
