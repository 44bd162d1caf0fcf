"""What `monitor` keeps of the rows as they stream past, and the sheets that it draws from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from uosr_cli.data.options import ReadOptions
from uosr_cli.data.run import Run
from uosr_cli.data.strata import (
    BLANK,
    BY_LABEL,
    BY_PREDICTION,
    MAX_STRATA,
    row_numbers_by_value,
    stratum_values,
)
from uosr_cli.deploy.applying.incoming import Incoming, unpadded_rows
from uosr_cli.deploy.monitoring.clusters import Cluster, Clustering
from uosr_cli.deploy.monitoring.reservoir import Reservoir, sheet_rows, stacked
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.sheets import SheetKind, as_sheet
from uosr_cli.errors import InputError, require_within
from uosr_cli.io import arrow, values
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Value, Values
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.reports.settings import Settings, always_signed, unsigned
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.vocabulary import VERDICT

_CLUSTERED_ROWS = 10_000
_MOST_CLUSTERS, _MOST_SAMPLED = 1000, 1_000_000


@dataclass(frozen=True, kw_only=True)
class MonitorSettings(Settings):
    seed: int = always_signed(0)
    method: MethodLike | None = unsigned(None)
    by: str | None = None
    window: int | None = None
    clusters: int | None = None
    sample: int | None = None
    sample_from: str = "all"
    rejected: bool = unsigned(False)
    columns: Mapping[str, str] | None = None
    fail_on_drift: bool = unsigned(False)
    allow_other_model: bool = unsigned(False)
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        require_within("window", self.window, 1)
        require_within("clusters", self.clusters, 1, _MOST_CLUSTERS)
        require_within("sample", self.sample, 1, _MOST_SAMPLED)
        if self.sample_from not in (SheetKind.all, SheetKind.accepted):
            raise InputError(f"`--sample-from` must be all or accepted, not '{self.sample_from}'.")
        if self.sample_from != SheetKind.all and not self.sample:
            raise InputError("`--sample-from` needs `--sample`. Add the number of rows to draw.")
        if self.by and self.window:
            raise InputError("`--by` and `--window` both divide the rows into periods. Give one.")
        if self.by in (BY_PREDICTION, BY_LABEL):
            raise InputError(
                f"`--by` takes a column of periods here, such as the day. Rows of one {self.by} "
                "are not meant to look like all the calibration rows."
            )


class Traffic:
    """What is kept of the rows as they stream past: a few numbers for each, and two samples."""

    def __init__(
        self, rejector: Rejector, source: Run | TableLike, settings: MonitorSettings
    ) -> None:
        seed, self._settings, self._rejector = settings.seed, settings, rejector
        self._shards: list[tuple[Incoming, Decided]] = []  # kept only to list the rejected rows
        self._sample = Reservoir(settings.sample or 0, [seed, 0], settings.show)
        self._rejected = Reservoir(_CLUSTERED_ROWS, [seed, 1], settings.show, with_features=True)
        self.other_model: str | None = None
        self._periods: list[Values] = []
        self._units: list[Array] = []
        self._group_names: list[pa.Array | None] = []
        reading = ReadOptions(columns=settings.columns or {})
        shards = unpadded_rows(rejector.scorer.intake, source, reading)
        decided = [self._add(rejector, incoming) for incoming in shards]
        if not decided:
            raise InputError(
                "every row has a padding label. To ignore the labels, pass `--column label=`"
            )
        self.decided = Decided.joined(decided)

    def _add(self, rejector: Rejector, incoming: Incoming) -> Decided:
        rows, settings = incoming.rows, self._settings
        if settings.clusters and (reason := rows.why_unavailable("features")):
            raise InputError(f"`--clusters` needs features: {reason}.")
        self.other_model = self.other_model or rejector.other_model(
            rows, settings.allow_other_model
        )
        if settings.by:
            self._periods.append(stratum_values(settings.by, rows, None, strict=True))
        self._group_names.append(rows.group_names())
        self._units.append(rows.units)
        decided = rejector.decide_all(rows)
        if settings.sample:
            among = decided.accepted | (settings.sample_from == SheetKind.all)
            self._sample.add(rejector, incoming, decided, among)
        if settings.rejected:
            self._shards.append((incoming, decided))
        if settings.clusters:
            self._rejected.add(rejector, incoming, decided, ~decided.accepted)
        return decided

    def has_group_column(self) -> bool:
        return all(names is not None for names in self._group_names)

    def units(self) -> Array:
        """The unit of each row. A subject may have rows in several files."""
        if self.has_group_column():
            return arrow.codes_of(arrow.joined_ids(self._group_names))
        starts = np.cumsum([0, *map(len, self._units)])
        return np.concatenate([units + start for units, start in zip(self._units, starts)])

    def periods(self) -> dict[Value, Array | slice]:
        if self._periods:
            numbers = row_numbers_by_value(values.joined(self._periods))
            return {BLANK if name is None else name: rows for name, rows in numbers.items()}
        if (window := self._settings.window) is None:
            return {}
        count = len(self.decided.accepted)
        if count > window * MAX_STRATA:
            raise InputError(
                f"`--window {window}` makes more than {MAX_STRATA:,} periods. Raise it."
            )
        return {f"rows {span.start} to {span.stop - 1}": span for span in blocks(count, window)}

    def _sheet(self, decisions: pa.Table, kind: SheetKind, drawn_from: int) -> pa.Table:
        to_fill = "label" if self._rejector.scorer.predicts else VERDICT
        return as_sheet(decisions, kind, drawn_from, to_fill)

    def sample_sheet(self) -> pa.Table:
        if (decisions := self._sample.shuffled()) is None:
            raise InputError(
                "no row is accepted, so there is none to sample. Drop `--sample-from`."
            )
        return self._sheet(decisions, SheetKind(self._settings.sample_from), self._sample.total)

    @cached_property
    def _clustering(self) -> Clustering | None:
        rows, features, settings = self._rejected.table, self._rejected.features, self._settings
        if rows is None or features is None or not settings.clusters:
            return None
        return Clustering(rows, features, settings.clusters, settings.seed)

    def clusters(self) -> list[Cluster] | None:
        return self._clustering.clusters(self._rejected.total) if self._clustering else None

    def rejected_sheet(self) -> pa.Table:
        """Every rejected row. With clusters, the rows of each stand together."""
        tables, place, show = [], 0, self._settings.show
        for incoming, decided in self._shards:
            if (rejected := ~decided.accepted).any():
                table = sheet_rows(self._rejector, incoming, decided, rejected, place, show)
                if self._clustering:
                    numbers = self._clustering.numbers(incoming.rows.where(rejected))
                    table = table.add_column(1, "cluster", arrow.from_numpy(numbers))
                tables.append(table)
            place += len(rejected)
        if not tables:  # a sheet of no rows still has its columns
            incoming, decided = self._shards[0]
            first = np.arange(len(incoming.rows)) == 0
            tables = [sheet_rows(self._rejector, incoming, decided, first, 0, show)[:0]]
        whole = stacked(tables).sort_by("cluster") if self._clustering else stacked(tables)
        return self._sheet(whole, SheetKind.rejected, len(whole))
