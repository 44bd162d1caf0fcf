"""The part of a rejector that the commands use, to decide on a split batch by batch."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.model_sketch import ModelSketch
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.deploy.explanations import (
    BankRows,
    explanation_columns,
    explanation_nodes,
)
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.deploy.shortlists import SHORTLIST, Shortlist, shortlist_column
from uosr_cli.errors import InputError
from uosr_cli.io.values import Values
from uosr_cli.metrics.traffic import Baseline, Decided
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.fitted.scorer import FittedScorer
from uosr_cli.scorers.fitted.serving import Answers


class Decider:
    """The base of `Rejector`, which adds files and arrays."""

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

    def other_model(self, rows: Split, allowed: bool) -> str | None:
        """Refuse rows that another model made. If they are `allowed`, return a caveat instead."""
        mismatch = self.model.mismatch(rows) if self.model else None
        if mismatch and not allowed:
            raise InputError(
                f"{mismatch}, so they are not from the model that the rejector was fitted for. Fit "
                "a rejector for this model, or pass `--allow-other-model`."
            )
        return mismatch and f"{mismatch}, so they seem to be from another model."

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
        by = self.rule.by
        stored = None
        if by is not None and by != BY_PREDICTION:
            stored = stratum_values(by, rows, None, strict=True)
        start = 0
        for answers in scorer.answer_rows(rows):
            span = slice(start, start + len(answers.uncertainty))
            start = span.stop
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
