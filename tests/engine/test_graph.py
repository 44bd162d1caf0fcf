"""Sharing, choices, names and preconditions, on a graph of a few steps."""

import numpy as np
import pytest

from uosr_cli.data.array_run import ArrayRun
from uosr_cli.engine.graph import (
    Planner,
    collect,
    column,
    either,
    named,
    provided,
    step,
    total,
    when,
)
from uosr_cli.engine.program import Program
from uosr_cli.engine.session import Session
from uosr_cli.engine.state import named_state, restored
from uosr_cli.errors import Unavailable
from uosr_cli.vocabulary import EVALUATED

X, Y = column("x"), column("y")
DATA = {"train": {"x": np.arange(3000.0)}, EVALUATED: {"x": np.array([1.0, 2.0])}}


def computed(*rows):
    run = ArrayRun(DATA, np.zeros(0))
    planner, session = Planner(lambda need: not run.why_unavailable(need)), Session(run)
    roots = [collect(EVALUATED, planner.settle(node)) for node in rows]
    session.compute(roots)
    return [session.values[root] for root in roots]


def test_equal_nodes_run_once():
    calls = []

    @step
    def mean(values):
        calls.append(len(values))
        return values.mean()

    first, second = computed(
        X - mean(collect("train", X)), X * named("m", mean(collect("train", X)))
    )
    assert (first.tolist(), second.tolist(), calls) == ([-1498.5, -1497.5], [1499.5, 2999], [3000])


def test_totals_add_up_over_batches():
    assert computed(X * 0 + total("train", step(np.sum)(X)))[0][0] == 2999 * 3000 / 2


def test_choices_follow_what_the_data_has():
    choices = computed(either(Y, X + 1), when(collect("train", X), X, -X), when(Y, X, -X))
    assert [chosen.tolist() for chosen in choices] == [[2, 3], [1, 2], [-1, -2]]
    assert Planner(lambda _: True).needs(X - collect("train", Y)) == (
        (EVALUATED, "x"),
        ("train", "y"),
    )


def test_a_failed_precondition_stops_only_its_own_node():
    @step
    def check(values):
        raise Unavailable("too many")

    guarded = provided(check(collect("train", X)), X)
    failed, fine = computed(guarded + 1, X + 1)
    assert (str(failed), fine.tolist()) == ("too many", [2, 3])
    assert Planner(lambda _: True, fitted=True).settle(guarded) is X


def test_state_is_kept_by_name_and_the_rest_is_derived():
    line = named("line", step(lambda x: {"a": x.max(), "b": 1.0, "rows": x})(collect("train", X)))
    planner = Planner(lambda _: True)
    rows = [planner.settle(X * (line["a"] + line["b"]))]
    assert set(named_state(rows, planner.names)) == {"line.a", "line.b"}
    program = Program(rows, restored(rows, planner.names, {"line.a": 2, "line.b": 3}))
    assert program([np.ones(1)]) == [5]
    with pytest.raises(AssertionError, match="needs a name"):
        named_state([X - collect("train", X)], {})
