"""Finds the rows of each split in a run's tables, and the classes that they have."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from uosr_cli.data.class_finding import Evidence, find_classes
from uosr_cli.data.classes import Classes, marks_unknown
from uosr_cli.data.layout import SPLIT_HELP, set_name, split_family, split_name
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, value_order
from uosr_cli.lists import listing, unique
from uosr_cli.numerics.arrays import Array

KNOWN_SPLITS = ("train", "val")
_UNKNOWN_FAMILIES = ("ood", "val_ood", "reference", "outliers")


class RunReader:
    """Reads a run for one call, and keeps that call's notes.

    `classes` is given when the rows are for a scorer that has classes of its own.
    """

    def __init__(self, run: Run, classes: Classes | None = None) -> None:
        self.run = run
        self._options = run.options
        self._given_classes = classes
        self.notes: list[str] = []
        self.caveats: list[str] = []  # those notes that bear on a verdict
        self.tables_of_one_model: set[Table] = set()  # those that have been checked
        self._slices: dict[str, list[TableSlice]] = {}
        self._padding_rows: dict[str, int] = {}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @cached_property
    def _within_test(self) -> dict[str, TableSlice]:
        """The `test` table, divided by its `split` column."""
        if (table := self.run.tables.get("test")) is None:
            return {}
        table.require_known_format()
        for role, column in self._options.columns.items():
            if role not in table.columns.chosen and role != "group":
                raise InputError(
                    f"`--column {role}={column}`: {table.name} has no such column "
                    f"(it has {listing(table.columns.names)})."
                )
        parts = _divided(table)
        if len(parts) == 1:
            return parts if split_family(*parts) == "ood" else {"test": TableSlice(table)}
        why = f"{{}} is not a split. Use {SPLIT_HELP}, or ignore it with `--column split=`"
        table.check("split", None, lambda name: not split_name(str(name)), why)
        replaced = set(map(split_family, self.run.layout.given)) - {"test"}
        return {s: part for s, part in parts.items() if split_family(s) not in replaced}

    def split_names(self) -> list[str]:
        return unique([*self._within_test, *(s for s in self.run.tables if s != "test")])

    def has(self, family: str) -> bool:
        return family in map(split_family, self.split_names())

    def has_rows_with_classes(self) -> bool:
        return any(map(self.has, ("test", "ood", *KNOWN_SPLITS)))

    def slices(self, family: str) -> list[TableSlice]:
        """The rows of a split, less padding. `ood` gives those of every unknown set."""
        if family not in self._slices:
            parts = {s: part for s, part in self._within_test.items() if split_family(s) == family}
            for split, table in self.run.tables.items():
                if split_family(split) == family != "test":
                    parts[split] = _rows_of_split(table, split)
            padded = [(part, part.padding()) for part in parts.values()]
            self._slices[family] = [part.where(~mask) for part, mask in padded if not mask.all()]
            self._padding_rows[family] = sum(int(mask.sum()) for _, mask in padded)
        return self._slices[family]

    @cached_property
    def classes(self) -> Classes:
        if self._given_classes is not None:
            return self._given_classes._replace(abstentions=self._options.abstentions)
        if not any(map(self.slices, ("test", "ood", *KNOWN_SPLITS))):
            raise self._nothing_to_judge()
        return find_classes(Evidence(self.slices), self._options)

    def _nothing_to_judge(self) -> InputError:
        if self._padding_rows.get("test"):
            return InputError(
                f"every label of {self.run.name} marks padding. "
                "To score such rows, ignore the labels with `--column label=`"
            )
        return InputError(
            f"{self.run.name} has no test rows. Add test.parquet, or pass `--test PATH`."
        )

    def _note_what_was_left_out(self, rows: Split, splits: Sequence[str]) -> None:
        for part in rows.slices:
            for text in part.table.interpretation.notes:
                self.note(text)
        for split in splits:
            if count := self._padding_rows[split]:
                marks = f"label ({listing(self._options.ignore_labels)})"
                if any(part.table.has("mask") for part in rows.slices):
                    marks += " or mask"
                self.note(f"left out {count:,} {split} rows whose {marks} marks padding.")
        if unread := self.run.layout.unread:
            self.note(
                f"{listing(unread)} in {self.run.name}: not read, because no split has that name."
            )

    def all_rows(self, *splits: str) -> Split:
        """Known and unknown rows alike, less padding and the excluded classes."""
        rows = Split([part for split in splits for part in self.slices(split)], self.classes)
        self._note_what_was_left_out(rows, splits)
        if not self._options.exclude_ood_classes or not len(rows):
            return rows
        dropped = rows.unknown & rows.values("label").among(self._options.exclude_ood_classes)
        # With given classes, these rows are only part of what the option applies to.
        if "test" in splits and self._given_classes is None:
            self._require_excluded_rows()
            self.note(f"left out {dropped.sum():,} unknown rows of the excluded classes.")
        return rows.where(~dropped)

    def _require_excluded_rows(self) -> None:
        excluded, labels = set(self._options.exclude_ood_classes), set[Value]()
        for split in ("test", "ood", "reference", "val"):
            if excluded - labels and len(rows := Split(self.slices(split), self.classes)):
                labels |= set(rows.values("label").take(rows.unknown).present())
        if absent := excluded - labels:
            raise InputError(
                f"`--exclude-ood-class`: no unknown row of {self.run.name} has the label "
                f"{listing(sorted(absent, key=value_order))} (they have "
                f"{listing(sorted(labels, key=value_order))}). Correct it, or leave it out."
            )

    def judged_rows(self) -> Split:
        """The test rows, followed by every unknown set."""
        if not len(rows := self.all_rows("test", "ood")):
            raise self._nothing_to_judge()
        return rows

    def known_rows(self, split: str) -> Split:
        """The rows of `train` or `val` that a method may learn from."""
        rows = self.all_rows(split)
        if split == "train":
            for part in rows.slices:
                self._refuse_stray_labels(part)
        if not rows.why_unavailable("label"):
            rows.require_labels()
        if dropped := int(rows.unknown.sum()):
            self.note(f"{dropped:,} unknown rows of {split} take no part in fitting.")
        return rows.where(~rows.unknown)

    def _refuse_stray_labels(self, part: TableSlice) -> None:
        """A training label that is no class of the model shows that the two do not match."""
        if not part.table.has("label") or part.flagged().all():
            return
        unflagged = Split([part.where(~part.flagged())], self.classes)
        strays = unflagged.slices[0].row_numbers()[unflagged.unknown]
        why = (
            f"{{}} is not a class of the model, going by {self.classes.origin}. Check that the "
            "train split is from this model, or set the classes with `--classes` or "
            "`--first-label`."
        )
        part.table.check("label", strays, lambda label: not marks_unknown(label), why)


def _slice(table: Table, split: str, rows: Array | None = None) -> TableSlice:
    is_unknown = split_family(split) in _UNKNOWN_FAMILIES
    return TableSlice(table, rows, set_name(split) if is_unknown else None)


def _divided(table: Table) -> dict[str, TableSlice]:
    """The table's rows by the split that its `split` column names."""
    if not table.has("split"):
        return {"test": TableSlice(table)}
    names = table.values("split")
    spellings: dict[str, list[Value]] = {}
    for name in names.present():
        spellings.setdefault(split_name(str(name)) or str(name), []).append(name)
    return {
        split: _slice(table, split, np.flatnonzero(names.among(written)))
        for split, written in spellings.items()
    }


def _rows_of_split(table: Table, split: str) -> TableSlice:
    """A table given for one split may hold others too, as in `--train everything.parquet`."""
    parts = _divided(table)
    return parts[split] if len(parts) > 1 and split in parts else _slice(table, split)
