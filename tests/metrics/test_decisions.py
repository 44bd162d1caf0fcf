"""The statistics behind verdicts, against values worked out by hand or by SciPy."""

import math

import numpy as np
import pytest
from scipy import stats

from uosr_cli.errors import InputError
from uosr_cli.metrics import bounds
from uosr_cli.metrics.curves import axis_scale, curve
from uosr_cli.metrics.decisions import decision_metrics, paired_change
from uosr_cli.metrics.names import metric_key
from uosr_cli.metrics.open_set import best_threshold
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.shares import share_weights
from uosr_cli.metrics.significance import (
    against_best,
    mean_ranks,
    paired_rate_difference,
    rate_difference,
)
from uosr_cli.metrics.thresholds import Sweep

# 8 InC (6 accepted), 2 InW (1 accepted) and 5 OoD (2 accepted).
KINDS = np.repeat([0, 0, 1, 1, 2, 2], [6, 2, 1, 1, 2, 3])
ACCEPTED = np.repeat([True, False] * 3, [6, 2, 1, 1, 2, 3])


def wilson(hits, rows):
    return list(stats.binomtest(hits, rows).proportion_ci(method="wilsoncc"))


@pytest.mark.parametrize(("hits", "rows"), [(0, 10), (1, 10), (5, 10), (39, 40), (10, 10), (1, 1)])
def test_intervals_and_bounds_are_scipys(hits, rows):
    assert list(bounds.rate_interval(hits / rows, rows)) == pytest.approx(wilson(hits, rows))
    exact = stats.binomtest(hits, rows, alternative="less").proportion_ci(0.9).high
    assert bounds.upper_bound(hits / rows, rows, 0.1) == pytest.approx(exact)


def test_no_rows_bound_nothing():
    assert (bounds.rate_interval(0, 0), bounds.upper_bound(0, 0, 0.05)) == ((0, 1), 1)
    assert bounds.effective_sample_size(np.zeros(2)) == 0


def test_the_moves_of_independent_rates_add_in_quadrature():
    (a_low, a_high), (b_low, b_high) = wilson(60, 100), wilson(10, 50)
    value, (low, high) = bounds.estimate(lambda a, b: a - b, (0.6, 100), (0.2, 50))
    assert value == pytest.approx(0.4)
    assert low == pytest.approx(0.4 - math.hypot(0.6 - a_low, b_high - 0.2))
    assert high == pytest.approx(0.4 + math.hypot(a_high - 0.6, 0.2 - b_low))
    assert bounds.estimate(lambda a: 1 / a, (0.0, 5)) is None
    assert bounds.estimate(lambda a: 4 * a - 1.5, (0.5, 4)) == (0.5, [0, 1])


def test_kishs_effective_sample_size():
    assert bounds.effective_sample_size(np.array([5, 5, 5])) == 3
    assert bounds.effective_sample_size(np.array([1, 3]), 0.5) == pytest.approx(4 / 1.75)


def test_correlations_within_units():
    random, units = np.random.default_rng(0), np.repeat(np.arange(400), 10)
    scores = random.normal(0, 0.7**0.5, 400)[units] + random.normal(0, 0.3**0.5, 4000)
    assert bounds.score_correlation(units[np.argsort(scores)]) == pytest.approx(0.7, abs=0.04)
    assert bounds.score_correlation(np.arange(5)) == bounds.score_correlation(np.zeros(5, int)) == 1
    both_low = stats.multivariate_normal(cov=[[1, 0.7], [0.7, 1]]).cdf([stats.norm.ppf(0.2)] * 2)
    assert bounds.implied_correlation(0.7, 0.2) == pytest.approx((both_low - 0.04) / 0.16, abs=1e-3)


def test_decisions_by_hand():
    estimates = decision_metrics(KINDS, ACCEPTED, None, None)
    by_hand = {
        "coverage": (9, 15),
        "risk": (3, 9),
        "risk_inw": (1, 9),
        "risk_ood": (2, 9),
        "correct_kept": (6, 8),
        "accuracy": (8, 10),
        "unknown_share": (5, 15),
    }
    for key, (hits, rows) in by_hand.items():
        assert [estimates[key][0], *estimates[key][1]] == pytest.approx(
            [hits / rows, *wilson(hits, rows)]
        )


