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
from uosr_cli.data.split import Split
from uosr_cli.data.table import SCORE_FORMAT, checked_roles
from uosr_cli.data.table_slice import PADDING
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.deploy.applying.dask_cluster import on_cluster
from uosr_cli.deploy.applying.incoming import (
    Incoming,
    ShardPlan,
    batch_small_shards,
    guarded_inputs,
    incoming_rows,
    open_shards,
    plan_shards,
)
from uosr_cli.deploy.applying.part_folder import part_folder, stored_stamp, write_part
from uosr_cli.deploy.applying.shards import content_digest, part_name
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import TableLike, existing, is_path
from uosr_cli.io.reader import file_digest
from uosr_cli.io.saving import check_target, names_a_table, save_tables, table_writer
from uosr_cli.lists import as_list
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.blas import held_to
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.scorer import Answers

_WRITTEN_ROWS = 1 << 16


@dataclass(frozen=True)
class Applied:
    rows: int
    accepted: int
    parts: int = 0
    reused_parts: int = 0
    removed: tuple[str, ...] = ()  # parts of an earlier run, whose input is gone


class Task(NamedTuple):
    """All that a worker needs."""

    rejector: Path
    rejector_digest: str
    method: MethodLike  # the code of a user's own scorer
    plan: ShardPlan
    show: Sequence[str]
    source: Path
    target: Path


def decision_columns(
    rows: Split, ids: pa.Array, answers: Answers, accept: Array
) -> dict[str, pa.Array]:
    return {
        "id": ids,
        "prediction": class_column(rows, answers.positions),
        "uncertainty": arrow.from_numpy(answers.uncertainty),
        "accept": arrow.from_numpy(accept),
    }


def _decisions(rejector: Rejector, incoming: Incoming, show: Sequence[str]) -> Iterator[pa.Table]:
    """With labels, the output is a score file that `evaluate` reads."""
    rows, ids = incoming.rows, incoming.ids()
    part, extra = rows.slices[0], rows.shown(show)
    if part.table.has("label") or part.unknown_set is not None:
        extra |= truth_columns(rows, rows.unknown & ~part.padding([PADDING]))
        extra[FORMAT_COLUMN] = arrow.from_numpy(np.full(len(rows), SCORE_FORMAT, np.int8))
    held, start, end = [], 0, 0
    for answers, accept in rejector.decide_rows(rows):
        held.append((*answers[:2], accept))
        end += len(accept)
        if end - start >= _WRITTEN_ROWS or end == len(rows):
            uncertainty, positions, accept = map(np.concatenate, zip(*held))
            columns = decision_columns(
                rows, ids[start:end], Answers(uncertainty, positions), accept
            )
            columns |= {
                name: values[start:end] for name, values in extra.items() if name not in columns
            }
            yield pa.Table.from_arrays(list(columns.values()), list(columns))
            held, start = [], end


def _digest(rejector: Path) -> str:
    return file_digest(rejector, "a uosr rejector")


@lru_cache(maxsize=1)
def _loaded(path: Path, digest: str, method: MethodLike) -> Rejector:
    if _digest(existing(path)) != digest:
        raise InputError(f"{path} changed while it was being applied. Run the command again.")
    return Rejector.load(path, method)


def _stamp(task: Task) -> str:
    made_from = (
        task.rejector_digest,
        content_digest(task.plan.shard),
        task.plan.unknown_set,
        sorted(task.plan.options.chosen.items()),
        *task.show,
    )
    return hashlib.sha256(repr(made_from).encode()).hexdigest()


