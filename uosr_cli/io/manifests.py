"""Finds stale or missing files in a folder, going by its manifest and by shard numbers."""

import itertools
import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq

from uosr_cli.errors import InputError
from uosr_cli.io.reader import reading

_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)\b")
_SNAPSHOT = "so some of its files may be stale. Export the live snapshot: "


def refuse_versioned_table(folder: Path, entries: Collection[str]) -> None:
    """Refuse a Delta, Iceberg or Hudi table. `entries` are the names in the folder."""
    if "_delta_log" in entries:
        how = "pq.write_table(deltalake.DeltaTable(path).to_pyarrow_table(), 'test.parquet')"
        raise InputError(f"{folder} is a Delta table, {_SNAPSHOT}{how}")
    if "metadata" in entries and any((folder / "metadata").glob("*.metadata.json")):
        how = "pq.write_table(table.scan().to_arrow(), 'test.parquet'), with pyiceberg."
        raise InputError(f"{folder} is an Iceberg table, {_SNAPSHOT}{how}")
    if ".hoodie" in entries:
        raise InputError(f"{folder} is a Hudi table, {_SNAPSHOT}write it as plain Parquet.")


def refuse_within_versioned_table(folder: Path) -> None:
    """Refuse a folder that is a versioned table, or one of its partitions."""
    folder = folder.resolve()
    while True:
        with suppress(OSError):
            refuse_versioned_table(folder, os.listdir(folder))
        if folder.name != "data" and "=" not in folder.name:
            return
        folder = folder.parent


def _listed(path: Path, key: str) -> list[Any] | None:
    with suppress(OSError, ValueError, TypeError, KeyError):  # another program's file of that name
        return list(json.loads(path.read_text())[key])
    return None


def live_entries(folder: Path, entries: Collection[str]) -> list[str]:
    """The entries that a Hugging Face manifest lists, since saving again leaves old files."""
    live = None
    # With both manifests, `load_from_disk` goes by state.json.
    if "state.json" in entries and (files := _listed(folder / "state.json", "_data_files")):
        live = [file["filename"] for file in files]
    elif "dataset_dict.json" in entries:
        live = _listed(folder / "dataset_dict.json", "splits")
    if live is None:
        return list(entries)
    if absent := [name for name in live if name not in entries]:
        raise InputError(
            f"{folder} lacks {absent[0]}, which its manifest lists. Save or copy it again."
        )
    return live


def _spark_commits(log: Path) -> set[str]:
    """The names of the files that a Spark stream finished. Others are from failed attempts."""
    with reading(str(log), "Spark's log of files"):
        batches = (path for path in log.iterdir() if path.name[0].isdigit())
        lines = (line for path in batches for line in path.read_text().splitlines()[1:])
        entries = [json.loads(line) for line in lines if line.strip()]
        names = {action: set[str]() for action in ("add", "delete")}
        for entry in entries:
            names[entry["action"]].add(unquote(entry["path"].rpartition("/")[2]))
    return names["add"] - names["delete"]


def _require_summarised(summary: Path, files: Collection[Path]) -> None:
    """A file that `_metadata` leaves out may be stale, or may have been added on purpose."""
    with reading(str(summary), "a Parquet summary"):
        footer = pq.read_metadata(summary)
        groups = (footer.row_group(group) for group in range(footer.num_row_groups))
        listed = {summary.parent / (group.column(0).file_path or "") for group in groups}
        unlisted = [
            file for file in files if file not in listed and pq.read_metadata(file).num_rows
        ]
    if unlisted and not listed.isdisjoint(files):
        raise InputError(
            f"{unlisted[0]} is not listed in {summary}, so it may be left from an earlier output. "
            "Remove the file, or remove _metadata if the file belongs."
        )


def committed_files(folder: Path, files: Collection[Path]) -> list[Path]:
    """The files, less those that a Spark or Dask manifest in or above their folders omits."""
    real = {Path(os.path.abspath(file)): file for file in files}
    top = Path(os.path.abspath(folder))
    while "=" in top.name:  # the manifest of a partition lies at the top of its table
        top = top.parent
    parents = {file.parent for file in real}
    above = {ancestor for parent in parents for ancestor in (parent, *parent.parents)}
    for root in sorted(root for root in above if root.is_relative_to(top)):
        if (log := root / "_spark_metadata").is_dir():
            names = _spark_commits(log)
            real = {k: v for k, v in real.items() if k.name in names or not k.is_relative_to(root)}
        elif (summary := root / "_metadata").is_file():
            _require_summarised(summary, [file for file in real if file.is_relative_to(root)])
    if not real:
        raise InputError(f"{folder} holds no file that its _spark_metadata lists. Write it again.")
    return list(real.values())


def require_every_shard(paths: Iterable[Path]) -> None:
    """Files such as test-00001-of-00003 must be one whole set."""
    sets: dict[tuple[Path, str], list[tuple[int, int]]] = {}
    for path in paths:
        if match := _SHARD.match(path.name):
            sets.setdefault((path.parent, match[1]), []).append((int(match[2]), int(match[3])))
    for (folder, stem), shards in sets.items():
        numbers = {number for number, _ in shards}
        totals = sorted({total for _, total in shards})
        if len(totals) > 1 or len(numbers) < len(shards):
            raise InputError(
                f"{folder} holds '{stem}' shards of more than one export (of {totals[0]} and of "
                f"{totals[-1]}). Remove the stale ones."
            )
        if len(numbers) != totals[0]:
            first = 1 if totals[0] in numbers else 0  # some programs number shards from 1
            absent = next(n for n in itertools.count(first) if n not in numbers)
            raise InputError(
                f"{folder} has {len(numbers)} of the {totals[0]} '{stem}' shards: "
                f"number {absent:d} is missing. Copy it there, or name one file."
            )
