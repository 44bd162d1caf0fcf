"""From `-m` and ready-made score columns to the list of scores to compute."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.columns import simplified
from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.probabilities import are_fractions
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import Content, Stored
from uosr_cli.engine.graph import Node, Planner, collect, column, either, step, when
from uosr_cli.errors import InputError
from uosr_cli.lists import as_list
from uosr_cli.metrics.calibration import CLASSWISE
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.terms import (
    LABEL,
    PREDICTION,
    losses,
    probability_of,
    probs,
    side_by_side,
)
from uosr_cli.scorers.catalogue import ALL, catalogue, installed_names
from uosr_cli.scorers.choice import Choice, MethodLike, distinct_methods, sweep_members
from uosr_cli.scorers.definition import Formula, Spec
from uosr_cli.vocabulary import EVALUATED, VERDICT

# Beside `uncertainty_<method>`, a score file holds these for a method with probabilities.
PROBABILITY_COLUMNS = ("confidence", "nll", "brier")
USES_PREFIX, TUNING_PREFIX = "uses", "tuning"


class ScoreColumn(NamedTuple):
    """A ready-made score."""

    name: str
    is_confidence: bool = False  # higher means accept
    prediction: str | None = None  # the column of its own prediction

    def formula(self) -> Formula:
        values = column(Stored(self.name))
        prediction = column(Stored(self.prediction, Content.CLASS)) if self.prediction else None
        return Formula(-values if self.is_confidence else values, prediction)


def _probability(formula: Formula, every_class: bool = False) -> Node | None:
    """For each row, the probability of its answer, and the log loss and Brier score.

    With `every_class`, the label and the probability of each class follow.
    """
    if formula.softmax is None:
        return None
    confidence = probability_of(formula.softmax, formula.prediction or PREDICTION)
    more = (LABEL, probs(formula.softmax)) if every_class else ()
    labelled = side_by_side(confidence, losses(formula.softmax, LABEL), *more)
    return either(labelled, when(column(VERDICT), _as_probability(confidence, 1), None))


class Tuning(NamedTuple):
    """How a method's parameters were chosen on validation rows."""

    metric: str
    choice: str  # the parameters that varied, as in "k=5"
    candidates: dict[str, float | None] | None = None  # the metric of each, by its spec


class Request(NamedTuple):
    label: str  # as the user typed it
    named: bool  # the user asked for it by name, so it must not be skipped
    formula: Formula
    origin: Spec | ScoreColumn
    probability: Node | None = None
    also_uses: Collection[str] = ()  # the splits behind its tuning, or behind a stored column
    tuning: Tuning | None = None
    every_class: bool = False  # whether `probability` has that of every class

    @property
    def spec(self) -> Spec | None:
        return self.origin if isinstance(self.origin, Spec) else None

    @property
    def is_confidence(self) -> bool:
        return isinstance(self.origin, ScoreColumn) and self.origin.is_confidence

    @property
    def is_own_code(self) -> bool:
        return self.spec is not None and self.spec.method.own_code is not None

    def with_spec(self, spec: Spec) -> "Request":
        formula = spec.formula()
        return self._replace(formula=formula, origin=spec, probability=_probability(formula))

    def measuring(self, metrics: Collection[str]) -> "Request":
        """Also keep every class's probability, which takes much memory, if a metric needs it."""
        if CLASSWISE not in metrics or self.formula.softmax is None:
            return self
        return self._replace(probability=_probability(self.formula, True), every_class=True)

    def spec_text(self, fitted: Mapping[str, Any] | None = None) -> str:
        return self.spec.text(fitted) if self.spec else self.label


def method_request(method: MethodLike, named: bool = True) -> Request:
    choice = Choice(method)
    formula = choice.single_spec().formula()
    return Request(choice.label, named, formula, choice.spec, _probability(formula))


def column_request(label: str, origin: ScoreColumn) -> Request:
    return Request(label, True, origin.formula(), origin)


@step
def _full_confidence(confidences: Array) -> float:
    """The value that means certainty: 1, or 100 for percentages. NaN for other scores."""
    if are_fractions(confidences):
        return 1
    return 100 if confidences.max() > 20 and are_fractions(confidences / 100) else np.nan


@step
def _as_probability(confidences: Array, whole: float) -> Array:
    """A confidence as a probability. The log loss and Brier score are unknown, and so NaN."""
    chances = (confidences.astype(np.float64) / whole).clip(0, 1)
    return np.column_stack([chances, np.full((len(chances), 2), np.nan)])


