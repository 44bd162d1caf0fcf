"""What a table's model outputs are (logits, probabilities, several passes), decided once."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uosr_cli.data.probabilities import (
    ProbabilityForm,
    are_fractions,
    falls,
    is_distribution,
    is_log_distribution,
    output_columns,
    probability_form,
)
from uosr_cli.data.table import Table
from uosr_cli.errors import InputError
from uosr_cli.io.arrow import refuse_first
from uosr_cli.io.values import Value, value_order
from uosr_cli.io.vectors import MASKED
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array

_RANKED_ROWS = 20  # in fewer rows, the values may be in descending order by chance


class OutputForm(NamedTuple):
    kind: str  # logits, probabilities or log-probabilities
    probabilities: ProbabilityForm = ProbabilityForm()


def require_unmasked_class(logits: Array) -> None:
    if logits.min() <= MASKED:
        refuse_first(
            (logits.max(axis=-1) <= MASKED).reshape(len(logits), -1).any(axis=1),
            "every logit is -inf. Leave one class unmasked, or drop the row.",
        )


class Outputs:
    """The logits or probabilities of some rows of a table."""

    def __init__(self, table: Table, rows: Array | None) -> None:
        self._table, self._rows = table, rows
        self.role = next((role for role in ("logits", "probs") if table.has(role)), None)
        self._kept: Sequence[int] | None = table.options.keep_outputs

    def in_order_of(self, classes: Sequence[Value]) -> "Outputs":
        """These outputs in the order of `classes`, if the table's columns name their classes."""
        table, named = self._table, self._table.interpretation.class_names
        if named is None or table.options.keep_outputs is not None:
            return self
        order = None
        if set(named) == set(classes):
            places = {name: place for place, name in enumerate(named)}
            order = None if named == list(classes) else [places[name] for name in classes]
        elif isinstance(named[0], str) == isinstance(classes[0], str):
            odd = sorted(set(named) ^ set(classes), key=value_order)
            raise InputError(
                f"{table.name}: its columns name other classes than the model has (only one of "
                f"the two has {listing(odd)}). Give every split the same columns."
            )
        if order == self._kept:
            return self
        reordered = copy.copy(self)
        reordered._kept = order
        return reordered

    def _all(self) -> Iterator[Array]:
        assert self.role
        size = max(1, (1 << 16) // int(np.prod(self.shape)))
        return (batch[self.role] for _, batch in self._table.vectors([self.role], size, self._rows))

    def _every_row(self, holds: Callable[[Array], bool]) -> bool:
        """Test every batch. Real logits fail at the first, so only a suspect column is read."""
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
        return len(self.kept) if self.kept is not None else max(self.shape[-1], 2)

    @property
    def kept(self) -> Sequence[int] | None:
        kept = self._kept
        if kept is not None and max(kept) >= max(self.shape[-1], 2):
            raise InputError(
                f"`--keep-outputs` lists output {max(kept)}, but {self._table.name} has "
                f"{self.shape[-1]} outputs. Number them from 0."
            )
        return kept

    @property
    def trusted(self) -> bool:
        """Whether these look like probabilities, but the user said that they are logits."""
        return (
            self.role == "logits"
            and "logits" in self._table.columns.chosen
            and self._every_row(is_distribution)
        )

    def _refuse_ranks(self) -> None:
        """Refuse outputs that are always in descending order, unless one class is dominant."""
        table, role = self._table, str(self.role)
        if role in table.columns.chosen or table.interpretation.class_names or len(self.shape) > 1:
            return
        if (len(table) if self._rows is None else len(self._rows)) < _RANKED_ROWS:
            return
        if not falls(self._first):
            return
        if not self._every_row(lambda rows: not (np.diff(rows) > 0).any()):
            return
        for key in ("prediction", "label"):
            if table.has(key):
                counts = np.bincount(table.values(key).take(self._rows).codes)
                if counts.max() > (0.9 if key == "prediction" else 0.6) * counts.sum():
                    return
                break
        else:
            if self.shape[0] < 4:
                return
        raise InputError(
            f"{table.name}: the values of '{table.columns.describe(role)}' are in descending "
            "order in every row, so they seem to be the top few by rank, and not one per class. "
            "Add the column that holds their classes, or export the outputs in class order."
        )

    @cached_property
    def _first(self) -> Array:
        return next(self._all())

    def _logit_kind(self) -> str:
        table, first = self._table, self._first
        could_be_chance = self.shape == (1,) and len(table) < 10
        whole = 1 if self.shape == (1,) or are_fractions(first) else 100
        if could_be_chance or "logits" in table.columns.chosen or first.min() < 0:
            is_logs = is_log_distribution(first) and self._every_row(is_log_distribution)
            return "log-probabilities" if is_logs else "logits"
        if self._every_row(lambda rows: is_distribution(rows / whole)):
            name = table.columns.roles["logits"][0][0]
            stem = name if len(table.columns.roles["logits"][0]) == 1 else name.rstrip("_01")
            raise InputError(
                f"{table.name}: every row of column '{table.columns.describe('logits')}' is a "
                "distribution, so these are probabilities and not logits. Rename it to 'probs', or "
                f"pass `--column probs={stem}`."
            )
        return "logits"

    @cached_property
    def form(self) -> OutputForm:
        settled: OutputForm | None = self._table.interpretation.outputs
        if settled is not None:
            return settled
        self._refuse_ranks()
        if self.role == "logits":
            return OutputForm(self._logit_kind())
        rows = np.concatenate(list(self._all())) if self.shape == (1,) else self._first
        return OutputForm("probabilities", probability_form(rows) or ProbabilityForm())

    @property
    def kind(self) -> str:
        return self.form.kind

    def why_unavailable(self, column: str) -> str | None:
        name = self._table.name
        if self.role is None:
            return self._table.missing("logits")
        kind = self.kind
        several = len(self.shape) == 2
        if column == "passes" and not several:
            return f"{name} has one pass per row; the method needs logits of passes x classes"
        if column == "logits" and several:
            return f"{name} has {self.shape[0]} passes per row; the method needs a single pass"
        if column == "logits" and kind != "logits":
            return f"{name} holds {kind}, from which true logits cannot be recovered; export logits"
        return None

    def columns(self, rows: Array, raw: Array, wanted: Collection[str]) -> dict[str, Array]:
        form = self.form
        with self._table.pointing_at(str(self.role), rows):
            if self.role == "probs":
                raw = form.probabilities.logs(raw)
            keeps_all = self.kept is None or raw.shape[-1] == 1
            require_unmasked_class(raw if keeps_all else raw[..., list(self.kept or ())])
        return output_columns(raw, wanted, self.kept)
