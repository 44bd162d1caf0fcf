"""Sheets: rows of traffic that `monitor` writes for people to label, and how they were chosen."""

from enum import StrEnum

import numpy as np
import pyarrow as pa

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import Stored
from uosr_cli.data.truth import BlankLabels, settle_blank_labels
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.targets import KEY_COLUMN, KIND_COLUMN, SAMPLE_COLUMN
from uosr_cli.io.values import repeated
from uosr_cli.metrics.significance import rank_shift
from uosr_cli.numerics.arrays import Array

_CLEAR_SHIFT = 3.3  # standard errors; chance gives this once in a thousand sheets
_KEY = r"^row(?P<place>\d+):(?P<id>(?s:.*))$"


class SheetKind(StrEnum):
    """Which rows a sheet was drawn from. Only `all` is a sample of the traffic."""

    all = "all"
    accepted = "accepted"
    rejected = "rejected"


def sheet_kind(table: Table) -> SheetKind | None:
    """None if the table is no sheet. Those of release 0.2.0 do not say, and hold accepted rows."""
    if (column := table.columns.find(KIND_COLUMN)) is None:
        return SheetKind.accepted if table.is_sheet else None
    first = str(table.values((column,)).at(0)).lower()
    why = "{} is not the kind of the whole sheet. Leave this column as `monitor` wrote it."
    table.check(
        (column,), None, lambda v: str(v).lower() != first or first not in list(SheetKind), why
    )
    return SheetKind(first)


def row_keys(places: Array, ids: pa.Array) -> pa.Array:
    """Each row's place in the traffic, and its id, in a form that no spreadsheet rewrites."""
    pairs = zip(places.tolist(), ids.to_pylist())
    return arrow.from_strings([f"row{place}:{'' if id_ is None else id_}" for place, id_ in pairs])


def keyed_ids(sheet: Split) -> tuple[pa.Array, Array | None]:
    """The ids of a sheet's rows as text, and their places in the traffic if it has kept them."""
    (part,) = sheet.slices
    if (column := part.table.columns.find(KEY_COLUMN)) is None:
        if not part.table.has("id"):
            raise InputError(f"{part.table.missing('id')}.")
        return sheet.ids().cast(pa.large_string()), None
    keys = arrow.joined_ids(part.table.chunks(column, part.rows)).cast(pa.large_string())
    parts = arrow.compute().extract_regex(keys, _KEY)
    if parts.null_count:
        row = int(part.row_numbers()[arrow.nulls(parts).argmax()])
        part.table.refuse((column,), row, "it has been changed. Restore it, or drop the row.")
    places, ids = parts.flatten()
    return ids, arrow.to_numpy(places.cast(pa.int64()))


def as_sheet(decisions: pa.Table, kind: SheetKind, drawn_from: int, to_fill: str) -> pa.Table:
    """With an empty column `to_fill` after the decisions, and uosr's own columns last."""
    count = len(decisions)
    if to_fill not in decisions.column_names:
        decisions = decisions.append_column(to_fill, pa.nulls(count, pa.large_string()))
    decisions = decisions.append_column(KIND_COLUMN, repeated(kind.value, count).to_arrow())
    decisions = decisions.append_column(SAMPLE_COLUMN, arrow.from_numpy(np.full(count, drawn_from)))
    return decisions.select(sorted(decisions.column_names, key=lambda n: n.startswith("uosr_")))


def labelled_part(run: OpenRun, sheet: Split, rule: BlankLabels | None) -> Split:
    """A sheet is drawn to be labelled, so by default a blank is a row that nobody has come to."""
    table, blank = sheet.slices[0].table, sheet.blank_labels()
    is_random = sheet_kind(table) is not SheetKind.rejected and table.columns.find("uncertainty")
    if rule != "unknown" and is_random and blank.any():
        scores = next(sheet.batches([Stored("uncertainty")], len(sheet)))[Stored("uncertainty")]
        if abs(rank_shift(scores[blank], scores[~blank])) > _CLEAR_SHIFT:
            raise InputError(
                f"{sheet.locate(int(blank.argmax()))}: the rows that have no label differ in "
                "their uncertainty from those that have one, so the labelled rows are no random "
                "sample. Label the rest, or pass `--blank-labels unknown` if a blank means an "
                "unknown class."
            )
    return settle_blank_labels(run, sheet, rule or "skip")