def _confidence_request(name: str) -> Request:
    request = column_request(name, ScoreColumn(name, is_confidence=True))
    if not re.search(r"prob|conf|(prediction|pred)_score", simplified(name)):
        return request
    values = column(Stored(name))
    return request._replace(
        probability=_as_probability(values, _full_confidence(collect(EVALUATED, values)))
    )


def _stored_request(table: Table, name: str) -> Request:
    origin = ScoreColumn(table.columns.scores[name])
    if not table.is_score_file:
        return column_request(name, origin)
    prediction = table.columns.find(f"prediction_{name}")
    terms = (column(Stored(f"{t}_{name}", Content.NUMBER_OR_GAP)) for t in PROBABILITY_COLUMNS)
    request = column_request(name, origin._replace(prediction=prediction))

    def stored_text(prefix: str) -> str:
        stored = table.columns.find(f"{prefix}_{name}")
        return str(table.values((stored,)).at(0)) if stored else ""

    metric, _, choice = stored_text(TUNING_PREFIX).partition(" ")
    return request._replace(
        probability=either(side_by_side(*terms), None),
        also_uses=stored_text(USES_PREFIX).split(),
        tuning=Tuning(metric, choice) if choice else None,
    )


def _is_all(method: MethodLike) -> bool:
    return isinstance(method, str) and method.strip().lower() == ALL


def _requests(
    run: OpenRun, methods: list[MethodLike], defaults: Sequence[str]
) -> Iterator[Request]:
    table = run.rows(EVALUATED).slices[0].table
    stored = {name.lower(): name for name in table.columns.scores}
    has_outputs = any(map(table.has, ("logits", "probs", "features")))
    yield from (column_request(name, ScoreColumn(name)) for name in run.options.scores)
    lone = table.confidence
    if (
        lone
        and not run.options.scores
        and not run.options.confidences
        and (not methods or any(map(_is_all, methods)))
    ):
        yield _confidence_request(lone)
    yield from (_confidence_request(name) for name in run.options.confidences)

    def with_stored(names: Iterable[str]) -> list[str]:
        return [*(names if has_outputs or not (stored or lone) else ()), *table.columns.scores]

    def everything() -> list[str]:
        built_in = (name for name, method in catalogue().items() if not method.named_only)
        return with_stored([*built_in, *installed_names()])

    wanted: list[MethodLike] = []
    if not (methods or run.options.scores or run.options.confidences):
        wanted += with_stored(defaults)
    methods = [
        member
        for m in methods
        for member in (
            [m] if isinstance(m, str) and m.strip().lower() in stored else sweep_members(m)
        )
    ]
    for method in methods:
        wanted += everything() if _is_all(method) else [method]
    for method in distinct_methods(wanted):
        if not isinstance(method, str):
            yield method_request(method)
        elif name := method if method in stored.values() else stored.get(method.strip().lower()):
            yield _stored_request(table, name)
        elif lone and simplified(method) == simplified(lone):
            yield _confidence_request(lone)
        elif method in methods:
            yield method_request(method)
        else:
            try:
                yield method_request(method, named=False)
            except InputError as error:  # another package's method, which must not stop the rest
                run.note(f"{method} is left out: {error.message}")


def labelled_apart(requests: Iterable[Request]) -> list[Request]:
    """Number any repeated labels, since a user's function may share the name of a method."""
    by_label: dict[str, Request] = {}
    for request in requests:
        labels = (
            f"{request.label}-{n}" if n > 1 else request.label for n in range(1, len(by_label) + 2)
        )
        label = next(label for label in labels if label not in by_label)
        by_label[label] = request._replace(label=label)
    return list(by_label.values())


def requests_for(
    run: OpenRun, methods: Sequence[MethodLike], defaults: Sequence[str]
) -> list[Request]:
    """The scores to compute. A stored `uncertainty_<name>` column overrides the method <name>."""
    return labelled_apart(_requests(run, as_list(methods), defaults))


def splits_needed(run: OpenRun, request: Request) -> set[str]:
    planner = Planner(lambda need: run.why_unavailable(need) is None)
    nodes = map(planner.settle, (request.formula.uncertainty, request.formula.prediction))
    return {split for node in nodes if node for split, _ in planner.needs(node) if split}
