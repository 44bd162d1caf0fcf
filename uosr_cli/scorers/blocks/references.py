"""The terms of the few-shot methods, and the slots through which an episode changes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uosr_cli.engine.graph import Node, collect, column, joint, named, slot, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.neighbours import Largest, LargestPerBankRow, Neighbours, scan_in_bank_parts
from uosr_cli.scorers.blocks.bank import (
    BANK,
    kth_cosine,
    kth_largest,
    neighbour_count,
    search_stored,
)
from uosr_cli.scorers.blocks.terms import ERROR, UNIT
from uosr_cli.vocabulary import EVALUATED, UNKNOWN_CLASS

Slots: TypeAlias = dict[str, Callable[..., Node]]


def of_references(rows: Node) -> Node:
    """A per-row node's values for the references: the whole split, or one episode of it."""
    return slot("references", collect("reference", rows))


REFERENCES = named("references", of_references(UNIT))
_POOL = collect("reference", UNIT)
REFERENCE_CLASSES = of_references(column(UNKNOWN_CLASS))


def nearest_to_references(k: Node) -> Node:
    """Each reference's k nearest training rows."""
    return slot("reference neighbours", search_stored(REFERENCES, BANK, Largest, k), k)


@step
def _of_rows(neighbours: Neighbours, rows: Array) -> Neighbours:
    return Neighbours(neighbours.values[rows], neighbours.rows[rows])


class Terms(NamedTuple):
    u0: Node
    u1: Node
    u1_of_references: Node  # each is its own nearest neighbour
    u1_of_train: Node  # the reference term alone, as the authors have it


def _plain_terms(k: int) -> Terms:
    train_k = neighbour_count(BANK, k)
    reference_k = neighbour_count(REFERENCES, k, "references", "reference_k")

    to_references = slot("to references", kth_cosine(REFERENCES, reference_k), reference_k)
    u1 = 1 - kth_cosine(BANK, train_k) + to_references
    to_train = kth_largest(nearest_to_references(train_k), train_k)
    of_references = 1 - to_train + kth_cosine(REFERENCES, reference_k, REFERENCES)

    # Read along its other axis, the product that `to_train` needs gives the training term too.
    of_train = search_stored(REFERENCES, BANK, LargestPerBankRow, reference_k)
    return Terms(ERROR, u1, of_references, slot("train to references", of_train, reference_k))


def few_shot_terms(k: int) -> Terms:
    return Terms(*(slot("terms", node, i, k) for i, node in enumerate(_plain_terms(k))))


@step
def _range(among: Array, scores: Array, *others: Array) -> dict[str, Any]:
    pool = np.concatenate([scores[among], *others], dtype=np.float64)
    return {"low": pool.min(), "width": np.ptp(pool) or 1.0}


def _min_max(terms: Terms, among: Node) -> Terms:
    u0_range = _range(among, collect(EVALUATED, terms.u0))
    u1_range = _range(among, collect(EVALUATED, terms.u1), *terms[2:])
    ranges = (u0_range, u1_range, u1_range, u1_range)
    return Terms(*((term - r["low"]) / r["width"] for term, r in zip(terms, ranges)))


def episode_slots(episode: Node | Terms, scale_among: Node | None = None) -> Slots:
    """Fill the slots for one episode: its rows of `reference`, or its ready-made terms.

    `scale_among` masks the evaluated rows over which to apply the authors' min-max scaling.
    """

    def term(_: Node, index: int, k: int) -> Node:
        terms = episode if isinstance(episode, Terms) else _plain_terms(k)
        return (terms if scale_among is None else _min_max(terms, scale_among))[index]

    def rows(pool: Node) -> Node:
        return pool if isinstance(episode, Terms) else pool[episode]

    return {"terms": term, "references": rows}


@step
def _not_empty(rows: Array) -> Array:
    if not len(rows):
        raise Unavailable(
            "the references are all of one class or unit, so none can be held out to set the "
            "threshold. Add references of other classes or units."
        )
    return rows


def fold_slots(kept: Node) -> Slots:
    """Fill the slots with the references that one fold keeps. All folds share one search."""

    def neighbours(_: Node, k: Node) -> Node:
        return _of_rows(search_stored(_POOL, BANK, Largest, k), kept)

    kept = _not_empty(kept)
    return episode_slots(kept) | {"reference neighbours": neighbours}


@joint
def _search_pool(pool: Array, bank: Array, requests: Sequence[tuple[Any, ...]]) -> list[Any]:
    return scan_in_bank_parts(pool, bank, [partial(reader, *rest) for reader, *rest in requests])


@step
def _pool_products(unit: Array, pool: Array) -> Any:
    return pool @ unit.T


@step
def _largest_among(products: Array, rows: Array, k: int) -> Neighbours:
    reader = Largest(k)
    reader.read(products[rows], slice(0, len(rows), 1))
    return reader.result()


def pooled_slots(episode: Node) -> Slots:
    """More slots for overlapping episodes, which share the products of all the references."""
    products = _pool_products(UNIT, _POOL)
    return {
        "reference neighbours": lambda _, k: _of_rows(
            _search_pool(_POOL, BANK, Largest, k), episode
        ),
        "train to references": lambda _, k: _search_pool(
            _POOL, BANK, LargestPerBankRow, k, episode
        ),
        "to references": lambda _, k: kth_largest(_largest_among(products, episode, k), k),
    }
