"""An output folder of Parquet parts, each stamped with what it was made from."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.errors import InputError
from uosr_cli.io.opening import INCOMPLETE_MARK, format_of
from uosr_cli.io.saving import save_tables

_STAMP = b"uosr_made_from"


def stored_stamp(path: Path) -> str | None:
    try:
        return str(pq.read_metadata(path).metadata[_STAMP].decode())
    except (OSError, ValueError, TypeError, KeyError):
        return None


def write_part(table: pa.Table, path: Path, stamp: str) -> None:
    save_tables([table.replace_schema_metadata({_STAMP: stamp})], path)


@contextmanager
def part_folder(folder: Path, parts: Collection[Path]) -> Iterator[None]:
    """The folder is marked incomplete until the block ends well, and then holds just `parts`."""
    stale = [
        path for path in set(folder.glob("*")) - set(parts) if format_of(path) or path.is_dir()
    ]
    if foreign := sorted(path for path in stale if stored_stamp(path) is None):
        raise InputError(
            f"{folder} holds {foreign[0].name}, which apply did not write. Name another folder."
        )
    try:
        folder.mkdir(exist_ok=True)
        (folder / INCOMPLETE_MARK).touch()
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}. Choose another path.") from None
    try:
        yield
        for path in (*stale, folder / INCOMPLETE_MARK):
            path.unlink(missing_ok=True)
    finally:
        for path in folder.glob(".part-*.tmp"):  # left by a writer that was killed
            with suppress(OSError):
                path.unlink()
