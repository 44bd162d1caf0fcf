"""Finds rows that two splits have in common."""

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.io import arrow
from uosr_cli.numerics.arrays import Array


def fingerprints(rows: Split, column: str) -> Array:
    """64 bits per row, the same for equal vectors whichever float type stored them."""
    multipliers = np.random.default_rng(0).integers(2**64, size=rows.width(column), dtype=np.uint64)
    found = []
    for batch in rows.batches([column], rows.batch_size([column])):
        with np.errstate(over="ignore"):
            words = (batch[column].astype(np.float32) + np.float32(0)).view(np.uint32)  # -0 is 0
        words ^= words >> 15  # round numbers end in zero bits, which would waste the multiplier
        found.append(np.einsum("ij,j->i", words, multipliers[: words.shape[1]], dtype=np.uint64))
    return np.concatenate(found)


def _is_row_counter(ids: pa.Array) -> bool:
    try:
        numbers = arrow.to_numpy(ids.drop_null().cast(pa.int64()))
    except pa.ArrowInvalid:
        return False
    return not len(numbers) or (numbers.min() in (0, 1) and numbers.max() <= len(numbers))


def _telling_ids(rows: Split) -> tuple[Array, pa.Array]:
    """Which rows have an id that is more than a row number within its file, and those ids."""
    telling = [
        np.full(len(p), p.table.has("id") and not _is_row_counter(p.table.ids(p.rows)))
        for p in rows.slices
    ]
    mask = np.concatenate(telling)
    ids = rows.where(mask).ids() if mask.any() else arrow.from_strings([])
    return mask, ids.cast(pa.large_string())


def shared_ids(rows: Split, other: Split) -> Array:
    """Which of `rows` have an id that `other` has too."""
    (mask, ids), (_, other_ids) = _telling_ids(rows), _telling_ids(other)
    if len(ids):
        mask[mask] = arrow.to_numpy(arrow.compute().is_in(ids, other_ids, skip_nulls=True))
    return mask


def matching_order(rows: Split, other: Split) -> Array | None:
    """For each of `rows`, the same row of `other`; None unless they hold the same rows.

    Without ids, rows go by their place. If that pairs unrelated rows, no harm is done: resampling
    independent rows together gives the same spread as resampling them apart.
    """
    if len(rows) != len(other) or rows.unknown.sum() != other.unknown.sum():
        return None
    keys = [split.unknown.astype(np.int64) for split in (rows, other)]
    if rows.has_ids() and other.has_ids():
        ids = pa.concat_arrays([split.ids().cast(pa.large_string()) for split in (rows, other)])
        codes = arrow.to_numpy(ids.dictionary_encode(null_encoding="encode").indices).reshape(2, -1)
        keys = [2 * code.astype(np.int64) + key for code, key in zip(codes, keys)]
    ours, theirs = (np.argsort(key, kind="stable") for key in keys)
    return theirs[np.argsort(ours)] if np.array_equal(keys[0][ours], keys[1][theirs]) else None
