"""The versioned file of a fitted scorer. A rejector's file is the same, with more entries."""

import os
from collections.abc import Mapping
from typing import Any

from uosr_cli.errors import InputError
from uosr_cli.io.archive import read_description, read_state, write_archive
from uosr_cli.io.opening import existing
from uosr_cli.io.reader import reading
from uosr_cli.scorers.fitted import format_1

FORMAT = 3


def write_saved(
    path: str | os.PathLike[str], description: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    write_archive(path, {"format_version": FORMAT, **description}, arrays)


def _from_format_2(description: dict[str, Any]) -> dict[str, Any]:
    """Migrate format 2, whose only reading option was the list of outputs to keep.

    Its `mas` had no `ties` parameter, and behaved as `ties=hazard` does.
    """
    kept = description.pop("kept_outputs")
    method = description["method"]
    is_mas = method.startswith("mas:") and not description.keys() & {"own_code", "column"}
    return description | {
        "reading": {} if kept is None else {"keep_outputs": kept},
        "method": f"{method},ties=hazard" if is_mas else method,
    }


def read_saved_description(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file's description, and migrate it to the current format."""
    with reading(str(path), "a uosr rejector"):
        description = read_description(existing(path))
        if (version := description["format_version"]) == 1:
            description = format_1.migrated(description)
        if version in (1, 2):
            return _from_format_2(description)
        if version != FORMAT:
            raise InputError(
                f"{path} has format version {version}, which is newer than this uosr reads "
                f"({FORMAT}). Upgrade uosr."
            )
        return description


def read_saved(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    description = read_saved_description(path)
    with reading(str(path), "a uosr rejector"):
        return description, read_state(existing(path), description.pop("state"))
