"""Each aim's thresholds, words and verdicts, and the options that go with it."""

import math

import numpy as np
import pytest
from scipy import stats

from uosr_cli import InputError
from uosr_cli.deploy.aims import Coverage, ErrorCost, KeepCorrect, MaxRisk
from uosr_cli.deploy.fitting.group_thresholds import CalibrationScores, group_thresholds
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.monitoring.traffic import MonitorSettings
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rule import POOL, AcceptRule
from uosr_cli.io.values import Values
from uosr_cli.metrics.thresholds import Operating, Sweep
from uosr_cli.vocabulary import ABSTAINED

approx = pytest.approx


def faultless(scores):
    return Sweep(np.array(scores, float), np.zeros(len(scores), int), None)


def test_the_ends_of_each_aims_range():
    assert (Coverage(1).target, ErrorCost(1.5).target) == (1, 1.5)
    wrong = [(MaxRisk, 0), (MaxRisk, 1), (Coverage, 0), (Coverage, 1.5), (ErrorCost, 1)]
    for aim, *values in [*wrong, (ErrorCost, math.inf), (MaxRisk, 0.1, 0), (MaxRisk, 0.1, 1)]:
        with pytest.raises(InputError, match="must be"):
            aim(*values)


def test_costs_and_merits():
    point, nothing = Operating(0, 0.8, 0.1, 1), Operating(0, 0, None, 0)
    assert (ErrorCost(5).cost(point), ErrorCost(5).merit(point)) == approx((0.6, -0.6))
    assert ErrorCost(5).cost(nothing) == ErrorCost(5).cost(nothing._replace(risk=0)) == 1
    assert ErrorCost(5).cost(point._replace(risk=0)) == approx(0.2)
    assert (Coverage(0.5).merit(point), Coverage(0.5).merit(nothing)) == (-0.1, 0)
    assert "at once" in MaxRisk(0.1).claim("team") and "at once" not in MaxRisk(0.1).claim(None)


@pytest.mark.parametrize(
    ("before", "tied", "coverage"), [(10, 43, 0.53), (47, 8, 0.47), (45, 10, None)]
)
def test_a_tie_may_move_the_coverage_by_two_points_and_two_rows(before, tied, coverage):
    sweep = faultless(np.repeat([0, 1, 2], [before, tied, 100 - before - tied]))
    point = Coverage(0.505).meet(sweep)
    assert (point and point.coverage) == approx(coverage)
    assert f"from {before}.0% to {before + tied}.0%" in Coverage(0.505).rows_needed(sweep)


@pytest.mark.parametrize(("answered", "is_met"), [(46, False), (47, True)])
def test_abstentions_limit_the_coverage(answered, is_met):
    sweep = faultless([*range(answered), *[ABSTAINED] * (100 - answered)])
    assert (Coverage(0.505).meet(sweep) is not None) == is_met
    assert f"only {answered}.0%" in Coverage(0.505).rows_needed(sweep)


def test_how_many_rows_an_aim_needs():
    for target, least in ((0.5, 50), (1, 50), (63 / 64, 128)):
        enough = [KeepCorrect(target).has_enough_rows(faultless(range(least - n))) for n in (0, 1)]
        assert enough == [True, False]
    assert "correct 0.9677`" in KeepCorrect(0.99).why_not_met(faultless(range(30)), 0)
    assert "correct 0.9666`" in KeepCorrect(0.99).why_not_met(faultless(range(29)), 0)
    assert "No number" in KeepCorrect(1).rows_needed(faultless([0]))
    words = MaxRisk(0.05).why_not_met(faultless([0] * 20), 4)
    assert "0.14` could be met, at 100.0%" in words
    assert "About 60 calibration rows like these, with about 12 unknown" in words


def test_verdicts_at_their_limits():
    for interval, verdict in (([0, 0.1], "kept"), ([0.1, 1], "unclear"), ([0.11, 1], "broken")):
        assert MaxRisk(0.1).verdict({"risk": (0.1, interval)}, 0, 0.05) == verdict
    assert MaxRisk(0.1).verdict({"risk": None}, 0, 0.05) == "unclear"
    least = stats.binomtest(90, 100).proportion_ci(method="wilsoncc").low
    edge = 0.9 - math.hypot(0.05, 0.9 - least)
    for low, verdict in ((0.9, "kept"), (edge - 0.049, "unclear"), (edge - 0.051, "broken")):
        kept = {"correct_kept": (low + 0.05, [low, low + 0.1])}
        assert KeepCorrect(0.9).verdict(kept, 100, 0.05) == verdict


