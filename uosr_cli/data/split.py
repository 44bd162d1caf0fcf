"""The rows of one split, from one source or several, as the engine and workflows see them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat

import numpy as np
import pyarrow as pa

from uosr_cli.data import arrow, values
from uosr_cli.data.classes import OUTSIDE, Classes
from uosr_cli.data.piece import Piece
from uosr_cli.data.values import Values
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.vocabulary import UNKNOWN_CLASS

# A column named by this prefix holds classes, like `prediction`.
CLASS = "class:"
DEFAULT_SET = "test"


class Split:
    def __init__(self, pieces: Iterable[Piece], classes: Classes) -> None:
        self.pieces: Sequence[Piece] = [piece for piece in pieces if len(piece)]
        self.classes = classes
        self._starts = np.cumsum([0, *map(len, self.pieces)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __add__(self, other: "Split") -> "Split":
        return Split([*self.pieces, *other.pieces], self.classes)

    def where(self, keep: Array) -> "Split":
        if keep.all():
            return self
        masks = np.split(keep, self._starts[1:-1])
        return Split(map(Piece.where, self.pieces, masks), self.classes)

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        piece = self.pieces[index]
        return piece.source.locate(int(piece.row_numbers()[row - self._starts[index]]))

    def _piece_labels(self, piece: Piece) -> Array:
        labels = np.full(len(piece), OUTSIDE, np.int32)
        maybe_known = ~piece.flagged()
        if piece.source.has("label") and maybe_known.any():
            labels[maybe_known] = self.classes.positions(piece.where(maybe_known), "label")
        return labels

    @cached_property
    def labels(self) -> Array:
        """Each row's class, or OUTSIDE where it is unknown or has no label."""
        return np.concatenate([np.zeros(0, np.int32), *map(self._piece_labels, self.pieces)])

    @cached_property
    def unknown(self) -> Array:
        """A flag decides where there is one, and otherwise the label."""
        unknown: Array = self.labels == OUTSIDE
        for piece, rows in zip(self.pieces, np.split(unknown, self._starts[1:-1])):
            if piece.source.has("is_ood") or not piece.source.has("label"):
                rows[:] = piece.flagged()
        return unknown

    def require_labels(self) -> None:
        """Refuse rows that are said to be known but have no class."""
        unlabelled = (self.labels == OUTSIDE) & ~self.unknown
        for piece, rows in zip(self.pieces, np.split(unlabelled, self._starts[1:-1])):
            if rows.any():
                why = "{} is not one of the model's classes, yet is_ood says that the row is "
                why += "known. Give it a label, or flag it as unknown."
                piece.source.check("label", piece.row_numbers()[rows], lambda _: True, why)

    def values(self, role: str) -> Values:
        """A column of categories as it was written."""
        return values.joined(piece.values(role) for piece in self.pieces)

    @cached_property
    def unknown_sets(self) -> Values:
        """The name of each unknown row's set, and None for known rows."""

        spellings: dict[str, str] = {}

        def names(piece: Piece) -> Values:
            codes, distinct = piece.values("ood_set")
            default = piece.unknown_set or DEFAULT_SET
            texts = (default if name is None else str(name) for name in distinct)
            return Values(codes, [spellings.setdefault(text.casefold(), text) for text in texts])

        codes, distinct = values.joined(map(names, self.pieces))
        return Values(np.where(self.unknown, codes, np.int32(len(distinct))), [*distinct, None])

    @cached_property
    def unknown_classes(self) -> Array:
        """A number for each pair of unknown set and label: each set has its own classes."""
        labels = self.values("label")
        return self.unknown_sets.codes.astype(np.int64) * len(labels.distinct) + labels.codes

    def has_ids(self) -> bool:
        return any(piece.source.has("id") for piece in self.pieces)

    def ids(self) -> pa.Array:
        """Rows without an id are numbered by their place in the split."""
        chunks = [
            piece.source.ids(piece.rows)
            if piece.source.has("id")
            else arrow.from_numpy(np.arange(start, start + len(piece)))
            for piece, start in zip(self.pieces, self._starts)
        ]
        return arrow.joined_ids(chunks)

    def _stored(self, piece: Piece, column: str) -> str | None:
        """The column of numbers behind a column, or None if it is one of classes."""
        if column == "prediction" and not piece.source.has("prediction"):
            return "argmax"
        of_classes = column in ("label", "prediction", UNKNOWN_CLASS) or column.startswith(CLASS)
        return None if of_classes else column

    def lacks(self, column: str) -> str | None:
        """Why the column cannot be had, if it cannot."""
        for piece in self.pieces if column != UNKNOWN_CLASS else ():
            if column == "label" and not piece.source.has("label") and piece.flagged().all():
                continue
            if column == "prediction" and not (piece.source.has(column) or piece.outputs.role):
                if piece.flagged().all():  # an unknown row is wrong whatever was predicted
                    continue
                return piece.source.missing("logits", "prediction")
            if reason := piece.lacks(self._stored(piece, column) or column):
                return reason
        return None

    def _numeric(self, columns: Collection[str]) -> Iterator[tuple[Piece, list[str]]]:
        for piece in self.pieces:
            stored = dict.fromkeys(self._stored(piece, column) for column in columns)
            yield piece, [c for c in stored if c and (c != "argmax" or piece.outputs.role)]

    def width(self, column: str) -> int:
        widths = (p.stored_width(c) for p, stored in self._numeric([column]) for c in stored)
        return max(widths, default=1)

    def batch_size(self, columns: Collection[str]) -> int:
        """Features go in batches big enough for a fast product; the rest, to stay in cache."""
        width = max(map(self.width, columns), default=1)
        wanted = 1024 if "features" in columns else min(max(256, (1 << 17) // width), 1 << 16)
        count = -(-len(self) // max(1, min(wanted, (1 << 22) // width)))
        return -(-len(self) // (count + (count > 1 and count % 2)))  # no thread left with a tail

    def _predictions(self, piece: Piece, column: str) -> Array:
        if column.startswith(CLASS):
            return self.classes.positions(piece, f"={column.removeprefix(CLASS)}")
        positions = self.classes.positions(piece, "prediction")
        stray = positions == OUTSIDE
        if not piece.outputs.role:  # nothing is looked up by position, so only gaps are faults
            stray &= piece.values("prediction").map(lambda value: value is None) & ~piece.flagged()
        if stray.any():
            why = f"{{}} is not a class of the model, going by {self.classes.origin or 'its rows'}"
            why += ". Give a class for every row, or ignore the column with --column prediction="
            piece.source.check("prediction", piece.row_numbers()[stray], lambda _: True, why)
        return positions

    def _categories(self, piece: Piece, column: str) -> Array:
        if column not in ("label", UNKNOWN_CLASS):
            return self._predictions(piece, column)
        start = self._starts[self.pieces.index(piece)]
        whole = self.labels if column == "label" else self.unknown_classes
        return whole[start : start + len(piece)]

    def _piece_batches(
        self, piece: Piece, columns: Collection[str], stored: list[str], size: int
    ) -> Iterator[tuple[int, dict[str, Array]]]:
        whole = {
            column: self._categories(piece, column)
            for column in columns
            if self._stored(piece, column) not in stored
        }
        start = 0
        for batch in piece.read(stored, size) if stored else [{}]:
            count = len(batch[stored[0]]) if stored else len(piece)
            if "prediction" in columns and "prediction" not in whole:
                batch["prediction"] = batch["argmax"].astype(np.int32)
            yield count, batch | {name: rows[start : start + count] for name, rows in whole.items()}
            start += count

    def batches(self, columns: Collection[str], size: int) -> Iterator[dict[str, Array]]:
        """Exactly `size` rows each, but for the last, however the files are divided."""
        if not columns:
            yield from repeat({}, -(-len(self) // size))
            return
        held: list[dict[str, Array]] = []
        filled = 0
        for count, batch in chain.from_iterable(
            self._piece_batches(piece, columns, stored, size)
            for piece, stored in self._numeric(columns)
        ):
            first = min(count, size - filled)
            rest = (slice(first + s.start, first + s.stop) for s in blocks(count - first, size))
            for span in (slice(0, first), *rest):
                held.append({column: batch[column][span] for column in columns})
                filled += span.stop - span.start
                if filled == size:
                    yield _stacked(held)
                    held, filled = [], 0
        if held:
            yield _stacked(held)


def _stacked(batches: list[dict[str, Array]]) -> dict[str, Array]:
    if len(batches) == 1:
        return batches[0]
    return {column: np.concatenate([batch[column] for batch in batches]) for column in batches[0]}
