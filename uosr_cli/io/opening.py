"""Chooses the reader for a file, folder, pipe or value, and gathers a folder's parts."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io import columnar, named_arrays, text
from uosr_cli.io.archive import is_archive
from uosr_cli.io.arrow import from_numpy, from_strings
from uosr_cli.io.manifests import (
    committed_files,
    live_entries,
    refuse_versioned_table,
    refuse_within_versioned_table,
    require_every_shard,
)
from uosr_cli.io.reader import Batch, FileReader, Location, reading, table_reader

STANDARD_INPUT = "-"
HEAD_FILE = "head.npz"
INCOMPLETE_MARK = "_UOSR_INCOMPLETE"
MAX_FOLDER_ENTRIES = 200_000

FORMATS = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "Arrow": (".arrow", ".feather", ".ipc", ".arrows"),
    "npz": (".npz",),
    "npy": (".npy",),
    "safetensors": (".safetensors",),
    "JSON Lines": (".jsonl", ".ndjson"),
    "CSV": (".csv", ".tsv", ".tab"),
    "pickle": (".pt", ".pth", ".pkl", ".pickle", ".joblib"),
}
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "Arrow": rb"ARROW1|\xff\xff\xff\xff",
    "npz": rb"PK\x03\x04",
    "npy": rb"\x93NUMPY",
    "safetensors": rb"(?s).{4}\x00{4}\{",
    "JSON Lines": rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{",
    "pickle": rb"\x80[\x02-\x05]",
    "LFS": rb"version https://git-lfs",
}
_READERS: dict[str, Callable[[str, Location], FileReader]] = {
    "Parquet": columnar.parquet_reader,
    "Arrow": columnar.arrow_reader,
    "npz": named_arrays.npz_reader,
    "safetensors": named_arrays.safetensors_reader,
    "JSON Lines": text.json_lines_reader,
}
_REFUSALS = {
    "npy": "holds a single array. Give the folder with logits.npy, label.npy and so on.",
    "LFS": "is a Git LFS pointer, not the data. Fetch it with: git lfs pull",
    "other": "is in no format that uosr reads. Save it as Parquet, Arrow, .npz, JSON Lines or CSV.",
}


@dataclass(frozen=True)
class Shard:
    """One file under `root`, or some row groups of it."""

    path: Path
    root: Path
    groups: tuple[int, ...] = ()
    first_row: int = 0


class DataFrame(Protocol):
    """An Arrow table, or a frame that converts to one, such as those of pandas and Polars."""

    def __arrow_c_stream__(self) -> object: ...


# A path, "-" for standard input, a data frame, or a mapping from column names to arrays, tensors or
# lists. Where a whole run is expected, the mapping may instead go from split names to tables.
TableLike: TypeAlias = str | os.PathLike[str] | DataFrame | Mapping[str, object]
# Within uosr, a table may also be a reader that is already open, a shard, or a tuple of parts.
TableSource: TypeAlias = TableLike | FileReader | Shard | tuple["TableSource", ...]


def format_of(path: Path) -> str | None:
    suffix = text.text_suffix(path)
    return next((kind for kind, suffixes in FORMATS.items() if suffix in suffixes), None)


def _open_file(name: str, location: Location, is_column: Callable[[str], bool]) -> FileReader:
    kind = format_of(location) if isinstance(location, Path) else None
    with reading(name, "a file"):
        if isinstance(location, bytes):
            start = location[:64]
        else:
            with location.open("rb") as file:
                start = file.read(64)
    if not start:
        raise InputError(f"{name} is empty (0 bytes). Check the step that wrote it.")
    if not name.lower().endswith((".xlsx", ".ods")):  # these are zips, and would pass for .npz
        kind = next((k for k, magic in _SIGNATURES.items() if re.match(magic, start)), kind)
    if kind is None:
        kind = "other" if b"\0" in start else "CSV"
    if kind == "npz" and isinstance(location, Path) and is_archive(location):
        raise InputError(
            f"{name} is a rejector, not a table of rows. Describe it with `uosr inspect`, or run "
            "it with `uosr apply`."
        )
    if kind == "pickle" or (kind == "npy" and b"|O" in start):
        raise named_arrays.pickle_refusal(name)
    if kind in _REFUSALS:
        raise InputError(f"{name} {_REFUSALS[kind]}")
    if kind == "CSV":
        return text.delimited_reader(name, location, is_column)
    return _READERS[kind](name, location)


def natural_order(path: Path | str) -> list[tuple[int, str]]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [(int(piece), "") if i % 2 else (-1, piece) for i, piece in enumerate(pieces)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _without_numbers(path: Path) -> str:
    return re.sub(r"\d+", "#", path.name.partition(".")[0])


def data_files(folder: Path) -> list[Path]:
    """The part files at any depth, without READMEs, checksums, markers and the like."""
    by_format: dict[str, list[Path]] = {}
    entries = 0
    refuse_within_versioned_table(folder)
    for parent, folders, names in os.walk(folder, followlinks=True):
        refuse_versioned_table(Path(parent), folders)
        live = set(live_entries(Path(parent), [*folders, *names]))
        folders[:] = [name for name in folders if name in live and not _is_hidden(name)]
        if INCOMPLETE_MARK in names:
            raise InputError(f"{parent} is an unfinished output. Run the same `uosr apply` again.")
        entries += len(folders) + len(names)
        if entries > MAX_FOLDER_ENTRIES:
            raise InputError(
                f"{folder} holds more than {MAX_FOLDER_ENTRIES:,} entries. Name the folder that "
                "holds only the data."
            )
        for name in names:
            path = Path(parent, name)
            kind = format_of(path)
            if text.text_suffix(path) == ".json":  # Spark names its JSON Lines part-*.json
                kind = "JSON Lines" if name.startswith("part-") else "JSON"
            # Hugging Face leaves the caches of `map` and `filter` beside the data.
            is_extra = _is_hidden(name) or name == HEAD_FILE or name.startswith("cache-")
            if kind and name in live and not is_extra:
                by_format.setdefault(kind, []).append(path)
    if not by_format:
        raise InputError(
            f"{folder} holds no data files. Name a run folder (with test.parquet, train.parquet "
            "and so on) or a file."
        )
    # Beside other data, pickles are checkpoints and JSON files are settings. But day1.json beside
    # day2.jsonl is data too.
    lines = set(map(_without_numbers, by_format.get("JSON Lines", ())))
    are_parts = not lines.isdisjoint(map(_without_numbers, by_format.get("JSON", ())))
    for kind in ("pickle",) if are_parts else ("pickle", "JSON"):
        if len(by_format) > 1:
            by_format.pop(kind, None)
    if len(by_format) > 1:
        examples = " and ".join(str(paths[0]) for paths in by_format.values())
        raise InputError(
            f"{folder} mixes formats ({examples}). Name one file, or move them to separate folders."
        )
    (files,) = by_format.values()
    require_every_shard(files)
    return sorted(committed_files(folder, files), key=natural_order)


def _with_partition(part: FileReader, folders: Sequence[str]) -> FileReader:
    """Add the columns that Hive-style `key=value` folders stand for."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    constants = {
        key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value
        for key, value in pairs
        if key not in part.columns
    }
    if not constants:
        return part

    def count(column: str) -> int:
        return part.count(part.columns[0] if column in constants else column)

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        stored = [column for column in columns if column not in constants]
        for batch in part.read(stored, size) if stored else [{}]:
            rows = len(batch[stored[0]]) if stored else count(columns[0])
            zeros = from_numpy(np.zeros(rows, np.int8))
            added = {key: from_strings([value]).take(zeros) for key, value in constants.items()}
            yield {**added, **batch}

    return part._replace(columns=[*part.columns, *constants], count=count, read=read)


