"""A rejector's decisions on labelled rows: worked out, or read from an output of `apply`."""

import json
import os
from typing import Any

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import OUTSIDE, with_abstentions, with_those_seen
from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.split import Split
from uosr_cli.data.strata import has_strata, stratum_values
from uosr_cli.data.table_slice import ColumnName, Stored, TableSlice
from uosr_cli.data.truth import BlankLabels, settle_blank_labels
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.deploy.sheets import SheetKind, labelled_part, sheet_kind
from uosr_cli.deploy.shortlists import SHORTLIST
from uosr_cli.errors import InputError
from uosr_cli.io import arrow
from uosr_cli.io.archive import is_archive
from uosr_cli.io.opening import TableLike, existing
from uosr_cli.io.targets import REJECTOR_COLUMN
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.saved import read_saved_description
from uosr_cli.vocabulary import EVALUATED, VERDICT

_ROUNDING = 1e-4


def _is_decided(part: TableSlice) -> bool:
    """Whether it is an output of `apply`."""
    table = part.table
    if not all(map(table.columns.find, ("accept", "uncertainty"))) or not table.has("prediction"):
        return False
    return not part.outputs.role and not table.has("features")


def _stored(rows: Split) -> Decided:
    wanted: list[ColumnName] = [Stored("uncertainty")]
    if rows.verdicts is None or rows.values("prediction").present() != [None]:
        wanted.append("prediction")
    batch = next(rows.batches(wanted, len(rows)))
    flags = []
    for part in rows.slices:
        key = part.table.key_of("accept")
        part.table.check(
            key, part.rows, lambda v: v not in (0, 1), "{} is not a decision. Write true or false."
        )
        flags.append(part.values(key).among([1]))
    positions = with_abstentions(batch.get("prediction", OUTSIDE), rows.abstentions)
    return Decided(batch[wanted[0]].astype(np.float64), positions, np.concatenate(flags))


def kind_of(rows: Split) -> SheetKind | None:
    return sheet_kind(rows.slices[0].table)


def _stored_shortlists(rows: Split) -> list[list[Any] | None] | None:
    """A text file holds each list as JSON."""
    lists: list[list[Any] | None] = []
    for part in rows.slices:
        if (column := part.table.columns.find(SHORTLIST)) is None:
            return None
        cells = (
            cell for chunk in part.table.chunks(column, part.rows) for cell in chunk.to_pylist()
        )
        for row, cell in zip(part.row_numbers().tolist(), cells):
            try:
                lists.append(
                    list(json.loads(cell or "[]") if isinstance(cell, str) else cell or ())
                )
            except (ValueError, TypeError):
                part.table.refuse((column,), row, "it is not a list. Restore or drop the column.")
    return lists


def shortlist_outcomes(
    rejector: Rejector, rows: Split, decided: Decided
) -> tuple[Array, Array] | None:
    """For each row, whether its shortlist holds its class, and the shortlist's size."""
    if rejector.shortlist is None or rows.verdicts is not None:
        return None
    holds, sizes = np.zeros(len(rows), bool), np.zeros(len(rows), int)
    if len(rejected := rows.where(~decided.accepted)):
        if not _is_decided(rows.slices[0]):
            lists = rejector.shortlists(rejected).to_pylist()
        elif (lists := _stored_shortlists(rejected)) is None:
            return None
        names = [str(name) for name in rows.classes.answers]
        pairs = zip(rejected.labels.tolist(), lists)
        holds[~decided.accepted] = [
            names[label] in map(str, classes or ()) for label, classes in pairs
        ]
        sizes[~decided.accepted] = [len(classes or ()) for classes in lists]
    return holds, sizes


