"""A sample of the decisions on rows that stream past."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from uosr_cli.deploy.applying.apply import carried_columns, decision_table
from uosr_cli.deploy.applying.incoming import Incoming
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.targets import REJECTOR_COLUMN
from uosr_cli.io.values import repeated
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array


class Reservoir:
    """A uniform sample of rows that come shard by shard: those with the lowest random keys."""

    def __init__(
        self, size: int, seed: Sequence[int], show: Sequence[str], with_features: bool = False
    ) -> None:
        self._show, self._with_features = show, with_features
        self._size, self._random = size, np.random.default_rng(seed)
        self._keys = np.zeros(0)
        self.table: pa.Table | None = None
        self.features: Array | None = None
        self.total = 0

    def _draw(self, among: Array) -> tuple[Array, Array]:
        """Which of the new rows enter, and which of those and of the earlier ones stay."""
        numbers, held = np.flatnonzero(among), len(self._keys)
        self.total += len(numbers)
        keys = np.r_[self._keys, self._random.random(len(numbers))]
        kept = np.sort(np.argsort(keys)[: self._size])
        self._keys, entering = keys[kept], np.zeros(len(among), bool)
        entering[numbers[kept[kept >= held] - held]] = True
        return entering, np.r_[kept[kept < held], held + np.arange(entering.sum())]

    def add(self, rejector: Rejector, incoming: Incoming, decided: Decided, among: Array) -> None:
        """Offer the rows that `among` marks."""
        entering, kept = self._draw(among)
        if not entering.any():
            return
        rows, ids = incoming.rows.where(entering), incoming.ids().filter(arrow.from_numpy(entering))
        more = carried_columns(rejector, rows, self._show)
        more[REJECTOR_COLUMN] = repeated(rejector.identity, len(rows)).to_arrow()
        table = decision_table(rows, ids, decided.take(entering), more)
        if self.table is not None:
            try:
                table = pa.concat_tables([self.table, table.cast(self.table.schema)])
            except (ValueError, pa.ArrowException):
                raise InputError(
                    f"{rows.slices[0].table.name} differs from the earlier files in its ids. "
                    f"Monitor it apart."
                ) from None
        self.table = table.take(arrow.from_numpy(kept))
        if self._with_features:
            batches = [batch["features"] for batch in rows.batches(["features"], 1024)]
            self.features = np.concatenate(
                [*([] if self.features is None else [self.features]), *batches]
            )[kept]
