"""A zip of one JSON description and plain arrays. Nothing is pickled."""

import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.io.saving import atomic
from uosr_cli.numerics.resources import require_memory

_DESCRIPTION = "rejector.json"


def write_archive(
    path: str | os.PathLike[str], description: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
    """Each value of `state` is an array, which gets its own entry, or a value that JSON holds."""
    with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:

        def stored(name: str, value: Any) -> Any:
            if not isinstance(value, np.ndarray | np.generic):
                return {"value": value}
            # ZipInfo's fixed date makes equal rejectors equal files.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(value), allow_pickle=False)
            return {"array": f"{name}.npy"}

        document = {**description, "state": {name: stored(name, v) for name, v in state.items()}}
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(document, indent=1))


def is_archive(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _DESCRIPTION in archive.namelist()
    return False


def read_description(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        require_memory(size, str(path), "Use a machine with more memory.")
        return dict(json.loads(archive.read(_DESCRIPTION)))


def read_state(path: Path, index: Mapping[str, Any]) -> dict[str, Any]:
    """`index` is the `state` of the description."""
    with zipfile.ZipFile(path) as archive:

        def loaded(stored: Mapping[str, Any]) -> Any:
            if "value" in stored:
                return stored["value"]
            with archive.open(stored["array"]) as entry:
                array = np.lib.format.read_array(entry, allow_pickle=False)
                if entry.read(1):  # reaching the end is also what checks the CRC
                    raise ValueError(f"{stored['array']} is longer than its header says")
                return array[()]

        return {name: loaded(stored) for name, stored in index.items()}
