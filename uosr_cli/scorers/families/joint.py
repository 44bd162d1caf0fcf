"""Methods made for misclassified and unknown rows together."""

from typing import Literal

from uosr_cli.engine.graph import Node
from uosr_cli.scorers import terms
from uosr_cli.scorers.bank import BANK, kth_cosine, kth_train_cosine, neighbour_count
from uosr_cli.scorers.definition import Score, method
from uosr_cli.scorers.families.logits import doctor, entropy
from uosr_cli.scorers.families.norms import l1_norm
from uosr_cli.scorers.families.subspace import residual_norm
from uosr_cli.scorers.moments import train_spread
from uosr_cli.scorers.parameters import Count


def sirc_penalty(score: Node, spread: Node) -> Node:
    """Near 0 until the score is 3 training deviations above the training mean."""
    return terms.softplus((score - spread["mean"]) / spread["std"] - 3)


@method("sirc", "joint", "Xia & Bouganis 2022")
def sirc(
    first: Literal["msp", "entropy", "doctor"] = "entropy",
    second: Literal["residual", "l1-norm", "knn", "all"] = "residual",
    dim: Count | None = None,
    k: Count = 10,
) -> Score:
    """log first + softplus((second - mean - 3 std) / std), with mean and std from train

    `second=all` adds a term for each of the three (SIRC+). `dim` is that of `residual`, and `k`
    that of `knn`; a training row is left out of its own search.
    """
    residual = residual_norm(dim, below_rank=True)
    beyond_itself = kth_cosine(BANK, neighbour_count(BANK, k + 1))
    seconds = {  # the score, and the same for a training row
        "residual": (residual.uncertainty, residual.uncertainty),
        "l1-norm": (l1_norm(), l1_norm()),
        "knn": (1 - kth_train_cosine(k), 1 - beyond_itself),
    }
    score = terms.log({"msp": terms.ERROR, "entropy": entropy(), "doctor": doctor()}[first])
    for name, (on_row, on_train) in seconds.items():
        if second in (name, "all"):
            score += sirc_penalty(on_row, train_spread(on_train))
    return Score(score, shown=residual.shown if second in ("residual", "all") else {})
