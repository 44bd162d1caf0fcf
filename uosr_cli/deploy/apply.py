"""Accept or reject the rows of a file, or of a folder one shard at a time."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.data.columns import FORMAT_COLUMN
from uosr_cli.data.habits.sample import Interpretation
from uosr_cli.data.split import Split
from uosr_cli.data.table import SCORE_FORMAT, Table, TableOptions, checked_roles
from uosr_cli.data.table_slice import PADDING, TableSlice
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.deploy.cluster import on_cluster
from uosr_cli.deploy.part_folder import part_folder, stored_stamp, write_part
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.shards import content_digest, find_shards, part_name
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import Shard, TableLike, existing, input_path, is_path
from uosr_cli.io.reader import reading
from uosr_cli.io.saving import Inputs, check_target, names_a_table, save_tables, table_writer
from uosr_cli.numerics.parallel import in_turn, parallel_map
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.vocabulary import unique

_WRITTEN_ROWS = 1 << 16


@dataclass(frozen=True)
class Applied:
    rows: int
    accepted: int
    parts: int = 0
    reused_parts: int = 0
    removed: tuple[str, ...] = ()  # parts of an earlier run, whose input is gone


class Task(NamedTuple):
    """All that a worker needs, on this machine or another that sees the same files."""

    rejector: Path
    rejector_digest: str
    method: MethodLike  # the code of a user's own scorer
    shard: Shard
    unknown_set: str | None
    relative: str  # the shard's file within the input folder; empty if the input is that file
    columns: Mapping[str, str]
    settled: Interpretation  # of the whole input, since one part may be too small to tell
    source: Path
    target: Path


def _ids(rows: Split, first_row: int, relative: str) -> pa.Array:
    if rows.has_ids():
        return rows.ids()
    numbers = np.arange(first_row, first_row + len(rows))
    return (
        arrow.from_strings([f"{relative}:{n}" for n in numbers])
        if relative
        else arrow.from_numpy(numbers)
    )


def _decisions(
    rejector: Rejector, rows: Split, ids: pa.Array, with_truth: bool
) -> Iterator[pa.Table]:
    """With labels, the output is a score file that `evaluate` reads."""
    truth = (
        truth_columns(rows, rows.unknown & ~rows.slices[0].padding([PADDING])) if with_truth else {}
    )
    if with_truth:
        truth[FORMAT_COLUMN] = arrow.from_numpy(np.full(len(rows), SCORE_FORMAT, np.int8))
    held, start, end = [], 0, 0
    for scored in rejector.scorer.answer_rows(rows):
        held.append(scored[:2])
        end += len(scored[0])
        if end - start >= _WRITTEN_ROWS or end == len(rows):
            uncertainty, classes = map(np.concatenate, zip(*held))
            columns = {
                "id": ids[start:end],
                "prediction": class_column(rows, classes),
                "uncertainty": arrow.from_numpy(uncertainty),
                "accept": arrow.from_numpy(uncertainty <= rejector.threshold),
            } | {name: values[start:end] for name, values in truth.items()}
            yield pa.Table.from_arrays(list(columns.values()), list(columns))
            held, start = [], end


def decision_tables(
    rejector: Rejector,
    table: TableLike,
    columns: Mapping[str, str],
    unknown_set: str | None = None,
    relative: str = "",
    settled: Interpretation | None = None,
) -> Iterator[pa.Table]:
    source = Table(
        table,
        "standard input" if is_path(table) else "arrays",
        rejector.scorer.intake.options(columns),
        settled,
    )
    rows = rejector.scorer.intake.split_of([TableSlice(source, unknown_set=unknown_set)])
    ids = _ids(rows, table.first_row if isinstance(table, Shard) else 0, relative)
    return _decisions(rejector, rows, ids, source.has("label") or unknown_set is not None)


def _digest(path: Path) -> str:
    with reading(str(path), "a uosr rejector"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1)
def _loaded(path: Path, digest: str, method: MethodLike) -> Rejector:
    if _digest(existing(path)) != digest:
        raise InputError(f"{path} changed while it was being applied. Run the command again.")
    return Rejector.load(path, method)


def _task_tables(task: Task) -> Iterator[pa.Table]:
    rejector = _loaded(task.rejector, task.rejector_digest, task.method)
    return decision_tables(
        rejector, task.shard, task.columns, task.unknown_set, task.relative, task.settled
    )


def _stamp(task: Task) -> str:
    made_from = (
        task.rejector_digest,
        content_digest(task.shard),
        task.unknown_set,
        sorted(task.columns.items()),
    )
    return hashlib.sha256(repr(made_from).encode()).hexdigest()


def apply_shard(task: Task) -> Applied:
    """Write one part, unless the same rejector already made it from the same bytes."""
    stamp = _stamp(task)
    if reused := stored_stamp(task.target) == stamp:
        with pq.ParquetFile(task.target) as file:
            table = file.read(["accept"])
    else:
        table = pa.concat_tables(_task_tables(task))
        write_part(table, task.target, stamp, task.source)
    return Applied(len(table), _accepted(table), 1, reused)


def _accepted(table: pa.Table) -> int:
    return sum(int(arrow.to_numpy(chunk).sum()) for chunk in table["accept"].chunks)


def _settled(shards: Sequence[Shard], name: str, options: TableOptions) -> list[Interpretation]:
    """One reading for all the shards that have the same columns."""
    readers = [Table(shard, name, options).stored[0] for shard in shards]
    found: dict[frozenset[str], Interpretation] = {}
    for key in unique(frozenset(reader.columns) for reader in readers):
        alike = Table(
            tuple(reader for reader in readers if frozenset(reader.columns) == key), name, options
        )
        found[key] = alike.interpretation
        if (outputs := TableSlice(alike).outputs).role:
            found[key].outputs = outputs.form
    return [found[frozenset(reader.columns)] for reader in readers]


def _tasks(
    rejector: Path, method: MethodLike, source: Path, columns: Mapping[str, str], folder: Path
) -> list[Task]:
    digest, tasks = _digest(rejector), []
    scorer = _loaded(rejector, digest, method).scorer
    method = scorer.recipe.own_code  # a file by its whole path, for workers that start elsewhere
    shards = find_shards(source)
    readings = _settled([shard for shard, _ in shards], str(source), scorer.intake.options(columns))
    for (shard, unknown_set), settled in zip(shards, readings):
        relative = shard.path.relative_to(source).as_posix() if shard.path != source else ""
        target = folder / part_name(relative, shard, unknown_set is not None)
        tasks.append(
            Task(
                rejector,
                digest,
                method,
                shard,
                unknown_set,
                relative,
                columns,
                settled,
                source,
                target,
            )
        )
    return tasks


def stream_decisions(
    rejector: str | os.PathLike[str],
    source: TableLike,
    columns: Mapping[str, str] | None = None,
    method: MethodLike = None,
) -> Iterator[pa.Table]:
    """The decisions, in input order, a batch at a time."""
    columns = checked_roles(columns)
    if not is_path(source) or source == "-" or not existing(source).is_dir():
        yield from decision_tables(Rejector.load(rejector, method), source, columns)
        return
    schema = None
    for task in in_turn(
        _tasks(existing(rejector), method, existing(source), columns, Path()), "Files"
    ):
        for table in _task_tables(task):
            schema = schema or table.schema
            try:
                yield table if table.schema == schema else table.cast(schema)
            except (ValueError, pa.ArrowException):
                raise InputError(
                    f"{task.shard.path} differs from the earlier files in its ids or labels, so "
                    "they cannot go in one file. Name a folder for the output."
                ) from None


def apply(
    rejector: str | os.PathLike[str],
    source: TableLike,
    output: str | os.PathLike[str],
    *,
    method: MethodLike = None,
    scheduler: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Applied:
    """Write `id`, `prediction`, `uncertainty` and `accept`.

    An `output` with a table's extension is one file. Any other is a folder of Parquet parts, which
    a rerun completes, and which `scheduler` spreads over a Dask cluster. `method` supplies the
    code of your own scorer.
    """
    on_disk = is_path(source) and source != "-"
    rejector = existing(rejector).resolve()
    inputs: Inputs = [rejector, *([input_path(source)] if is_path(source) else [])]
    is_folder = Path(output).is_dir() or not (names_a_table(output) or Path(output).suffix)
    if not is_folder and not scheduler:
        check_target(output, inputs)
        table_writer(output)
        counts = []

        def counted() -> Iterator[pa.Table]:
            for table in stream_decisions(rejector, source, columns, method):
                counts.append((len(table), _accepted(table)))
                yield table

        save_tables(counted(), output)
        return Applied(sum(rows for rows, _ in counts), sum(accepted for _, accepted in counts))
    if not on_disk or not is_folder:
        raise InputError(
            "a folder of parts needs its input on disk, and --scheduler needs a folder for its "
            "output. Name an input path, and an output with no extension."
        )
    folder = check_target(output, inputs, folder=True)
    source = existing(source).resolve()
    tasks = _tasks(rejector, method, source, checked_roles(columns), folder)
    _task_tables(tasks[0])  # a wrong input is refused before anything is written
    stamps = {task.target: partial(_stamp, task) for task in tasks}
    with on_cluster(scheduler) as cluster_map, part_folder(folder, source, stamps) as stale:
        done = list((cluster_map or parallel_map)(apply_shard, tasks, len(tasks), "Writing parts"))
    rows, accepted, reused = (
        sum(each) for each in zip(*((d.rows, d.accepted, d.reused_parts) for d in done))
    )
    return Applied(rows, accepted, len(done), reused, tuple(path.name for path in stale))
