"""Calibration, rankings, sweeps and estimates of risk on rows that can be counted by hand."""

import numpy as np
import pytest

from uosr_cli.metrics.bounds import rate_interval
from uosr_cli.metrics.calibration import Calibration, confidence_bins
from uosr_cli.metrics.outcomes import NOT_STORED, Outcomes, Weighable
from uosr_cli.metrics.thresholds import Sweep
from uosr_cli.metrics.traffic import Baseline, CrowdedClass, Decided, ScoreBands
from uosr_cli.vocabulary import ABSTAINED

approx = pytest.approx


def ranked(kinds, **columns):
    return Outcomes(np.arange(float(len(kinds))), np.array(kinds, np.int8), **columns)


def test_a_confidence_on_an_edge_is_in_the_lower_bin():
    edges = np.arange(1, 15) / 15
    assert confidence_bins(edges + 5e-13).tolist() == [*range(14)]
    assert confidence_bins(edges + 5e-12).tolist() == [*range(1, 15)]
    assert confidence_bins(np.array([0, 0.5, 0.6, 1]), 2).tolist() == [0, 0, 1, 1]


def test_calibration_of_two_rows():
    terms, correct = np.array([[0.9, 1, 0.2], [0.6, 3, 0.8]]), np.array([True, False])
    usual = {"ece": 0.35, "nll": 2, "brier": 0.5}
    assert Calibration(terms, correct).metrics(keys=["classwise_ece"]) == approx(usual)
    assert Calibration(terms, correct, 1).metrics(keys=["ace"]) == approx(
        usual | {"ece": 0.25, "ace": 0.35}
    )
    terms[0, 1] = 1e25
    assert set(Calibration(terms, correct).metrics()) == {"ece", "brier"}


@pytest.mark.parametrize("weights", [[13, 1, 1], [14, 1, 0]])
def test_the_last_bin_of_equal_mass_is_a_bin_of_its_own(weights):
    terms = np.c_[[0, 0.5, 1], np.zeros((3, 2))]
    measured = Calibration(terms, np.array([0, 1, 0])).metrics(np.array(weights), ["ace"])
    assert measured["ace"] == approx((0.5 * weights[1] + weights[2]) / 15)


def test_weighted_rows_are_calibrated_only_if_a_known_one_has_weight():
    weighable = Weighable(ranked([0, 1, 2], probability=np.full((3, 3), 0.75)))
    assert weighable.metrics(np.array([1, 0, 1]), ())["ece"] == 0.25
    assert weighable.metrics(np.array([1, 0, 1]), ["aurc", "ece"])["ece"] == 0.25
    assert "ece" not in weighable.metrics(np.ones(3), ["aurc"])
    assert "ece" not in weighable.metrics(np.array([0, 0, 3]), ())


def test_the_reason_for_an_undefined_metric_goes_by_the_rows_that_count():
    terms = np.array([[0.5, 1, 1], [0.5, np.nan, 1], [0.5, np.nan, 1]])
    assert "no known position" in ranked([0, 1, 2], probability=terms).why_undefined("nll")
    assert "probability of 0" in ranked([1, 2, 2], probability=terms).why_undefined("nll")
    assert ranked([0, 1, 2], probability=terms).why_undefined("classwise_ece") == NOT_STORED
    weighted = ranked([0, 1, 2], weights=np.array([0.5, 0.5, 0]))
    assert weighted.why_undefined("auroc_osr") == "there are no OoD rows"


def test_trapezoids_start_at_full_precision():
    metrics = ranked([2, 0, 1, 2]).metrics(["aupr_in"])
    assert metrics["aupr_in"] == approx((1 / 4 + 7 / 12) / 2)
    assert ranked([2, 0, 1, 2]).metrics(["aupr_out"])["aupr_out"] == approx((1 + 5 / 12) / 2)
    tied = Outcomes(np.zeros(4), np.int8([0, 0, 1, 2])).metrics(["aupr_in", "aupr_out"])
    assert (tied["aupr_in"], tied["aupr_out"]) == (7 / 8, 5 / 8)
    assert "aupr_in" not in ranked([0, 2]).metrics()


def test_a_sweep_counts_ties_and_accepts_no_abstention():
    sweep = Sweep(np.array([1, 1, 2, 2, 2, ABSTAINED]), np.array([0, 0, 0, 1, 2, 1]), None)
    assert [sweep.tied_rows(index) for index in (1, 2, 3)] == [2, 3, 1]
    assert sweep.at(3) == approx((2, 5 / 6, 0.4, 1))
    assert sweep.below(1) == approx((1, 1 / 3, 0, 2 / 3))
    assert sweep.below(0) == (0, 0, None, 0)
    assert np.array(sweep.curve()) == approx(np.array([[1 / 3, 5 / 6, 1], [0, 0.4, 0.5]]))
    assert [sweep.covering(share) for share in (0, 2 / 7, 0.3, 1)] == [1, 1, 2, 3]
    assert [sweep.keeping(share) for share in (0, 0.5, 0.75, 0.76)] == [1, 1, 2, None]
    assert sweep.most_keepable() == 0.75


@pytest.mark.parametrize(("rows", "could"), [(1, False), (2, True)])
def test_one_faultless_row_can_show_a_lax_enough_risk(rows, could):
    assert Sweep(np.arange(float(rows)), np.zeros(rows, int), None).could_pass(0.6, 0.5) == could


@pytest.mark.parametrize("growth", [1.25, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000])
def test_the_growth_that_faultless_rows_need(growth):
    """A risk r is shown by n faultless rows once (1 - r) ** n is below delta."""
    sweep = Sweep(np.zeros(10), np.zeros(10, int), None)
    assert sweep.growth_needed(1 - 0.05 ** (1 / (9.99 * growth)), 0.05) == growth


def test_the_least_risk_is_the_next_whole_percent():
    sweep = Sweep(np.zeros(10), np.zeros(10, int), None)  # 1 - 0.05 ** 0.1 is 25.9%
    assert sweep.least_risk(0.01, 0.05) == (0.26, 1)
    assert sweep.least_risk(0.29, 0.05) == (0.3, 1)
    assert (sweep.least_risk(0.98, 0.05), sweep.least_risk(0.99, 0.05)) == ((0.99, 1), None)


def risk_of(sure, doubtful, crowded=()):
    """In calibration, 60 accepted rows were sure and 40 doubtful, and 10 of them were wrong."""
    scores, kinds = np.arange(120.0), np.repeat([0, 1], [90, 30])
    bands = ScoreBands(Baseline(scores, np.zeros(120, int), kinds, scores < 100, [], 0), 1, 1)
    now = np.repeat([0.0, 99, 110], [sure, doubtful, 5])
    seen = bands.count(Decided(now, np.zeros(len(now), int), now < 100), 1)
    return bands._risk(seen, (0, [0, 0]), crowded)


def test_the_risk_is_the_largest_of_its_estimates():
    assert risk_of(0, 0) is None
    assert risk_of(30, 70)[0] == approx(0.5 + 0.5 * 0.1)
    assert risk_of(30, 70, [CrowdedClass(0, 70, 10)])[0] == approx(0.6 + 0.4 * 0.1)
    assert risk_of(30, 70, [CrowdedClass(0, 170, 10)]) == (1, [1, 1])
    value, interval = risk_of(900, 100)
    assert (value, *interval) == approx((0.1, *rate_interval(0.1, 100)))