def test_decisions_at_a_share_are_those_of_repeated_rows():
    """Each known row twice makes the unknown share 5 of 25."""
    twice = np.r_[np.arange(15), np.arange(10)]
    repeated = decision_metrics(KINDS[twice], ACCEPTED[twice], None, None)
    weighted = decision_metrics(KINDS, ACCEPTED, None, share_weights(10, 5, 0.2))
    assert {k: v[0] for k, v in weighted.items()} == pytest.approx(
        {k: v[0] for k, v in repeated.items()}
    )
    assert weighted["unknown_share"][1] == pytest.approx([0.2, 0.2])


def test_rows_of_one_unit_count_once():
    copies = np.tile(np.arange(15), 6)
    assert decision_metrics(KINDS[copies], ACCEPTED[copies], copies, None) == decision_metrics(
        KINDS, ACCEPTED, None, None
    )


def test_share_weights():
    assert share_weights(30, 10, 0.4) == pytest.approx((0.02, 0.04))
    assert share_weights(30, 10, None) == pytest.approx((0.025, 0.025))
    assert share_weights(4, 0, 0) == (0.25, 0)


def test_a_paired_change_is_the_second_less_the_first():
    before, after = np.arange(100) < 40, np.arange(100) < 50
    ones = np.ones(100)
    change, (low, high) = paired_change([before, after], [ones, ones], ones, np.arange(100))
    reach = 1.959964 * math.sqrt(0.1 * 0.9 / 100 + 1 / 100**2)
    assert [change, low, high] == pytest.approx([0.1, 0.1 - reach, 0.1 + reach])
    assert paired_change([before, after], [0 * ones, ones], ones, np.arange(100)) is None


def test_holms_correction_counts_every_pair():
    merits = np.random.default_rng(0).normal([[0], [2.5], [1]], 1, (3, 8))
    raw = {
        (a, b): stats.ttest_rel(merits[a], merits[b]).pvalue for a, b in ((0, 1), (0, 2), (1, 2))
    }
    holm, so_far = {}, 0
    for remaining, pair in zip((3, 2, 1), sorted(raw, key=raw.get)):
        holm[pair] = so_far = min(max(so_far, remaining * raw[pair]), 1)
    assert against_best(merits) == [pytest.approx(holm[0, 1]), None, pytest.approx(holm[1, 2])]
    assert holm[0, 1] == pytest.approx(3 * raw[0, 1])
    assert against_best(np.ones((2, 2))) == [None, 1]
    assert against_best(merits[:, :1]) == [None] * 3


def test_mean_ranks():
    merits = np.array([[3, 1], [3, 2], [1, 5]])
    assert mean_ranks(merits).tolist() == stats.rankdata(-merits, axis=0).mean(axis=1).tolist()


def test_a_sweep_by_hand():
    sweep = Sweep(np.arange(1.0, 11), np.array([0, 0, 0, 1, 0, 0, 2, 0, 2, 2]), None)
    assert sweep.below(4.5) == pytest.approx((4.5, 0.4, 0.25, 0.5))
    assert sweep.below(0) == (0, 0, None, 0)
    assert [sweep.at(sweep.covering(share)).threshold for share in (0.01, 0.5, 1)] == [1, 6, 10]
    assert [sweep.at(sweep.keeping(share)).threshold for share in (0.01, 4 / 7, 0.6, 6 / 7)] == [
        1,
        5,
        6,
        8,
    ]
    assert (sweep.keeping(0.86), sweep.most_keepable()) == (None, 6 / 7)
    assert [sweep.cheapest(cost) for cost in (1.5, 5)] == [8, 3]
    coverages, risks = sweep.curve()
    assert (coverages[3], risks[3], risks[-1]) == pytest.approx((0.4, 0.25, 0.4))


