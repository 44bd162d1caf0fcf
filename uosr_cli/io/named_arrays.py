"""Containers of named arrays: .npz, folders of .npy, safetensors and mappings in memory."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.errors import InputError, missing_extra
from uosr_cli.io.arrow import as_array, from_numpy
from uosr_cli.io.published import is_published, published_table
from uosr_cli.io.reader import Batch, FileReader, Location, reading
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.resources import require_memory

_SAFETENSORS_KINDS = {"F": "f", "I": "i", "U": "u"}


def _arrays_reader(
    name: str, kind: str, columns: list[str], load: Callable[[str], Any]
) -> FileReader:
    @cache
    def array(column: str) -> Array:
        with reading(name, kind):
            try:
                values = as_array(load(column))
            except ValueError as error:
                if "pickle" in str(error) or "Python objects" in str(error):
                    raise InputError(
                        f"{name}: column '{column}' is an object array, which needs pickle, and "
                        "uosr never unpickles. Save it as np.stack(rows), or with .astype(str)."
                    ) from None
                if "inhomogeneous" not in str(error):
                    raise
                values = np.fromiter(load(column), object)  # the column check names the row
        if values.ndim == 0 or 0 in values.shape[1:]:
            raise InputError(
                f"{name}: column '{column}' has shape {values.shape}. Give one entry per row."
            )
        return values

    if is_published(columns):
        with reading(name, "one of the UOSR paper's score files"):
            table, terms = published_table(columns, array)
        reader = _arrays_reader(name, kind, list(table), table.__getitem__)
        return reader._replace(episode_terms=terms)

    def read(chosen: Sequence[str], size: int) -> Iterator[Batch]:
        for span in blocks(len(array(chosen[0])), size):
            with reading(name, kind):
                batch = {column: from_numpy(array(column)[span]) for column in chosen}
            yield batch

    return FileReader(name, columns, lambda column: len(array(column)), read)


def mapping_reader(name: str, arrays: Mapping[str, Any]) -> FileReader:
    present = {str(key): value for key, value in arrays.items() if value is not None}
    return _arrays_reader(name, "arrays", list(present), present.__getitem__)


def npz_reader(name: str, location: Location) -> FileReader:
    import zipfile

    def opened() -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(location) if isinstance(location, bytes) else location)

    with reading(name, "NumPy .npz"), opened() as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    if any(entry.endswith(".pkl") for entry in sizes):
        raise pickle_refusal(name)

    def load(column: str) -> Any:
        purpose = f"{name}: column '{column}'"
        require_memory(sizes[f"{column}.npy"], purpose, "Save it as Parquet, which streams.")
        with opened() as archive, archive.open(f"{column}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)

    columns = [entry.removesuffix(".npy") for entry in sizes if entry.endswith(".npy")]
    return _arrays_reader(name, "NumPy .npz", columns, load)


def npy_reader(name: str, files: Sequence[Path]) -> FileReader:
    paths = {path.stem: path for path in files}

    def load(column: str) -> Any:
        return np.lib.format.open_memmap(paths[column], mode="r")

    return _arrays_reader(name, "NumPy .npy files", list(paths), load)


def safetensors_reader(name: str, location: Location) -> FileReader:
    try:
        from safetensors import deserialize
    except ImportError:
        raise missing_extra(f"{name}: reading safetensors", "safetensors") from None

    with reading(name, "safetensors"):
        if isinstance(location, Path):
            require_memory(2 * location.stat().st_size, name, "Save it as Parquet, which streams.")
            location = location.read_bytes()
        tensors = dict(deserialize(location))

    def load(column: str) -> Any:
        kind, shape, data = (tensors[column][key] for key in ("dtype", "shape", "data"))
        if kind == "BF16":  # the upper half of a float32; NumPy has no such type
            return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)
        dtype = "?" if kind == "BOOL" else f"<{_SAFETENSORS_KINDS[kind[0]]}{int(kind[1:]) // 8}"
        return np.frombuffer(data, dtype).reshape(shape)

    return _arrays_reader(name, "safetensors", sorted(tensors), load)


def pickle_refusal(name: str) -> InputError:
    return InputError(
        f"{name} is a pickle (as torch.save writes, or np.save of a dict), and uosr never "
        "unpickles, because that can run code. Export the tensors instead: "
        "with uosr_cli.Writer('test.parquet') as out: "
        "out.append(logits=logits, features=features, label=labels)"
    )
