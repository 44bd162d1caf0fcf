"""Finds rows that two splits have in common: the one check for leaks, and the pairing of rows."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.io import arrow
from uosr_cli.numerics.arrays import Array, fingerprints, row_norms

VECTORS = ("features", "log_probs")
FEW_REPEATS = 0.02  # splits may share this fraction of their rows without one being a copy
_RARE, _CLEAR_EXCESS = 0.02, 0.1
_FEW_PAIRS, _COMPARED_PAIRS = 8, 256
_MOSTLY = 0.9


def read_fingerprints(rows: Split, column: str) -> Array:
    batches = rows.batches([column], rows.batch_size([column]))
    return np.concatenate([fingerprints(batch[column]) for batch in batches])


def same_vectors(prints: Array, others: Array) -> Array | None:
    """Which fingerprints are among the others; None if that is no more than chance.

    A coarse model gives many rows equal outputs. How often the others repeat among themselves
    is how often a new row would match one of them.
    """
    distinct, counts = np.unique(others, return_counts=True)
    is_shared: Array = distinct[distinct.searchsorted(prints).clip(max=len(distinct) - 1)] == prints
    chance = counts[counts > 1].sum() / len(others)
    noise = 3 * np.sqrt(chance * (1 - chance) * (1 / len(prints) + 2 / len(others)))
    is_chance = chance > _RARE and is_shared.mean() <= chance + noise + _CLEAR_EXCESS * (1 - chance)
    return None if is_chance else is_shared


def _same_places(rows: Split, others: Split) -> Array:
    """Rows that were read from the very same place, as after `--val train.parquet`."""
    masks = []
    for part in rows.slices:
        twins = [o.row_numbers() for o in others.slices if o.table.is_same(part.table)]
        masks.append(
            np.isin(part.row_numbers(), np.concatenate(twins))
            if twins
            else np.zeros(len(part), bool)
        )
    return np.concatenate(masks)


def _are_plain_numbers(ids: pa.Array) -> bool:
    """NumPy can match these, which saves importing Arrow's functions and making text of them."""
    return bool(ids.type == pa.int64() and not ids.null_count)


def _first_places(ids: pa.Array, others: pa.Array) -> Array:
    """The first place of each id among the others, or -1."""
    if _are_plain_numbers(ids) and _are_plain_numbers(others):
        numbers = arrow.to_numpy(ids)
        distinct, firsts = np.unique(arrow.to_numpy(others), return_index=True)
        nearest = distinct.searchsorted(numbers).clip(max=len(distinct) - 1)
        return np.where(distinct[nearest] == numbers, firsts[nearest], -1)
    texts = (side.cast(pa.large_string()) for side in (ids, others))
    places, matches = np.full(len(ids), -1), arrow.compute().index_in(*texts, skip_nulls=True)
    places[~arrow.nulls(matches)] = arrow.to_numpy(matches.drop_null())
    return places


def _is_row_counter(ids: pa.Array) -> bool:
    try:
        numbers = arrow.to_numpy(
            ids if _are_plain_numbers(ids) else ids.drop_null().cast(pa.int64())
        )
    except pa.ArrowInvalid:
        return False
    return not len(numbers) or (numbers.min() in (0, 1) and numbers.max() <= len(numbers))


def _real_ids(rows: Split) -> tuple[Array, pa.Array]:
    """Which rows have an id that is more than a row number within its file, and those ids."""
    is_real = [
        np.full(len(p), p.table.has("id") and not _is_row_counter(p.table.ids(p.rows)))
        for p in rows.slices
    ]
    mask = np.concatenate(is_real)
    ids = rows.where(mask).ids() if mask.any() else arrow.from_strings([])
    return mask, ids


def _picked(rows: Split, numbers: Array, column: str) -> Array:
    distinct, order = np.unique(numbers, return_inverse=True)
    chosen = rows.where(np.isin(np.arange(len(rows)), distinct))
    return next(chosen.batches([column], len(distinct)))[column][order].astype(np.float64)


