"""Weighting known and unknown rows, so that the unknown ones make up a chosen share."""

from typing import NamedTuple


class ShareWeights(NamedTuple):
    """The weight of one known row and of one unknown row. All the weights sum to 1."""

    known: float
    unknown: float


def share_weights(known: float, unknown: float, share: float | None) -> ShareWeights:
    """`known` and `unknown` count the rows. Without a `share`, all rows weigh the same."""
    if share is None:
        share = unknown / (known + unknown)
    return ShareWeights((1 - share) / (known or 1), share / (unknown or 1))