def _require_own_decisions(rejector: Rejector, rows: Split, decided: Decided) -> None:
    rule, is_own = rejector.rule, True
    for part in rows.slices:
        if column := part.table.columns.find(REJECTOR_COLUMN):
            is_own &= set(part.values((column,)).present()) == {rejector.identity}
    if rule.by is None or has_strata(rule.by, rows):
        groups = None if rule.by is None else stratum_values(rule.by, rows, decided.positions)
        limits = rule.limits(groups)
        # A spreadsheet may have rounded the scores.
        is_clear = ~np.isclose(decided.uncertainty, limits, rtol=_ROUNDING, atol=0)
        is_own &= not (is_clear & ((decided.uncertainty <= limits) != decided.accepted)).any()
    if not is_own:
        raise InputError(
            f"{rows.slices[0].table.name} holds the decisions of another rejector. Audit it with "
            "that one, or audit this one on the model's outputs."
        )


def decided_rows(
    rejector: Rejector, run: OpenRun, blank_labels: BlankLabels | None, allow_other_model: bool
) -> tuple[Split, Decided]:
    """The labelled rows, and the rejector's decisions on them."""
    intake, rows = rejector.scorer.intake, run.rows(EVALUATED)
    if reason := rows.why_unavailable(VERDICT):
        raise InputError(f"{reason}. Without labels, use `uosr monitor`.")
    if not _is_decided(rows.slices[0]):
        rows = settle_blank_labels(run, intake.split_of(rows.slices), blank_labels)
        if mismatch := rejector.other_model(rows, allow_other_model):
            run.caveat(mismatch)
        return rows, rejector.decide_all(rows)
    if intake.classes.origin is None:
        rows = Split(rows.slices, with_those_seen(intake.classes, rows.slices))
    if kind_of(rows) is SheetKind.rejected:
        raise InputError(
            f"{rows.slices[0].table.name} holds only rejected rows, which say nothing of the "
            "answers that were given. Audit a sheet from `uosr monitor --sample`."
        )
    settle = settle_blank_labels if kind_of(rows) is None else labelled_part
    rows = settle(run, rows, blank_labels)
    decided = _stored(rows)
    _require_own_decisions(rejector, rows, decided)
    return rows, decided


def baseline_decisions(
    baseline: RejectorLike | TableLike, rows: Split, method: MethodLike | None
) -> Decided:
    """The baseline's decisions on the same rows, with its predictions as positions of `rows`."""
    is_file = (
        isinstance(baseline, str | os.PathLike)
        and existing(baseline).is_file()
        and is_archive(existing(baseline))
    )
    if isinstance(baseline, Rejector) or is_file:
        is_own = is_file and "own_code" in read_saved_description(baseline)  # type: ignore[arg-type]
        rejector = as_rejector(baseline, method if is_own else None)  # type: ignore[arg-type]
        names = list(rejector.scorer.intake.classes.names)
        if names != list(rows.classes.names)[: len(names)]:
            raise InputError(
                "the baseline has other classes. Give the output of its `apply` as `--baseline`."
            )
        if rejector.other_model(rows, allowed=True):
            raise InputError(
                "the baseline was fitted for another model. Run its `apply` on that model's "
                "outputs, and give the result as `--baseline`."
            )
        return rejector.decide_all(rejector.scorer.intake.split_of(rows.slices))
    baseline_run = open_run(baseline, rows.classes)
    baseline_rows = baseline_run.rows(EVALUATED)
    if not _is_decided(baseline_rows.slices[0]):
        raise InputError(
            f"{baseline_run.name} is neither a rejector nor an output of `apply`. Give one as "
            "`--baseline`."
        )
    wanted_ids, ids = (split.ids().cast(pa.large_string()) for split in (rows, baseline_rows))
    if wanted_ids.equals(ids) or (not rows.has_ids() and len(rows) == len(baseline_rows)):
        return _stored(baseline_rows)
    places = arrow.compute().index_in(wanted_ids, ids)
    if places.null_count or len(ids.unique()) < len(ids):
        problem = (
            f"lacks the id of {rows.locate(int(arrow.nulls(places).argmax()))}"
            if places.null_count
            else "repeats ids"
        )
        raise InputError(
            f"{baseline_run.name} {problem}, so the rows cannot be paired. Apply the baseline to "
            f"the same rows."
        )
    return _stored(baseline_rows).take(arrow.to_numpy(places))