def test_a_promise_knows_the_rows_and_target_of_each_group():
    def promise(**given):
        blank = "method spec delta unknown_share counts threshold coverage risk correct_kept"
        usual = dict.fromkeys([*blank.split(), "guarantee"]) | {"aim": "max-risk", "target": 0.1}
        return Promise(**usual | given)

    counts, targets = {"inc": 60, "inw": 30, "ood": 10}, [("a", 0.02), ("b", 0.1)]
    made = promise(counts=counts, groups=50, group_targets=targets, group_correct_rows=[("a", 8)])
    assert [made.correct_rows(group) for group in (None, "a", "b")] == [30, 4, 10]
    assert [made.aim_for(group).target for group in (None, "a")] == [0.1, 0.02]
    assert (promise().correct_rows(), promise().independence()) == (0, 1)
    assert made.expects_unknown_rows() and not promise().expects_unknown_rows()
    assert not promise(counts=counts, unknown_share=0).expects_unknown_rows()


def test_a_rule_survives_its_description_and_accepts_no_abstention():
    rule = AcceptRule(-math.inf, "team", {"a": 1.0})
    assert AcceptRule.from_description(rule.description()) == rule
    assert AcceptRule(1e40).accepts(np.array([1e20, ABSTAINED]), None).tolist() == [True, False]
    for threshold in (True, math.nan):
        with pytest.raises(ValueError, match="its threshold"):
            AcceptRule.from_description({"threshold": threshold})


def thresholds(sizes, risks):
    rows = sum(sizes)
    scores = CalibrationScores(np.zeros(rows), np.zeros(rows, int), None, None, None)
    groups = Values(np.repeat([0, 1, 2], sizes), ["A", "b", "c"])
    return group_thresholds(scores, groups, MaxRisk(0.1), risks)


@pytest.mark.parametrize(("size", "pooled"), [(78, ["c"]), (76, ["b", "c"])])
def test_a_group_is_pooled_unless_half_its_rows_could_pass(size, pooled):
    """With three promises, 0.9 ** 39 is the first power below delta / 3."""
    assert thresholds([200, size, 5], {})[-1].pooled == pooled


def test_a_group_may_get_a_stricter_risk_that_it_cannot_meet():
    strict, usual, pool = thresholds([50, 200, 5], {"a": 0.01, "b": 0.1})
    assert (strict.group, strict.target, strict.threshold, strict.coverage) == ("A", 0.01, None, 0)
    assert strict.is_sure and strict.remark.startswith("Every row is rejected")
    assert (usual.coverage, usual.risk, usual.remark, pool.group) == (1, 0, None, POOL)
    for risks in ({"z": 0.1}, {"b": 0}, {"b": 0.11}):
        with pytest.raises(InputError, match="group_risks="):
            thresholds([5, 5, 5], risks)


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        (FitSettings, {"coverage": 1, "shortlist": 0}, "shortlist="),
        (FitSettings, {"coverage": 1, "shortlist": 1}, "shortlist="),
        (FitSettings, {"coverage": 1, "by": "a", "group_risks": {1: 0.1}}, "group_risks= needs"),
        (FitSettings, {"max_risk": 0.1, "group_risks": {1: 0.1}}, "group_risks= needs"),
        (FitSettings, {"coverage": 1, "by": "label"}, "by= takes"),
        (FitSettings, {"threshold": 1, "by": "a"}, "by= takes"),
        (MonitorSettings, {"sample_from": "accepted"}, "needs sample="),
        (MonitorSettings, {"window": 0}, "at least 1,"),
        (MonitorSettings, {"clusters": 0}, "from 1 to"),
        (MonitorSettings, {"sample": 0}, "from 1 to"),
    ],
)
def test_options_that_are_refused(settings, options, words):
    with pytest.raises(InputError, match=words):
        settings(**options)
