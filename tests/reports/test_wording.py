"""How gates and results are put into words and into flat records."""

import pytest

from uosr_cli import InputError
from uosr_cli.metrics.names import METRICS
from uosr_cli.reports.gates import bound_for, fold_passes, in_both_units, result_subjects
from uosr_cli.reports.report import Report, Verdict
from uosr_cli.reports.result import Evaluation


def result(**given):
    usual = {"source": "run", "ood": "far", "method": "msp", "spec": "msp"}
    return Evaluation(**usual | {"counts": {"inc": 3}, "metrics": {"aurc": 0.1}} | given)


def test_a_value_is_shown_in_both_units():
    shown = [in_both_units(METRICS[key], 0.25) for key in ("ece", "accuracy", "aurc")]
    assert shown == ["0.25", "0.25 (25.00%)", "0.25 (250.00 in the table)"]


def test_a_bound_may_lie_at_either_end_and_one_beyond_gets_a_hint():
    assert [bound_for("accuracy", text, "") for text in ("0", "1", "5%")] == [0, 1, 0.05]
    for text, end in (("100", "100 is 1."), ("85", "85 is 0.85."), ("101", "fractions.")):
        with pytest.raises(InputError, match=f"{end}$"):
            bound_for("accuracy", text, "")


def test_two_passes_or_more_are_folded():
    def folded(*passed):
        verdicts = [Verdict(f"gate {n}", str(n), 0, each, "") for n, each in enumerate(passed)]
        return [(v.gate, v.subject, v.passed) for v in fold_passes(verdicts, "groups")]

    assert folded(True) == [("gate 0", "0", True)]
    assert folded(True, True) == [("gate 0", "all 2 groups", True)]
    assert folded(True, False, True) == [("gate 1", "1", False), ("gate 0", "2 other groups", True)]


@pytest.mark.parametrize(
    ("other", "names"),
    [
        ({}, ["msp", "msp"]),
        ({"source": "new"}, ["msp in run", "msp in new"]),
        ({"ood": "near"}, ["msp against far", "msp against near"]),
        ({"test_set": "blur", "group": 3}, ["msp", "msp (test set blur, group 3)"]),
    ],
)
def test_a_subject_is_named_by_what_sets_it_apart(other, names):
    assert [subject.name for subject in result_subjects([result(), result(**other)])] == names


def test_a_record_is_flat():
    found = result(intervals={"aurc": [0.05, 0.2], "eer": None}, fitted={"k": [1], "t": 2})
    (record,) = Report("evaluate", "", [found]).records()
    assert list(record.items())[5:] == [
        ("n_inc", 3),
        ("aurc", 0.1),
        ("aurc_low", 0.05),
        ("aurc_high", 0.2),
        ("eer_low", None),
        ("eer_high", None),
        ("k_fitted", "[1]"),
        ("t_fitted", 2),
    ]
