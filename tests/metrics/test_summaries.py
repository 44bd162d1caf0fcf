"""What figures draw, and what resampling draws among."""

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, precision_recall_curve

from uosr_cli.metrics import bootstrap
from uosr_cli.metrics.curves import axis_scale, curve, histogram, reliability
from uosr_cli.metrics.open_set import best_threshold, threshold_metrics
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.vocabulary import ABSTAINED

approx = pytest.approx


def test_a_curve_shares_a_tie_among_its_kinds():
    found = curve(Outcomes(np.array([1.0, 2, 2, 2, 2, 3]), np.array([0, 0, 1, 2, 2, 0])))
    assert found.inc == approx([0, 1, 1.25, 1.5, 1.75, 2, 3])
    assert found.ood == approx([0, 0, 0.5, 1, 1.5, 2, 2])
    assert found.threshold.tolist() == [1, 1, 2, 2, 2, 2, 3]
    assert found.risk()[:3] == approx([0, 0, 0.375])
    weighted = curve(Outcomes(np.arange(2.0), np.array([0, 2]), weights=np.array([6.0, 2])))
    assert (weighted.inc, weighted.ood) == (approx([0, 1, 1.5]), approx([0, 0, 0.5]))


def test_a_long_curve_is_dense_at_both_ends():
    points = set(curve(Outcomes(np.arange(4000.0), np.zeros(4000, int))).accepted)
    assert points >= {*range(0, 4001, 10), 1, 2, 3, 3997, 3998, 3999} and len(points) <= 501


@pytest.mark.parametrize(
    ("scores", "scale", "straighten"),
    [
        (np.linspace(1, 7, 90), "linear", lambda edges: edges),
        (np.geomspace(1e-5, 3, 90), "log", np.log),
        (np.r_[-5e3, np.full(88, 2), 9], "symlog", lambda edges: np.arcsinh(edges / 2)),
    ],
)
def test_a_histogram_has_even_bins_on_its_scale(scores, scale, straighten):
    kinds = np.arange(91) % 3
    found = histogram(Outcomes(np.r_[scores, ABSTAINED], kinds))
    ends = straighten(scores[[0, -1]])
    assert (found.scale, straighten(found.edges)) == (scale, approx(np.linspace(*ends, 49)))
    for kind, counts in enumerate(found.counts):
        edges = np.r_[-np.inf, found.edges[1:-1], np.inf]
        assert (counts == np.histogram(np.r_[scores, ABSTAINED][kinds == kind], edges)[0]).all()


@pytest.mark.parametrize(
    ("tenth", "upper", "scale"),
    [(0.0398, 3.7, "log"), (0.0402, 3.7, "linear"), (0.03, 3.9, "linear"), (0, 1, "linear")],
)
def test_an_axis_is_logarithmic_if_rows_crowd_the_low_end_alone(tenth, upper, scale):
    assert axis_scale(np.repeat([tenth, upper, 4], [11, 75, 15]))[0] == scale


def test_reliability_is_scikit_learns_calibration_curve():
    confidence, kinds = np.array([0.3, 0.5, 0.52, 0.95, 0.99, 0.7]), np.array([1, 0, 1, 0, 0, 2])
    found = reliability(Outcomes(confidence, kinds, np.c_[confidence, kinds, kinds]))
    accuracy, means = calibration_curve(
        kinds[:5] == 0, confidence[:5], n_bins=15, strategy="uniform"
    )
    assert np.array(found) == approx(np.array([[1, 2, 2], means, accuracy]))
    assert reliability(Outcomes(confidence, kinds)) is None


def test_units_are_drawn_apart_by_the_kinds_that_they_hold():
    unknown, units = np.array([0, 1, 0, 1, 0, 0], bool), np.array([0, 1, 2, 2, 3, 3])
    assert [each.tolist() for each in bootstrap.resampling_strata(unknown, units)] == [
        [0, 3],
        [1],
        [2],
    ]


def test_an_interval_is_the_central_part_of_the_draws_that_define_it():
    draws = np.full((201, 3), np.nan)
    draws[:, 0], draws[:2, 1], draws[0, 2] = np.arange(201), [0, 1], 1
    assert bootstrap.intervals(draws, "abc") == {
        "a": approx([5, 195]),
        "b": approx([0.025, 0.975]),
        "c": None,
    }


def test_open_set_measures_of_a_single_row():
    def measures(kind):
        return list(threshold_metrics(np.array([kind]), np.array([True])).values())

    assert (measures(0), measures(2)) == ([1, 1, 1, 0], [0, 0, 0, 2])


def test_the_best_threshold_keeps_enough_known_rows():
    assert best_threshold(np.arange(40.0), np.zeros(40, bool)) == approx(37)
    unknown = np.repeat([False, True, False, True, False], [17, 30, 1, 30, 2])
    assert best_threshold(np.arange(80.0), unknown) == approx(47)


@pytest.mark.parametrize(
    ("kinds", "terms", "metric", "why"),
    [
        ([0, 2], None, "ece", "no class probabilities"),
        ([0, 1], [1, np.nan, 0], "nll", "only the top class"),
        ([0, 1], [1, 1e30, 0], "nll", "probability of 0"),
        ([0, 1], [1, 1, np.nan], "brier", "no known position"),
        ([2, 2], None, "ece", "no known rows"),
        ([0, 0], None, "auroc_uosr", "no InW or OoD rows"),
        ([0, 0], None, "auroc_inc_inw", "no InW rows"),
        ([0, 1], None, "auroc_osr", "no OoD rows"),
    ],
)
def test_why_a_metric_is_undefined(kinds, terms, metric, why):
    judged = Outcomes(np.zeros(2), np.array(kinds), terms and np.array([terms] * 2))
    assert why in judged.why_undefined(metric)


@pytest.mark.parametrize(("key", "sign"), [("aupr_in", -1), ("aupr_out", 1)])
def test_the_trapezoid_auprs_are_scikit_learns(key, sign):
    scores, kinds = np.array([1.0, 2, 2, 3, 4, 5, 5, 6]), np.array([2, 0, 2, 1, 0, 2, 0, 2])
    precision, recall, _ = precision_recall_curve((kinds == 2) == (sign > 0), sign * scores)
    assert Outcomes(scores, kinds).metrics([key])[key] == approx(auc(recall, precision))


def test_weighted_rows_give_the_calibration_metric_that_is_asked_for():
    terms = np.array([[0.9, 0.1, 0.2], [0.6, 2, 1]])
    judged = Outcomes(np.arange(2.0), np.arange(2), terms, weights=np.array([3.0, 1]))
    assert judged.metrics(["nll"])["nll"] == approx(2.3 / 4)
    assert judged.metrics()["ece"] == approx((0.3 + 0.6) / 4)
