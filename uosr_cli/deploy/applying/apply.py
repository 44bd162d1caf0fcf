"""Accept or reject the rows of a file, or of a folder one shard at a time."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.data.carried import shown_columns, token_column
from uosr_cli.data.columns import FORMAT_COLUMN
from uosr_cli.data.layout import protected_paths
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, has_strata
from uosr_cli.data.table import SCORE_FORMAT
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.deploy.applying.dask_cluster import on_cluster
from uosr_cli.deploy.applying.incoming import (
    Incoming,
    ShardPlan,
    batch_small_shards,
    incoming_rows,
    open_shards,
    plan_shards,
)
from uosr_cli.deploy.applying.part_folder import part_folder, stored_stamp, write_part
from uosr_cli.deploy.applying.shards import content_digest, part_name
from uosr_cli.deploy.explanations import explanation_limits
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import STANDARD_INPUT, TableLike, existing, is_path
from uosr_cli.io.reader import file_digest
from uosr_cli.io.saving import names_a_table, save_tables
from uosr_cli.io.targets import REJECTOR_COLUMN, check_table_target, check_target
from uosr_cli.io.values import repeated
from uosr_cli.lists import unique
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.blas import held_to
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.reports.settings import Settings
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.vocabulary import VERDICT

_WRITTEN_ROWS = 1 << 16


@dataclass(frozen=True)
class Applied:
    rows: int
    accepted: int
    parts: int = 0
    reused_parts: int = 0
    removed: tuple[str, ...] = ()  # parts of an earlier run, whose input is gone
    notes: tuple[str, ...] = ()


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


class _SavedRejector(NamedTuple):
    """A rejector's file, as a worker on another machine is told of it."""

    path: Path
    digest: str
    method: MethodLike | None  # the code of a user's own scorer

    def load(self) -> Rejector:
        """A worker loads the file once for all its tasks."""
        if (rejector := _loaded.get(self.digest)) is None:
            if _digest(existing(self.path)) != self.digest:
                raise InputError(
                    f"{self.path} changed while it was being applied. Run the command again."
                )
            _loaded.clear()
            rejector = _loaded[self.digest] = Rejector.load(self.path, self.method)
        return rejector


_loaded: dict[str, Rejector] = {}


class Task(NamedTuple):
    """All that a worker needs to write one part."""

    rejector: _SavedRejector
    plan: ShardPlan
    settings: ApplySettings
    source: Path
    target: Path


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


