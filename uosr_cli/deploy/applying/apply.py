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

from uosr_cli.data.carried import shown_columns
from uosr_cli.data.layout import protected_paths
from uosr_cli.data.run import Run
from uosr_cli.deploy.applying.dask_cluster import on_cluster
from uosr_cli.deploy.applying.decisions import (
    ApplySettings,
    decision_tables,
    stream_decisions,
)
from uosr_cli.deploy.applying.incoming import (
    ShardPlan,
    batch_small_shards,
    open_shards,
    plan_shards,
)
from uosr_cli.deploy.applying.part_folder import part_folder, stored_stamp, write_part
from uosr_cli.deploy.applying.shards import content_digest, part_name
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.opening import STANDARD_INPUT, TableLike, existing, is_path
from uosr_cli.io.reader import file_digest
from uosr_cli.io.saving import names_a_table, save_tables
from uosr_cli.io.targets import check_table_target, check_target
from uosr_cli.numerics.blas import held_to
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.scorers.choice import MethodLike


@dataclass(frozen=True)
class Applied:
    """A summary of what `apply` wrote.

    Attributes
    ----------
    rows, accepted : int
        The number of rows decided on, and of those that were accepted.
    parts : int
        The number of Parquet parts in the output folder; 0 if the output is one file.
    reused_parts : int
        How many of those an earlier run had already written.
    removed : tuple of str
        The parts of an earlier run that were removed, because their input is gone.
    notes : tuple of str
        Remarks on what the explanations cannot say.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> rejector.save("model.uosr")
    >>> applied = uosr.apply("model.uosr", "sample_data/test.parquet", "decisions")
    >>> applied.rows, applied.parts, applied.reused_parts
    (2077, 1, 0)
    """

    rows: int
    accepted: int
    parts: int = 0
    reused_parts: int = 0
    removed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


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


@held_to(1)  # with one thread, every worker rounds a matrix product in the same way
def _write_parts(tasks: Sequence[Task], rejector: Rejector | None = None) -> list[Applied]:
    """Write each part, unless the same rejector already made it from the same bytes."""
    stamps = list(map(_stamp, tasks))
    reused = [stored_stamp(task.target) == stamp for task, stamp in zip(tasks, stamps)]
    if all(reused):
        parts = [pq.ParquetFile(task.target).read(["accept"]) for task in tasks]
        return [Applied(len(part), _accepted(part), 1, 1) for part in parts]
    # All are decided again, so that a resumed run gives the bytes that a whole one would.
    first = tasks[0]
    rejector = rejector or first.rejector.load()
    incoming = open_shards([task.plan for task in tasks], rejector.scorer.intake)
    table = pa.concat_tables(decision_tables(rejector, incoming, first.settings))
    sizes = np.bincount(incoming.places()[0], minlength=len(tasks)).tolist()
    done = []
    start = 0
    for task, stamp, is_kept, size in zip(tasks, stamps, reused, sizes):
        part = table[start : start + size]
        start += size
        if not is_kept:
            write_part(part, task.target, stamp, task.source)
        done.append(Applied(len(part), _accepted(part), 1, is_kept))
    return done


def _accepted(table: pa.Table) -> int:
    return sum(int(arrow.to_numpy(chunk).sum()) for chunk in table["accept"].chunks)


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
    # Workers start in other folders, so they need the absolute path of a user's code.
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
    """Accept or reject every row of a file or folder, and write the decisions.

    The output has the columns `id`, `prediction`, `uncertainty` and `accept`, in input order. If
    the input has labels, they are carried along, so that `audit` and `evaluate` can read it.

    Parameters
    ----------
    rejector : path
        A saved rejector.
    source : path or table
        The rows to decide on. A run folder means its test rows and unknown sets.
    output : path
        With a table's extension, one file. With none, a folder of Parquet parts, which a second
        call completes if the first was interrupted.
    method : method, optional
        Your own scorer's code, if the rejector was fitted with it.
    show : sequence of str, optional
        Columns of the input to copy to the output.
    explain : bool, default False
        Add the columns of `Explanation`, which say why a row was rejected.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then write the parts of a folder.
    columns : mapping of str to str, optional
        The column that has each role, as in {"logits": "scores"}, if not the same as in `fit`.
    allow_other_model : bool, default False
        Go on even if the rows seem to come from another model than the rejector's.

    Returns
    -------
    Applied

    Raises
    ------
    InputError
        If the rows do not suit the rejector, or the output would replace an input.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> rejector.save("model.uosr")
    >>> applied = uosr.apply("model.uosr", "sample_data/test.parquet", "decisions.csv")
    >>> applied.rows, applied.accepted
    (2077, 1742)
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
