"""What a table's model outputs are (logits, probabilities, several passes), decided once."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from uosr_cli.data.table import Table
from uosr_cli.errors import InputError
from uosr_cli.io.arrow import refuse_first
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.softmax import log_mean_softmax

# The columns that graphs may read from a model's outputs.
OUTPUT_COLUMNS = ("logits", "log_probs", "passes", "argmax")
_SMALLEST = np.finfo(np.float64).smallest_subnormal


def is_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    if rows.min() < 0 or rows.max() > 1:
        return False
    return bool(rows.shape[-1] == 1 or np.abs(rows.sum(axis=-1) - 1).max() < tolerance)


def is_log_distribution(rows: Array, tolerance: float = 0.01) -> bool:
    return bool(rows.shape[-1] > 1 and rows.max() <= 0 and is_distribution(np.exp(rows), tolerance))


def log_of_probs(probs: Array) -> Array:
    """A single probability is that of class 1."""
    flat = probs.reshape(len(probs), -1)
    refuse_first(
        (flat.min(axis=1) < 0) | (flat.max(axis=1) > 1 + 1e-6),
        "a probability lies outside 0 to 1. If these are logits, say --column logits=NAME.",
    )
    probs = probs.astype(np.float64)
    if probs.shape[-1] == 1:
        probs = np.concatenate([1 - probs, probs], axis=-1)
    refuse_first(
        (np.abs(probs.sum(axis=-1) - 1) > 0.05).reshape(len(probs), -1).any(axis=1),
        "the probabilities do not sum to 1. Export the softmax over all classes, or the logits.",
    )
    logs: Array = np.log(np.maximum(probs, _SMALLEST))
    return logs


def output_columns(outputs: Array, wanted: Collection[Any]) -> dict[str, Array]:
    """The wanted OUTPUT_COLUMNS, from logits or log-probabilities of one pass or several."""
    if outputs.shape[1:] == (1,):  # symmetric, so that neither class is favoured by energy
        outputs = outputs * np.array([-0.5, 0.5], outputs.dtype)
    columns = {"logits": outputs, "log_probs": outputs, "passes": outputs}
    if outputs.ndim == 3 and ("log_probs" in wanted or "argmax" in wanted):
        columns["log_probs"] = log_mean_softmax(outputs)
    if "argmax" in wanted:
        columns["argmax"] = columns["log_probs"].argmax(axis=1)
    return {name: array for name, array in columns.items() if name in wanted}


class Outputs:
    """The logits or probabilities of some rows of a table."""

    def __init__(self, table: Table, rows: Array | None) -> None:
        self._table, self._rows = table, rows
        self.role = next((role for role in ("logits", "probs") if table.has(role)), None)

    def _all(self) -> Iterator[Array]:
        assert self.role
        size = max(1, (1 << 16) // int(np.prod(self.shape)))
        return (batch[self.role] for _, batch in self._table.vectors([self.role], size, self._rows))

    def _every_row(self, holds: Callable[[Array], bool]) -> bool:
        """Real logits fail at their first batch, so only a suspect column is read through."""
        return all(map(holds, self._all()))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        assert self.role
        shape = self._table.shape(self.role, self._rows)
        if len(shape) > 2:
            problem = f"each row has shape {shape}. Give one vector, or passes x classes."
            self._table.refuse(self.role, 0, problem)
        return shape

    @property
    def classes(self) -> int:
        return max(self.shape[-1], 2)

    @property
    def trusted(self) -> bool:
        """Whether these look like probabilities, but the user said that they are logits."""
        return (
            self.role == "logits"
            and "logits" in self._table.columns.chosen
            and self._every_row(is_distribution)
        )

    @cached_property
    def kind(self) -> str:
        if self.role == "probs":
            return "probabilities"
        table = self._table
        could_be_chance = self.shape == (1,) and len(table) < 10
        settled = could_be_chance or "logits" in table.columns.chosen
        if not settled and self._every_row(is_distribution):
            name = table.columns.roles["logits"][0][0]
            stem = name if len(table.columns.roles["logits"][0]) == 1 else name.rstrip("_01")
            raise InputError(
                f"{table.name}: every row of column '{table.columns.describe('logits')}' is a "
                f"distribution, so these look like probabilities, not logits. Rename it to "
                f"'probs' or pass --column probs={stem}; if they are logits, "
                f"--column logits={stem}."
            )
        return "log-probabilities" if self._every_row(is_log_distribution) else "logits"

    def why_unavailable(self, column: str) -> str | None:
        name = self._table.name
        if self.role is None:
            return self._table.missing("logits")
        kind, several = self.kind, len(self.shape) == 2
        if column == "passes" and not several:
            return f"{name} has one pass per row; the method needs logits of passes x classes"
        if column == "logits" and several:
            return f"{name} has {self.shape[0]} passes per row; the method needs a single pass"
        if column == "logits" and kind != "logits":
            return f"{name} holds {kind}, from which true logits cannot be recovered; export logits"
        return None

    def columns(self, rows: Array, raw: Array, wanted: Collection[str]) -> dict[str, Array]:
        if self.role == "probs":
            with self._table.pointing_at("probs", rows):
                raw = log_of_probs(raw)
        return output_columns(raw, wanted)