@held_to(1)  # the last digits of a product depend on the threads, and must not on the worker
def apply_shards(tasks: Sequence[Task]) -> list[Applied]:
    """Write each part, unless the same rejector already made it from the same bytes."""
    stamps, first, start, done = list(map(_stamp, tasks)), tasks[0], 0, []
    reused = [stored_stamp(task.target) == stamp for task, stamp in zip(tasks, stamps)]
    if all(reused):
        parts = [pq.ParquetFile(task.target).read(["accept"]) for task in tasks]
        return [Applied(len(part), _accepted(part), 1, 1) for part in parts]
    # All are decided again, so that a resumed run gives the bytes that a whole one would.
    rejector = _loaded(first.rejector, first.rejector_digest, first.method)
    incoming = open_shards([task.plan for task in tasks], rejector.scorer.intake)
    table = pa.concat_tables(_decisions(rejector, incoming, first.show))
    for task, stamp, is_kept, (_, numbers) in zip(tasks, stamps, reused, incoming.pieces):
        part = table[start : (start := start + len(numbers))]
        if not is_kept:
            write_part(part, task.target, stamp, task.source)
        done.append(Applied(len(part), _accepted(part), 1, is_kept))
    return done


def _accepted(table: pa.Table) -> int:
    return sum(int(arrow.to_numpy(chunk).sum()) for chunk in table["accept"].chunks)


def _tasks(
    rejector: Path,
    method: MethodLike,
    source: Path,
    columns: Mapping[str, str],
    show: Sequence[str],
    folder: Path,
) -> list[Task]:
    digest = _digest(rejector)
    scorer = _loaded(rejector, digest, method).scorer
    method = scorer.recipe.own_code  # a file by its whole path, for workers that start elsewhere
    return [
        Task(
            rejector,
            digest,
            method,
            plan,
            show,
            source,
            folder / part_name(plan.relative, plan.shard, plan.unknown_set is not None),
        )
        for plan in plan_shards(source, scorer.intake.options(columns))
    ]


def stream_decisions(
    rejector: str | os.PathLike[str],
    source: TableLike,
    columns: Mapping[str, str] | None = None,
    method: MethodLike = None,
    show: Sequence[str] = (),
) -> Iterator[pa.Table]:
    """The decisions, in input order, a batch at a time."""
    loaded, schema = Rejector.load(rejector, method), None
    for incoming in incoming_rows(loaded.scorer.intake, source, columns):
        for table in _decisions(loaded, incoming, show):
            schema = schema or table.schema
            try:
                yield table if table.schema == schema else table.cast(schema)
            except (ValueError, pa.ArrowException):
                raise InputError(
                    f"{incoming.rows.slices[0].table.name} differs from the earlier files in its "
                    "ids or labels, so they cannot go in one file. Name a folder for the output."
                ) from None


def apply(
    rejector: str | os.PathLike[str],
    source: TableLike,
    output: str | os.PathLike[str],
    *,
    method: MethodLike = None,
    show: Sequence[str] = (),
    scheduler: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Applied:
    """Write `id`, `prediction`, `uncertainty` and `accept`, and the columns in `show`.

    An `output` with a table's extension is one file. Any other is a folder of Parquet parts, which
    a rerun completes, and which `scheduler` spreads over a Dask cluster. `method` supplies the
    code of your own scorer.
    """
    on_disk = is_path(source) and source != "-"
    rejector = existing(rejector).resolve()
    inputs = guarded_inputs(rejector, source)
    is_folder = Path(output).is_dir() or not (names_a_table(output) or Path(output).suffix)
    if not is_folder and not scheduler:
        check_target(output, inputs)
        table_writer(output)
        counts = []

        def counted() -> Iterator[pa.Table]:
            for table in stream_decisions(rejector, source, columns, method, as_list(show)):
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
    tasks = _tasks(rejector, method, source, checked_roles(columns), as_list(show), folder)
    # A wrong input is refused before anything is written.
    intake = _loaded(rejector, tasks[0].rejector_digest, method).scorer.intake
    open_shards([tasks[0].plan], intake).rows.shown(as_list(show))
    groups = [tasks[span] for span in batch_small_shards([task.plan for task in tasks])]
    stamps = {task.target: partial(_stamp, task) for task in tasks}
    with on_cluster(scheduler) as cluster_map, part_folder(folder, source, stamps) as stale:
        found = (cluster_map or parallel_map)(apply_shards, groups, len(groups), "Writing parts")
        done = [part for group in found for part in group]
    rows, accepted, reused = (
        sum(each) for each in zip(*((d.rows, d.accepted, d.reused_parts) for d in done))
    )
    return Applied(rows, accepted, len(done), reused, tuple(path.name for path in stale))
