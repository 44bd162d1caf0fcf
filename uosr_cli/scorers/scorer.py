"""The public `Scorer`, and the taking of a fitted scorer out of a computation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.run import Run
from uosr_cli.engine.graph import Planner, collect, column, states_under
from uosr_cli.engine.program import Program
from uosr_cli.engine.state import flattened, named_state
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.io.opening import TableLike
from uosr_cli.io.targets import Inputs
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.bank import BANK_SOURCES
from uosr_cli.scorers.blocks.terms import PREDICTION
from uosr_cli.scorers.choice import Choice, files_named_by
from uosr_cli.scorers.fitted import probes
from uosr_cli.scorers.fitted.recipe import Recipe
from uosr_cli.scorers.fitted.scorer import FittedScorer, serving_nodes
from uosr_cli.scorers.running.requests import Request, method_request
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, SMALL_BANK, Need

_EXAMPLE_ROWS = 256
_ARGMAX = collect(EVALUATED, column("argmax"))


class FittedScorerBuilder:
    """Asks a plan for a request's state. Once the plan is computed, `fitted` gives the scorer."""

    def __init__(self, plan: ScoringPlan, run: OpenRun, request: Request) -> None:
        self._plan, self._run, self._request = plan, run, request
        self._rows = run.rows(EVALUATED)
        asked: dict[Need, bool] = {}
        self._nodes, settled_by = serving_nodes(
            request.formula, lambda need: asked.setdefault(need, not run.why_unavailable(need))
        )
        self._names = settled_by.names
        planner = Planner(lambda _: True)
        needs = {need for node in self._nodes for need in planner.needs(node)}
        self._available = frozenset(needs | {need for need, has in asked.items() if has})
        plan.also_compute(*states_under(self._nodes))
        self._sources = None
        if (None, SMALL_BANK) in needs:
            self._sources = settled_by.settle(BANK_SOURCES)
            plan.also_compute(*filter(None, [self._sources]))
        self._compares = (
            request.formula.prediction is None
            and run.states_predictions()
            and not self._rows.why_unavailable("argmax")
        )
        if self._compares:
            plan.also_compute(_ARGMAX, collect(EVALUATED, PREDICTION))

    def _recipe(self) -> Recipe:
        part, value = self._rows.slices[0], self._plan.value
        shapes = {"logits": part.outputs.shape} if part.outputs.role else {}
        if (EVALUATED, "features") in self._available:
            shapes["features"] = part.shape("features")
        return Recipe(
            method=self._request.spec_text(),
            origin=self._request.origin,
            classes=self._rows.classes,
            shapes=shapes,
            available=self._available,
            needs_predictions=self._compares
            and not np.array_equal(value(_ARGMAX), value(collect(EVALUATED, PREDICTION))),
            trusts_logits=part.outputs.trusted,
            reading=self._run.options.for_new_rows(),
            whole=part.outputs.form.probabilities.whole if part.outputs.role else 1,
            rounding=part.outputs.form.probabilities.step if part.outputs.role == "probs" else None,
        )

    def fitted(self, other_inputs: Inputs | None = None) -> FittedScorer:
        """It is rebuilt from the named state alone, just as it will be from a file."""
        named = named_state(self._nodes, self._names)
        state = flattened({name: self._plan.value(node) for name, node in named.items()})
        scorer = FittedScorer(self._recipe(), state)
        rows = probes.made_up_rows(self._rows, scorer.columns)
        results = self._as_fitted(rows)
        if failures := [found for found in results if isinstance(found, Unavailable)]:
            raise InputError(f"{self._request.label} cannot run: {failures[0].marked}")
        scorer.probes = probes.stored(rows, results)
        again = scorer.raw_results(rows)
        if any(isinstance(found, Unavailable) for found in again) or not probes.agree(
            scorer.probes, again
        ):
            raise InputError(
                f"{self._request.label} gives other scores when it is run again, so it cannot be "
                "saved. Seed its random draws: an argument named seed is filled in."
            )
        files = files_named_by(self._request.label)
        scorer.inputs = [*self._run.source.paths, *files, *(other_inputs or ())]
        scorer.notes = self._plan.notes()
        return scorer

    def bank_sources(self) -> Array | None:
        """The training row that each row of a small bank stands for."""
        sources: Array | None = self._plan.value(self._sources)
        return sources

    def _as_fitted(self, rows: Mapping[Any, Array]) -> list[Any]:
        program = Program(self._nodes, self._plan.session.values)
        return program([rows[node.head] for node in program.inputs])


def with_example_rows(run: OpenRun) -> OpenRun:
    """Fitting needs a few rows like those to come, for their columns and widths alone."""
    for splits in (("test", "ood"), ("val",), ("train",)):
        if any(map(run.has, splits)):
            rows = run.all_rows(*splits)
            return run.judging(rows.where(np.arange(len(rows)) < _EXAMPLE_ROWS))
    raise InputError(f"{run.name} has no train, val or test rows to fit on. Add some.")


class Scorer(Choice):
    """A method with its parameters: `Scorer("knn:k=5")`, `Scorer("knn", k=5)`, or your own code.

    It may stand in any list of methods. `Scorer("knn", k=[1, 5])` is a sweep, as `knn:k=1,5` is.
    """

    def fit(
        self, run: Run | TableLike, *, bank: float | None = None, seed: int = 0
    ) -> FittedScorer:
        """Learn from whichever of the run's `train`, `val`, `reference` and `outliers` it uses."""
        request = method_request(self)._replace(probability=None)
        opened = with_example_rows(open_run(run, bank=bank))
        plan = ScoringPlan(opened, seed=seed)
        plan.plan(request, needs_prediction=False)
        builder = FittedScorerBuilder(plan, opened, request)
        plan.compute()
        return builder.fitted()

    load = FittedScorer.load
