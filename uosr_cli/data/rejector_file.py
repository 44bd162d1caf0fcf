"""The file of a rejector: a zip of one JSON description and plain arrays. Nothing is pickled."""

import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from uosr_cli.data.containers.opening import existing
from uosr_cli.data.containers.part import reading
from uosr_cli.data.saving import atomic
from uosr_cli.errors import InputError
from uosr_cli.numerics.resources import require_memory

REJECTOR_FORMAT = 1
_DESCRIPTION = "rejector.json"


def write_rejector(
    path: str | os.PathLike[str], description: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
    """Each state is an array, a plain value, or a dictionary of those."""
    with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:

        def stored(name: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {"entries": {k: stored(f"{name}.{k}", item) for k, item in value.items()}}
            if not isinstance(value, np.ndarray | np.generic):
                return {"value": value}
            # ZipInfo's fixed date makes equal rejectors equal files.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(value), allow_pickle=False)
            return {"array": f"{name}.npy"}

        index = {name: stored(name, value) for name, value in state.items()}
        document = {"format_version": REJECTOR_FORMAT, **description, "state": index}
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(document, indent=1))


def read_rejector(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    with reading(str(path), "a uosr rejector"), zipfile.ZipFile(existing(path)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        require_memory(size, str(path), "Use a machine with more memory.")
        description = json.loads(archive.read(_DESCRIPTION))
        if (version := description["format_version"]) != REJECTOR_FORMAT:
            raise InputError(
                f"{path} has format version {version}, which is newer than this uosr reads "
                f"({REJECTOR_FORMAT}). Upgrade uosr."
            )

        def loaded(stored: dict[str, Any]) -> Any:
            if "entries" in stored:
                return {key: loaded(item) for key, item in stored["entries"].items()}
            if "value" in stored:
                return stored["value"]
            with archive.open(stored["array"]) as entry:
                array = np.lib.format.read_array(entry, allow_pickle=False)
                if entry.read(1):  # reaching the end is also what checks the CRC
                    raise ValueError(f"{stored['array']} is longer than its header says")
                return array[()]

        return description, {
            name: loaded(stored) for name, stored in description.pop("state").items()
        }
