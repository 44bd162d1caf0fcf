"""Searches of stored rows. All searches of one bank share a single product."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from uosr_cli.engine.graph import (
    Node,
    collect,
    either,
    given,
    joint,
    named,
    portable_step,
    step,
    when,
)
from uosr_cli.engine.session import Rows
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import euclidean
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.centres import small_bank
from uosr_cli.numerics.neighbours import Largest, Neighbours, scan, scan_in_a_graph, scan_in_blocks
from uosr_cli.numerics.portable import Tensor, as_float64, portable
from uosr_cli.scorers.blocks.terms import CLASS_COUNT, FEATURES, GIVEN_SEED, LABEL, UNIT
from uosr_cli.scorers.parameters import Default
from uosr_cli.vocabulary import SMALL_BANK

TRAIN_FEATURES = collect("train", FEATURES)
TRAIN_LABELS = named("train_labels", collect("train", LABEL))


@step
def _small_bank(request: tuple[Rows, float], labels: Array, seed: int) -> dict[str, Any]:
    train, size = request
    batches = train.batches(["features"], train.batch_size(["features"]))
    try:
        return small_bank((batch["features"] for batch in batches), labels, size, seed)
    except OSError as error:
        raise Unavailable(
            f"`--bank` needs room for the training features in a temporary file ({error.strerror})."
            " Set TMPDIR to a folder with more free space."
        ) from None


# With `--bank`, every search of the training rows is a search of these centres instead.
_SMALL = _small_bank(given(SMALL_BANK), collect("train", LABEL), GIVEN_SEED)
BANK_SOURCES = either(_SMALL["sources"], None)  # the training row that each centre stands for


def _if_small(small: Node, whole: Node) -> Node:
    return when(given(SMALL_BANK), small, whole)


def of_bank_rows(rows: Node) -> Node:
    """A per-row node's values for the bank. A centre takes those of its nearest training row."""
    return _if_small(collect("train", rows)[_SMALL["sources"]], collect("train", rows))


BANK = named("bank", _if_small(_SMALL["rows"], collect("train", UNIT)))
BANK_LABELS = named("train_labels", of_bank_rows(LABEL))
_BANK_FEATURES = _if_small(_SMALL["rows"] * _SMALL["lengths"], TRAIN_FEATURES)
_CLASS_BANK = named(
    "class_bank", step(euclidean.class_bank)(_BANK_FEATURES, BANK_LABELS, CLASS_COUNT)
)
_NEAREST_OF_EACH_CLASS = step(euclidean.nearest_of_each_class)(FEATURES, _CLASS_BANK)
# [rows, classes]: larger where the class's nearest training row is nearer, by Euclidean distance.
CLASS_CLOSENESS = _NEAREST_OF_EACH_CLASS["closeness"]


def distance_to_class(classes: Node) -> Node:
    """The Euclidean distance to the nearest training row of a class; infinite if it has none."""
    return step(euclidean.distance_to_class)(_NEAREST_OF_EACH_CLASS, _CLASS_BANK, classes)


@joint
@portable
def search(queries: Tensor, bank: Array, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
    """As a node: `search(queries, bank, reader class, *its arguments)`."""
    readers = [reader(*arguments) for reader, *arguments in requests]
    return (scan if isinstance(queries, np.ndarray) else scan_in_a_graph)(queries, bank, readers)


@joint
def search_stored(queries: Array, bank: Array, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
    """`search`, for queries that are fitted state and not a batch of rows."""
    return scan_in_blocks(queries, bank, [partial(reader, *rest) for reader, *rest in requests])


@step
def _neighbour_count(rows: Array, k: int, what: str, may_shrink: bool) -> dict[str, Any]:
    count = int(rows.sum()) if rows.dtype == bool else len(rows)
    if k <= count:
        return {"k": k}
    if not may_shrink or not count:
        remedy = "Lower k, or give more rows."
        if "training" in what:
            remedy += " With `--bank`, only its centres count, so raise that."
        raise Unavailable(f"k={k} is more than the {count:,} {what}. {remedy}")
    note = f"k is {count}, not {k}, for the {what}, because there are only {count} of them."
    return {"k": count, "shrunk": True, "note": note}


def neighbour_count(rows: Node, k: int, what: str = "training rows", name: str = "k") -> Node:
    """k, checked against the rows (or a mask of rows) to be searched."""
    return named(name, _neighbour_count(rows, int(k), what, isinstance(k, Default))["k"])


@portable_step
def largest(neighbours: Neighbours, k: int) -> Tensor:
    """The k largest products. A search that other methods share may have kept more."""
    return as_float64(neighbours.values[:, : int(k)])


@portable_step
def kth_largest(neighbours: Neighbours, k: int) -> Tensor:
    return as_float64(neighbours.values[:, int(k) - 1])


def kth_cosine(bank: Node, k: Node, queries: Node = UNIT) -> Node:
    searcher = search if queries.per_row else search_stored
    return kth_largest(searcher(queries, bank, Largest, k), k)


def kth_train_cosine(k: int) -> Node:
    return kth_cosine(BANK, neighbour_count(BANK, k))
