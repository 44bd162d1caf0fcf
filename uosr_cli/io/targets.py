"""Whether a path may be written: an output must not destroy an input or somebody's labels."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from uosr_cli.errors import InputError
from uosr_cli.io.opening import format_of, open_readers
from uosr_cli.io.reader import FileReader
from uosr_cli.io.saving import table_writer

# `monitor` writes a sample of rows for people to label, which is called a sheet. These columns say
# how many rows it was drawn from, what kind of sample it is, and where each row was in the traffic.
SAMPLE_COLUMN, KIND_COLUMN, KEY_COLUMN = "uosr_sampled_from", "uosr_sample", "uosr_row"
REJECTOR_COLUMN = "uosr_rejector"  # says which rejector made the decisions
_DECISION_COLUMNS = ("id", "prediction", "uncertainty", "accept", REJECTOR_COLUMN)
_SHEET_COLUMNS = (SAMPLE_COLUMN, KIND_COLUMN, KEY_COLUMN, "token", "shortlist", "cluster")
_HEAD_BYTES = 1 << 16


class Reserved(NamedTuple):
    """The names in a folder that would be read as input, whether or not such a file exists."""

    folder: Path
    holds: Callable[[Path], bool]


Inputs: TypeAlias = list[Path | Reserved]


def _sample_sheet(path: Path) -> FileReader | None:
    """The file's reader, if it is a sample that `monitor` drew."""
    with suppress(InputError, OSError):
        if format_of(path) in ("CSV", "JSON Lines"):  # text is read whole, so look before reading
            with pa.input_stream(str(path), compression="detect") as stream:
                if SAMPLE_COLUMN.encode() not in stream.read(_HEAD_BYTES).lower():
                    return None
        if format_of(path):
            (reader,) = open_readers(
                path, str(path), lambda name: name.lower() in _DECISION_COLUMNS
            )
            return reader if SAMPLE_COLUMN in map(str.lower, reader.columns) else None
    return None


def _require_no_labels_lost(path: Path, carried: Collection[str]) -> None:
    if (sheet := _sample_sheet(path)) is None:
        return
    written_by_uosr = {name.lower() for name in (*_DECISION_COLUMNS, *_SHEET_COLUMNS, *carried)} - {
        "label"
    }
    for column in (name for name in sheet.columns if name.lower() not in written_by_uosr):
        cells = (
            cell for batch in sheet.read([column], 1 << 16) for cell in batch[column].to_pylist()
        )
        if any(cell not in (None, "") for cell in cells):
            raise InputError(
                f"{path} is a sample whose column '{column}' has been filled in, and writing there "
                "would lose that work. Choose another output path, or move the file away."
            )


def check_target(
    target: str | os.PathLike[str],
    inputs: Iterable[Path | Reserved],
    folder: bool = False,
    sheet_columns: Collection[str] = (),
) -> Path:
    """Refuse, before any work, an output that cannot be written or would destroy something.

    `sheet_columns` are the columns that the output carries along, if it is a sample to label.
    """
    if not str(target):
        raise InputError("the output path is empty. Name a file, or leave the option out.")
    path = Path(os.path.realpath(Path(target).expanduser()))
    for source in sorted(inputs, key=lambda entry: isinstance(entry, Reserved)):
        if isinstance(source, Reserved):
            if path.parent == source.folder.resolve() and source.holds(path):
                raise InputError(
                    f"{target} would be read as part of the run {source.folder}. "
                    "Choose another name or folder."
                )
            continue
        is_same = path == source or (path.exists() and source.exists() and path.samefile(source))
        if (
            is_same
            or source.resolve() in path.parents
            or (folder and path in source.resolve().parents)
        ):
            relation = "is" if is_same else "overlaps"
            raise InputError(f"{target} {relation} the input {source}. Choose another output path.")
    if path.suffix.lower() == ".py":  # it may be a scorer, or a file that a scorer imports
        raise InputError(
            f"{target} is the name of a Python source file. Choose another output path."
        )
    if path.is_file():
        _require_no_labels_lost(path, sheet_columns)
    if path.exists() and path.is_dir() != folder:
        kinds = ("file", "folder") if folder else ("folder", "file")
        raise InputError(f"{target} is a {kinds[0]}. Name a {kinds[1]} for the output.")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {target}: its folder does not exist. Create it first.")
    is_special = path.exists() and not path.is_file()
    if not os.access(path if is_special else path.parent, os.W_OK):
        raise InputError(f"cannot write {target}: permission denied. Choose another path.")
    return path


def check_table_target(
    target: str | os.PathLike[str], inputs: Inputs, sheet_columns: Collection[str] = ()
) -> None:
    """`check_target` for a file of rows, whose extension must also name a format."""
    check_target(target, inputs, sheet_columns=sheet_columns)
    table_writer(target)
