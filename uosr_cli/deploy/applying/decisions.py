"""The tables that `apply` writes: a row of decisions for each row of the input."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from uosr_cli.data.carried import shown_columns, token_column
from uosr_cli.data.columns import FORMAT_COLUMN
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, has_strata
from uosr_cli.data.table import SCORE_FORMAT
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.deploy.applying.incoming import (
    Incoming,
    incoming_rows,
)
from uosr_cli.deploy.explanations import explanation_limits
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import TableLike
from uosr_cli.io.targets import REJECTOR_COLUMN
from uosr_cli.io.values import repeated
from uosr_cli.lists import unique
from uosr_cli.metrics.traffic import Decided
from uosr_cli.reports.settings import Settings
from uosr_cli.vocabulary import VERDICT

_WRITTEN_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True)
class ApplySettings(Settings):
    """The options that decide what is written for each row."""

    show: tuple[str, ...] = ()
    explain: bool = False
    columns: Mapping[str, str] | None = None
    allow_other_model: bool = False

    def reading(self) -> ReadOptions:
        return ReadOptions(columns=self.columns or {})

    def notes(self, rejector: Rejector) -> tuple[str, ...]:
        share = rejector.promise.unknown_share if rejector.promise else None
        limits = explanation_limits(rejector.scorer, share) if self.explain else None
        return (limits,) if limits else ()


def decision_table(
    rows: Split, ids: pa.Array, decided: Decided, more: Mapping[str, pa.Array]
) -> pa.Table:
    """The columns that `apply` writes, and then those of `more` that have other names."""
    columns = {
        "id": ids,
        "prediction": class_column(rows, decided.positions),
        "uncertainty": arrow.from_numpy(decided.uncertainty),
        "accept": arrow.from_numpy(decided.accepted),
    }
    columns |= {name: column for name, column in more.items() if name not in columns}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def carried_columns(rejector: Rejector, rows: Split, show: Sequence[str]) -> dict[str, pa.Array]:
    """The columns in `show`, and those that `audit` needs to test the rejector's promise."""
    needed = (rejector.rule.by, rejector.scorer.intake.reading.expected_columns.get("group"))
    present = [name for name in needed if name and name != BY_PREDICTION and has_strata(name, rows)]
    return token_column(rows) | shown_columns(rows, unique([*show, *present]))


def decision_tables(
    rejector: Rejector, incoming: Incoming, settings: ApplySettings
) -> Iterator[pa.Table]:
    """With labels, the output is a score file that `evaluate` reads."""
    rows, ids = incoming.rows, incoming.ids()
    if not settings.allow_other_model:
        rejector.other_model(rows, allowed=False)
    more = carried_columns(rejector, rows, settings.show)
    first = rows.slices[0]
    if first.table.has("label") or first.table.has(VERDICT) or first.unknown_set is not None:
        padding = np.concatenate([part.padding() for part in rows.slices])
        more |= truth_columns(rows, rows.unknown & ~padding)
        more[REJECTOR_COLUMN] = repeated(rejector.identity, len(rows)).to_arrow()
        more[FORMAT_COLUMN] = arrow.from_numpy(np.full(len(rows), SCORE_FORMAT, np.int8))
    waiting, start, end = [], 0, 0
    for batch in rejector.described_batches(rows, settings.explain):
        waiting.append(batch)
        end += len(batch[0].accepted)
        if end - start >= _WRITTEN_ROWS or end == len(rows):
            decided, described = zip(*waiting)
            columns = {name: pa.concat_arrays([d[name] for d in described]) for name in batch[1]}
            columns = columns | {name: column[start:end] for name, column in more.items()}
            yield decision_table(rows, ids[start:end], Decided.joined(decided), columns)
            waiting, start = [], end


def stream_decisions(
    rejector: Rejector, source: TableLike, settings: ApplySettings
) -> Iterator[pa.Table]:
    """The decisions, in input order, a batch at a time."""
    schema = None
    for incoming in incoming_rows(rejector.scorer.intake, source, settings.reading()):
        for table in decision_tables(rejector, incoming, settings):
            schema = schema or table.schema
            try:
                yield table if table.schema == schema else table.cast(schema)
            except (ValueError, pa.ArrowException):
                raise InputError(
                    f"{incoming.rows.slices[0].table.name} differs from the earlier files in its "
                    "ids or labels, so they cannot go in one file. Name a folder for the output."
                ) from None
