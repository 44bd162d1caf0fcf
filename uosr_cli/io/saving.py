"""Writes files atomically, and escapes text that a spreadsheet would run as a formula."""

import glob
import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.errors import InputError
from uosr_cli.io import arrow

# What a spreadsheet would run as a formula gets a leading quote. Plain numbers do not.
_FORMULA = r"^('*(?:[=@\t\r]|[+-](?:.*[^0-9.eE+-]|.*[0-9.][+-])))"
_JSON = json.JSONEncoder(ensure_ascii=False)


def spreadsheet_safe(text: str) -> str:
    return re.sub(_FORMULA, r"'\1", text, flags=re.DOTALL)


def unguarded(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the quote that `spreadsheet_safe` adds, so that an id reads back as it was."""
    return arrow.compute().replace_substring_regex(texts, f"(?s)^'{_FORMULA[1:]}", r"\1")


def try_lock(file: BinaryIO | int) -> bool:
    """Lock the file until this process ends. False if another process holds the lock."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other error is a file system without locks
            return not isinstance(error, BlockingIOError)
    return True


def _remove_abandoned(path: Path) -> None:
    for partial in path.parent.glob(f".{glob.escape(path.name[:99])}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            with partial.open("rb") as file:
                is_abandoned = try_lock(file)
            if is_abandoned:
                partial.unlink()


def _take_permissions(partial: Path, replaced: Path) -> None:
    with suppress(OSError):
        status = replaced.stat()
        partial.chmod(stat.S_IMODE(status.st_mode))
        if sys.platform != "win32":
            os.chown(partial, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


@contextmanager
def atomic(target: str | os.PathLike[str], sweep: bool = True) -> Iterator[BinaryIO]:
    """Open a file that replaces `target`, with its permissions, only if the block has no error.

    With `sweep`, the temporary files that killed processes left for this target are removed.
    """
    path = Path(target).expanduser()
    is_special = path.exists() and not path.is_file()  # a device or pipe must not be replaced
    if not is_special:
        path = Path(os.path.realpath(path))
    partial = path if is_special else path.with_name(f".{path.name[:99]}.{os.urandom(4).hex()}.tmp")
    try:
        if sweep and not is_special:
            _remove_abandoned(path)
        with partial.open("wb") as file:
            if not is_special:
                try_lock(file)
                _take_permissions(partial, path)
            yield file
            if not is_special:
                file.flush()
                os.fsync(file.fileno())
        if not is_special:
            partial.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"cannot write {target}: {reason}. Nothing was changed there.") from None
    finally:
        if not is_special:
            partial.unlink(missing_ok=True)


def lists_as_text(table: pa.Table) -> pa.Table:
    """For formats that have no lists: each becomes its JSON text."""
    for place, field in enumerate(table.schema):
        if arrow.is_list(field.type):
            lists = table.column(place).to_pylist()
            texts = ["" if items is None else _JSON.encode(items) for items in lists]
            table = table.set_column(place, field.name, arrow.from_strings(texts))
    return table


def write_csv(tables: Iterable[pa.Table], file: BinaryIO, separator: str = ",") -> None:
    """Numbers keep every digit."""
    import pyarrow.csv

    for index, table in enumerate(map(lists_as_text, tables)):
        columns = [
            arrow.compute().replace_substring_regex(column, f"(?s){_FORMULA}", r"'\1")
            if arrow.is_text(column.type)
            else column
            for column in table.columns
        ]
        options = pyarrow.csv.WriteOptions(include_header=index == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, table.column_names), file, options)


def _write_gzipped_csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    import gzip

    with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
        write_csv(tables, stream)  # type: ignore[arg-type]


def _write_with(opener: Callable[..., pq.ParquetWriter]) -> "TableWriter":
    def write(tables: Iterable[pa.Table], file: BinaryIO) -> None:
        tables = iter(tables)
        first = next(tables)
        with opener(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    return write


def _write_json_lines(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        for batch in table.to_batches(10_000):
            file.write("".join(json.dumps(row) + "\n" for row in batch.to_pylist()).encode())


def _write_npz(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    """NumPy has no null: a gap is NaN among numbers and empty among text."""
    table = lists_as_text(pa.concat_tables(tables))
    arrays = {}
    for name, chunks in zip(table.column_names, table.columns):
        column = chunks.combine_chunks()
        if not arrow.is_number(column.type):
            arrays[name] = np.array([text or "" for text in column.to_pylist()])
        elif column.null_count:
            arrays[name] = np.where(arrow.nulls(column), np.nan, arrow.to_numpy(column))
        else:
            arrays[name] = arrow.to_numpy(column)
    packed = io.BytesIO()  # a failed write would leave older NumPy's archive open
    np.savez(packed, **arrays)  # type: ignore[arg-type]
    file.write(packed.getbuffer())


TableWriter = Callable[[Iterable[pa.Table], BinaryIO], None]
_WRITERS: dict[str, TableWriter] = {
    ".parquet": _write_with(pq.ParquetWriter),
    ".csv": write_csv,
    ".csv.gz": _write_gzipped_csv,
    ".tsv": lambda tables, file: write_csv(tables, file, "\t"),
    ".jsonl": _write_json_lines,
    ".arrow": _write_with(pa.ipc.new_file),
    ".feather": _write_with(pa.ipc.new_file),
    ".npz": _write_npz,
}


def names_a_table(target: str | os.PathLike[str]) -> bool:
    is_special = Path(target).exists() and not Path(target).is_file() and not Path(target).is_dir()
    return is_special or str(target).lower().endswith(tuple(_WRITERS))


def table_writer(target: str | os.PathLike[str]) -> TableWriter:
    for suffix, writer in _WRITERS.items():
        if str(target).lower().endswith(suffix):
            return writer
    if names_a_table(target):  # a pipe or device
        return write_csv
    raise InputError(
        f"cannot tell the format of {target}. End its name in one of {', '.join(_WRITERS)}."
    )


def save_tables(
    tables: Iterable[pa.Table], target: str | os.PathLike[str], sweep: bool = True
) -> None:
    """Batches of rows as one file, in the format that its extension names."""
    write = table_writer(target)
    with atomic(target, sweep) as file:
        write(tables, file)
