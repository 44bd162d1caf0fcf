"""What a result's figures and failure lists need from its rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from uosr_cli.data.split import Split
from uosr_cli.io.values import Value
from uosr_cli.metrics.curves import Curve, curve, histogram, reliability
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INW, KINDS, OOD
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.details import KEPT_SHARE, Confusion, Detail, Failure, Fusion
from uosr_cli.scorers.running.scoring import MethodScores

_LISTED = 10  # the length of each list of failures
_POINTS_PER_KIND = 400  # in the scatter plot of a fusion


class Describer:
    """Makes the `Detail` of each result. It reads a run's ids and labels only once."""

    def __init__(self, rows: Split) -> None:
        self._rows, self._labels = rows, rows.values("label")
        self._answers = rows.classes.answers
        self._ids: pa.Array | None = rows.ids() if rows.has_ids() else None

    def _class(self, position: int) -> Value:
        return self._answers[position]

    def _failures(self, scored: MethodScores, predictions: Array, rows: Array) -> list[Failure]:
        """List the rows with the lowest uncertainty among these."""
        if len(rows) > _LISTED:
            rows = np.sort(rows[np.argpartition(scored.uncertainty[rows], _LISTED)[:_LISTED]])
        return [
            Failure(
                self._rows.locate(row) if self._ids is None else self._ids[row].as_py(),
                self._labels.at(row)
                if self._rows.unknown[row]
                else self._class(self._rows.labels[row]),
                self._class(predictions[row]),
                float(scored.uncertainty[row]),
            )
            for row in rows[np.argsort(scored.uncertainty[rows], kind="stable")].tolist()
        ]

    def _confusions(self, predictions: Array, unknown: Array, accepted: Array) -> list[Confusion]:
        """List the commonest pairs of unknown class and prediction among the accepted rows."""
        codes, width = self._labels.codes, len(self._answers)
        pairs, counts = np.unique(
            codes[accepted].astype(int) * width + predictions[accepted] % width, return_counts=True
        )
        sizes = np.bincount(codes[unknown])
        top = np.argsort(-counts, kind="stable")[:_LISTED]
        return [
            Confusion(
                self._labels.distinct[pair // width],
                self._class(pair % width),
                count,
                int(sizes[pair // width]),
            )
            for pair, count in zip(pairs[top].tolist(), counts[top].tolist())
        ]

    def detail(self, scored: MethodScores, episodes: Sequence[Outcomes], mask: Array) -> Detail:
        predictions = scored.predictions()
        curves = [curve(outcomes) for outcomes in episodes]
        judged = episodes[0]
        numbers = np.flatnonzero(mask)
        of_kind = [numbers[judged.kinds == kind] for kind in KINDS]
        threshold = curves[0].threshold[curves[0].keeping(KEPT_SHARE)]
        accepted = of_kind[OOD][scored.uncertainty[of_kind[OOD]] <= threshold]
        fusion = None
        if scored.parts:
            samples = [rows[:: max(1, len(rows) // _POINTS_PER_KIND)] for rows in of_kind]
            u0, u1 = (scored.parts[name][np.concatenate(samples)] for name in ("u0", "u1"))
            fusion = Fusion(
                u0, u1, np.repeat(KINDS, [len(s) for s in samples]), scored.fitted["lambda"]
            )
        return Detail(
            Curve(*np.mean(curves, axis=0)),
            histogram(judged),
            reliability(judged),
            {kind: self._failures(scored, predictions, of_kind[kind]) for kind in (INW, OOD)},
            self._confusions(predictions, of_kind[OOD], accepted),
            fusion,
        )
