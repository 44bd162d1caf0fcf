"""Builds the ONNX model by running the scorer's own steps on ndonnx's symbolic arrays."""

import json
import math
from collections.abc import Mapping
from typing import Any

import ndonnx as xp
import numpy as np
import onnx

from uosr_cli.data.probabilities import ROUNDING_ROOM, ProbabilityForm, output_columns
from uosr_cli.data.strata import BY_PREDICTION
from uosr_cli.data.table_slice import ColumnName, Content, holds
from uosr_cli.deploy.explanations import REASONS
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.shortlists import SHORTLIST
from uosr_cli.io.values import Value
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.portable import Tensor, look_up
from uosr_cli.version import VERSION
from uosr_cli.vocabulary import ABSTAINED

_NO_CLASS = -1


def _in_every_entry(condition: Tensor) -> Tensor:
    return xp.all(condition, axis=tuple(range(1, condition.ndim)))


def _where_rows(keep: Tensor, rows: Tensor, otherwise: float) -> Tensor:
    return xp.where(keep[(slice(None), *[None] * (rows.ndim - 1))], rows, otherwise)


class _Inputs:
    """The model's arguments, and the columns that the scorer reads from them.

    A row with a value that `decide` would refuse is not `is_sound`. It is replaced by zeros, so
    that no index goes astray, and its outputs are replaced at the end.
    """

    def __init__(self, rejector: Rejector, columns: list[ColumnName], takes_probs: bool) -> None:
        self._recipe = recipe = rejector.scorer.recipe
        self.arguments: dict[str, Tensor] = {}
        self._checks: list[Tensor] = []
        self.batch: dict[Any, Tensor] = {}
        self.abstained: Tensor | None = None  # where the largest output is an abstention
        by_outputs = "logits" in recipe.shapes and not recipe.needs_predictions
        of_outputs = {"logits", "log_probs", "passes", "argmax"}
        if by_outputs:
            of_outputs.add("prediction")
        if of_outputs & set(columns):
            outputs = self._log_probs() if takes_probs else self._logits()
            self.batch.update(
                output_columns(outputs, [*columns, "argmax"], recipe.reading.keep_outputs)
            )
            if by_outputs:
                self.batch["prediction"] = self.batch["argmax"]
                if (abstaining := recipe.classes.abstaining_outputs()) is not None:
                    self.abstained = look_up(abstaining, self.batch["argmax"]) < 0
        for column in columns:
            if column == "features":
                self.batch[column] = self._numbers(
                    "features", recipe.shapes["features"], xp.float32
                )
            elif holds(column, Content.NUMBER):
                self.batch[column] = self._numbers("score", (), xp.float64)
            elif column not in self.batch:
                self.batch[column] = self._predictions()
        self.is_sound = self._checks[0]
        for check in self._checks[1:]:
            self.is_sound = self.is_sound & check

    def argument(self, name: str, shape: tuple[int, ...], kind: Any) -> Tensor:
        self.arguments[name] = xp.argument(shape=("rows", *shape), dtype=kind)
        return self.arguments[name]

    def _checked(self, rows: Tensor, is_sound: Tensor) -> Tensor:
        self._checks.append(is_sound)
        return _where_rows(is_sound, rows, 0)

    def _numbers(self, name: str, shape: tuple[int, ...], kind: Any) -> Tensor:
        rows = self.argument(name, shape, kind)
        return self._checked(rows, _in_every_entry(xp.abs(rows) < math.inf))

    def _logits(self) -> Tensor:
        rows = self.argument("logits", self._recipe.shapes["logits"], xp.float32)
        is_sound = _in_every_entry(rows < math.inf) & _in_every_entry(
            xp.any(rows > MASKED, axis=-1)
        )
        return self._checked(xp.maximum(rows, MASKED), is_sound)

    def _log_probs(self) -> Tensor:
        form = ProbabilityForm(self._recipe.whole, self._recipe.rounding or 0)
        fractions = form.fractions(
            self.argument("probs", self._recipe.shapes["logits"], xp.float32)
        )
        in_range = (fractions >= -ROUNDING_ROOM) & (fractions <= 1 + ROUNDING_ROOM)
        is_sound = _in_every_entry(in_range) & _in_every_entry(~form.misses_one(fractions))
        return self._checked(form.unchecked_logs(fractions), is_sound)

    def _predictions(self) -> Tensor:
        """Any number that is no class's position stands for an abstention."""
        positions = self.argument("prediction", (), xp.int64)
        return self._checked(
            positions, (positions >= 0) & (positions < len(self._recipe.classes.names))
        )


