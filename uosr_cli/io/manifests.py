"""Folders whose files are not all live: what a manifest says, and what shard numbers say."""

import itertools
import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from uosr_cli.errors import InputError

_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)\b")
_SNAPSHOT = "so some of its files may be stale. Export the live snapshot: "


def refuse_versioned_table(folder: Path, entries: Collection[str]) -> None:
    """`entries` are the names in the folder."""
    if "_delta_log" in entries:
        how = "pq.write_table(deltalake.DeltaTable(path).to_pyarrow_table(), 'test.parquet')"
        raise InputError(f"{folder} is a Delta table, {_SNAPSHOT}{how}")
    if "metadata" in entries and any((folder / "metadata").glob("*.metadata.json")):
        how = "pq.write_table(table.scan().to_arrow(), 'test.parquet'), with pyiceberg."
        raise InputError(f"{folder} is an Iceberg table, {_SNAPSHOT}{how}")
    if ".hoodie" in entries:
        raise InputError(f"{folder} is a Hudi table, {_SNAPSHOT}write it as plain Parquet.")


def refuse_within_versioned_table(folder: Path) -> None:
    """The folder may be such a table, or one of its partitions."""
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
    """Hugging Face saves over a folder without clearing it, and lists what belongs there."""
    live = None
    if "dataset_dict.json" in entries:
        live = _listed(folder / "dataset_dict.json", "splits")
    elif "state.json" in entries and (files := _listed(folder / "state.json", "_data_files")):
        live = [file["filename"] for file in files]
    if live is None:
        return list(entries)
    if absent := [name for name in live if name not in entries]:
        raise InputError(
            f"{folder} lacks {absent[0]}, which its manifest lists. Save or copy it again."
        )
    return live


def require_every_shard(paths: Iterable[Path]) -> None:
    """Files such as test-00001-of-00003 must be one whole set."""
    sets: dict[tuple[Path, str], list[tuple[int, int]]] = {}
    for path in paths:
        if found := _SHARD.match(path.name):
            sets.setdefault((path.parent, found[1]), []).append((int(found[2]), int(found[3])))
    for (folder, stem), shards in sets.items():
        numbers, totals = {n for n, _ in shards}, sorted({total for _, total in shards})
        if len(totals) > 1 or len(numbers) < len(shards):
            raise InputError(
                f"{folder} holds '{stem}' shards of more than one export (of {totals[0]} and of "
                f"{totals[-1]}). Remove the stale ones."
            )
        if len(numbers) != totals[0]:
            absent = next(n for n in itertools.count(totals[0] in numbers) if n not in numbers)
            raise InputError(
                f"{folder} has {len(numbers)} of the {totals[0]} '{stem}' shards: "
                f"number {absent:d} is missing. Copy it there, or name one file."
            )
