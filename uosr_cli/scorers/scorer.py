"""The public `Scorer`, and the builder that extracts a fitted scorer from a scoring plan."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.run import Run
from uosr_cli.engine.graph import Planner, collect, column, states_under
from uosr_cli.engine.program import Program
from uosr_cli.engine.state import flattened, named_state
from uosr_cli.errors import InputError, Unavailable, require_seed
from uosr_cli.io.opening import TableLike
from uosr_cli.io.targets import Inputs
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.bank import BANK_SOURCES
from uosr_cli.scorers.blocks.terms import PREDICTION
from uosr_cli.scorers.choice import Choice, files_named_by
from uosr_cli.scorers.fitted import probes
from uosr_cli.scorers.fitted.recipe import Recipe
from uosr_cli.scorers.fitted.scorer import FittedScorer
from uosr_cli.scorers.fitted.serving import serving_nodes
from uosr_cli.scorers.running.requests import Request, method_request
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, SMALL_BANK, Need

_EXAMPLE_ROWS = 256
_ARGMAX = collect(EVALUATED, column("argmax"))


class FittedScorerBuilder:
    """Adds a request's fitted state to a plan. Call `fitted` once the plan has been computed."""

    def __init__(self, plan: ScoringPlan, run: OpenRun, request: Request) -> None:
        self._plan = plan
        self._run = run
        self._request = request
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
        self._checks_predictions = (
            request.formula.prediction is None
            and run.states_predictions()
            and not self._rows.why_unavailable("argmax")
        )
        if self._checks_predictions:
            plan.also_compute(_ARGMAX, collect(EVALUATED, PREDICTION))

    def _recipe(self) -> Recipe:
        part = self._rows.slices[0]
        value = self._plan.value
        shapes = {"logits": part.outputs.shape} if part.outputs.role else {}
        if (EVALUATED, "features") in self._available:
            shapes["features"] = part.shape("features")
        return Recipe(
            method=self._request.spec_text(),
            origin=self._request.origin,
            classes=self._rows.classes,
            shapes=shapes,
            available=self._available,
            needs_predictions=self._checks_predictions
            and not np.array_equal(value(_ARGMAX), value(collect(EVALUATED, PREDICTION))),
            trusts_logits=part.outputs.trusted,
            reading=self._run.options.for_new_rows(),
            whole=part.outputs.form.probabilities.whole if part.outputs.role else 1,
            rounding=part.outputs.form.probabilities.step if part.outputs.role == "probs" else None,
        )

    def fitted(self, other_inputs: Inputs | None = None) -> FittedScorer:
        """Build the scorer from the named state alone, just as it will be loaded from a file."""
        named = named_state(self._nodes, self._names)
        state = flattened({name: self._plan.value(node) for name, node in named.items()})
        scorer = FittedScorer(self._recipe(), state)
        rows = probes.made_up_rows(self._rows, scorer.columns)
        results = self._results_from_plan(rows)
        if failures := [result for result in results if isinstance(result, Unavailable)]:
            raise InputError(f"{self._request.label} cannot run: {failures[0].marked}")
        scorer.probes = probes.to_store(rows, results)
        again = scorer.raw_results(rows)
        fails_again = any(isinstance(result, Unavailable) for result in again)
        if fails_again or not probes.agree(scorer.probes, again):
            raise InputError(
                f"{self._request.label} gives other scores when it is run again, so it cannot be "
                "saved. Seed its random draws: if it has an argument named seed, uosr fills it in."
            )
        files = files_named_by(self._request.label)
        scorer.inputs = [*self._run.source.paths, *files, *(other_inputs or ())]
        scorer.notes = self._plan.notes()
        return scorer

    def bank_sources(self) -> Array | None:
        """The training row that each row of a small bank stands for."""
        sources: Array | None = self._plan.value(self._sources)
        return sources

    def _results_from_plan(self, rows: Mapping[Any, Array]) -> list[Any]:
        program = Program(self._nodes, self._plan.session.values)
        return program([rows[node.head] for node in program.inputs])


def with_example_rows(run: OpenRun) -> OpenRun:
    """The run with a few rows to evaluate, which tell fitting the columns and widths to expect."""
    for splits in (("test", "ood"), ("val",), ("train",)):
        if any(map(run.has, splits)):
            rows = run.all_rows(*splits)
            return run.judging(rows.where(np.arange(len(rows)) < _EXAMPLE_ROWS))
    raise InputError(f"{run.name} has no train, val or test rows to fit on. Add some.")


class Scorer(Choice):
    """Choose a scoring method and its parameters.

    A scorer can stand wherever a method is expected, as in `evaluate(methods=...)`. Its `fit` gives
    a `FittedScorer`, which scores new rows. `methods` lists the catalogue.

    Parameters
    ----------
    method : MethodLike
        A name from the catalogue, with or without parameters, such as "knn" or "knn:k=5". For your
        own scorer: "FILE.py:NAME", a function, a class or object with `fit` and `score`, or a
        scikit-learn detector.
    **parameters : number, str, bool or a list of them
        The method's own parameters, such as `k=5`. A list of values makes a sweep, which stands
        for one scorer for each combination.

    Raises
    ------
    InputError
        If there is no such method or parameter, or a value is not allowed.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> uosr.Scorer("knn", k=[1, 5])
    Scorer('knn:k=1,5')
    >>> scorer = uosr.Scorer("msp").fit("sample_data")
    >>> sure, unsure = [9.0] + [0.0] * 14, [2.0] + [0.0] * 14  # logits of 15 classes
    >>> scorer.score([sure, unsure]).round(3)
    array([0.002, 0.655])
    """

    def fit(
        self, run: Run | TableLike, *, bank: float | None = None, seed: int = 0
    ) -> FittedScorer:
        """Fit the method on a run.

        The method learns from whichever of the `train`, `val`, `reference` and `outliers` splits it
        uses. No threshold is chosen: `uosr.fit` does that.

        Parameters
        ----------
        run : Run or TableLike
            A run folder, a `Run`, or a mapping from split names to tables.
        bank : float, optional
            Shrink the training rows that neighbour methods search to k-means centres. Give a share
            of the rows, such as 0.1, or a number of rows. By default every row is kept.
        seed : int, default 0
            The seed of any random draws. It may not be negative.

        Returns
        -------
        FittedScorer
            The method with all that it has learned.

        Raises
        ------
        InputError
            If the run lacks something that the method needs, or if this scorer is a sweep.
        """
        require_seed(seed)
        request = method_request(self)._replace(probability=None)
        opened = with_example_rows(open_run(run, bank=bank))
        plan = ScoringPlan(opened, seed=int(seed))
        plan.plan(request, needs_prediction=False)
        builder = FittedScorerBuilder(plan, opened, request)
        plan.compute()
        return builder.fitted()

    load = FittedScorer.load
