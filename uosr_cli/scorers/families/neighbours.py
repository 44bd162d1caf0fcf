"""Methods that compare a row with its nearest training rows."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, provided, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.neighbours import Largest
from uosr_cli.scorers.blocks import bank, terms
from uosr_cli.scorers.blocks.bank import BANK, BANK_LABELS, search
from uosr_cli.scorers.blocks.terms import CLASS_NAMES, LOG_SUM_EXP, PREDICTION, PROBS, UNIT
from uosr_cli.scorers.definition import method
from uosr_cli.scorers.parameters import Count, Positive

_RELATION_FLOOR = 0.03


@method("knn", "features", "Sun et al. 2022", k=(1, 2, 5, 10, 20, 50, 100, 200))
def knn(k: Count = 1) -> Node:
    """1 - the k-th largest cosine to the training rows

    A row is uncertain if it is far from its nearest training rows. k = 1 is the setting of the UOSR
    paper. Sun et al. use 50 on CIFAR, and 1,000 on ImageNet.
    """
    return 1 - bank.kth_train_cosine(k)


@method("nnguide", "features", "Park et al. 2023", k=(1, 3, 10, 30, 100))
def nnguide(k: Count = 10) -> Node:
    """-LSE(z) * the mean of the k largest LSE(z_i) * cosine_i over the training rows

    The index i runs over the training rows. The method is designed for a positive LSE, but uosr
    computes it for either sign.
    """
    count = bank.neighbour_count(BANK, k)
    energies = named("train_energies", bank.of_bank_rows(step(np.float32)(LOG_SUM_EXP)))
    neighbours = search(UNIT, BANK, Largest, count, energies)
    return -LOG_SUM_EXP * terms.row_mean(bank.largest(neighbours, count))


class _RelationSum:
    def __init__(self, probs: Array, train_probs: Array, power: float) -> None:
        self._probs, self._train_probs, self._power = probs, train_probs, power
        self._sums = np.zeros(len(probs))

    def read(self, similarities: Array, tile: slice) -> None:
        relations = self._train_probs[tile] @ self._probs.T
        relations *= similarities
        kept = np.flatnonzero(relations > _RELATION_FLOOR)
        strengths = relations.take(kept).astype(np.float64) ** self._power
        self._sums += np.bincount(kept % len(self._sums), strengths, len(self._sums))

    def result(self) -> Array:
        return self._sums


@step
def _without_denormals(probs: Array) -> Array:
    """Zero the tiny probabilities, which never count and make products a hundred times slower."""
    return np.where(probs > 1e-15, probs, 0).astype(np.float32)


@method("relation", "features", "Kim et al. 2023", power=(1, 4, 8))
def relation(power: Positive = 1) -> Node:
    """-sum of r^power over the training rows with r > 0.03, where r = cosine_i * <p, p_i>

    The index i runs over the training rows. A row is trusted if many of them have both similar
    features and similar probabilities.
    """
    probs = _without_denormals(PROBS)
    return -search(
        UNIT, BANK, _RelationSum, probs, named("train_probs", bank.of_bank_rows(probs)), power
    )


@step
def _rival_check(labels: Array, names: Array) -> dict[str, Any]:
    empty = np.bincount(labels, minlength=len(names)) == 0
    if (~empty).sum() < 2:
        raise Unavailable("it needs training rows of two classes or more. Add them to train.")
    remark = "no training rows, so trust gives such a prediction the highest uncertainty."
    return {"note": terms.about_classes(names, empty, remark)}


@step
def _nearest_rival(closeness: Array, predictions: Array) -> Any:
    is_predicted = np.arange(closeness.shape[1]) == predictions[:, None]
    return np.where(is_predicted, -np.inf, closeness).argmax(axis=1)


@method("trust", "features", "Jiang et al. 2018")
def trust() -> Node:
    """-(distance to the nearest training row of another class) / (that of class c + 1e-12)

    The trust score, without its density filter. The authors' code uses the second nearest row of
    each class instead.
    """
    rival = bank.distance_to_class(_nearest_rival(bank.CLASS_CLOSENESS, PREDICTION))
    ratio = rival / (bank.distance_to_class(PREDICTION) + 1e-12)
    return provided(_rival_check(BANK_LABELS, CLASS_NAMES), -ratio)
