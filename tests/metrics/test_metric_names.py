"""Each metric's direction, range and scale, and the keys that name it."""

import math

import pytest

from uosr_cli import InputError
from uosr_cli.metrics.names import (
    CHANGE_METRICS,
    DECISION_METRICS,
    METRICS,
    ON_REQUEST,
    metric_key,
    with_usual,
)

OF_SCORES = dict(METRICS) | ON_REQUEST
OF_DECISIONS = DECISION_METRICS | CHANGE_METRICS


def unusual(metrics, field, usual):
    values = {key: getattr(metric, field) for key, metric in metrics.items()}
    return {key: value for key, value in values.items() if value != usual}


def test_areas_under_good_curves_are_better_high_and_errors_low():
    for key in OF_SCORES:
        is_merit = key.startswith(("accuracy", "auroc", "aupr", "oscr"))
        assert METRICS[key].higher_is_better == is_merit, key
    for key, metric in OF_DECISIONS.items():
        is_merit = "coverage" in key or key in ("correct_kept", "accuracy")
        assert metric.higher_is_better == is_merit, key


def test_the_range_of_every_metric():
    assert unusual(OF_SCORES, "highest", 1) == {"augrc": 0.5, "nll": math.inf, "brier": 2}
    assert unusual(OF_DECISIONS, "highest", 1) == {"shortlist_size": math.inf}
    assert unusual(OF_SCORES | OF_DECISIONS, "lowest", 0) == dict.fromkeys(CHANGE_METRICS, -1)


def test_tables_show_percentages_but_for_areas_of_risk_and_calibration():
    plain = ["ece", "nll", "brier", "ace", "classwise_ece"]
    per_mille = dict.fromkeys(["aurc", "eaurc", "augrc"], 1000)
    assert unusual(OF_SCORES, "scale", 100) == per_mille | dict.fromkeys(plain, 1)
    assert unusual(OF_SCORES, "digits", 2) == dict(zip(plain, [3, 3, 3, 3, 4]))
    assert unusual(OF_DECISIONS, "scale", 100) == {"shortlist_size": 1}


def test_an_operating_point_has_a_title_and_a_direction():
    assert METRICS["risk@0.8"][:2] == ("Risk @80%", False)
    assert METRICS["coverage@0.025"][:2] == ("Coverage @2.5%", True)


def test_keys_are_put_in_one_form():
    texts = [" Risk@80% ", "risk@1", "coverage@0", "AURC", "aupr-in", "risk@0.80"]
    assert with_usual(texts) == (*METRICS, "risk@0.8", "risk@1", "coverage@0", "aupr_in")


@pytest.mark.parametrize("text", ["risk@0", "risk@1.5", "coverage@-0.1", "risk@", "risk@101%"])
def test_an_operating_point_needs_a_fraction(text):
    with pytest.raises(InputError, match="a fraction must follow"):
        metric_key(text)


@pytest.mark.parametrize("text", ["risk@0.8", "ace"])
def test_a_rejector_has_no_metrics_on_request(text):
    with pytest.raises(InputError, match="there is no metric"):
        metric_key(text, DECISION_METRICS)
