"""Exports a model's outputs, batch by batch, as a Parquet file that uosr reads quickly."""

import os
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from uosr_cli.errors import InputError
from uosr_cli.io import arrow, vectors
from uosr_cli.io.saving import atomic
from uosr_cli.io.targets import check_target

_VECTORS = ("logits", "probs", "features")
_PLURALS = {"labels": "label", "ids": "id", "predictions": "prediction"}
_GROUP_BYTES = 1 << 26


class Writer:
    """Save a model's outputs, batch by batch, as a Parquet file that uosr reads quickly.

    Use it in a `with` block. Each batch is checked as it arrives. The file appears only when the
    block ends without an error, so an interrupted export never leaves half a file.

    Parameters
    ----------
    path : str or path-like
        The file to write, such as "run/test.parquet". Missing folders are created.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> with uosr.Writer("run/test.parquet") as out:
    ...     out.append(logits=[[2.0, 0.0], [0.0, 1.0]], label=[0, 1])
    ...     out.append(logits=[[0.1, 0.0]], label=[-1])
    >>> uosr.evaluate("run", ["msp"]).results[0].counts
    {'inc': 2, 'inw': 0, 'ood': 1}
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        os.makedirs(os.path.dirname(os.path.abspath(os.path.expanduser(path))), exist_ok=True)
        check_target(path, [])
        self._open = ExitStack()
        self._parquet: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._rows = 0
        self._closed = False

    def _column(self, name: str, values: Any) -> pa.Array:
        try:
            array = np.array(arrow.as_array(values))  # a copy: callers reuse their buffers
            if name in _VECTORS:
                flat = vectors.decode(arrow.from_numpy(array), allow_masked=name == "logits")
                flat = np.where(flat <= vectors.MASKED, -np.inf, flat)
                array = flat.astype(array.dtype) if array.dtype == np.float16 else flat
            elif array.dtype.kind in "iu" and array.dtype != np.uint64:
                array = array.astype(np.int64)
            return arrow.from_numpy(array)
        except arrow.CellError as error:
            where = f"row {self._rows + error.row}, column '{name}'"
            raise InputError(f"{self._path}, {where}: {error}") from None
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"{self._path}: column '{name}' is not a batch of rows of one shape ({error}). "
                "Pass an array with one entry per row."
            ) from None

    def append(self, **columns: Any) -> None:
        """Add a batch of N rows.

        Parameters
        ----------
        **columns : array-like
            The columns by name, such as `logits` or `probs` [N, C], `features` [N, D], `label` [N]
            and `id` [N]. Each is an array, a tensor on any device, or a list. Other names are
            stored too, and a column that is None is left out.

        Raises
        ------
        InputError
            If the columns differ in length, an output or feature is NaN, or the batch has other
            columns, widths or types than the first one.
        """
        if self._closed:
            raise InputError(f"{self._path} is closed. Append inside the `with` block.")
        named = sorted((_PLURALS.get(k, k), v) for k, v in columns.items() if v is not None)
        if any(np.ndim(values) == 0 for _, values in named if not isinstance(values, list)):
            raise InputError(f"{self._path}: give each column as a batch, with one entry per row.")
        if len({len(values) for _, values in named}) != 1:
            sizes = ", ".join(f"{name} has {len(values)}" for name, values in named)
            raise InputError(f"{self._path}: columns need the same number of rows, but {sizes}.")
        if not len(named[0][1]):
            return
        arrays = [self._column(name, values) for name, values in named]
        table = pa.Table.from_arrays(arrays, [name for name, _ in named])
        if self._parquet is None:
            file = self._open.enter_context(atomic(self._path))
            # Dictionaries do nothing for floats, and slow both writing and reading.
            writer = pq.ParquetWriter(file, table.schema, compression="zstd", use_dictionary=False)
            self._parquet = self._open.enter_context(writer)
        if table.schema != self._parquet.schema:
            now, before = (
                ", ".join(f"{field.name}: {field.type}" for field in schema)
                for schema in (table.schema, self._parquet.schema)
            )
            raise InputError(
                f"{self._path}, row {self._rows}: this batch has ({now}), but earlier ones had "
                f"({before}). Give every batch the same columns, widths and types."
            )
        self._held.append(table)
        self._held_bytes += table.nbytes
        self._rows += len(table)
        if self._held_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held and self._parquet:
            self._parquet.write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0

    def close(self) -> None:
        """Finish the file and put it in place. The end of a `with` block does this for you.

        Raises
        ------
        InputError
            If no rows were appended.
        """
        self._closed = True
        with self._open:
            if not self._rows:
                raise InputError(f"{self._path}: no rows were appended, so nothing was written.")
            self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._closed = True
            with suppress(InputError):  # the caller's own error is the one to report
                self._open.__exit__(kind, error, traceback)
