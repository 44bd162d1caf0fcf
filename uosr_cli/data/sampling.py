"""Seeded ways to divide rows. Each keeps the rows of one unit, such as a subject, together."""

from __future__ import annotations  # or the annotations would import numpy.random at every start

from collections.abc import Callable, Iterable

import numpy as np

from uosr_cli.numerics.arrays import Array


def _shuffled_places(units: Array, random: np.random.Generator) -> Array:
    """The place of each row's unit, when the units are put in a random order."""
    distinct, codes = np.unique(units, return_inverse=True)
    return random.permutation(len(distinct))[codes]


def folds(units: Array, count: int, random: np.random.Generator) -> Array:
    """Fold index of each row, from 0 to `count` - 1; -1 for rows whose unit is -1."""
    numbers = np.full(len(units), -1)
    numbers[units >= 0] = _shuffled_places(units[units >= 0], random) % count
    return numbers


def holdout(units: Array, share: float, random: np.random.Generator) -> Array:
    """A mask of the rows of a random `share` of the units."""
    places = _shuffled_places(units, random)
    return np.asarray(places < round((int(places.max()) + 1) * share))


def holdout_by_class(
    units: Array, classes: Iterable[Array], size: Callable[[int], int], random: np.random.Generator
) -> Array:
    """A mask of about `size(n)` rows of each class of n rows, in whole units.

    `classes` holds the row numbers of each class. A class keeps at least one of its units. A unit
    that has rows of several classes goes where the first of those classes sends it.
    """
    codes = np.unique(units, return_inverse=True)[1]
    is_held, is_placed = np.zeros((2, len(units)), bool)
    for rows in classes:
        class_units, first_rows, sizes = np.unique(
            codes[rows], return_index=True, return_counts=True
        )
        missing = size(len(rows)) - sizes[is_held[class_units]].sum()
        in_file_order = np.argsort(first_rows)
        free = random.permutation(in_file_order[~is_placed[class_units[in_file_order]]])
        if not (is_placed[class_units] & ~is_held[class_units]).any():
            free = free[:-1]
        rows_before = np.cumsum(sizes[free]) - sizes[free]
        is_held[class_units[free[rows_before < missing]]] = True
        is_placed[class_units] = True
    return is_held[codes]
