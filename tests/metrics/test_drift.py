"""The signs of drift, on baselines whose counts are known."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from uosr_cli.metrics import drift
from uosr_cli.metrics.traffic import BandCounts, Baseline, CrowdedClass, Decided, ScoreBands

approx = pytest.approx


def baseline(of_new_classes=(), share=0.2):
    """Known rows score 1 to 1000, in two classes by turns. Up to 800 are accepted, 40 wrongly.

    So each class has 240 sure and 160 doubtful rows. Of 100 unknown rows, 10 pass for class 0.
    """
    scores = np.r_[1:1001, np.repeat([650.5, 900.5, 2000], [10, 5, 85])]
    positions, kinds = np.r_[np.arange(1000) % 2, [0] * 100], np.repeat([1, 0, 2], [40, 960, 100])
    return Baseline(scores, positions, kinds, scores <= 800, np.array(of_new_classes), share)


def counts(*by_class, independence=1):
    return BandCounts(np.array([[*row, *[0] * (5 - len(row))] for row in by_class]), independence)


def wilson(hits, rows, level=0.05):
    return stats.binomtest(hits, rows).proportion_ci(1 - level, method="wilsoncc")


@pytest.mark.parametrize("independence", [1, 0.5])
@pytest.mark.parametrize(("place", "doubtful", "size"), [(0, 185, 425), (1, 160, 400)])
def test_a_class_is_crowded_when_anscombes_test_says_so(place, doubtful, size, independence):
    """At a share of 0.2, the 10 unknown rows of class 0 weigh as 25 known ones."""
    bands, rate = ScoreBands(baseline(), 2, independence), doubtful / size
    now = (60 * independence + 3 / 8) / (100 * independence + 3 / 4)
    rise = 2 * (math.asin(now**0.5) - math.asin(rate**0.5))
    noise = (1 / (100 * independence + 0.5) + 1 / (400 * independence + 0.5)) ** 0.5
    chance = 2 * stats.norm.sf(rise / noise)
    rows = [[60, 40], [60, 40], []]
    rows[place] = [40, 60]
    seen = counts(*rows, independence=independence)
    assert bands.crowded_classes(seen, chance * 0.9999) == []
    (found,) = bands.crowded_classes(seen, chance * 1.0001)
    assert found == approx((place, 60, 41 * rate / (1 - rate)))


def test_a_class_with_few_doubtful_rows_borrows_from_the_pooled_rate():
    known = baseline(share=0)._replace(prediction=(np.arange(1100) >= 30).astype(int))
    (found,) = ScoreBands(known, 2, 1).crowded_classes(counts([8, 90], [], []), 0.05)
    assert found == approx((0, 90, 1))  # (0 + 10 * 0.4) / (30 + 10) is one doubtful row in ten


def test_crowded_classes_come_worst_first_and_need_enough_extra_rows():
    bands = ScoreBands(baseline(), 2, 1)
    found = bands.crowded_classes(counts([9, 100], [9, 200], [0, 500]), 0.05)
    assert [c.position for c in found] == [1, 0]
    for others, is_found in ((4800, True), (4900, False)):  # 99 extra rows are 2% of 4,950
        assert bool(bands.crowded_classes(counts([others, 0], [2, 101], []), 0.05)) == is_found


def test_the_excess_near_the_threshold_allows_for_the_expected_unknown_rows():
    bands = ScoreBands(baseline(), 2, 1)
    allowed = 1 + 0.2 * 0.15 / (0.8 * 0.92)
    assert bands.border_excess(counts([300, 500, 200]), 0.05) == approx(
        1 - allowed * 0.3 / (480 / 920)
    )
    assert bands.border_excess(counts([480, 345, 132, 80, 200]), 0.05) is None
    assert bands.border_excess(counts([480, 320, 120, 1000]), 0.05) == approx(
        1 - (1 + 0.2 / 0.8) * 0.25 / 0.48
    )


@pytest.mark.parametrize(("new", "let_in"), [((), 0.1), ((800, 900, 900, 900), 0.25)])
def test_the_risk_counts_the_unknown_rows_that_a_share_lets_in(new, let_in):
    bands, seen = ScoreBands(baseline(new), 2, 1), counts([300, 200, 0, 0, 500])
    for share, unknown in ((0.1, 0.01 / 0.5), (0.5, (0.02 + 0.3 * let_in) / 0.5)):
        assert bands._risk(seen, (share, [share - 0.05, share + 0.05]), [])[0] == approx(
            unknown + (1 - unknown) * 0.05
        )
    assert bands._risk(seen, (0.1, [0.05, 0.15]), [CrowdedClass(0, 150, 50)])[0] == approx(
        0.2 + 0.8 * 0.05
    )
    assert bands._risk(counts([0, 0, 5]), (0.5, [0.4, 0.6]), []) is None


@pytest.mark.parametrize(("new", "sure"), [((), 0), ((1, *[5000] * 9), 0.1), ((1,), None)])
def test_the_unknown_share_is_how_far_the_confident_rows_are_thinned(new, sure):
    bands, scores = ScoreBands(baseline(new), 2, 0.5), np.r_[1:1001, np.full(250, 2000)]
    rows = Decided(scores, np.zeros(1250, int), scores <= 800)
    found = bands.estimates(rows, bands.count(rows, 0.4), [])
    known = np.array([0.4, 0.5, 0.6, 0.7, 0.8])
    unknown = known / 2 if sure is None else sure if new else 0.1 * (known > 0.65)
    by_edge = 0.2 * known / (known - unknown)
    assert found["unknown_share"][0] == approx(by_edge.mean())
    assert found["coverage"] == (approx(0.64), approx(list(wilson(320, 500))))
    highs = []
    for k, u, centre in zip(known, np.broadcast_to(unknown, 5), by_edge):
        most, least = wilson(round(500 * k), 500).high, wilson(round(400 * k), 500).low
        moves = (most - 0.8 * k) / (most - u) - centre, (k - least) / (k - u) - centre
        highs.append(centre + math.hypot(*moves))
    assert found["unknown_share"][1][1] == approx(np.mean(highs))


def test_shares_have_the_mean_and_variance_of_their_rows():
    values, rows = np.array([[0, 1], [0.5, 0], [3, 1]]), np.array([2, 3, 5])
    found, each = drift._Shares.of(rows, values, 0.5), np.repeat(values, rows, axis=0)
    assert np.hstack(found) == approx(np.r_[each.mean(axis=0), each.var(axis=0), 5])
    found = drift._Shares.of_counts(rows, 0.5)
    assert np.hstack(found) == approx([0.2, 0.3, 0.5, 0.16, 0.21, 0.25, 5])


def test_a_gap_is_measured_from_the_nearer_end_of_the_range():
    def shares(means, variance, size):
        return drift._Shares(np.array(means), np.full(3, variance), size)

    expected = drift._Range.of(shares([0.6] * 3, 0.1, 100), shares([0.1] * 3, 0.6, 10), 0.2)
    gaps, noise = expected.gaps(shares([0.7, 0.55, 0.3], 0.15, 50))
    mixed = 0.2 * (0.64 / 100 + 0.04 / 10 + 1 / 50)
    assert gaps == approx([0.1, 0, -0.2])
    assert noise**2 == approx([0.15 * (1 / 100 + 1 / 50), mixed, mixed])


def test_a_gap_must_pass_both_the_margin_and_chance():
    limit = math.hypot(0.03, 0.02 * stats.norm.isf(0.1 / 8))
    gaps = limit * np.array([0.999, 1.001, -0.999, -1.001])
    assert drift._beyond(gaps, np.full(4, 0.02), 0.03, 0.1).tolist() == [False, True] * 2


def test_sure_shares_are_at_each_decile_then_their_mean_and_the_coverage():
    scores = np.array([100, 150, 450, 850, 950.0])
    rows = Decided(scores, np.zeros(5, int), scores <= 800)
    under = [np.mean(scores <= edge) for edge in range(100, 1000, 100)]
    found = drift.DriftCheck(baseline(), 2, 1)._sure_shares(rows, 1)
    assert found.mean == approx([*under, np.mean(under), 0.6])


def test_a_shift_of_classes_gets_a_tenth_of_the_level():
    check, scores = drift.DriftCheck(baseline(share=0), 2, 1), np.arange(1.0, 1001)
    rows = Decided(scores, (np.arange(1000) % 5 < 2).astype(int), scores <= 800)

    def room(level):
        return math.hypot(0.05, stats.norm.isf(level / 60) * (0.25 * 2 / 1000) ** 0.5) - 0.1

    level = optimize.brentq(room, 1e-6, 0.5)
    assert check.check(rows, 1, level * 0.99).shifted_classes == []
    found = check.check(rows, 1, level * 1.01)
    assert np.array(sorted(found.shifted_classes)) == approx(
        np.array([[0, 0.6, 0.5], [1, 0.4, 0.5]])
    )
    assert not found.more_sure and not found.less_sure


@pytest.mark.parametrize(("moved", "is_shifted"), [(220, False), (240, True)])
def test_small_shifts_count_when_together_they_move_a_tenth_of_the_rows(moved, is_shifted):
    """Five of ten classes gain. Beyond twice its noise of 0.0025, each must move by 0.02."""
    scores = np.arange(10_000.0)
    rows = Decided(scores, np.arange(10_000) % 10, scores >= 0)
    check = drift.DriftCheck(Baseline(*rows[:2], 0 * scores, rows[2], scores[:0], 0), 10, 3)
    sizes = np.repeat([1000 + moved + 20, 1000 - moved - 20], 5)
    now = rows._replace(positions=np.repeat(np.arange(10), sizes))
    assert bool(check.check(now, 3, 0.05).shifted_classes) == is_shifted
