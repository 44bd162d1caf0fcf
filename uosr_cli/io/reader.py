"""The interface of every file format: named columns that can be read in batches."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.numerics.arrays import Array

Batch: TypeAlias = Mapping[str, pa.Array]
Location: TypeAlias = Path | bytes  # bytes came from a pipe


class FileReader(NamedTuple):
    """One file, or one folder of arrays."""

    name: str
    columns: list[str]
    count: Callable[[str], int]  # the number of rows in a column
    read: Callable[[Sequence[str], int], Iterator[Batch]]  # takes columns and a batch size
    schema: pa.Schema | None = None  # if it is known before any row is read
    first_row: int = 0  # where it starts, if it reads only part of a file
    episode_terms: Mapping[str, Array] = {}  # the extra arrays of the paper's few-shot files


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Turn any error into an `InputError`, since libraries raise all types on damaged files."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{name} is damaged, or reading it needs more memory than is free ({error}). "
            "Export it again, as Parquet."
        ) from None
    except PermissionError:
        raise InputError(f"{name}: permission denied. Make the file readable.") from None
    except Exception as error:
        detail = "".join(filter(str.isprintable, " ".join(str(error).split())))[:200].rstrip(".")
        raise InputError(
            f"{name} cannot be read as {kind}: it is damaged, truncated or of another kind "
            f"({detail}). Export or copy it again."
        ) from None


def open_stream(location: Location) -> pa.NativeFile:
    return pa.BufferReader(location) if isinstance(location, bytes) else pa.OSFile(str(location))


def table_reader(name: str, table: pa.Table) -> FileReader:
    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        chosen = table.select(list(columns))
        for start in range(0, len(table), size):
            # One chunk per batch: a text reader's own chunks can be a few rows each.
            for batch in chosen.slice(start, size).combine_chunks().to_batches():
                yield dict(zip(columns, batch.columns))

    return FileReader(name, table.column_names, lambda _: len(table), read, table.schema)


def file_digest(path: Path, kind: str = "a file") -> str:
    with reading(str(path), kind), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sources_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        with suppress(OSError):  # a file that has gone changes the digest by its absence
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
