"""A fitted scorer and its threshold, which decide on new rows without the training files."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from uosr_cli.data.model_sketch import ModelSketch
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.errors import InputError
from uosr_cli.io import values
from uosr_cli.io.arrow import as_array, from_numpy
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import check_target
from uosr_cli.io.values import Values
from uosr_cli.metrics.traffic import Baseline, Decided
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.saved import read_saved, write_saved
from uosr_cli.scorers.fitted.scorer import MODEL_PREFIX, SUMMARY_PREFIX, Answers, FittedScorer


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
    ) -> None:
        if not isinstance(threshold, AcceptRule):
            if not math.isfinite(threshold):
                raise InputError(f"the threshold must be a finite number, not {threshold}.")
            threshold = AcceptRule(float(threshold))
        self.scorer, self.rule = scorer, threshold
        self.promise = promise  # None if the threshold was not set by `fit`
        self.baseline = baseline  # what `monitor` compares new rows with
        self.model = model  # None unless the model's logits are linear in its features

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
    def load(cls, path: str | os.PathLike[str], method: MethodLike = None) -> Self:
        """A file of your own scorer never has its code imported: supply it as `method`."""
        description, arrays = read_saved(path)
        summary, model = (
            {
                name.removeprefix(prefix): array
                for name, array in arrays.items()
                if name.startswith(prefix)
            }
            for prefix in (SUMMARY_PREFIX, MODEL_PREFIX)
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
            return cls(
                scorer,
                AcceptRule.from_description(description),
                Promise(**description["calibration"]) if description["calibration"] else None,
                baseline,
                ModelSketch(**model) if model else None,
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        check_target(path, self.scorer.inputs)
        description, arrays = self.scorer.parts()
        for prefix, record in ((SUMMARY_PREFIX, self.baseline), (MODEL_PREFIX, self.model)):
            arrays |= {
                prefix + name: array for name, array in (record._asdict() if record else {}).items()
            }
        promise = self.promise.description() if self.promise else {}
        write_saved(path, description | self.rule.description() | {"calibration": promise}, arrays)

    def decide_batches(self, rows: Split) -> Iterator[Decided]:
        by, start = self.rule.by, 0
        stored = (
            None
            if by in (None, BY_PREDICTION)
            else stratum_values(str(by), rows, None, strict=True)
        )
        for answers in self.scorer.answer_rows(rows):
            span = slice(start, start := start + len(answers.uncertainty))
            groups = stored and Values(stored.codes[span], stored.distinct)
            if by == BY_PREDICTION:
                groups = stratum_values(by, rows, answers.positions)
            yield Decided(*answers[:2], self.rule.accepts(answers.uncertainty, groups))

    def decide_all(self, rows: Split) -> Decided:
        return Decided.joined(self.decide_batches(rows))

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


RejectorLike: TypeAlias = Rejector | str | os.PathLike[str]


def as_rejector(rejector: RejectorLike, method: MethodLike) -> Rejector:
    return rejector if isinstance(rejector, Rejector) else Rejector.load(rejector, method)
