"""Splits that are already checked NumPy arrays, for fitting many times over without rereading."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from uosr_cli.data.batching import even_batch_size
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.vocabulary import SMALL_BANK, Need

_BATCH_ROWS = 1024


class ArraySplit:
    def __init__(self, columns: Mapping[str, Array]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def width(self, column: str) -> int:
        return math.prod(self.columns[column].shape[1:])

    def batch_size(self, columns: Collection[str]) -> int:
        return even_batch_size(len(self), _BATCH_ROWS)

    def batches(self, columns: Collection[str], size: int) -> Iterator[dict[str, Array]]:
        for span in blocks(len(self), size):
            yield {column: self.columns[column][span] for column in columns}

    def locate(self, row: int) -> str:
        return f"row {row}"


class ArrayRun:
    """Stands in for an `OpenRun` wherever methods are planned and computed."""

    def __init__(
        self,
        splits: Mapping[str, Mapping[str, Array]],
        class_names: Array,
        bank: float | None = None,
    ) -> None:
        self.bank = bank
        self._splits = {name: ArraySplit(columns) for name, columns in splits.items()}
        self._class_names = class_names
        self.notes: list[str] = []

    def rows(self, split: str) -> ArraySplit:
        return self._splits[split]

    def given(self, name: Any) -> Any:
        return (self.rows("train"), self.bank) if name == SMALL_BANK else self._class_names

    def why_unavailable(self, need: Need) -> str | None:
        split, name = need
        if need == (None, SMALL_BANK):
            return "no smaller bank was asked for" if self.bank is None else None
        if split is None:
            return "it needs the last layer" if name == "head" else None
        present = split in self._splits and name in self._splits[split].columns
        return (
            None if present else f"it needs {name}, and only features and labels are available here"
        )

    def states_predictions(self) -> bool:
        return False

    def has_verdicts(self) -> bool:
        return False

    def abstentions(self) -> None:
        """There is no model here that could abstain."""

    def require_one_model(self, needs: Collection[Need]) -> None:
        """The arrays are rows of one table, so they agree."""
