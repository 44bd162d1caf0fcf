"""A sample of the decisions on rows that stream past."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from uosr_cli.deploy.applying.decisions import carried_columns, decision_table
from uosr_cli.deploy.applying.incoming import Incoming
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.sheets import row_keys
from uosr_cli.deploy.shortlists import SHORTLIST
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.targets import KEY_COLUMN, REJECTOR_COLUMN
from uosr_cli.io.values import repeated
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array


def sheet_rows(
    rejector: Rejector,
    incoming: Incoming,
    decided: Decided,
    chosen: Array,
    first_place: int,
    show: Sequence[str],
) -> pa.Table:
    """The decisions on the `chosen` rows. `first_place` counts the rows of earlier shards."""
    rows, ids = incoming.rows.where(chosen), incoming.ids().filter(arrow.from_numpy(chosen))
    more = {SHORTLIST: rejector.shortlists(rows)} if rejector.shortlist else {}
    more |= carried_columns(rejector, rows, show)
    more[REJECTOR_COLUMN] = repeated(rejector.identity, len(rows)).to_arrow()
    more[KEY_COLUMN] = row_keys(first_place + np.flatnonzero(chosen), ids)
    return decision_table(rows, ids, decided.take(chosen), more)


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables([table.cast(tables[0].schema) for table in tables])
    except (ValueError, pa.ArrowException):
        raise InputError(
            "the files differ in the type of their ids, or of a column to show. Monitor them apart."
        ) from None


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
        self.total = self._seen = 0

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
        first_place, self._seen = self._seen, self._seen + len(among)
        if not entering.any():
            return
        table = sheet_rows(rejector, incoming, decided, entering, first_place, self._show)
        table = table if self.table is None else stacked([self.table, table])
        self.table = table.take(arrow.from_numpy(kept))
        if self._with_features:
            rows = incoming.rows.where(entering)
            batches = [batch["features"] for batch in rows.batches(["features"], 1024)]
            self.features = np.concatenate(
                [*([] if self.features is None else [self.features]), *batches]
            )[kept]

    def shuffled(self) -> pa.Table | None:
        """In a random order, so that the first rows are a sample too."""
        if self.table is None:
            return None
        return self.table.take(arrow.from_numpy(np.argsort(self._keys)))
