"""Parquet and Arrow files, which stream and read only the columns asked for."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.io.reader import Batch, FileReader, Location, open_stream, reading
from uosr_cli.numerics.arrays import blocks


def parquet_reader(
    name: str, location: Location, groups: Sequence[int] | None = None
) -> FileReader:
    with reading(name, "Parquet"), open_stream(location) as stream:
        file = pq.ParquetFile(stream)
        footer, schema = file.metadata, file.schema_arrow

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        with reading(name, "Parquet"), open_stream(location) as stream:
            # By default a whole row group is buffered, at several times the size of its data.
            file = pq.ParquetFile(
                stream,
                metadata=footer,
                pre_buffer=False,
                buffer_size=max(1 << 14, (1 << 20) // len(columns)),
                page_checksum_verification=True,
            )
            for batch in file.iter_batches(size, groups, list(columns), use_threads=False):
                arrays = dict(zip(batch.schema.names, batch.columns))
                yield {column: arrays[column] for column in columns}

    rows = sum(footer.row_group(g).num_rows for g in groups) if groups else footer.num_rows
    return FileReader(name, schema.names, lambda _: int(rows), read, schema)


def arrow_reader(name: str, location: Location) -> FileReader:
    def reader(columns: Sequence[str] = ()) -> Any:
        fields = sorted(names.index(column) for column in columns) or None
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        stream = open_stream(location)
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)

    def batches(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        opened = reader(columns)
        if isinstance(opened, pa.ipc.RecordBatchFileReader):
            opened = map(opened.get_batch, range(opened.num_record_batches))
        yield from opened

    with reading(name, "Arrow"):
        schema = reader().schema
        names = schema.names

    def read(columns: Sequence[str], size: int) -> Iterator[Batch]:
        with reading(name, "Arrow"):
            for batch in batches(columns):
                batch.validate(full=True)  # the reader trusts the file's offsets
                for span in blocks(len(batch), size):
                    yield {column: batch.column(column)[span] for column in columns}

    def count(column: str) -> int:
        with reading(name, "Arrow"):
            return sum(map(len, batches([column])))

    return FileReader(name, names, count, read, schema)
