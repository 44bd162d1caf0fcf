"""`--by` and the gates on its groups mean the same in `evaluate` and in `audit`."""

import tracemalloc

import numpy as np
import pytest

import uosr_cli as uosr

ROWS = {
    "label": [0, 0, 1, 1, 0, -1, -1, -1],
    "prediction": [0, 0, 1, 0, 0, 2, 2, 1],
    "uncertainty": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
    "site": ["a", "a", "b", "b", None, "a", "c", "c"],
}


def both(rows=ROWS, **options):
    rejector = uosr.fit({"val": rows}, score="uncertainty", threshold=1).rejector
    return uosr.evaluate(rows, **options), uosr.audit(rejector, rows, **options)


def counts(report):
    return {result.group: tuple(result.counts.values()) for result in report.results[1:]}


@pytest.mark.parametrize(
    ("by", "by_hand"),
    [
        ("prediction", {0: (3, 1, 0), 1: (1, 0, 1), 2: (0, 0, 2)}),
        ("site", {"a": (2, 0, 1), "b": (1, 1, 0), "c": (0, 0, 2), "(blank)": (1, 0, 0)}),
    ],
)
def test_a_row_is_in_the_group_of_its_own_value(by, by_hand):
    assert list(map(counts, both(by=by))) == [by_hand, by_hand]


def test_unknown_rows_have_no_class_even_if_their_label_collides():
    rows = ROWS | {"label": [0, 0, 1, 1, 0, 0, 0, 7], "is_ood": np.arange(8) > 4}
    evaluated, audited = both(rows, by="label")
    assert counts(evaluated) == {0: (3, 0, 3), 1: (1, 1, 3)}
    assert counts(audited) == {0: (3, 0, 0), 1: (1, 1, 0), "0 (unknown)": (0, 0, 2), 7: (0, 0, 1)}


@pytest.mark.parametrize(
    ("gate", "passes"),
    [
        ("overall.accuracy>=0.8", True),
        ("overall.accuracy>0.8", False),
        ("each.accuracy>=0.5", True),  # site c has no known row, and so no accuracy to bound
        ("each.accuracy>=0.6", False),
        ("a.accuracy>=1", True),
        ("b.accuracy>=0.6", False),
        ("c.accuracy>=0", False),
    ],
)
def test_a_gate_names_the_rows_that_it_is_for(gate, passes):
    assert [report.passed for report in both(by="site", require=gate)] == [passes, passes]


def test_a_gate_may_name_a_method_and_a_group():
    assert uosr.evaluate(ROWS, by="site", require="uncertainty.a.accuracy>=1").passed
    assert not uosr.evaluate(ROWS, by="site", require="uncertainty.each.accuracy>=1").passed
    with pytest.raises(uosr.InputError, match="matches no result"):
        uosr.evaluate(ROWS, by="site", require="msp.a.accuracy>=1")


def test_passing_groups_share_one_verdict():
    verdicts = uosr.evaluate(ROWS, by="site", require="each.accuracy>=0.6").gates
    assert [(v.subject, v.passed) for v in verdicts] == [
        ("uncertainty (group b)", False),
        ("2 other groups", True),
    ]


def test_memory_does_not_grow_with_rows_times_groups():
    random = np.random.default_rng(0)
    labels = random.integers(-1, 2, 100_000)
    rows = {"label": labels, "prediction": labels.clip(0), "uncertainty": random.random(100_000)}
    tracemalloc.start()
    uosr.evaluate(rows | {"site": random.integers(400, size=100_000)}, by="site")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 400 / 2