def _thresholds(rejector: Rejector, inputs: _Inputs, positions: Tensor) -> Tensor | float:
    rule = rejector.rule
    if rule.by is None:
        return rule.threshold
    if rule.by == BY_PREDICTION:
        names = rejector.scorer.recipe.classes.names
        return look_up(np.array([rule.thresholds.get(n, rule.threshold) for n in names]), positions)
    groups: list[Value] = list(rule.thresholds)
    are_numbers = all(isinstance(name, int) for name in groups)
    row_groups = inputs.argument("group", (), xp.int64 if are_numbers else xp.utf8)
    if not groups:
        return rule.threshold
    matches = row_groups[:, None] == xp.asarray(np.array(groups, int if are_numbers else str))
    numbers = xp.sum(xp.astype(matches, xp.int64) * np.arange(1, len(groups) + 1), axis=1)
    return look_up(np.array([rule.threshold, *rule.thresholds.values()]), numbers)


def _described(
    rejector: Rejector, computed: Mapping[str, Tensor], is_rejected: Tensor
) -> dict[str, Tensor]:
    """The explanation and the shortlist. `is_rejected` marks the rows that the score rejected."""
    outputs = {}
    if "is_unknown" in computed:
        codes = xp.where(is_rejected, 1 + xp.astype(computed["is_unknown"], xp.int64), 0)
        outputs["reason"] = look_up(np.array(["", *REASONS]), codes)
        outputs |= {name: computed[name] for name in ("p_unknown", "p_wrong")}
    if "nearest" in computed:
        outputs["nearest_similarity"] = computed["nearest_similarity"]
    if "nearest" in computed and rejector.bank_rows:
        labels, ids = rejector.bank_rows
        outputs["nearest_class"] = look_up(labels.astype(np.int64), computed["nearest"])
        ids = np.char.decode(ids) if ids.dtype.kind == "S" else ids
        outputs["nearest_id"] = look_up(ids, computed["nearest"])
    if SHORTLIST in computed:
        outputs[SHORTLIST] = (computed[SHORTLIST] > -math.inf) & is_rejected[:, None]
    return outputs


def _metadata(rejector: Rejector) -> dict[str, str]:
    promise = rejector.promise.description() if rejector.promise else None
    described = {
        "classes": list(rejector.scorer.recipe.classes.names),
        "promise": promise,
        "rule": rejector.rule.description(),
    }
    texts = {"method": rejector.method, "rejector": rejector.identity, "uosr_version": VERSION}
    return {
        name: json.dumps(value, ensure_ascii=False) for name, value in described.items()
    } | texts


def onnx_model(rejector: Rejector, takes_probs: bool) -> onnx.ModelProto:
    scorer = rejector.describer(explain=True)
    inputs = _Inputs(rejector, scorer.columns, takes_probs)
    uncertainty, positions, computed = scorer.results(inputs.batch)
    uncertainty, is_answered = xp.astype(uncertainty, xp.float64), inputs.is_sound
    if (abstained := inputs.abstained) is not None:
        is_answered = is_answered & ~abstained
        uncertainty = xp.where(abstained, ABSTAINED, uncertainty)
        positions = xp.where(abstained, inputs.batch["argmax"], positions)
    uncertainty = xp.where(inputs.is_sound, uncertainty, math.nan)
    accept = uncertainty <= _thresholds(rejector, inputs, positions)
    if positions is None:
        positions = xp.full_like(uncertainty, _NO_CLASS, dtype=xp.int64)
    positions = xp.where(inputs.is_sound, positions, _NO_CLASS)
    names = np.array([*map(str, scorer.recipe.classes.names), ""])
    outputs = {
        "prediction": positions,
        "uncertainty": uncertainty,
        "accept": accept,
        "class_name": look_up(names, positions),  # some runtimes cannot read the metadata
        **_described(rejector, computed, is_answered & ~accept),
    }
    # An input and an output cannot share a name.
    arguments = {f"model_{n}" if n in outputs else n: a for n, a in inputs.arguments.items()}
    model = xp.build(arguments, outputs)
    onnx.helper.set_model_props(model, _metadata(rejector))
    model.producer_name, model.producer_version = "uosr", VERSION
    return model
