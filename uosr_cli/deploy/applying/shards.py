"""A folder of inputs as independent pieces of work: a file, or some row groups of one."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from uosr_cli.data.layout import find_layout, set_name
from uosr_cli.errors import InputError
from uosr_cli.io.manifests import require_every_shard
from uosr_cli.io.opening import Shard, format_of, part_paths
from uosr_cli.io.reader import reading

LEAST_SHARD_ROWS = 50_000  # smaller row groups are taken together


def _file_shards(path: Path, root: Path) -> Iterator[Shard]:
    if format_of(path) != "Parquet":
        yield Shard(path, root)
        return
    with reading(str(path), "Parquet"):
        footer = pq.read_metadata(path)
    groups: list[int] = []
    first = rows = 0
    for group in range(footer.num_row_groups):
        groups.append(group)
        rows += footer.row_group(group).num_rows
        if rows >= LEAST_SHARD_ROWS or (rows and group == footer.num_row_groups - 1):
            yield Shard(path, root, tuple(groups), first)
            groups, first, rows = [], first + rows, 0


def find_shards(source: Path) -> list[tuple[Shard, str | None]]:
    """The rows to judge, in order, each with its unknown set if its split makes it one."""
    layout = find_layout(source)
    shards = []
    for split in sorted(layout, key=lambda split: split != "test"):
        tables = layout[split] if isinstance(layout[split], tuple) else (layout[split],)
        if split != "test" and not split.startswith("ood"):
            continue
        require_every_shard(tables if isinstance(layout[split], tuple) else ())
        for table in tables:
            files = part_paths(table) if table.is_dir() else [table]
            root = table if table.is_dir() else table.parent
            unknown_set = None if split == "test" else set_name(split)
            shards += [(shard, unknown_set) for file in files for shard in _file_shards(file, root)]
    if not shards:
        raise InputError(f"{source} has no test rows. Name the file or folder to decide on.")
    return shards


def content_digest(shard: Shard) -> str:
    """Hash the bytes that the shard's rows are read from."""
    digest = hashlib.sha256()
    with reading(str(shard.path), "a file"):
        for path in sorted(shard.path.glob("*.npy")) if shard.path.is_dir() else [shard.path]:
            start, end = 0, path.stat().st_size
            if shard.groups:
                footer = pq.read_metadata(path)
                digest.update(str(footer.schema.to_arrow_schema()).encode())
                chunks = [
                    footer.row_group(g).column(c)
                    for g in shard.groups
                    for c in range(footer.num_columns)
                ]
                starts = [c.dictionary_page_offset or c.data_page_offset for c in chunks]
                start = min(starts)
                end = max(s + c.total_compressed_size for s, c in zip(starts, chunks))
            with path.open("rb") as file:
                file.seek(start)
                while block := file.read(min(1 << 20, end - file.tell())):
                    digest.update(block)
    return digest.hexdigest()


def part_name(relative: str, shard: Shard, is_unknown: bool) -> str:
    """Name a part so that it sorts in input order, whatever other files come and go."""
    readable = re.sub(r"\d+", lambda n: n[0].zfill(6), re.sub(r"[^A-Za-z0-9]+", "_", relative))
    mark = hashlib.sha256(relative.encode(errors="replace")).hexdigest()[:8]
    return f"part-{int(is_unknown)}-{readable[:180]}-x{mark}-{shard.first_row:012}.parquet"
