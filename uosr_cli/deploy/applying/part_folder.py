"""An output folder of Parquet parts, each stamped with what it was made from."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.errors import InputError
from uosr_cli.io.opening import INCOMPLETE_MARK, format_of
from uosr_cli.io.saving import save_tables, try_lock

_STAMP, _ORIGIN = b"uosr_made_from", b"uosr_origin"


def _metadata(path: Path, key: bytes) -> str | None:
    try:
        return str(pq.read_metadata(path).metadata[key].decode())
    except (OSError, ValueError, TypeError, KeyError):
        return None


def stored_stamp(path: Path) -> str | None:
    return _metadata(path, _STAMP)


def _origin(source: Path, part: Path) -> str:
    """Hash the input's path and the part's name, so that a user's copy is not taken for a part."""
    return hashlib.sha256(bytes(source / part.name)).hexdigest()


def write_part(table: pa.Table, path: Path, stamp: str, source: Path) -> None:
    metadata = {_STAMP: stamp, _ORIGIN: _origin(source, path)}
    save_tables([table.replace_schema_metadata(metadata)], path, sweep=False)


def _stale_parts(
    folder: Path, source: Path, stamps: Mapping[Path, Callable[[], str]]
) -> list[Path]:
    """This input's parts whose rows are gone. Data of any other origin is refused, and kept."""
    stale = []
    for path in sorted(folder.glob("*")):
        if not format_of(path) and not path.is_dir():
            continue
        if _metadata(path, _ORIGIN) == _origin(source, path):
            if path not in stamps:
                stale.append(path)
        elif (stamp := stored_stamp(path)) is None and path not in stamps:
            raise InputError(
                f"{folder} holds {path.name}, which apply did not write. Name another folder."
            )
        elif stamp is not None and (path not in stamps or stamp != stamps[path]()):
            raise InputError(
                f"{folder} holds {path.name}, which is a copy or was made from another input than "
                f"{source}. Name another folder, or move that away."
            )
    return stale


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so that no file in it is open when it is removed."""
    with ExitStack() as stack:
        with suppress(OSError):  # Windows cannot open a folder, and has no such locks
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            if not try_lock(descriptor):
                raise InputError(
                    f"another apply is writing {folder}. Wait for it, or name another folder."
                )
        yield


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}. Choose another path.") from None


@contextmanager
def part_folder(
    folder: Path, source: Path, stamps: Mapping[Path, Callable[[], str]]
) -> Iterator[list[Path]]:
    """Lock the folder, and mark it incomplete until the block succeeds.

    It yields the stale parts, and removes them on success. `stamps` maps the path of each wanted
    part to a function that computes its stamp.
    """
    with _writing(folder):
        folder.mkdir(exist_ok=True)
    with _locked(folder):
        stale = _stale_parts(folder, source, stamps)
        with _writing(folder):
            (folder / INCOMPLETE_MARK).touch()
        try:
            yield stale
            for path in (*stale, folder / INCOMPLETE_MARK):
                path.unlink(missing_ok=True)
        finally:
            for path in folder.glob(".part-*.tmp"):  # left by a writer that was killed
                with suppress(OSError):
                    path.unlink()
