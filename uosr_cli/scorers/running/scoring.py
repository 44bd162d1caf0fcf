"""Runs requests on a run: settles what can run, computes it all at once, and hands it out."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache as remembered
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.array_run import ArrayRun
from uosr_cli.data.classes import OUTSIDE, rejecting_abstentions, with_abstentions
from uosr_cli.data.open_run import OpenRun
from uosr_cli.engine.graph import Node, Planner, collect, column, either, given
from uosr_cli.engine.session import Session
from uosr_cli.errors import InputError, Skipped, Unavailable, with_flags
from uosr_cli.lists import listing, unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.references import Slots
from uosr_cli.scorers.blocks.terms import GIVEN_SEED, PREDICTION
from uosr_cli.scorers.parameters import AUTO, Default
from uosr_cli.scorers.running.cache import ScoreCache, cache_name
from uosr_cli.scorers.running.requests import Request, Tuning
from uosr_cli.vocabulary import EVALUATED, LEARNING_SPLITS, SMALL_BANK, Need

_MODEL = collect(EVALUATED, PREDICTION)
_OWN_ANSWERS = (
    "it gives answers of its own, but the input says only whether the model's answers are right. "
    "Add a column of labels"
)


class Job(NamedTuple):
    """A request, settled for one input and episode. Each node is state: a value to look up."""

    request: Request
    uncertainty: Node
    prediction: Node | None
    probability: Node | None
    shown: Mapping[str, Node]
    parts: Mapping[str, Node]
    splits: frozenset[str] = frozenset()  # that it learns from
    quiet: bool = False  # its notes would only repeat those of another job

    def roots(self) -> list[Node]:
        nodes = (
            self.uncertainty,
            self.prediction,
            self.probability,
            *self.shown.values(),
            *self.parts.values(),
        )
        return [node for node in nodes if node is not None]


class MethodScores(NamedTuple):
    spec: str
    uncertainty: Array
    prediction: Array | None
    probability: Array | None
    fitted: dict[str, Any]
    parts: dict[str, Array]
    uses: list[str]  # the LEARNING_SPLITS that it learned from
    precision: Any = np.float64  # the type that the uncertainty was stored or computed in
    tuning: Tuning | None = None

    def described(self) -> dict[str, Any]:
        """The fields with which a result says what was run."""
        metric, choice, _ = self.tuning or (None, None, None)
        return {"spec": self.spec, "uses": self.uses, "tuned_by": metric, "choice": choice}

    def is_right(self, labels: Array) -> Array:
        return np.asarray(self.prediction == labels)

    def predictions(self) -> Array:
        """OUTSIDE for every row, if there are none."""
        if self.prediction is None:
            return np.full(len(self.uncertainty), OUTSIDE)
        return self.prediction


class GivenValues(dict[Node, Any]):
    """Values that a workflow hands to the graph, such as the rows of an episode."""

    def node(self, value: Any) -> Node:
        node = given(("workflow value", len(self)))
        self[node] = value
        return node


class ScoringPlan:
    """Call `plan` for every request, then `compute` once, then `scored` for each job."""

    def __init__(
        self,
        run: OpenRun | ArrayRun,
        given: Mapping[Node, Any] | None = None,
        seed: int = 0,
        cache: ScoreCache | None = None,
    ) -> None:
        self.run = run
        self._cache = cache
        self._seed = seed
        self._cached: dict[str, list[Node]] = {}  # roots, by a name that says how they are made
        self.session = Session(run, {GIVEN_SEED: seed, **(given or {})})
        self.skipped: list[Skipped] = []
        self._reasons: list[str] = []  # those of `skipped`, with their options still marked
        self.needs: dict[Need, None] = {}
        self._why_unavailable = remembered(run.why_unavailable)
        self._jobs: list[Job] = []
        self._extra_roots: list[Node] = []
        self._notes: list[str] = []
        self._abstentions: Array | None = None

    def _give_up(self, request: Request, reason: str) -> None:
        reason = reason.rstrip(".")
        if request.named:
            raise InputError(f"{request.label} cannot run: {reason}.")
        self._reasons.append(reason)
        self.skipped = unique([*self.skipped, Skipped(request.label, with_flags(reason))])

    def plan(
        self,
        request: Request,
        slots: Slots | None = None,
        *,
        needs_prediction: bool = True,
        with_parts: bool = False,
        quiet: bool = False,
    ) -> Job | None:
        planner = Planner(lambda need: self._why_unavailable(need) is None, slots)

        def of_every_row(rows: Node | None) -> Node | None:
            settled = planner.settle(rows)
            return settled and collect(EVALUATED, settled)

        formula = request.formula
        if needs_prediction and self.run.has_verdicts():
            if formula.prediction:
                self._give_up(request, _OWN_ANSWERS)
                return None
            needs_prediction = False
        model = PREDICTION if needs_prediction else either(PREDICTION, None)
        uncertainty = of_every_row(formula.uncertainty)
        assert uncertainty is not None
        shown = {
            name: settled for name, n in formula.shown.items() if (settled := planner.settle(n))
        }
        job = Job(
            request,
            uncertainty,
            of_every_row(formula.prediction or model),
            of_every_row(request.probability),
            shown,
            {
                name: node
                for name, part in formula.parts.items()
                if with_parts and (node := of_every_row(part))
            },
        )
        needs = [need for root in job.roots() for need in planner.needs(root)]
        if (None, SMALL_BANK) in needs:  # a small bank reads the features outside the graph
            needs.insert(0, ("train", "features"))
        for need in sorted(needs, key=lambda need: need[0] != EVALUATED):
            if reason := self._why_unavailable(need):
                self._give_up(request, reason)
                return None
        self.needs.update(dict.fromkeys(needs))
        job = job._replace(
            quiet=quiet, splits=frozenset(s for s, _ in needs if s and s != EVALUATED)
        )
        self._jobs.append(job)
        if self._cache and not slots and (name := cache_name(request)):
            parts = [job.probability is None, request.every_class, list(job.shown), list(job.parts)]
            self._cached[f"{name} {parts}"] = [r for r in job.roots() if r is not _MODEL]
        return job

    def also_compute(self, *states: Node, cached_as: str | None = None) -> None:
        self._extra_roots += states
        if cached_as:
            self._cached[cached_as] = list(states)

    def plan_model_prediction(self) -> Node | None:
        """Also compute the model's own prediction, if there is one."""
        if self._why_unavailable((EVALUATED, "prediction")):
            return None
        self.also_compute(_MODEL)
        return _MODEL

    def compute(self, allow_none: bool = False) -> None:
        self.run.require_one_model(self.needs)
        self._require_labels_for_a_small_bank()
        roots = unique([*(root for job in self._jobs for root in job.roots()), *self._extra_roots])
        named = {root for job in self._jobs if job.request.named for root in job.roots()}
        model = _MODEL
        argmax = collect(EVALUATED, column("argmax"))
        reads_logits = any((EVALUATED, name) in self.needs for name in ("logits", "log_probs"))
        compares = reads_logits and self.run.states_predictions() and model in roots
        with ExitStack() as stack:
            if self._cache and not isinstance(self.run, ArrayRun):
                stack.enter_context(
                    self._cache.serving(self.run, self.session, self._cached, self._seed)
                )
            self.session.compute([*roots, argmax] if compares else roots, named)
        values = self.session.values
        for job in sorted(self._jobs, key=lambda job: not job.request.named):
            if failure := self._failure(job):
                self._give_up(job.request, failure)
        if not allow_none and not any(self._failure(job) is None for job in self._jobs):
            message = f"no method can run: {self._reasons[0]}."
            if all(self._why_unavailable((EVALUATED, name)) for name in ("log_probs", "features")):
                message += " To evaluate a column of scores, pass `--score` or `--confidence`."
            raise InputError(message)
        if compares and (differing := int(np.count_nonzero(values[model] != values[argmax]))):
            self._notes.append(
                f"the prediction column disagrees with the argmax of the logits on {differing:,} "
                f"of {len(values[model]):,} rows; the prediction column is used."
            )
        self._abstentions = self.run.abstentions()
        if self._abstentions is not None and self.model_prediction() is not None:
            values[model] = with_abstentions(values[model], self._abstentions)

    def _require_labels_for_a_small_bank(self) -> None:
        """Without them, a method that can do without the bank would silently do so."""
        if self.run.bank is None or self._why_unavailable(("train", "features")):
            return
        if self._why_unavailable(("train", "label")):
            raise InputError(
                "`--bank` finds centres for each class, and the training rows have no labels. Add "
                "a label column to train, or leave `--bank` out."
            )

    def _failure(self, job: Job) -> str | None:
        values = self.session.values
        for node in job.roots():
            if isinstance(values.get(node), Unavailable):
                return str(values[node].marked)
        scores = values.get(job.uncertainty)
        if scores is not None and not (finite := np.isfinite(scores)).all():
            where = self.run.rows(EVALUATED).locate(int(finite.argmin()))
            if job.request.is_own_code:
                return f"your code gave NaN or infinity for {where}. Return only finite scores"
            return f"its score is not finite for {where}. Check that row for zero or huge values"
        return None

    def model_prediction(self) -> Array | None:
        """The model's own prediction, or None if it was not computed."""
        prediction = self.session.values.get(_MODEL)
        return prediction if isinstance(prediction, np.ndarray) else None

    def value(self, node: Node | None) -> Any:
        return None if node is None else self.session.values[node]

    def _shrunk(self, job: Job) -> list[str]:
        """The parameters whose default was lowered to fit the data. They are shown as `auto`."""
        values = job.request.spec.values if job.request.spec else {}
        defaults = [name for name, value in values.items() if isinstance(value, Default)]
        remarks = self.session.remarks(job.roots() if defaults else [])
        return defaults if any(remark["shrunk"] for remark in remarks) else []

    def scored(self, job: Job | None) -> MethodScores | None:
        """A job's results, or None if it was skipped."""
        if job is None or self._failure(job):
            return None
        values = self.session.values
        fitted = {name: np.asarray(values[node]).tolist() for name, node in job.shown.items()}
        uncertainty = values[job.uncertainty].astype(np.float64, copy=False)
        prediction, probability = self.value(job.prediction), self.value(job.probability)
        if self._abstentions is not None:
            if prediction is not None:
                prediction = with_abstentions(prediction, self._abstentions)
            uncertainty = rejecting_abstentions(uncertainty, self._abstentions)
            if probability is not None and not np.isnan(probability[0, 0]):
                probability[self._abstentions < 0, 0] = 0  # an abstention cannot be right
        return MethodScores(
            job.request.spec_text(fitted | dict.fromkeys(self._shrunk(job), AUTO)),
            uncertainty,
            prediction,
            None if probability is None or np.isnan(probability[0, 0]) else probability,
            fitted,
            {name: values[node] for name, node in job.parts.items()},
            [s for s in LEARNING_SPLITS if s in job.splits or s in job.request.also_uses],
            values[job.uncertainty].dtype,
            job.request.tuning,
        )

    def learners_from(self, split: str) -> list[str]:
        return unique(
            j.request.label for j in self._jobs if split in j.splits and not self._failure(j)
        )

    def notes(self) -> list[str]:
        jobs = [job for job in self._jobs if not job.quiet and not self._failure(job)]
        roots = [root for job in jobs for root in job.roots()]
        notes = [*self.run.notes, *self._notes, *self.session.notes(roots)]
        if self.run.bank is not None and (None, SMALL_BANK) not in self.needs:
            notes.append("--bank changes nothing, since no method searches the training rows.")
        recalled = unique(j.request.label for j in jobs if j.uncertainty in self.session.recalled)
        if recalled and self._cache:
            notes.append(
                f"the scores of {listing(recalled, 5)} are from the cache in {self._cache.folder}."
            )
        return unique(notes)
