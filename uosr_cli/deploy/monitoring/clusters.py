"""Rejected rows, grouped by their features: candidates for new classes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.deploy.shortlists import SHORTLIST
from uosr_cli.io.arrow import from_numpy
from uosr_cli.io.targets import KEY_COLUMN, REJECTOR_COLUMN
from uosr_cli.io.values import Value
from uosr_cli.numerics.arrays import Array, fingerprints, members, row_norms, unit_rows

_TYPICAL = 3
_HIDDEN = ("accept", SHORTLIST, REJECTOR_COLUMN, KEY_COLUMN)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    size: int
    nearest_class: Value  # the known class that its rows are most often taken for
    nearest_class_share: float
    typical: list[dict[str, Any]]  # the rows nearest its centre


class Clustering:
    """k-means on the directions of a sample of the rejected rows. Cluster 1 is the largest."""

    def __init__(self, rows: pa.Table, features: Array, count: int, seed: int) -> None:
        from sklearn.cluster import KMeans

        self._rows, self._directions = rows, unit_rows(features)
        count = min(count, len(np.unique(fingerprints(self._directions))))
        self._model = KMeans(count, n_init=3, random_state=seed % 2**32).fit(self._directions)
        self._members = sorted(members(self._model.labels_), key=len, reverse=True)
        self._numbers = np.zeros(count, int)
        for number, group in enumerate(self._members, 1):
            self._numbers[self._model.labels_[group[0]]] = number

    def numbers(self, rows: Split) -> Array:
        """The number of the nearest cluster for each row, also of those outside the sample."""
        batches = rows.batches(["features"], 1024)
        nearest = [self._model.predict(unit_rows(batch["features"])) for batch in batches]
        return self._numbers.take(np.concatenate(nearest))

    def clusters(self, total: int) -> list[Cluster]:
        """`total` is the number of rejected rows that the sample stands for."""
        centres = self._model.cluster_centers_[self._model.labels_]
        distances, clusters = row_norms(self._directions - centres), []
        predictions = self._rows["prediction"].to_pylist()
        shown = self._rows.select([name for name in self._rows.column_names if name not in _HIDDEN])
        for group in self._members:
            ((nearest, votes),) = Counter(predictions[row] for row in group).most_common(1)
            typical = group[np.argsort(distances[group], kind="stable")[:_TYPICAL]]
            clusters.append(
                Cluster(
                    size=round(len(group) * total / len(shown)),
                    nearest_class=nearest,
                    nearest_class_share=votes / len(group),
                    typical=shown.take(from_numpy(typical)).to_pylist(),
                )
            )
        return clusters
