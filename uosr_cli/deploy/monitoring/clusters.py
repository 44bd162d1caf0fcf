"""Rejected rows, grouped by their features: candidates for new classes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from uosr_cli.deploy.monitoring.reservoir import Reservoir
from uosr_cli.io.arrow import from_numpy
from uosr_cli.io.targets import REJECTOR_COLUMN
from uosr_cli.io.values import Value
from uosr_cli.numerics.arrays import fingerprints, members, row_norms, unit_rows

_TYPICAL = 3


@dataclass(frozen=True, kw_only=True)
class Cluster:
    size: int
    nearest_class: Value  # the known class that its rows are most often taken for
    nearest_class_share: float
    typical: list[dict[str, Any]]  # the rows nearest its centre


def clusters_of(rejected: Reservoir, count: int, seed: int) -> list[Cluster] | None:
    """From a sample of the rejected rows; None if there are none. The largest comes first."""
    rows, features, total = rejected.table, rejected.features, rejected.total
    if rows is None or features is None:
        return None
    from sklearn.cluster import KMeans

    directions = unit_rows(features)
    count = min(count, len(np.unique(fingerprints(directions))))
    model = KMeans(count, n_init=3, random_state=seed).fit(directions)
    distances, found = row_norms(directions - model.cluster_centers_[model.labels_]), []
    predictions = rows["prediction"].to_pylist()
    for group in sorted(members(model.labels_), key=len, reverse=True):
        ((nearest, votes),) = Counter(predictions[row] for row in group).most_common(1)
        typical = group[np.argsort(distances[group], kind="stable")[:_TYPICAL]]
        found.append(
            Cluster(
                size=round(len(group) * total / len(rows)),
                nearest_class=nearest,
                nearest_class_share=votes / len(group),
                typical=rows.take(from_numpy(typical))
                .drop_columns(["accept", REJECTOR_COLUMN])
                .to_pylist(),
            )
        )
    return found
