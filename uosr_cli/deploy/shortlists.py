"""For a rejected row, a short list of the classes that it may be: split conformal prediction."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.engine.graph import Node, portable_step
from uosr_cli.errors import AimNotMet, InputError
from uosr_cli.io import arrow
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.portable import Tensor, namespace, pick
from uosr_cli.numerics.softmax import softmax
from uosr_cli.scorers.blocks import terms

SHORTLIST = "shortlist"  # the name of its column


@portable_step
def _listed_only(log_probs: Tensor, least: float) -> Tensor:
    return namespace(log_probs).where(log_probs >= least, log_probs, -math.inf)


class Shortlist(NamedTuple):
    """A rule that lists the classes whose log-probability is at least `least`."""

    aim: float  # the share of rejected known rows whose true class it should hold
    least: float
    mean_size: float  # on the calibration rows

    @classmethod
    def calibrated(cls, rejected: Split, aim: float) -> Self:
        """Calibrate on the rejected rows of known classes, since accepted rows are far easier."""
        rank = math.ceil((len(rejected) + 1) * aim - 1e-9)
        if rank > len(rejected):
            raise AimNotMet(
                f"`--shortlist {aim:g}` needs {math.ceil(aim / (1 - aim) - 1e-9):,} rejected "
                f"calibration rows of known classes, and there are {len(rejected):,}. Add "
                "calibration rows, or ask for less."
            )
        columns = ["log_probs", "label"]
        if reason := next(filter(None, map(rejected.why_unavailable, columns)), None):
            raise InputError(f"`--shortlist` needs logits and labels: {reason}.")
        size = rejected.batch_size(columns)

        def batches() -> Iterator[tuple[Array, Array]]:
            for batch in rejected.batches(columns, size):
                yield softmax(batch["log_probs"]).log_probs(), batch["label"]

        of_true_class = np.concatenate([pick(*batch) for batch in batches()])
        least = float(np.sort(of_true_class)[-rank])
        listed = sum(int((log_probs >= least).sum()) for log_probs, _ in batches())
        return cls(aim, least, listed / len(rejected))

    def node(self) -> Node:
        """[rows, classes]: the log-probability of each listed class, and -inf for the others."""
        return _listed_only(terms.log_probs(terms.SOFTMAX), self.least)


def shortlist_column(listed: Array, accepted: Array, classes: pa.Array) -> pa.Array:
    """From the value of `Shortlist.node`. The likeliest class is first; accepted rows get null."""
    rows, positions = np.nonzero(np.isfinite(listed) & ~accepted[:, None])
    order = np.lexsort((-listed[rows, positions], rows))
    offsets = np.r_[0, np.cumsum(np.bincount(rows, minlength=len(listed)))].astype(np.int32)
    return pa.ListArray.from_arrays(
        arrow.from_numpy(offsets),
        classes.take(arrow.from_numpy(positions[order])),
        mask=arrow.from_numpy(accepted),
    )
