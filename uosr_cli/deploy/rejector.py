"""A fitted scorer and its threshold, which decide on new rows without the training files."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.data.model_sketch import ModelSketch
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.deploy.explanations import (
    BankRows,
    Explanation,
    explanation_columns,
    explanation_nodes,
)
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.deploy.shortlists import SHORTLIST, Shortlist, shortlist_column
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.arrow import as_array, from_numpy
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import check_target
from uosr_cli.io.values import Values
from uosr_cli.metrics.traffic import Baseline, Decided
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.saved import read_saved, write_saved
from uosr_cli.scorers.fitted.scorer import REJECTOR_PREFIXES, FittedScorer
from uosr_cli.scorers.fitted.serving import Answers


class Decisions(NamedTuple):
    """One entry per row. `prediction` holds classes as the labels named them."""

    prediction: Array
    uncertainty: Array
    accept: Array


class Rejector:
    """Made by `fit`, or read with `Rejector.load`. One may serve many threads, and can be pickled.

    rejector = Rejector.load("model.uosr")
    prediction, uncertainty, accept = rejector.decide(logits=logits, features=features)
    """

    def __init__(
        self,
        scorer: FittedScorer,
        threshold: float | AcceptRule,
        promise: Promise | None = None,
        baseline: Baseline | None = None,
        model: ModelSketch | None = None,
        bank_rows: BankRows | None = None,
        shortlist: Shortlist | None = None,
    ) -> None:
        if not isinstance(threshold, AcceptRule):
            if not math.isfinite(threshold):
                raise InputError(f"the threshold must be a finite number, not {threshold}.")
            threshold = AcceptRule(float(threshold))
        self.scorer, self.rule = scorer, threshold
        self.promise = promise  # None if the threshold was not set by `fit`
        self.baseline = baseline  # what `monitor` compares new rows with
        self.model = model  # None unless the model's logits are linear in its features
        self.bank_rows, self.shortlist = bank_rows, shortlist
        self._describers: dict[bool, FittedScorer] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_describers": {}}

    @property
    def method(self) -> str:
        return self.scorer.method

    @property
    def threshold(self) -> float:
        return self.rule.threshold

    @cached_property
    def identity(self) -> str:
        """A short name that differs between rejectors, with which their outputs are marked."""
        probes = [self.scorer.probes[name].tobytes() for name in sorted(self.scorer.probes)]
        described = json.dumps([self.method, self.rule.description()]).encode()
        return f"r{hashlib.sha256(b''.join([described, *probes])).hexdigest()[:10]}"

    def other_model(self, rows: Split, allowed: bool) -> str | None:
        """Refuse rows that another model made. If they are `allowed`, say how they show it."""
        mismatch = self.model.mismatch(rows) if self.model else None
        if mismatch and not allowed:
            raise InputError(
                f"{mismatch}, so they are not from the model that the rejector was fitted for. Fit "
                "a rejector for this model, or pass `--allow-other-model`."
            )
        return mismatch and f"{mismatch}, so they seem to be from another model."

    def __repr__(self) -> str:
        return f"Rejector({self.method!r}, threshold={self.threshold:.6g})"

    @classmethod
    def load(cls, path: str | os.PathLike[str], method: MethodLike | None = None) -> Self:
        """A file of your own scorer never has its code imported: supply it as `method`."""
        description, arrays = read_saved(path)
        summary, model, bank_rows = (
            {
                name.removeprefix(prefix): array
                for name, array in arrays.items()
                if name.startswith(prefix)
            }
            for prefix in REJECTOR_PREFIXES
        )
        scorer = FittedScorer.from_parts(description, arrays, method, str(path))
        if "threshold" not in description:
            raise InputError(
                f"{path} is a scorer with no threshold. Make a rejector with `uosr fit`."
            )
        with reading(str(path), "a uosr rejector"):
            baseline = Baseline(**summary) if summary else None
            if baseline and len({len(rows) for rows in baseline[:4]}) > 1:
                raise ValueError("the columns of its summary differ in length")
            if any(len(rows) != len(scorer.state["bank"]) for rows in bank_rows.values()):
                raise ValueError("it does not name every row of its bank")
            return cls(
                scorer,
                AcceptRule.from_description(description),
                Promise(**description["calibration"]) if description["calibration"] else None,
                baseline,
                ModelSketch(**model) if model else None,
                BankRows(**bank_rows) if bank_rows else None,
                Shortlist(**description["shortlist"]) if description.get("shortlist") else None,
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        check_target(path, self.scorer.inputs)
        description, arrays = self.scorer.parts()
        for prefix, record in zip(REJECTOR_PREFIXES, (self.baseline, self.model, self.bank_rows)):
            arrays |= {
                prefix + name: array for name, array in (record._asdict() if record else {}).items()
            }
        description |= self.rule.description()
        description["calibration"] = self.promise.description() if self.promise else {}
        description["shortlist"] = self.shortlist._asdict() if self.shortlist else None
        write_saved(path, description, arrays)

    def describer(self, explain: bool) -> FittedScorer:
        """The scorer, computing the shortlist too, and with `explain` the explanation."""
        if explain not in self._describers:
            nodes = explanation_nodes(self.scorer) if explain else {}
            if self.shortlist:
                nodes[SHORTLIST] = self.shortlist.node()
            self._describers[explain] = self.scorer.also_computing(nodes)
        return self._describers[explain]

    @cached_property
    def _class_array(self) -> pa.Array:
        names = self.scorer.recipe.classes.names
        return Values(np.arange(len(names)), names).to_arrow()

    def _described(self, answers: Answers, accepted: Array, explain: bool) -> dict[str, pa.Array]:
        columns = {}
        if explain:
            columns = explanation_columns(
                answers.extras, answers.uncertainty, accepted, self.bank_rows, self._class_array
            )
        if (listed := answers.extras.get(SHORTLIST)) is not None:
            columns[SHORTLIST] = shortlist_column(listed, accepted, self._class_array)
        return columns

    def _decided_batches(
        self, rows: Split, scorer: FittedScorer
    ) -> Iterator[tuple[Decided, Answers]]:
        by, start = self.rule.by, 0
        stored = (
            None
            if by in (None, BY_PREDICTION)
            else stratum_values(str(by), rows, None, strict=True)
        )
        for answers in scorer.answer_rows(rows):
            span = slice(start, start := start + len(answers.uncertainty))
            groups = stored and Values(stored.codes[span], stored.distinct)
            if by == BY_PREDICTION:
                groups = stratum_values(by, rows, answers.positions)
            yield Decided(*answers[:2], self.rule.accepts(answers.uncertainty, groups)), answers

    def decide_all(self, rows: Split) -> Decided:
        return Decided.joined(decided for decided, _ in self._decided_batches(rows, self.scorer))

    def described_batches(
        self, rows: Split, explain: bool = False
    ) -> Iterator[tuple[Decided, dict[str, pa.Array]]]:
        """The decisions, each batch with its columns for the shortlist and the explanation."""
        for decided, answers in self._decided_batches(rows, self.describer(explain)):
            yield decided, self._described(answers, decided.accepted, explain)

    def shortlists(self, rows: Split) -> pa.Array:
        return pa.concat_arrays([more[SHORTLIST] for _, more in self.described_batches(rows)])

    def _groups(self, found: Answers, group: Any) -> Values | None:
        if (by := self.rule.by) is None:
            return None
        if found.rows is not None and group is None:
            return stratum_values(by, found.rows, found.positions, strict=True)
        if by == BY_PREDICTION:
            return Values(found.positions, self.scorer.recipe.classes.answers)
        if group is None or np.size(group) not in (1, len(found.uncertainty)):
            raise InputError(
                f"the rejector has a threshold for each '{by}'. Pass group=..., one for each row."
            )
        return values.decode(from_numpy(as_array(group).reshape(-1))) if np.size(group) else None

    def decide(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
        group: Any = None,
    ) -> Decisions:
        """Accept or reject a batch of arrays, one row as plain vectors, or first a table or run.

        `score` is for a rejector that was fitted on a ready-made column, and `group` for one
        that was fitted `by` a column.
        """
        found = self.scorer.answers(logits, features, probs, prediction, score)
        accept = self.rule.accepts(found.uncertainty, self._groups(found, group))
        return Decisions(self.scorer.class_names(found), found.uncertainty, accept)

    def explain(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
        group: Any = None,
    ) -> Explanation:
        """Decide as `decide` does, and say why each rejected row was rejected."""
        answers = self.describer(True).answers(logits, features, probs, prediction, score)
        accept = self.rule.accepts(answers.uncertainty, self._groups(answers, group))
        fields: dict[str, Any] = {}
        for name, column in self._described(answers, accept, explain=True).items():
            if name == SHORTLIST:
                fields[name] = column.to_pylist()
            elif arrow.is_number(column.type) and not column.null_count:
                fields[name] = arrow.to_numpy(column)
            else:
                fields[name] = np.array(column.to_pylist(), object)
        return Explanation(self.scorer.class_names(answers), answers.uncertainty, accept, **fields)


RejectorLike: TypeAlias = Rejector | str | os.PathLike[str]


def as_rejector(rejector: RejectorLike, method: MethodLike | None) -> Rejector:
    return rejector if isinstance(rejector, Rejector) else Rejector.load(rejector, method)
