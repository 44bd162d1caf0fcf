"""New rows for a rejector, a shard at a time, so that memory does not follow the input's size."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.data.conventions.sample import Interpretation
from uosr_cli.data.layout import find_layout
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.deploy.applying.shards import find_shards
from uosr_cli.io import arrow
from uosr_cli.io.opening import STANDARD_INPUT, Shard, TableLike, existing, is_path
from uosr_cli.lists import unique
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.parallel import in_turn
from uosr_cli.scorers.fitted.intake import Intake

# The limits on a batch of small shards.
_MOST_SHARDS = 200
_MOST_BYTES = 1 << 23


class Incoming(NamedTuple):
    rows: Split
    files: Sequence[str] = ()  # each shard's name in its folder; an empty one if there is no folder

    def places(self) -> tuple[Array, Array]:
        """The number of each row's shard, and its row in that shard's file."""
        (part,) = self.rows.slices
        return part.table.places(part.source_rows())

    def ids(self) -> pa.Array:
        if self.rows.has_ids() or not self.files:
            return self.rows.ids()
        shards, numbers = self.places()
        if not self.files[0]:
            return arrow.from_numpy(numbers)
        places = zip(shards.tolist(), numbers.tolist())
        return arrow.from_strings([f"{self.files[shard]}:{number}" for shard, number in places])


class ShardPlan(NamedTuple):
    """All that is needed to read one shard, on this machine or another that sees the files."""

    shard: Shard
    unknown_set: str | None
    relative: str
    options: ReadOptions
    settled: Interpretation  # of the whole input, since one part may be too small to tell


def open_shards(plans: Sequence[ShardPlan], intake: Intake) -> Incoming:
    """Open one batch from `batch_small_shards` as a single table."""
    first = plans[0]
    shards = tuple(plan.shard for plan in plans) if len(plans) > 1 else first.shard
    table = Table(
        shards, f"{first.shard.path} and the files after it", first.options, first.settled
    )
    rows = intake.split_of([TableSlice(table, unknown_set=first.unknown_set)])
    return Incoming(rows, [plan.relative for plan in plans])


def batch_small_shards(plans: Sequence[ShardPlan]) -> Iterator[slice]:
    """Group neighbouring small shards that are read alike, to share the cost of opening them."""
    most = min(len(plans) // 16, _MOST_SHARDS)
    start = size = 0
    for place, plan in enumerate(plans):
        first, path = plans[start], plan.shard.path
        shard_size = path.stat().st_size if path.is_file() else _MOST_BYTES
        alike = plan.settled is first.settled and plan.unknown_set == first.unknown_set
        if place > start and (
            not alike or size + shard_size > _MOST_BYTES or place - start >= most
        ):
            yield slice(start, place)
            start, size = place, 0
        size += shard_size
    yield slice(start, len(plans))


def _interpretations(
    shards: Sequence[Shard], name: str, options: ReadOptions
) -> list[Interpretation]:
    """Decide how to read the shards, once for all those that have the same columns."""
    readers = [Table(shard, name, options).stored[0] for shard in shards]
    by_columns: dict[frozenset[str], Interpretation] = {}
    for key in unique(frozenset(reader.columns) for reader in readers):
        alike = Table(
            tuple(reader for reader in readers if frozenset(reader.columns) == key), name, options
        )
        by_columns[key] = alike.interpretation
        if (outputs := TableSlice(alike).outputs).role:
            by_columns[key].outputs = outputs.form
    return [by_columns[frozenset(reader.columns)] for reader in readers]


def plan_shards(source: Path, options: ReadOptions) -> list[ShardPlan]:
    shards = find_shards(source)
    readings = _interpretations([shard for shard, _ in shards], str(source), options)
    return [
        ShardPlan(
            shard,
            unknown_set,
            shard.path.relative_to(source).as_posix() if shard.path != source else "",
            options,
            settled,
        )
        for (shard, unknown_set), settled in zip(shards, readings)
    ]


def incoming_rows(
    intake: Intake, source: Run | TableLike, overrides: ReadOptions
) -> Iterator[Incoming]:
    """Yield the rows in input order. A run folder means its test rows and unknown sets."""
    options = intake.options(overrides)
    if is_path(source) and source != STANDARD_INPUT and existing(source).is_dir():
        plans = plan_shards(existing(source), options)
        for span in in_turn(list(batch_small_shards(plans)), "Files"):
            yield open_shards(plans[span], intake)
    elif (
        isinstance(source, Run)
        or "test" not in (layout := find_layout(source))
        or layout["test"] is not source
    ):
        yield Incoming(intake.open(source))
    else:
        table = Table(source, "standard input" if is_path(source) else "arrays", options)
        yield Incoming(intake.split_of([TableSlice(table)]), [""])


def unpadded_rows(
    intake: Intake, source: Run | TableLike, overrides: ReadOptions
) -> Iterator[Incoming]:
    """`incoming_rows` as traffic: without the rows that only pad a batch."""
    for incoming in incoming_rows(intake, source, overrides):
        if not (padding := np.concatenate([part.padding() for part in incoming.rows.slices])).all():
            yield incoming._replace(rows=incoming.rows.where(~padding))
