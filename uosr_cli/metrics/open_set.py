"""The measures of the open-set protocols, at one threshold."""

import math

import numpy as np

from uosr_cli.metrics.names import Metric
from uosr_cli.metrics.ranking import INC, INW, OOD, rank
from uosr_cli.numerics.arrays import Array

PROTOCOL_METRICS = {
    "f_measure": Metric("F-measure", True),
    "f_micro": Metric("Micro-F1", True),
    "open_set_accuracy": Metric("Open-set acc.", True),
    "open_world_error": Metric("Open-world error", False, 1, 2, 3),
    "auroc": Metric("AUROC", True),
}


def openness_of(known_classes: int, unknown_classes: int) -> float:
    return 1 - math.sqrt(2 * known_classes / (2 * known_classes + unknown_classes))


def threshold_metrics(kinds: Array, accepted: Array) -> dict[str, float]:
    correct, wrong, let_in = (int(np.sum(accepted & (kinds == k))) for k in (INC, INW, OOD))
    unknown = int(np.sum(kinds == OOD))
    known = len(kinds) - unknown
    return {
        "f_measure": 2 * correct / max(correct + known + let_in, 1),
        "f_micro": 2 * correct / max(correct + known + let_in + wrong, 1),
        "open_set_accuracy": (correct + unknown - let_in) / len(kinds),
        "open_world_error": 1 - correct / max(known, 1) + let_in / max(unknown, 1),
    }


def best_threshold(uncertainty: Array, unknown: Array) -> float:
    """Accept below this: the best known-against-unknown F1 that keeps 90% of the known rows.

    With no unknown rows, the threshold that keeps 95%.
    """
    (known, _, let_in), scores = rank(uncertainty, np.where(unknown, OOD, INC))
    if unknown.any():
        merit = np.where(10 * known >= 9 * known[-1], known / (known + known[-1] + let_in), -1)
    else:
        merit = 20 * known >= 19 * known[-1]
    return float(np.nextafter(scores[max(int(merit.argmax()) - 1, 0)], np.inf))
