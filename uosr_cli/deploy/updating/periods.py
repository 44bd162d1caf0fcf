"""One period of traffic: the labels of a sheet, joined to the model's outputs for those rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import letters_of
from uosr_cli.data.excerpt import excerpt
from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.split import Split
from uosr_cli.data.truth import BlankLabels, class_column, label_values
from uosr_cli.deploy.applying.incoming import Incoming, unpadded_rows
from uosr_cli.deploy.fitting.soundness import is_selected
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.sheets import keyed_ids, labelled_part
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.values import Value, Values
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED, VERDICT

_MOSTLY = 0.9  # a spreadsheet may have rewritten a few of the predictions


class Period(NamedTuple):
    rows: Split
    is_random: bool  # or else its rows were chosen by their score


def _truth(sheet: Split, spellings: dict[str, Value]) -> dict[str, pa.Array]:
    """The sheet's answers by role. Each new class gets the first spelling that it was given."""
    flags = {"is_ood": arrow.from_numpy(sheet.unknown)}
    if sheet.verdicts is not None:
        return flags | {VERDICT: arrow.from_numpy(sheet.verdicts == 1)}
    codes, distinct = label_values(sheet)
    known = set(sheet.classes.names)
    names = [n if n in known else spellings.setdefault(letters_of(str(n)), n) for n in distinct]
    return flags | {"label": Values(codes, names).to_arrow(as_text=True)}


class _Join:
    """Finds a sheet's rows among the traffic, one shard after another."""

    def __init__(self, sheet: Split) -> None:
        self._sheet = sheet
        self.ids, self._places = keyed_ids(sheet)
        self._rows_by_id: dict[str, list[int]] = {}
        for row, id_ in enumerate(self.ids.to_pylist()):
            self._rows_by_id.setdefault(id_, []).append(row)
        # For each row of the sheet, the place of every row of the traffic that has its id.
        self._candidates: list[list[int]] = [[] for _ in range(len(sheet))]
        self._shards: list[tuple[Incoming, int]] = []
        self._seen = 0

    def look_in(self, incoming: Incoming) -> None:
        ids = incoming.ids().cast(pa.large_string()).fill_null("")
        matches = np.flatnonzero(arrow.to_numpy(arrow.compute().is_in(ids, self.ids)))
        for row, id_ in zip(matches.tolist(), ids.take(arrow.from_numpy(matches)).to_pylist()):
            for of_sheet in self._rows_by_id[id_]:
                self._candidates[of_sheet].append(self._seen + row)
        if len(matches):
            self._shards.append((incoming, self._seen))
        self._seen += len(ids)

    def _place(self, row: int, traffic: str) -> int:
        candidates = self._candidates[row]
        if len(candidates) == 1:
            return candidates[0]
        if self._places is not None and self._places[row] in candidates:
            return int(self._places[row])
        problem = f"is on {len(candidates):,} rows of" if candidates else "is not in"
        raise InputError(
            f"{self._sheet.locate(row)}: the id '{self.ids[row]}' {problem} {traffic}. Give the "
            "traffic that the sheet was drawn from as `--traffic`."
        )

    def matches(self, traffic: str) -> Iterator[tuple[Split, Array]]:
        """Rows of the traffic, in its order, and the row of the sheet for each."""
        places = np.array([self._place(row, traffic) for row in range(len(self._sheet))])
        distinct, rows = np.unique(places, return_index=True)
        if len(rows) < len(places):
            twice = np.setdiff1d(np.arange(len(places)), rows)[0]
            raise InputError(f"{self._sheet.locate(twice)}: this row is listed twice. Keep one.")
        for incoming, start in self._shards:
            span = slice(*distinct.searchsorted([start, start + len(incoming.rows)]))
            yield (
                incoming.rows.where(np.isin(np.arange(len(incoming.rows)), distinct[span] - start)),
                rows[span],
            )


def _require_same_rows(
    rejector: Rejector, sheet: Split, order: Array, rows: Split, traffic: str
) -> None:
    """Check the join by the predictions, since ids that are row numbers match in any file."""
    if not sheet.slices[0].table.has("prediction") or not rejector.scorer.predicts:
        return
    now = values.decode(class_column(rows, rejector.decide_all(rows).positions))
    both = values.joined([now, sheet.values("prediction").take(order)]).codes.reshape(2, -1)
    if (same := both[0] == both[1]).mean() < _MOSTLY:
        raise InputError(
            f"{sheet.locate(int(order[same.argmin()]))}: the prediction is not that of the row "
            f"with this id in {traffic}, as on {(~same).sum():,} of the {len(same):,} rows. Give "
            "the traffic that the sheet was drawn from as `--traffic`."
        )


def labelled_periods(
    rejector: Rejector,
    run: OpenRun,
    pairs: Sequence[tuple[TableLike, TableLike]],
    blank_labels: BlankLabels | None,
) -> Iterator[Period]:
    """`pairs` holds each period's sheet and traffic. Notes go to `run`."""
    intake, spellings = rejector.scorer.intake, dict[str, Value]()
    more = [*filter(None, [rejector.rule.by]), *intake.options(ReadOptions()).scores]
    for labels, traffic in pairs:
        sheet = intake.open_run(labels).rows(EVALUATED)
        if reason := sheet.why_unavailable(VERDICT):
            raise InputError(f"{reason}.")
        sheet = labelled_part(run, sheet, blank_labels)
        sheet.require_labels()
        name = str(traffic) if is_path(traffic) else "the traffic"
        join = _Join(sheet)
        for incoming in unpadded_rows(intake, traffic, run.options):
            if mismatch := rejector.other_model(incoming.rows, run.options.allow_other_model):
                run.caveat(mismatch)
            join.look_in(incoming)
        truth = _truth(sheet, spellings)
        parts, order = [], []
        for rows, of_sheet in join.matches(name):
            for part, chosen in zip(rows.slices, rows.by_slice(of_sheet)):
                roles = {
                    role: column.take(arrow.from_numpy(chosen)) for role, column in truth.items()
                }
                roles["id"] = join.ids.take(arrow.from_numpy(chosen))
                parts.append(excerpt(part, more, roles))
            order.append(of_sheet)
        rows = Split(parts, run.classes)
        _require_same_rows(rejector, sheet, np.concatenate(order), rows, name)
        yield Period(rows, not is_selected(sheet.slices[0].table))
