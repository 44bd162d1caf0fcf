"""A run as one call works with it: the rows of each split, some of them perhaps replaced."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from uosr_cli.data.classes import Classes
from uosr_cli.data.head import load_head
from uosr_cli.data.layout import SHIFTED, split_family
from uosr_cli.data.model_sketch import ModelSketch
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.probabilities import OUTPUT_COLUMNS
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.run_reader import KNOWN_SPLITS, RunReader
from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import listing, unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED, SMALL_BANK, Need


@dataclass(frozen=True, eq=False)
class OpenRun:
    """Gives methods their rows. Copies with other rows share the reader, and so its notes."""

    reader: RunReader
    replaced: Mapping[str, Split] = field(default_factory=dict)
    withheld: frozenset[str] = frozenset()
    shifted: Mapping[str, slice] = field(default_factory=dict)  # where each lies among judged rows
    bank: float | None = None  # the size to shrink the bank of training rows to
    _read: dict[str, Split] = field(default_factory=dict)

    @property
    def source(self) -> Run:
        return self.reader.run

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def options(self) -> ReadOptions:
        return self.source.options

    @property
    def classes(self) -> Classes:
        return self.reader.classes

    @property
    def notes(self) -> list[str]:
        return self.reader.notes

    def note(self, text: str) -> None:
        self.reader.note(text)

    @property
    def caveats(self) -> list[str]:
        return self.reader.caveats

    def caveat(self, text: str) -> None:
        """Add a note that affects how to read the result, and that the report therefore shows."""
        self.note(text)
        if text not in self.caveats:
            self.caveats.append(text)

    def note_unused(self, *parts: str) -> None:
        """Say so if the caller gave any of these parts of a run, which the command does not use."""
        unused = [part for part in self.source.layout.given if split_family(part) in parts]
        if unused:
            self.note(f"this command makes no use of {listing(unused)}.")

    def has(self, split: str) -> bool:
        return split in self.replaced or self.reader.has(split)

    def all_rows(self, *splits: str) -> Split:
        """The splits as they are in the files, with their known and unknown rows."""
        return self.reader.all_rows(*splits)

    def rows(self, split: str) -> Split:
        """A split as methods see it: `train` and `val` without their unknown rows."""
        if split in self.replaced:
            return self.replaced[split]
        if split not in self._read:
            if split == EVALUATED:
                self._read[split] = self.reader.judged_rows()
            elif split in KNOWN_SPLITS:
                self._read[split] = self.reader.known_rows(split)
            else:
                self._read[split] = self.reader.all_rows(split)
        return self._read[split]

    def replacing(self, **splits: Split) -> Self:
        """The same run with other rows in some splits."""
        return replace(self, replaced={**self.replaced, **splits})

    def judging(self, rows: Split) -> Self:
        """The same run, with these as the rows to score."""
        return self.replacing(**{EVALUATED: rows})

    def without(self, split: str) -> Self:
        return replace(self, withheld=self.withheld | {split})

    def shifted_splits(self) -> list[str]:
        return [split for split in self.reader.split_names() if split.startswith(SHIFTED)]

    def with_shifted_sets(self) -> Self:
        """The same run, whose judged rows are followed by those of each `test_<name>` split."""
        rows = self.rows(EVALUATED)
        spans = {}
        for split in self.shifted_splits():
            if len(shifted := self.all_rows(split)):
                spans[split.removeprefix(SHIFTED)] = slice(len(rows), len(rows) + len(shifted))
                rows += shifted
        return replace(self.judging(rows), shifted=spans)

    def with_rows_of(self, table: TableLike) -> tuple["OpenRun", Split]:
        """This run, and the judged rows of another file or run, with the same classes for both."""
        other_run = Run(table).with_options(self.options)
        if self.reader.has_rows_with_classes():
            run, reader = self, RunReader(other_run, self.classes)
        else:
            reader = RunReader(other_run)
            run = open_run(self.source, reader.classes, self.bank)
        rows = reader.judged_rows()
        for text in reader.notes:
            run.note(text)
        return run, rows

    def why_unavailable(self, need: Need) -> str | None:
        """Why a column of a split, or a given value, cannot be had; None if it can."""
        split, name = need
        if need == (None, SMALL_BANK):
            return "no smaller bank was asked for" if self.bank is None else None
        if split is None:
            absent = name == "head" and self.source.layout.head is None
            return "it needs the last layer; add head.npz or pass `--head`" if absent else None
        if split in self.withheld:
            return f"it needs the {split} split, which is withheld"
        if split != EVALUATED and not self.has(split):
            return f"it needs the {split} split; add {split}.parquet or pass `--{split}`"
        rows = self.rows(split)
        if not len(rows):
            return f"{split} has no usable rows"
        if name == "label" and split != EVALUATED and not self.classes.aligned:
            return "some class names have no known position among the logits; pass `--classes`"
        return rows.why_unavailable(name)

    def states_predictions(self) -> bool:
        return any(part.table.has("prediction") for part in self.rows(EVALUATED).slices)

    def has_verdicts(self) -> bool:
        return self.rows(EVALUATED).verdicts is not None

    def abstentions(self) -> Array | None:
        """Where the model abstained among the judged rows; None if it has no way to abstain."""
        return self.rows(EVALUATED).abstentions if self.classes.abstentions else None

    def given(self, name: Any) -> Any:
        """The value of a graph's `given` leaf, such as the last layer or the classes' names."""
        if name == SMALL_BANK:
            return self.rows("train"), self.bank
        if name == "head":
            head = self.source.layout.head
            assert head is not None
            return load_head(head, self.rows(EVALUATED), self.options.keep_outputs)
        return np.array([str(class_name) for class_name in self.classes.names])

    def model_sketch(self) -> ModelSketch | None:
        """A sketch of the run's model, if its logits are linear in its features."""
        rows = self.rows(EVALUATED)
        if rows.why_unavailable("features") or rows.why_unavailable("log_probs"):
            return None
        others = [self.all_rows(split) for split in KNOWN_SPLITS if self.has(split)]
        sketch = ModelSketch.of([rows, *others], self._given_head())
        return None if sketch is None or sketch.mismatch(rows) else sketch

    def _given_head(self) -> Mapping[str, Any] | None:
        if self.source.layout.head is not None:
            with suppress(InputError):  # a method that needs the layer says what is wrong with it
                return dict(self.given("head"))
        return None

    def require_one_model(self, needs: Collection[Need]) -> None:
        """Refuse splits that are not outputs of one model, as far as the request reads them."""
        self._require_tokens_throughout(needs)
        self._require_equal_widths(needs)
        splits = unique(split for split, column in needs if split and column == "features")
        # The judged rows come last, since they are the likeliest to hold a stray file.
        rows = [
            self.rows(split)
            for split in sorted(splits, key=lambda s: (s != "train", s == EVALUATED))
        ]
        tables = {part.table for split in rows for part in split.slices if part.outputs.role}
        if len(tables) < 2 or tables <= self.reader.tables_of_one_model:
            return
        self.reader.tables_of_one_model |= tables
        sketch = ModelSketch.of(rows, self._given_head())
        if sketch is None:
            return
        for mismatch in filter(None, map(sketch.mismatch, rows)):
            if not self.options.allow_other_model:
                raise InputError(
                    f"{mismatch}, so this split seems to be from another model than the rest of "
                    "the run. Export every split from one model, or pass `--allow-other-model`."
                )
            self.caveat(f"{mismatch}, so this split seems to be from another model.")

    def _require_tokens_throughout(self, needs: Iterable[Need]) -> None:
        """Without labels or a mask, a table of tokens looks like several passes over each row."""
        splits = unique(split for split, _ in needs if split)
        parts = [part for split in splits for part in self.rows(split).slices]
        if not (with_tokens := [part.table for part in parts if part.table.has_tokens]):
            return
        for part in parts:
            if part.outputs.role and not part.table.has_tokens and len(part.outputs.shape) > 1:
                raise InputError(
                    f"{with_tokens[0].name} holds tokens, but nothing shows which outputs of "
                    f"{part.table.name} are tokens. Give it a mask column that is 0 for padding."
                )

    def _require_equal_widths(self, needs: Iterable[Need]) -> None:
        """Refuse vectors whose width differs between the splits that the request reads."""
        first: dict[str, tuple[TableSlice, tuple[int, ...]]] = {}
        for split, column in sorted(needs, key=lambda need: need[0] != EVALUATED):
            if not split:
                continue
            for part in self.rows(split).slices:
                is_output = column in OUTPUT_COLUMNS or column == "prediction"
                if is_output and part.outputs.role:
                    role, shape = "logits", part.shape(column if column == "passes" else "argmax")
                elif column == "features":
                    role, shape = column, part.shape(column)
                else:
                    continue
                earlier, expected = first.setdefault(f"{role} {len(shape)}", (part, shape))
                if shape != expected:
                    sizes = [" x ".join(map(str, axes)) for axes in (shape, expected)]
                    raise InputError(
                        f"{part.table.name}: column '{role}' has width {sizes[0]}, but in "
                        f"{earlier.table.name} it has {sizes[1]}. Export every split from the same "
                        "model and layer."
                    )


def open_run(
    source: Run | TableLike, classes: Classes | None = None, bank: float | None = None
) -> OpenRun:
    if bank is not None and not (0 < bank <= 1 or (bank > 1 and float(bank).is_integer())):
        raise InputError(f"`--bank` must be a share such as 0.1 or a number of rows, not {bank:g}.")
    return OpenRun(RunReader(as_run(source), classes), bank=bank)