@pytest.mark.parametrize(("rows", "passes"), [(58, False), (59, True)])
def test_faultless_rows_pass_when_clopper_and_pearson_say_so(rows, passes):
    sweep = Sweep(np.zeros(rows), np.zeros(rows, int), None)
    assert (sweep.within_risk(0.05, 0.05) is not None) == passes == (0.95**rows <= 0.05)
    assert Sweep(np.zeros(2 * rows), np.ones(2 * rows, int), None).could_pass(0.05, 0.05) == passes


def test_what_could_be_met_instead():
    sweep = Sweep(np.zeros(20), np.zeros(20, int), None)
    assert sweep.least_risk(0.05, 0.05) == (0.14, 1)  # 1 - 0.05 ** (1 / 20) is 0.139
    assert sweep.growth_needed(0.05, 0.05) == 3
    assert Sweep(np.zeros(20), np.ones(20, int), None).growth_needed(0.05, 0.05) is None


def test_korn_and_graubards_correction_follows_the_level():
    hits, sizes = np.array([0, 1, 2, 5, 2]), np.full(5, 10)
    effect = 5 / 4 * 14 / (10 * 0.8)
    for level in (0.2, 0.05):
        raised = effect * (stats.t.ppf(level, 4) / stats.norm.ppf(level)) ** 2
        assert bounds.observed_correlation(hits, sizes, level) == pytest.approx((raised - 1) / 9)
    assert bounds.observed_correlation(0 * hits, sizes, 0.05) == 0


def test_differences_of_rates_are_agrestis():
    before, after = np.arange(8) < 8, np.arange(8) < 5
    assert rate_difference(before, after[:6]) == pytest.approx(
        (0.75 - 0.9, math.sqrt(0.009 + 0.1875 / 8))
    )
    assert paired_rate_difference(before, after) == pytest.approx((-0.3, math.sqrt(4 - 0.9) / 10))


def test_a_curve_by_hand():
    points = curve(Outcomes(np.arange(5.0), np.array([1, 0, 0, 2, 0])))
    assert points.risk().tolist() == pytest.approx([1, 1, 1 / 2, 1 / 3, 1 / 2, 2 / 5])
    assert [points.keeping(share) for share in (1 / 3, 2 / 3, 1)] == [2, 3, 5]


@pytest.mark.parametrize(
    ("scores", "axis"),
    [
        ([4, 4], ("linear", 2, 6, 1)),
        ([0, 0], ("linear", -0.5, 0.5, 1)),
        (np.r_[1e-30, np.full(98, 1e-3), 1], ("log", 1e-9, 1, 1)),
        (np.arange(1, 102), ("linear", 1, 101, 11)),
        (np.r_[-1e4, np.ones(99)], ("symlog", -1e4, 1, 1)),
    ],
)
def test_the_scale_of_an_axis(scores, axis):
    scale, *numbers = axis_scale(np.array(scores, float))
    assert (scale, numbers) == (axis[0], pytest.approx(axis[1:]))


def test_operating_points_are_named_by_a_fraction():
    assert [metric_key(text) for text in ("coverage@0", "risk@100%")] == ["coverage@0", "risk@1"]
    for text in ("risk@0", "coverage@1.5"):
        with pytest.raises(InputError):
            metric_key(text)


def test_the_best_threshold_weighs_missed_known_rows_against_accepted_unknown_ones():
    """The last known row costs two unknown ones: the F1 is 38 / 39 without it, and 40 / 42 with."""
    unknown = np.r_[np.zeros(19), 1, 1, 0, 1].astype(bool)
    assert best_threshold(np.arange(23.0), unknown) == pytest.approx(18)
    assert best_threshold(
        np.arange(22.0), np.r_[np.zeros(18), 1, 0, 0, 1].astype(bool)
    ) == pytest.approx(20)


def test_a_share_counts_only_the_known_rows_of_a_group_as_room():
    kinds = np.repeat([0, 2], [100, 4000])
    assert not Sweep(np.zeros(4100), kinds, 0.01).could_pass(0.05, 0.05)
    assert Sweep(np.zeros(4100), kinds, None).could_pass(0.05, 0.05)
