"""Why a row was rejected, and which training row is nearest to it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.engine.graph import Node, portable_step
from uosr_cli.io import arrow
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.neighbours import Largest, Neighbours
from uosr_cli.numerics.portable import Tensor
from uosr_cli.scorers.blocks.bank import BANK, kth_largest, search
from uosr_cli.scorers.blocks.terms import UNIT
from uosr_cli.scorers.fitted.scorer import FittedScorer
from uosr_cli.vocabulary import ABSTAINED

REASONS = ("ambiguous", "unknown")


class Explanation(NamedTuple):
    """A rejector's decisions and the reasons for them, with one entry for each row.

    A field that the rejector's method cannot give is None.

    Attributes
    ----------
    prediction, uncertainty, accept : ndarray of shape (rows,)
        As in `Decisions`.
    reason : ndarray of shape (rows,)
        "unknown" or "ambiguous" for a rejected row. It is None for an accepted row, and for every
        row if the method cannot tell the two apart.
    p_unknown : ndarray of shape (rows,) or None
        The estimated probability that the row is of an unknown class.
    p_wrong : ndarray of shape (rows,) or None
        The estimated probability that the prediction is wrong, if the row is of a known class.
    nearest_class, nearest_similarity, nearest_id : ndarray of shape (rows,) or None
        The class, cosine similarity and id of the nearest training row, for neighbour methods.
    shortlist : list or None
        The likely classes of each rejected row, best first, if `fit` was given `shortlist`.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector = uosr.fit("sample_data", "msp", coverage=0.8, shortlist=0.9).rejector
    >>> rejector.explain(logits=[[9] + [0] * 14, [9, 8.9] + [0] * 13]).shortlist
    [None, ['A', 'B']]
    """

    prediction: Array
    uncertainty: Array
    accept: Array
    reason: Array
    p_unknown: Array | None = None
    p_wrong: Array | None = None
    nearest_class: Array | None = None
    nearest_similarity: Array | None = None
    nearest_id: Array | None = None
    shortlist: list[list[Any] | None] | None = None


class BankRows(NamedTuple):
    """For each row of a scorer's bank, the training row that it stands for."""

    labels: Array  # OUTSIDE where there is none
    ids: Array  # numbers, or text as UTF-8 bytes

    @classmethod
    def of(cls, train: Split, sources: Array | None) -> Self:
        """`sources` are the rows that the centres of a small bank stand for."""
        if sources is not None:
            chosen, order = np.unique(sources, return_inverse=True)
            whole = cls.of(train.where(np.isin(np.arange(len(train)), chosen)), None)
            return cls(whole.labels[order], whole.ids[order])
        ids = train.ids() if train.has_ids() else None
        if ids is None:
            names = np.concatenate([part.source_rows() for part in train.slices])
        elif arrow.is_number(ids.type) and not ids.null_count:
            names = arrow.to_numpy(ids)
        else:
            names = np.array([b"" if i is None else str(i).encode() for i in ids.to_pylist()])
        return cls(train.labels, names)


@portable_step
def _is_likelier_unknown(unknown: Tensor, wrong: Tensor) -> Tensor:
    return unknown >= wrong * (1 - unknown)


@portable_step
def _nearest_row(neighbours: Neighbours) -> Tensor:
    return neighbours.rows[:, 0]


def explanation_nodes(scorer: FittedScorer) -> dict[str, Node]:
    """The nodes that explain a decision. They reuse the work that the score needs anyway."""
    nodes = {}
    if causes := scorer.formula.causes:
        nodes = {"p_unknown": causes.unknown, "p_wrong": causes.wrong}
        nodes["is_unknown"] = _is_likelier_unknown(*causes)
    if "bank" in scorer.state:
        nearest = search(UNIT, BANK, Largest, 1)
        nodes |= {"nearest_similarity": kth_largest(nearest, 1), "nearest": _nearest_row(nearest)}
    return nodes


def explanation_columns(
    computed: Mapping[str, Array],
    uncertainty: Array,
    accepted: Array,
    bank_rows: BankRows | None,
    classes: pa.Array,
) -> dict[str, pa.Array]:
    """Turn the values of `explanation_nodes` into columns. Only rejected rows have a reason."""
    no_reason = accepted | (uncertainty >= ABSTAINED) | ("is_unknown" not in computed)
    codes = computed.get("is_unknown", no_reason).astype(np.int8)
    columns = {"reason": arrow.from_strings(REASONS).take(arrow.from_numpy(codes, no_reason))}
    for name in ("p_unknown", "p_wrong"):
        if name in computed:
            columns[name] = arrow.from_numpy(computed[name])
    if (nearest := computed.get("nearest")) is None:
        return columns
    if bank_rows:
        labels = bank_rows.labels[nearest]
        columns["nearest_class"] = classes.take(arrow.from_numpy(labels, labels < 0))
    columns["nearest_similarity"] = arrow.from_numpy(computed["nearest_similarity"])
    if bank_rows:
        ids = bank_rows.ids[nearest]
        columns["nearest_id"] = arrow.from_numpy(
            np.char.decode(ids) if ids.dtype.kind == "S" else ids
        )
    return columns


def explanation_limits(scorer: FittedScorer, unknown_share: float | None) -> str | None:
    """A note on what the reasons cannot say."""
    if scorer.formula.causes is None:
        return (
            f"{scorer.method} cannot tell unknown rows from ambiguous ones, so the reason is "
            "empty. Fit posterior or scod to get one."
        )
    if unknown_share == 0:
        return (
            "the rejector was fitted for known rows only, so it calls no row unknown. Fit it with "
            "an unknown share above 0, or update it."
        )
    return None
