"""A scorer with its fitted state, which scores new rows without the training files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.classes import OUTSIDE, Classes, rejecting_abstentions, with_abstentions
from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import ColumnName
from uosr_cli.engine.graph import Node, Planner, either, states_under
from uosr_cli.engine.program import Program
from uosr_cli.engine.state import restored
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import Inputs, check_target
from uosr_cli.numerics import blas
from uosr_cli.numerics.arrays import Array, all_finite, blocks
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.numerics.portable import Tensor
from uosr_cli.scorers.blocks.terms import PREDICTION
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.definition import Formula
from uosr_cli.scorers.fitted import probes
from uosr_cli.scorers.fitted.intake import Batch, Intake
from uosr_cli.scorers.fitted.recipe import Recipe
from uosr_cli.scorers.fitted.saved import read_saved, write_saved
from uosr_cli.vocabulary import ABSTENTION, EVALUATED, Need

BATCH_ROWS = 1024
_SMALL_WORK = 1 << 23  # rows times the numbers in the fitted state
# A rejector adds arrays to the file under these names: for `monitor`, to know its model, and to
# name the rows of its bank.
REJECTOR_PREFIXES = ("summary.", "model.", "bank_rows.")


class Answers(NamedTuple):
    uncertainty: Array
    positions: Array  # of the predicted classes; OUTSIDE where there is no prediction
    extras: Mapping[str, Array] = {}  # see `FittedScorer.also_computing`
    rows: Split | None = None  # if they came as a table


def serving_nodes(formula: Formula, has: Callable[[Need], bool]) -> tuple[list[Node], Planner]:
    """The uncertainty and any prediction of new rows, and the planner that settled them.

    If it changes nothing else, they read the softmax's input, so probabilities will do too.
    """

    def settled(*absent: str) -> tuple[list[Node], Planner]:
        planner = Planner(
            lambda n: not (n[0] == EVALUATED and n[1] in absent) and has(n), fitted=True
        )
        roots = (formula.uncertainty, formula.prediction or either(PREDICTION, None))
        return [node for node in map(planner.settle, roots) if node], planner

    (usual, planner), (lenient, other) = settled("label"), settled("label", "logits")
    needs_logits = any((EVALUATED, "logits") in other.needs(node) for node in lenient)
    same = not needs_logits and states_under(lenient) == states_under(usual)
    other.names |= planner.names
    return (lenient, other) if same else (usual, planner)


class FittedScorer:
    """Made by `Scorer.fit`, or read with `load`. One may serve many threads, and can be pickled.

    `state` holds the fitted arrays by name.
    """

    def __init__(self, recipe: Recipe, state: Mapping[str, Any]) -> None:
        self.recipe, self.method = recipe, recipe.method
        self.state: Mapping[str, Any] = MappingProxyType(dict(state))
        self._state_size = sum(map(np.size, state.values()))
        self.probes: dict[str, Array] = {}
        self.inputs: Inputs = []  # files that `save` must not replace
        self.notes: list[str] = []  # what the fitting had to say
        self.formula = recipe.origin.formula()
        self._nodes, self._planner = serving_nodes(self.formula, recipe.has)
        self.values = restored(self._nodes, self._planner.names, state)
        self._serve(self._nodes, {})

    def _serve(self, nodes: Sequence[Node], extras: Mapping[str, Node]) -> None:
        recipe, self._extras = self.recipe, list(extras)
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
        twin = FittedScorer.__new__(type(self))
        vars(twin).update(vars(self))
        twin._serve(nodes, extras)
        return twin

    @cached_property
    def _without_prediction(self) -> Self:
        """A score of the features alone should not ask for logits."""
        return self._serving(self._nodes[:1], {})

    def also_computing(self, extras: Mapping[str, Node]) -> Self:
        """A twin whose answers have these values too. They may read only the fitted state."""
        settled = {name: node for name in extras if (node := self._planner.settle(extras[name]))}
        return self._serving(self._nodes, settled)

    def __repr__(self) -> str:
        return f"FittedScorer({self.method!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedScorer.from_parts, (*self.parts(), self.recipe.own_code, "the pickle")

    def parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What a file holds of it: the description, and the arrays."""
        return self.recipe.description() | {"probed": bool(self.probes)}, {
            **self.state,
            **self.probes,
        }

    @classmethod
    def from_parts(
        cls,
        description: Mapping[str, Any],
        arrays: Mapping[str, Any],
        method: MethodLike | None,
        name: str,
    ) -> Self:
        state, stored = probes.apart(
            {k: v for k, v in arrays.items() if not k.startswith(REJECTOR_PREFIXES)}
        )
        changed = InputError(
            f"{name} does not give the scores that it was saved with, so it is damaged or "
            + (
                "your scorer has changed. Supply the code"
                if method is not None
                else "this uosr differs. Use the version"
            )
            + " that fitted it, or fit it again."
        )
        with reading(name, "a uosr rejector"):
            recipe = Recipe.from_description(description, method, name)
            try:
                scorer = cls(recipe, state)
                rows = probes.rows_in(stored, scorer.columns) if description["probed"] else None
            except KeyError:
                raise changed from None
            # Without probes, state that does not fit together still fails now.
            results = scorer.raw_results(rows or recipe.rows_of_ones(scorer.columns))
            failures = [result for result in results if isinstance(result, Unavailable)]
            if rows and failures and method is not None:
                raise failures[0]
            if rows and (failures or not probes.agree(stored, results)):
                raise changed
        scorer.probes = stored
        return scorer

    @classmethod
    def load(cls, path: str | os.PathLike[str], method: MethodLike | None = None) -> Self:
        """A file of your own scorer never has its code imported: supply it as `method`."""
        return cls.from_parts(*read_saved(path), method, str(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        check_target(path, self.inputs)
        write_saved(path, *self.parts())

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
                f"{where}: the score is not finite. Check it for huge values."
                if self.recipe.own_code is None
                else f"{where}: your code gave NaN or infinity. Return a finite score there."
            )
        return answers

    def answer_batches(
        self, batches: Iterable[Batch], count: int, locate: Callable[[int], str]
    ) -> Iterator[Answers]:
        done = 0
        for answers in (
            map(self._run, batches)
            if count == 1
            else parallel_map(self._run, batches, count, "Deciding")
        ):
            yield self._finite(answers, done, locate)
            done += len(answers.uncertainty)

    def answer_rows(self, rows: Split) -> Iterator[Answers]:
        size = rows.batch_size(self.columns)
        columns = [*self.columns, ABSTENTION] if rows.classes.abstentions else self.columns
        return self.answer_batches(rows.batches(columns, size), -(-len(rows) // size), rows.locate)

    def answers(
        self, logits: Any, features: Any, probs: Any, prediction: Any, score: Any
    ) -> Answers:
        if self.intake.is_table(logits):
            rows = self.intake.open(logits)
            return _joined(self.answer_rows(rows))._replace(rows=rows)
        given = next((x for x in (logits, probs, features, score) if x is not None), 0)
        if getattr(given, "ndim", 1) and hasattr(given, "__len__") and not len(given):
            return Answers(np.zeros(0), np.zeros(0, int))
        batch = self.intake.batch_of(logits, probs, features, prediction, score)
        if (count := len(batch[self.columns[0]])) > BATCH_ROWS:
            spans = list(blocks(count, BATCH_ROWS))
            batches = ({name: rows[span] for name, rows in batch.items()} for span in spans)
            return _joined(self.answer_batches(batches, len(spans), "row {}".format))
        if not self.state:  # with nothing fitted, there is no product for BLAS to do
            return self._finite(self._run(batch), 0, "row {}".format)
        # Waking a second thread can cost more than a small product does, above all under load.
        is_small = count * self._state_size <= _SMALL_WORK
        with blas.held_to(1) if is_small else blas.shared():
            return self._finite(self._run(batch), 0, "row {}".format)

    def class_names(self, answers: Answers) -> Array:
        names = (
            self._names
            if answers.rows is None
            else _answer_names(answers.rows.classes, self.predicts)
        )
        found: Array = names[answers.positions]
        return found

    def score(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
    ) -> Array:
        """The uncertainty of each row, as [rows]. Higher means reject.

        Give a batch of arrays, one row as plain vectors, or first a table or run.
        """
        return self._without_prediction.answers(
            logits, features, probs, prediction, score
        ).uncertainty


def _answer_names(classes: Classes, predicts: bool) -> Array:
    """The name at each position. Without predictions, every position is None."""
    if classes.abstentions:
        return np.array(classes.answers, object)
    return np.array(classes.names if predicts else [None])


def _joined(batches: Iterable[Answers]) -> Answers:
    uncertainty, positions, extras, _ = zip(*batches)
    joined = {name: np.concatenate([batch[name] for batch in extras]) for name in extras[0]}
    return Answers(np.concatenate(uncertainty), np.concatenate(positions), joined)