def _look_alike(rows: Split, others: Split, ours: Array, theirs: Array) -> bool:
    """Whether rows with the same id are the same row. Files often reuse ids for other rows."""
    ours, theirs = ours[:_COMPARED_PAIRS], theirs[:_COMPARED_PAIRS]
    if columns := comparable(rows, others):
        left, right = _picked(rows, ours, columns[-1]), _picked(others, theirs, columns[-1])
        # Rows of one class are alike anyway, so a pair must be far closer than such rows are.
        by_class = np.argsort(others.labels[theirs], kind="stable")
        paired = row_norms(left - right)
        unpaired = row_norms(left[by_class] - np.roll(right[by_class], 1, 0))
        return bool(len(ours) < _FEW_PAIRS or np.median(paired) < np.median(unpaired) / 2)
    return bool(np.mean(rows.labels[ours] == others.labels[theirs]) >= _MOSTLY)


def _same_ids(rows: Split, others: Split) -> Array:
    is_shared = np.zeros(len(rows), bool)
    if not rows.has_ids() or not others.has_ids():
        return is_shared
    mask, ids = _real_ids(rows)
    other_mask, other_ids = _real_ids(others)
    if len(ids) and len(other_ids):
        places = _first_places(ids, other_ids)
        ours = np.flatnonzero(mask)[places >= 0]
        theirs = np.flatnonzero(other_mask)[places[places >= 0]]
        is_shared[ours] = len(ours) and _look_alike(rows, others, ours, theirs)
    return is_shared


def same_units(rows: Split, others: Split) -> Array:
    """Rows whose value in the `--group` column occurs among the others too."""
    ours, theirs = rows.group_names(), others.group_names()
    if ours is None or theirs is None:
        return np.zeros(len(rows), bool)
    codes = arrow.codes_of(arrow.joined_ids([ours, theirs]))
    return np.isin(codes[: len(rows)], codes[len(rows) :])


def shared_with(rows: Split, split: str) -> str:
    """Describe the rows that `shared_rows` finds, to follow the word "rows" in a message."""
    if group := rows.slices[0].table.options.columns.get("group"):
        return f"of a '{group}' that is also in {split}"
    return f"also in {split}"


def comparable(rows: Split, others: Split) -> list[str]:
    """The vectors that both have, the narrower first."""
    both = (c for c in VECTORS if not rows.why_unavailable(c) and not others.why_unavailable(c))
    return sorted((c for c in both if rows.width(c) == others.width(c)), key=rows.width)


def shared_rows(
    rows: Split, others: Split, prints: Iterable[tuple[Array, Array]] | None = None
) -> Array:
    """Which of `rows` are in `others` too, by their vectors, ids, unit or place in a file.

    `prints` holds both sides' fingerprints, where another pass over the rows has made them.
    """
    if not len(rows) or not len(others):
        return np.zeros(len(rows), bool)
    if prints is None:
        columns = comparable(rows, others)
        prints = ((read_fingerprints(rows, c), read_fingerprints(others, c)) for c in columns)
    is_shared = _same_places(rows, others)
    matches = (same_vectors(*pair) for pair in prints)
    if (by_vectors := next((mask for mask in matches if mask is not None), None)) is not None:
        is_shared |= by_vectors
    return np.asarray(is_shared | _same_ids(rows, others) | same_units(rows, others))


def matching_order(rows: Split, others: Split) -> Array | None:
    """For each of `rows`, the same row of `others`; None unless they hold the same rows.

    Without ids, rows go by their place, and then every label must agree. With ids, a few labels
    may have been corrected, but many differing ones show ids that only number each file's rows.
    """
    if len(rows) != len(others) or rows.unknown.sum() != others.unknown.sum():
        return None
    keys = [split.unknown.astype(np.int64) for split in (rows, others)]
    if by_id := rows.has_ids() and others.has_ids():
        ids = pa.concat_arrays([split.ids().cast(pa.large_string()) for split in (rows, others)])
        codes = arrow.to_numpy(ids.dictionary_encode(null_encoding="encode").indices).reshape(2, -1)
        keys = [2 * code.astype(np.int64) + key for code, key in zip(codes, keys)]
    ours, theirs = (np.argsort(key, kind="stable") for key in keys)
    if not np.array_equal(keys[0][ours], keys[1][theirs]):
        return None
    order: Array = theirs[np.argsort(ours)]
    known = ~rows.unknown
    # The two may name the classes differently, so each class may stand for one of the other's.
    pairs = (
        rows.labels[known].astype(np.int64) * len(others.classes.names)
        + others.labels[order][known]
    )
    distinct, counts = np.unique(pairs, return_counts=True)
    most = np.zeros(len(rows.classes.names), int)
    np.maximum.at(most, distinct // len(others.classes.names), counts)
    return order if most.sum() >= (_MOSTLY if by_id else 1) * len(pairs) else None