def _decisions(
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


def _digest(rejector: Path) -> str:
    return file_digest(rejector, "a uosr rejector")


def _stamp(task: Task) -> str:
    made_from = (
        task.rejector.digest,
        content_digest(task.plan.shard),
        task.plan.unknown_set,
        sorted(task.plan.options.columns.items()),
        *task.settings.show,
        *(["explain"] if task.settings.explain else []),
    )
    return hashlib.sha256(repr(made_from).encode()).hexdigest()


@held_to(1)  # the last digits of a product depend on the threads, and must not on the worker
def _write_parts(tasks: Sequence[Task], rejector: Rejector | None = None) -> list[Applied]:
    """Write each part, unless the same rejector already made it from the same bytes."""
    stamps, first, start, done = list(map(_stamp, tasks)), tasks[0], 0, []
    reused = [stored_stamp(task.target) == stamp for task, stamp in zip(tasks, stamps)]
    if all(reused):
        parts = [pq.ParquetFile(task.target).read(["accept"]) for task in tasks]
        return [Applied(len(part), _accepted(part), 1, 1) for part in parts]
    # All are decided again, so that a resumed run gives the bytes that a whole one would.
    rejector = rejector or first.rejector.load()
    incoming = open_shards([task.plan for task in tasks], rejector.scorer.intake)
    table = pa.concat_tables(_decisions(rejector, incoming, first.settings))
    sizes = np.bincount(incoming.places()[0], minlength=len(tasks)).tolist()
    for task, stamp, is_kept, size in zip(tasks, stamps, reused, sizes):
        part = table[start : (start := start + size)]
        if not is_kept:
            write_part(part, task.target, stamp, task.source)
        done.append(Applied(len(part), _accepted(part), 1, is_kept))
    return done


def _accepted(table: pa.Table) -> int:
    return sum(int(arrow.to_numpy(chunk).sum()) for chunk in table["accept"].chunks)


def stream_decisions(
    rejector: Rejector, source: TableLike, settings: ApplySettings
) -> Iterator[pa.Table]:
    """The decisions, in input order, a batch at a time."""
    schema = None
    for incoming in incoming_rows(rejector.scorer.intake, source, settings.reading()):
        for table in _decisions(rejector, incoming, settings):
            schema = schema or table.schema
            try:
                yield table if table.schema == schema else table.cast(schema)
            except (ValueError, pa.ArrowException):
                raise InputError(
                    f"{incoming.rows.slices[0].table.name} differs from the earlier files in its "
                    "ids or labels, so they cannot go in one file. Name a folder for the output."
                ) from None


def _into_file(tables: Iterable[pa.Table], output: str | os.PathLike[str]) -> Applied:
    rows = accepted = 0

    def counted_tables() -> Iterator[pa.Table]:
        nonlocal rows, accepted
        for table in tables:
            rows, accepted = rows + len(table), accepted + _accepted(table)
            yield table

    save_tables(counted_tables(), output)
    return Applied(rows, accepted)


def _into_folder(
    saved: _SavedRejector,
    source: Path,
    folder: Path,
    settings: ApplySettings,
    scheduler: str | None,
) -> Applied:
    rejector = Rejector.load(saved.path, saved.method)
    intake = rejector.scorer.intake
    # A file of code goes by its whole path, since workers start in other folders.
    saved = saved._replace(method=rejector.scorer.recipe.own_code)
    plans = plan_shards(source, intake.options(settings.reading()))
    first = open_shards(plans[:1], intake).rows  # a wrong input is refused before any writing
    shown_columns(first, settings.show)
    rejector.other_model(first, settings.allow_other_model)
    tasks = [
        Task(
            saved,
            plan,
            settings,
            source,
            folder / part_name(plan.relative, plan.shard, plan.unknown_set is not None),
        )
        for plan in plans
    ]
    batches = [tasks[span] for span in batch_small_shards(plans)]
    stamps = {task.target: partial(_stamp, task) for task in tasks}
    with on_cluster(scheduler) as cluster_map, part_folder(folder, source, stamps) as stale:
        work = _write_parts if cluster_map else partial(_write_parts, rejector=rejector)
        written = (cluster_map or parallel_map)(work, batches, len(batches), "Writing parts")
        parts = list(chain.from_iterable(written))
    return Applied(
        sum(part.rows for part in parts),
        sum(part.accepted for part in parts),
        len(parts),
        sum(part.reused_parts for part in parts),
        tuple(path.name for path in stale),
        settings.notes(rejector),
    )


def apply(
    rejector: str | os.PathLike[str],
    source: TableLike,
    output: str | os.PathLike[str],
    *,
    method: MethodLike | None = None,
    show: Sequence[str] = (),
    explain: bool = False,
    scheduler: str | None = None,
    columns: Mapping[str, str] | None = None,
    allow_other_model: bool = False,
) -> Applied:
    """Write `id`, `prediction`, `uncertainty` and `accept`, and the columns in `show`.

    An `output` with a table's extension is one file. Any other is a folder of Parquet parts, which
    a rerun completes, and which `scheduler` spreads over a Dask cluster. `method` supplies the
    code of your own scorer.
    """
    settings = ApplySettings.of(locals(), "rejector", "source", "output", "method", "scheduler")
    path = existing(rejector).resolve()
    inputs = [path, *(source.paths if isinstance(source, Run) else protected_paths(source))]
    is_folder = Path(output).is_dir() or not (names_a_table(output) or Path(output).suffix)
    if not is_folder and not scheduler:
        check_table_target(output, inputs)
        loaded = Rejector.load(path, method)
        written = _into_file(stream_decisions(loaded, source, settings), output)
        return replace(written, notes=settings.notes(loaded))
    if not is_folder or not is_path(source) or source == STANDARD_INPUT:
        raise InputError(
            "a folder of parts needs its input on disk, and `--scheduler` needs a folder for its "
            "output. Name an input path, and an output with no extension."
        )
    folder = check_target(output, inputs, folder=True)
    saved = _SavedRejector(path, _digest(path), method)
    return _into_folder(saved, existing(source).resolve(), folder, settings, scheduler)
