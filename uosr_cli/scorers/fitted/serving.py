"""Runs the graph of a fitted method on batches of new rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.classes import OUTSIDE, Classes, rejecting_abstentions, with_abstentions
from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import ColumnName
from uosr_cli.engine.graph import Node, Planner, either, states_under
from uosr_cli.engine.program import Program
from uosr_cli.engine.state import restored
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.numerics.arrays import Array, all_finite
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.portable import Tensor
from uosr_cli.scorers.blocks.terms import PREDICTION
from uosr_cli.scorers.definition import Formula
from uosr_cli.scorers.fitted.intake import Batch, Intake
from uosr_cli.scorers.fitted.recipe import Recipe
from uosr_cli.vocabulary import ABSTENTION, EVALUATED, Need


class Answers(NamedTuple):
    uncertainty: Array
    positions: Array  # of the predicted classes; OUTSIDE where there is no prediction
    extras: Mapping[str, Array] = {}  # see `BatchScorer.also_computing`
    rows: Split | None = None  # if they came as a table


def serving_nodes(formula: Formula, has: Callable[[Need], bool]) -> tuple[list[Node], Planner]:
    """The nodes for the uncertainty and prediction of new rows, and their planner.

    Where the same fitted state serves either way, the nodes read log-probabilities in place of
    logits, so that callers may pass either.
    """

    def settled(*absent: str) -> tuple[list[Node], Planner]:
        planner = Planner(
            lambda n: not (n[0] == EVALUATED and n[1] in absent) and has(n), fitted=True
        )
        roots = (formula.uncertainty, formula.prediction or either(PREDICTION, None))
        return [node for node in map(planner.settle, roots) if node], planner

    usual, planner = settled("label")
    lenient, lenient_planner = settled("label", "logits")
    needs_logits = any((EVALUATED, "logits") in lenient_planner.needs(node) for node in lenient)
    if needs_logits or states_under(lenient) != states_under(usual):
        return usual, planner
    lenient_planner.names |= planner.names
    return lenient, lenient_planner


class BatchScorer:
    """The part of a `FittedScorer` that computes. Its batches have been checked already."""

    def __init__(self, recipe: Recipe, state: Mapping[str, Any]) -> None:
        self.recipe = recipe
        self.method = recipe.method
        self.formula = recipe.origin.formula()
        self._nodes, self._planner = serving_nodes(self.formula, recipe.has)
        self.values = restored(self._nodes, self._planner.names, state)
        self._serve(self._nodes, {})

    def _serve(self, nodes: Sequence[Node], extras: Mapping[str, Node]) -> None:
        recipe = self.recipe
        self._extras = list(extras)
        self.outputs = [*nodes, *extras.values()]
        self._program = Program(self.outputs, self.values)
        self.columns: list[ColumnName] = [node.head for node in self._program.inputs]
        self.predicts = len(nodes) > 1
        self.intake = Intake(
            self.method,
            self.columns,
            recipe.classes,
            recipe.shapes,
            recipe.needs_predictions and "prediction" in self.columns,
            recipe.reading,
            recipe.whole,
            recipe.trusts_logits,
        )
        self._names = _answer_names(recipe.classes, self.predicts)

    def _serving(self, nodes: Sequence[Node], extras: Mapping[str, Node]) -> Self:
        twin = BatchScorer.__new__(type(self))
        vars(twin).update(vars(self))
        twin._serve(nodes, extras)
        return twin

    @cached_property
    def _without_prediction(self) -> Self:
        """A copy that only scores, so that a method on features alone does not ask for logits."""
        return self._serving(self._nodes[:1], {})

    def also_computing(self, extras: Mapping[str, Node]) -> Self:
        """A copy whose answers also hold these nodes' values. They may read only fitted state."""
        settled = {name: node for name in extras if (node := self._planner.settle(extras[name]))}
        return self._serving(self._nodes, settled)

    def raw_results(self, batch: Batch) -> list[Any]:
        return self._program([batch[column] for column in self.columns])

    def results(self, batch: Batch) -> tuple[Tensor, Tensor | None, dict[str, Tensor]]:
        """The uncertainty, any prediction and the extras. The columns may be symbolic arrays."""
        results = self.raw_results(batch)
        for result in results:
            if isinstance(result, Unavailable):
                raise InputError(f"{self.method} cannot score these rows: {result.marked}")
        extras = dict(zip(self._extras, results[1 + self.predicts :]))
        return results[0], results[1] if self.predicts else None, extras

    def _run(self, batch: Batch) -> Answers:
        uncertainty, positions, extras = self.results(batch)
        uncertainty = uncertainty.astype(np.float64, copy=False)
        if positions is None:
            positions = np.full(len(uncertainty), OUTSIDE)
        if (abstentions := batch.get(ABSTENTION)) is not None:
            uncertainty = rejecting_abstentions(uncertainty, abstentions)
            positions = with_abstentions(positions, abstentions)
        return Answers(uncertainty, positions, extras)

    def _finite(self, answers: Answers, first_row: int, locate: Callable[[int], str]) -> Answers:
        if not all_finite(answers.uncertainty):
            where = locate(first_row + int(np.isfinite(answers.uncertainty).argmin()))
            raise InputError(
                f"{where}: the score is not finite. Check that row for huge values."
                if self.recipe.own_code is None
                else f"{where}: your code gave NaN or infinity. Return only finite scores."
            )
        return answers

    def answer_batches(
        self, batches: Iterable[Batch], count: int, locate: Callable[[int], str]
    ) -> Iterator[Answers]:
        done = 0
        if count == 1:
            answered: Iterable[Answers] = map(self._run, batches)
        else:
            answered = parallel_map(self._run, batches, count, "Deciding")
        for answers in answered:
            yield self._finite(answers, done, locate)
            done += len(answers.uncertainty)

    def answer_rows(self, rows: Split) -> Iterator[Answers]:
        size = rows.batch_size(self.columns)
        columns = [*self.columns, ABSTENTION] if rows.classes.abstentions else self.columns
        return self.answer_batches(rows.batches(columns, size), -(-len(rows) // size), rows.locate)

    def class_names(self, answers: Answers) -> Array:
        names = (
            self._names
            if answers.rows is None
            else _answer_names(answers.rows.classes, self.predicts)
        )
        predicted: Array = names[answers.positions]
        return predicted


def _answer_names(classes: Classes, predicts: bool) -> Array:
    """The name at each position. Without predictions, every position is None."""
    if classes.abstentions:
        return np.array(classes.answers, object)
    return np.array(classes.names if predicts else [None])