def part_paths(folder: Path) -> list[Path]:
    """Each part is a file, or a folder of .npy files."""
    files = data_files(folder)
    return list(dict.fromkeys(f.parent for f in files)) if format_of(files[0]) == "npy" else files


def _open_shard(shard: Shard, is_column: Callable[[str], bool]) -> FileReader:
    path, name = shard.path, str(shard.path)
    if path.is_dir():
        files = (file for file in sorted(path.glob("*.npy")) if not _is_hidden(file.name))
        part = named_arrays.npy_reader(name, list(files))
    elif shard.groups:
        part = columnar.parquet_reader(name, path, shard.groups)._replace(first_row=shard.first_row)
    else:
        part = _open_file(name, path, is_column)
    folder = path if path.is_dir() else path.parent
    return _with_partition(part, folder.relative_to(shard.root).parts)


def is_path(table: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(table, str | os.PathLike)


def existing(table: Any) -> Path:
    if table == "":
        raise InputError("a path is empty. Name a file, or leave its option out.")
    path = Path(table).expanduser()
    if not os.path.exists(path):
        raise InputError(f"{table} does not exist. Check the path.")
    return path


def input_path(table: Any) -> Path:
    """The path of an input, so that no output replaces it. Standard input may be a file too."""
    return Path("/dev/stdin") if table == STANDARD_INPUT else existing(table)


def open_readers(
    table: TableSource, name: str, is_column: Callable[[str], bool]
) -> list[FileReader]:
    """A reader for each file of a table. A tuple holds the parts of one table.

    `name` is for messages about a table that has no path. `is_column` recognises column names, by
    which the header of a CSV file is found.
    """
    if isinstance(table, FileReader):
        return [table]
    if isinstance(table, tuple):
        parts: Sequence[Any] = table
        require_every_shard(part for part in parts if isinstance(part, Path))
        return [reader for part in parts for reader in open_readers(part, name, is_column)]
    if isinstance(table, Shard):
        return [_open_shard(table, is_column)]
    if isinstance(table, Mapping):
        return [named_arrays.mapping_reader(name, table)]
    if hasattr(table, "__arrow_c_stream__"):
        with reading(name, "a table"):
            return [table_reader(name, pa.table(table))]
    if not is_path(table):
        raise InputError(
            f"cannot read a {type(table).__name__} as a table. Give a path, a data frame, or a "
            "mapping such as {'logits': logits, 'label': labels}."
        )
    if table == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads standard input, but nothing is piped in. Name a file.")
        with reading("standard input", "a pipe"):
            piped = sys.stdin.buffer.read()
        return [_open_file("standard input", piped, is_column)]
    path = existing(table)
    if path.is_dir():
        return [_open_shard(Shard(part_path, path), is_column) for part_path in part_paths(path)]
    with reading(str(table), "a file"):
        location = path if path.is_file() else path.read_bytes()
    return [_open_file(str(table), location, is_column)]
