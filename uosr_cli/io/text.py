"""CSV, TSV, JSON Lines and JSON, in UTF-8. These are read whole."""

import csv
import json
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io.arrow import compute, from_numpy, to_numpy
from uosr_cli.io.reader import FileReader, Location, reading, table_reader
from uosr_cli.io.saving import unguarded
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.resources import readable_size, require_memory

MAX_TEXT_BYTES = 2 << 30
_SEPARATORS = ",\t;| "
_HEADER_WITHIN = 50
_BLOCK_BYTES = 1 << 23  # also the longest row
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_COMMA_NUMBER = r"^\s*([+-]?\d+(,\d+)?([eE][+-]?\d+)?)?\s*$"


def _contents(name: str, location: Location) -> bytes | bytearray:
    if isinstance(location, bytes):
        return location
    data = bytearray()
    with pa.input_stream(str(location), compression="detect") as stream:
        size = location.stat().st_size
        while size <= MAX_TEXT_BYTES and (chunk := stream.read(1 << 26)):
            data += chunk
            size = max(size, len(data))
            require_memory(3 * size, name, "Save it as Parquet, which streams.")
    if size > MAX_TEXT_BYTES:
        limit = readable_size(MAX_TEXT_BYTES)
        raise InputError(f"{name} holds more than {limit} of text. Save it as Parquet.")
    return data


def json_lines_reader(name: str, location: Location) -> FileReader:
    import pyarrow.json

    with reading(name, "JSON Lines"):
        data = _contents(name, location)
        if re.match(rb"(\xef\xbb\xbf)?\s*\[", data):  # one array of records
            data = "\n".join(map(json.dumps, json.loads(data))).encode()
        if b"-Infinity" in data:  # as Python writes a masked logit
            data = re.sub(rb"(?<=[\[,:])\s*-Infinity(?=\s*[,\]}])", str(MASKED).encode(), data)
        try:
            options = pyarrow.json.ReadOptions(block_size=_BLOCK_BYTES)
            return table_reader(name, pyarrow.json.read_json(pa.BufferReader(data), options))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{name} is not valid JSON Lines ({error}). Write one object per line, with one "
                "type per column, as pandas' to_json(orient='records', lines=True) does."
            ) from None


def _find_header(
    data: bytes | bytearray, is_column: Callable[[str], bool]
) -> tuple[list[str], str, int]:
    """Find the line with the most known column names. Give its names, separator and end."""
    most_known = -1
    header = ("", ",", 0)
    for line in islice(_LINE.finditer(data), _HEADER_WITHIN):
        text = line[1].decode("utf-8-sig")
        for separator in _SEPARATORS:
            cells = [cell.strip("\"' ") for cell in text.split(separator)]
            known = sum(map(is_column, cells))
            # Spaces also separate the words of a title, so then every cell must be a known name.
            if known > most_known and text.strip() and (separator != " " or known == len(cells)):
                most_known = known
                header = (text, separator, line.end())
        if most_known > 16:  # a wide header: its data rows are long, and none can beat it
            break
    text, separator, end = header
    names = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [name.strip() for name in names], separator, end


def _with_decimal_points(table: pa.Table) -> pa.Table:
    """Rewrite decimal commas as points, so that 1,5 becomes 1.5.

    Commas are left alone if they may separate thousands: that is, if all look like 1,500 and other
    numbers have points.
    """
    pc = compute()
    sample = pa.chunked_array([c for col in table.slice(0, 200).columns for c in col.chunks])

    def occurs(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(sample, pattern)).as_py())

    certain = occurs(r"^\s*[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?\s*$")
    if not certain and (occurs(r"^\s*[+-]?\d*\.\d+\s*$") or not occurs(r"^\s*[+-]?\d+,\d+\s*$")):
        return table
    columns = [
        pc.replace_substring(column, ",", ".")
        if pc.all(pc.match_substring_regex(column, _COMMA_NUMBER)).as_py()
        else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    pc = compute()
    blank = np.ones(len(table), bool)
    for column in table.columns:
        blank &= to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column)).combine_chunks()) == 0
        if not blank.any():
            return table
    return table.filter(from_numpy(~blank))


def delimited_reader(name: str, location: Location, is_column: Callable[[str], bool]) -> FileReader:
    """Read every cell as text, so that ids keep their zeros and an error can name a bad cell."""
    import pyarrow.csv

    misfits = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(_SEPARATORS + '"'):
            return "skip"
        misfits.append(row)
        return "error"

    with reading(name, "CSV"):
        data = _contents(name, location)
        try:
            data.decode()
            names, separator, start = _find_header(data, is_column)
            if not re.compile(rb"\S").search(data, start):
                raise InputError(f"{name} has no rows below its header. Export it again.")
            body = pa.py_buffer(data)[start:]
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=_BLOCK_BYTES, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_misfit
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except UnicodeDecodeError:
            raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
        except pa.ArrowInvalid:
            if misfits:
                row = misfits[0]
                raise InputError(
                    f"{name}: row {row.number - 1} ({row.text[:40]!r}) has {row.actual_columns} "
                    f"cells, but the header has {row.expected_columns}. Correct or remove that row."
                ) from None
            raise
        table = _without_blank_rows(table)
        if b"'" in data:
            table = pa.Table.from_arrays([unguarded(column) for column in table.columns], names)
        return table_reader(name, _with_decimal_points(table) if len(table) else table)


def text_suffix(path: Path) -> str:
    """The suffix that names the format, as .csv does in test.csv.gz."""
    compressed = path.suffix.lower() in (".gz", ".bz2", ".zst", ".lz4")
    return (path.with_suffix("") if compressed else path).suffix.lower()
