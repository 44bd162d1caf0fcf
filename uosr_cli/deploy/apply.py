"""Accept or reject the rows of a file, or of a folder one shard at a time."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.data.columns import FORMAT_COLUMN
from uosr_cli.data.split import Split
from uosr_cli.data.table import SCORE_FORMAT, Table, checked_roles
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.deploy.cluster import on_cluster
from uosr_cli.deploy.part_folder import part_folder, stored_stamp, write_part
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.shards import content_digest, find_shards, part_name
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import Shard, TableLike, existing, is_path
from uosr_cli.io.reader import reading
from uosr_cli.io.saving import check_target, names_a_table, save_tables, table_writer
from uosr_cli.numerics.parallel import in_turn, parallel_map
from uosr_cli.scorers.choice import MethodLike

_WRITTEN_ROWS = 1 << 16


@dataclass(frozen=True)
class Applied:
    rows: int
    accepted: int
    parts: int = 0
    reused_parts: int = 0


class Task(NamedTuple):
    """All that a worker needs, on this machine or another that sees the same files."""

    rejector: Path
    rejector_digest: str
    method: MethodLike  # the code of a user's own scorer
    shard: Shard
    unknown_set: str | None
    relative: str  # the shard's file within the input folder; empty if the input is that file
    columns: Mapping[str, str]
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
    truth = truth_columns(rows) if with_truth else {}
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
) -> Iterator[pa.Table]:
    source = Table(
        table,
        "standard input" if is_path(table) else "arrays",
        columns,
        rejector.scorer.intake.stored_names,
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
    return decision_tables(rejector, task.shard, task.columns, task.unknown_set, task.relative)


def apply_shard(task: Task) -> Applied:
    """Write one part, unless the same rejector already made it from the same bytes."""
    made_from = (
        task.rejector_digest,
        content_digest(task.shard),
        task.unknown_set,
        sorted(task.columns.items()),
    )
    stamp = hashlib.sha256(repr(made_from).encode()).hexdigest()
    if reused := stored_stamp(task.target) == stamp:
        with pq.ParquetFile(task.target) as file:
            table = file.read(["accept"])
    else:
        table = pa.concat_tables(_task_tables(task))
        write_part(table, task.target, stamp)
    return Applied(len(table), _accepted(table), 1, reused)


def _accepted(table: pa.Table) -> int:
    return sum(int(arrow.to_numpy(chunk).sum()) for chunk in table["accept"].chunks)


def _tasks(
    rejector: Path, method: MethodLike, source: Path, columns: Mapping[str, str], folder: Path
) -> list[Task]:
    if method is not None:  # a file by its whole path, for workers that start elsewhere
        method = Rejector.load(rejector, method).scorer.recipe.own_code
    digest, tasks = _digest(rejector), []
    for shard, unknown_set in find_shards(source):
        relative = shard.path.relative_to(source).as_posix() if shard.path != source else ""
        target = folder / part_name(relative, shard, unknown_set is not None)
        tasks.append(Task(rejector, digest, method, shard, unknown_set, relative, columns, target))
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
    inputs = [existing(rejector).resolve(), *([existing(source).resolve()] if on_disk else [])]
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
        return Applied(*map(sum, zip(*counts)))
    if not on_disk or not is_folder:
        raise InputError(
            "a folder of parts needs its input on disk, and --scheduler needs a folder for its "
            "output. Name an input path, and an output with no extension."
        )
    folder = check_target(output, inputs, folder=True)
    tasks = _tasks(inputs[0], method, inputs[1], checked_roles(columns), folder)
    _task_tables(tasks[0])  # a wrong input is refused before anything is written
    with on_cluster(scheduler) as cluster_map, part_folder(folder, [t.target for t in tasks]):
        done = list((cluster_map or parallel_map)(apply_shard, tasks, len(tasks), "Writing parts"))
    return Applied(*(sum(getattr(each, field) for each in done) for field in vars(done[0])))
