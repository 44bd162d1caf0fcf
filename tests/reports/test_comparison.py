"""The tests behind `compare`, against SciPy's normal distribution."""

import numpy as np
import pytest
from scipy import stats

import uosr_cli as uosr
from uosr_cli.reports.comparison import Comparison, comparison_verdicts, corrected


def comparison(difference, stderr=0.01, metric="accuracy", **more):
    names = dict.fromkeys(("baseline_source", "baseline_method", "source", "method", "ood"), "m")
    given = {"paired": True, "baseline": 0, "candidate": 0, "metric": metric}
    return Comparison(**names | given | more, difference=difference, stderr=stderr)


def test_bonferronis_correction_widens_the_interval_around_the_centre():
    found, reach = corrected(comparison(-0.5, centre=-0.03), 5), stats.norm.isf(0.005) * 0.01
    assert found.interval == pytest.approx([-0.03 - reach, -0.03 + reach])
    assert found.p_value == pytest.approx(10 * stats.norm.sf(3))
    assert [corrected(comparison(d, 0), 5).p_value for d in (0, 0.1)] == [1, 0]
    assert corrected(comparison(0.1, None), 5).p_value is None


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", -1), ("aurc", 1)])
@pytest.mark.parametrize("worse", [-0.01, 0.01, 0.038, 0.05])
def test_a_gate_tests_the_excess_over_its_margin(metric, sign, worse):
    results, z = [comparison(sign * worse, metric=metric, ood=s) for s in "ab"], worse / 0.01 - 2
    for must_prove, p in ((True, stats.norm.cdf(z)), (False, min(2 * stats.norm.sf(z), 1))):
        first, _ = comparison_verdicts(results, {metric: 0.02}, must_prove)
        assert first.measured.endswith(f"p = {p:.2g}") and first.subject == "m against a"
        assert first.passed == ((p < 0.05) == must_prove)
        assert ("proven" in first.gate) == must_prove


def test_a_gate_without_noise_and_without_a_test():
    def verdict(*numbers):
        return next(comparison_verdicts([comparison(*numbers)], {"accuracy": 0.02}, True))

    assert verdict(-0.02, 0).passed and not verdict(-0.03, 0).passed
    for numbers, why in (((None, 0.1), "undefined"), ((0.1, None), "too few rows")):
        assert why in verdict(*numbers).measured and not verdict(*numbers).passed
    assert verdict(0).subject == "m"


@pytest.mark.parametrize("paired", [True, False])
def test_the_error_of_a_class_counts_a_subject_of_identical_rows_once(paired):
    subject = np.repeat(np.arange(40), 25)
    label = subject % 2

    def run(wrong, first_id):
        prediction = np.where(np.isin(subject, wrong), 1 - label, label)
        rows = {"id": first_id + np.arange(1000), "label": label, "subject": subject}
        return uosr.Run(rows | {"logits": 3 * np.eye(2)[prediction]}, group="subject")

    runs = run([0, 2], 0), run([2, 4, 6, 8], 0 if paired else 1000)
    found = uosr.compare(*runs, ["msp"], metrics=["accuracy"], by="label").results[1]
    # Of the 20 subjects of class 0, 18 are right before and 16 after, and 4 change.
    variance = (5 - 2**2 / 22) / 22**2 if paired else (19 * 3 + 17 * 5) / 22**3
    assert found.paired == paired
    assert (found.centre, found.stderr) == pytest.approx((-2 / 22, variance**0.5))
