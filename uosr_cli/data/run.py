"""A run: the splits of one model's outputs, opened as they are needed."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.data.classes import Classes, Evidence, find_classes, marks_unknown
from uosr_cli.data.head import load_head
from uosr_cli.data.layout import (
    SHIFTED,
    SPLIT_HELP,
    files_not_taken,
    find_layout,
    is_part_of_a_run,
    set_name,
    split_name,
)
from uosr_cli.data.list_files import Listed, class_names, output_numbers
from uosr_cli.data.probabilities import OUTPUT_COLUMNS
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table, TableOptions, checked_roles
from uosr_cli.data.table_slice import PADDING, TableSlice
from uosr_cli.errors import InputError
from uosr_cli.io.opening import STANDARD_INPUT, TableLike, existing, input_path, is_path
from uosr_cli.io.saving import Inputs, Reserved
from uosr_cli.io.values import Value, parse_value, value_order
from uosr_cli.lists import listing, unique
from uosr_cli.vocabulary import EVALUATED, Need

_KNOWN_SPLITS = ("train", "val")


class Run:
    """Open one with `Run(path)` or `Run({"test": {"logits": ..., "label": ...}, ...})`.

    The keywords are those of the command line: a table or path for each split and for `head`;
    `ood` by set name; `columns` from role to column name; `classes` as names or a file of them;
    `scores` and `confidences` as columns to evaluate as they are; `group` as the column that
    joins rows which are not independent.
    """

    def __init__(
        self,
        source: TableLike = ".",
        *,
        train: TableLike | None = None,
        val: TableLike | None = None,
        test: TableLike | None = None,
        ood: Mapping[str, TableLike] | None = None,
        reference: TableLike | None = None,
        outliers: TableLike | None = None,
        head: TableLike | None = None,
        columns: Mapping[str, str] | None = None,
        classes: Listed | None = None,
        keep_outputs: Listed | None = None,
        ignore_labels: Iterable[int | str] | None = None,
        allow_chance: bool = False,
        first_label: int | None = None,
        group: str | None = None,
        exclude_ood_classes: Iterable[int | str] = (),
        scores: Sequence[str] = (),
        confidences: Sequence[str] = (),
    ) -> None:
        shown = test if is_path(source) and source == "." and test is not None else source
        self.name = str(shown) if is_path(shown) else "arrays"
        self.scores, self.confidences = list(scores), list(confidences)
        self.notes: list[str] = []
        self._chosen = checked_roles(columns) | ({} if group is None else {"group": group})
        tables = find_layout(source, need_test=test is None)
        tables = {s: t for s, t in tables.items() if not self._is_an_output(s, t)}
        found_classes = tables.get("classes")
        classes = found_classes if classes is None else classes
        folder = (
            existing(source)
            if is_path(source) and os.path.isdir(os.path.expanduser(str(source)))
            else None
        )
        self._unread = files_not_taken(folder, tables) if folder and tables else []
        tables.pop("classes", None)
        given = {"train": train, "val": val, "test": test, "reference": reference}
        given |= {"outliers": outliers, "head": head}
        given |= {f"ood_{name}": table for name, table in (ood or {}).items()}
        given = {split: table for split, table in given.items() if table is not None}
        self._overridden = {_family(split) for split in given}
        found = [
            t
            for group in (*tables.values(), *given.values(), classes, keep_outputs)
            for t in _each(group)
        ]
        self.paths: Inputs = [input_path(table) for table in found if is_path(table)]
        self.paths += [Reserved(folder, is_part_of_a_run)] if folder else []
        tables = {s: t for s, t in tables.items() if _family(s) not in self._overridden} | given
        self._head = tables.pop("head", None)
        self.head_file = existing(self._head) if is_path(self._head) else None
        self._declared = None if classes is None else class_names(classes)
        self.kept_outputs = None if keep_outputs is None else output_numbers(keep_outputs)
        self._sources = {split: self._open(table, split) for split, table in tables.items()}
        ignored = [parse_value(str(label)) for label in ignore_labels or ()]
        self._ignored = [] if ignore_labels is not None and not ignored else [PADDING, *ignored]
        self.allow_chance = allow_chance
        self._first_label = first_label
        self._excluded = [parse_value(str(label)) for label in exclude_ood_classes]
        self._excludes_here = True  # so a class that matches nothing is a mistake
        self._splits: dict[str, Split] = {}
        # What changes the numbers beyond the input's name, for signatures.
        self.settings: dict[str, Any] = {s: t for s, t in given.items() if is_path(t)} | {
            "column": [f"{role}={name}" for role, name in self._chosen.items()],
            "classes": classes if is_path(classes) and classes is not found_classes else None,
            "keep_outputs": keep_outputs if is_path(keep_outputs) else self.kept_outputs,
            "ignore_label": self._ignored[1:] if self._ignored else "none",
            "first_label": first_label,
            "exclude_ood_class": self._excluded,
        }
        self._padded: dict[str, int] = {}
        self.shifted: dict[str, slice] = {}  # where each shifted set lies among the judged rows
        self._withheld: frozenset[str] = frozenset()
        self._slices: dict[str, list[TableSlice]] = {}

    def _is_an_output(self, split: str, table: TableLike) -> bool:
        """Results often lie in a run folder under a name such as test_scores.csv."""
        if not split.startswith(SHIFTED) or not is_path(table):
            return False
        try:
            opened = Table(table, split, TableOptions(self._chosen, [], (), None))
            return opened.is_score_file or not opened.has("label")
        except InputError:
            return Path(str(table)).suffix != ".parquet"

    def _open(self, table: TableLike, name: str) -> Table:
        if isinstance(table, tuple):
            name = f"{table[0]}" + " and its sibling shards" * (len(table) > 1)
        elif is_path(table) and table == STANDARD_INPUT:
            name = "standard input"
        named = [*self.scores, *self.confidences]
        return Table(
            table, name, TableOptions(self._chosen, named, self._declared or (), self.kept_outputs)
        )

    @cached_property
    def _within_test(self) -> dict[str, TableSlice]:
        """The `test` table, divided by its `split` column."""
        if (source := self._sources.get("test")) is None:
            return {}
        source.require_known_format()
        for role, column in self._chosen.items():
            if role not in source.columns.chosen and role != "group":
                raise InputError(
                    f"--column {role}={column}: {source.name} has no such column "
                    f"(it has {listing(source.columns.names)})."
                )
        parts = _divided(source)
        if len(parts) > 1:
            why = f"{{}} is not a split. Use {SPLIT_HELP}, or ignore it with --column split="
            source.check("split", None, lambda name: not split_name(str(name)), why)
            return {s: p for s, p in parts.items() if _family(s) not in self._overridden - {"test"}}
        return parts if _family(next(iter(parts))) == "ood" else {"test": TableSlice(source)}

    def slices(self, family: str) -> list[TableSlice]:
        """The rows of a split before any are dropped; `ood` gives those of every unknown set."""
        if family not in self._slices:
            found = {s: part for s, part in self._within_test.items() if _family(s) == family}
            for split, source in self._sources.items():
                if _family(split) == family != "test":
                    found[split] = _own_rows(source, split)
            padded = [(part, part.padding(self._ignored)) for part in found.values()]
            self._slices[family] = [part.where(~mask) for part, mask in padded if not mask.all()]
            self._padded[family] = sum(int(mask.sum()) for _, mask in padded)
        return self._slices[family]

    def has(self, split: str) -> bool:
        return split in self._splits or any(
            _family(name) == split
            for name in (*self._within_test, *self._sources.keys() - {"test"})
        )

    @cached_property
    def classes(self) -> Classes:
        if not any(map(self.slices, ("test", "ood", *_KNOWN_SPLITS))):
            raise self._nothing_to_judge()
        return find_classes(Evidence(self.slices), self._declared, self._first_label)

    def _nothing_to_judge(self) -> InputError:
        if self._padded.get("test"):
            return InputError(
                f"every label of {self.name} marks padding. "
                "To score such rows, ignore it with --column label="
            )
        return InputError(f"{self.name} has no test rows. Add test.parquet, or pass --test PATH.")

    def all_rows(self, *splits: str) -> Split:
        """Known and unknown rows alike, less padding and the excluded classes."""
        rows = Split([part for split in splits for part in self.slices(split)], self.classes)
        said = [note for part in rows.slices for note in part.table.interpretation.notes]
        said += [
            f"left out {self._padded[split]:,} {split} rows whose label marks padding "
            f"({listing(self._ignored)})."
            for split in splits
            if self._padded[split]
        ]
        if self._unread:
            said.append(
                f"{listing(self._unread)} in {self.name}: not read, being named as no split."
            )
        self.notes += [note for note in unique(said) if note not in self.notes]
        if not self._excluded or not len(rows):
            return rows
        dropped = rows.unknown & rows.values("label").among(self._excluded)
        if "test" in splits and self._excludes_here:
            self._require_excluded_rows()
            self.notes.append(f"left out {dropped.sum():,} unknown rows of the excluded classes.")
        return rows.where(~dropped)

    def _require_excluded_rows(self) -> None:
        absent, labels = set(self._excluded), set[Value]()
        for split in ("test", "ood", "reference", "val"):
            if absent - labels and len(rows := Split(self.slices(split), self.classes)):
                labels |= set(rows.values("label").take(rows.unknown).present())
        if absent := absent - labels:
            raise InputError(
                f"--exclude-ood-class: no unknown row of {self.name} has the label "
                f"{listing(sorted(absent, key=value_order))} (they have "
                f"{listing(sorted(labels, key=value_order))}). Correct it, or leave it out."
            )

    def _known_rows(self, split: str) -> Split:
        rows = self.all_rows(split)
        for part in rows.slices if split == "train" else ():
            if part.table.has("label") and not (unflagged := part.flagged()).all():
                listed = Split([part.where(~unflagged)], self.classes)
                why = f"{{}} is not a class of the model, going by {self.classes.origin}. Check "
                why += "that train is this model's; --classes and --first-label set the classes."
                strays = listed.slices[0].row_numbers()[listed.unknown]
                part.table.check("label", strays, lambda label: not marks_unknown(label), why)
        if not rows.why_unavailable("label"):
            rows.require_labels()
        if dropped := int(rows.unknown.sum()):
            self.notes.append(f"{dropped:,} unknown rows of {split} take no part in fitting.")
        return rows.where(~rows.unknown)

    def rows(self, split: str) -> Split:
        """A split as methods see it: `train` and `val` without their unknown rows."""
        if split not in self._splits:
            if split == EVALUATED:
                self._splits[split] = self.all_rows("test", "ood")
                if not len(self._splits[split]):
                    raise self._nothing_to_judge()
            else:
                opener = self._known_rows if split in _KNOWN_SPLITS else self.all_rows
                self._splits[split] = opener(split)
        return self._splits[split]

    def rows_for(self, classes: Classes, kept_outputs: Sequence[int] | None) -> list[TableSlice]:
        """The test rows and unknown sets, for a scorer that brings its own classes."""
        for table in self._sources.values():
            table.expect(classes.names, kept_outputs)
        if not self.slices("test") and not self.slices("ood"):
            raise self._nothing_to_judge()
        other = copy.copy(self)
        other.classes = classes
        return list(other.all_rows("test", "ood").slices)

    def rows_of(self, table: TableLike) -> Split:
        """The judged rows of another file or run, read with this run's columns and classes."""
        other = Run(
            table,
            columns=self._chosen,
            keep_outputs=self.kept_outputs,
            scores=self.scores,
            confidences=self.confidences,
        )
        other._ignored = self._ignored
        other._excluded, other.notes, other._excludes_here = self._excluded, self.notes, False
        if any(map(self.has, ("test", "ood", *_KNOWN_SPLITS))):
            other.classes = self.classes
        else:
            other._declared, other._first_label = self._declared, self._first_label
            self.classes = other.classes
        return other.rows(EVALUATED)

    def replacing(self, **splits: Split) -> "Run":
        """The same run with other rows in some splits."""
        other = copy.copy(self)
        other._splits = self._splits | splits
        return other

    def shifted_splits(self) -> list[str]:
        return unique(s for s in (*self._within_test, *self._sources) if s.startswith(SHIFTED))

    def with_shifted_sets(self) -> "Run":
        """The same run, whose judged rows go on with those of each `test_<name>` split."""
        rows, places = self.rows(EVALUATED), {}
        for split in self.shifted_splits():
            if len(own := self.all_rows(split)):
                places[split.removeprefix(SHIFTED)] = slice(len(rows), len(rows := rows + own))
        other = self.replacing(**{EVALUATED: rows})
        other.shifted = places
        return other

    def without(self, split: str) -> "Run":
        other = copy.copy(self)
        other._withheld = self._withheld | {split}
        other.settings = self.settings | {"without": split}
        return other

    def why_unavailable(self, need: Need) -> str | None:
        """Why a column of a split, or a given value, cannot be had, if it cannot."""
        split, name = need
        if split is None:
            absent = name == "head" and self._head is None
            return "it needs the last layer; add head.npz or pass --head" if absent else None
        if split in self._withheld:
            return f"it needs the {split} split, which is withheld"
        if split != EVALUATED and not self.has(split):
            return f"it needs the {split} split; add {split}.parquet or pass --{split}"
        rows = self.rows(split)
        if not len(rows):
            return f"{split} has no usable rows"
        if name == "label" and split != EVALUATED and not self.classes.aligned:
            return "some class names have no known position among the logits; pass --classes"
        return rows.why_unavailable(name)

    def states_predictions(self) -> bool:
        return any(part.table.has("prediction") for part in self.rows(EVALUATED).slices)

    def given(self, name: Any) -> Any:
        return (
            load_head(self._head, self.rows(EVALUATED), self.kept_outputs)
            if name == "head"
            else np.array([str(n) for n in self.classes.names])
        )

    def check_widths(self, needs: Iterable[Need]) -> None:
        """Refuse vectors whose width differs between the splits that the request reads."""
        first: dict[str, tuple[TableSlice, tuple[int, ...]]] = {}
        for split, column in sorted(needs, key=lambda need: need[0] != EVALUATED):
            for part in self.rows(split).slices if split else ():
                is_output = column in OUTPUT_COLUMNS or column == "prediction"
                if is_output and part.outputs.role:
                    role, shape = "logits", part.shape(column if column == "passes" else "argmax")
                elif column == "features":
                    role, shape = column, part.shape(column)
                else:
                    continue
                other, expected = first.setdefault(f"{role} {len(shape)}", (part, shape))
                if shape != expected:
                    sizes = [" x ".join(map(str, sizes)) for sizes in (shape, expected)]
                    raise InputError(
                        f"{part.table.name}: column '{role}' has width {sizes[0]}, but in "
                        f"{other.table.name} it has {sizes[1]}. Export every split from the same "
                        "model and layer."
                    )


def as_run(source: "Run | TableLike") -> Run:
    """The run for one call: it shares the opened tables, but has its own notes and paths."""
    if not isinstance(source, Run):
        return Run(source)
    run = copy.copy(source)
    run.notes, run.paths, run._splits = [], list(source.paths), {}
    run.scores, run.confidences = list(source.scores), list(source.confidences)
    return run


def _each(table: Any) -> tuple[Any, ...]:
    is_shards = isinstance(table, tuple) and all(isinstance(path, Path) for path in table)
    return table if is_shards else (table,)


def _family(split: str) -> str:
    return "ood" if split.startswith("ood") else split


def _slice(source: Table, split: str, rows: Any = None) -> TableSlice:
    is_unknown = _family(split) in ("ood", "val_ood", "reference", "outliers")
    return TableSlice(source, rows, set_name(split) if is_unknown else None)


def _divided(source: Table) -> dict[str, TableSlice]:
    if not source.has("split"):
        return {"test": TableSlice(source)}
    names = source.values("split")
    spellings: dict[str, list[Value]] = {}
    for name in names.present():
        spellings.setdefault(split_name(str(name)) or str(name), []).append(name)
    return {
        s: _slice(source, s, np.flatnonzero(names.among(each))) for s, each in spellings.items()
    }


def _own_rows(source: Table, split: str) -> TableSlice:
    """A table given for one split may hold others too, as in `--train everything.parquet`."""
    parts = _divided(source)
    return parts[split] if len(parts) > 1 and split in parts else _slice(source, split)
