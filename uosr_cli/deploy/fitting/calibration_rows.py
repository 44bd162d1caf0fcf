"""Which rows set a rejector's threshold. No row is scored by a scorer that learned from it."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from uosr_cli.data.classes import names_a_class
from uosr_cli.data.overlap import FEW_REPEATS, shared_rows
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike, input_path, is_path
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED, LEARNING_SPLITS

Unknowns: TypeAlias = Literal["new", "listed"]
LEAST_UNKNOWN_ROWS = 20  # fewer are strays, such as a blank label, and no sample
LEAST_CLASSES = 10
_TEACHING_SHARE = 1 / 3  # of rows that could do either job: a bound gains more from them than a fit


class ThresholdRows(NamedTuple):
    """`run` has them as its evaluated rows, and has lost them from the splits that teach."""

    run: Run
    rows: Split
    unknowns: Unknowns | None  # None without a share of unknown rows to weigh them by
    reference_rows: Array  # each row's number in the run's `reference`, or -1


def threshold_source(run: Run, calibration: TableLike | None) -> Split:
    if calibration is None:
        if not run.has("val"):
            raise InputError(
                f"{run.name} has no val split to set the threshold on. Add val.parquet, or pass "
                "--calibration PATH with rows that the model was not trained on."
            )
        return run.all_rows("val")
    if is_path(calibration):
        run.paths.append(input_path(calibration))
    return run.rows_of(calibration)


def _unseen_by_model(run: Run, rows: Split) -> Split:
    if not run.has("train") or not (shared := shared_rows(rows, run.all_rows("train"))).any():
        return rows
    if shared.all():
        raise InputError(
            f"all {len(rows):,} calibration rows are also in train, where the model errs less "
            "than it will in use. Give --val or --calibration rows that it was not trained on."
        )
    run.notes.append(
        f"{shared.sum():,} of the {len(rows):,} calibration rows are also in train: dropped."
    )
    return rows.where(~shared)


def _teaching(rows: Split, seed: int) -> Array:
    """A seeded share of the rows, in whole groups."""
    units = (
        np.arange(len(rows))
        if rows.groups is None
        else np.unique(rows.groups, return_inverse=True)[1]
    )
    count = int(units.max()) + 1
    return np.asarray(
        np.random.default_rng(seed).permutation(count)[units] < round(count * _TEACHING_SHARE)
    )


def _kept_apart(
    run: Run, rows: Split, is_val: bool, splits: Iterable[str], seed: int
) -> tuple[Run, Split]:
    """Share out the rows that would both teach the scorer and set the threshold."""
    shared = {
        split: np.ones(len(rows), bool)
        if is_val and split == "val"
        else shared_rows(rows, run.rows(split))
        for split in splits
    }
    if not (names := [split for split, mask in shared.items() if mask.any()]):
        return run, rows
    both, where = np.logical_or.reduce(list(shared.values())), " and ".join(names)
    if both.mean() <= FEW_REPEATS:
        run.notes.append(
            f"{both.sum():,} calibration rows are also in {where}, which the scorer learns from, "
            "and were dropped."
        )
        return run, rows.where(~both)
    # One draw over all the rows, so that their mix of kinds stays as it was.
    teaches = _teaching(rows, seed)
    kept = rows.where(~teaches)
    for split in names:
        own = rows.where(teaches & ~rows.unknown) if is_val and split == "val" else run.rows(split)
        run = run.replacing(
            **{split: own if is_val and split == "val" else own.where(~shared_rows(own, kept))}
        )
    run.notes.append(
        f"the scorer learns from {where}, so a seeded {len(kept):,} of the {len(rows):,} "
        "calibration rows are kept from it to set the threshold."
    )
    return run, kept


def named_classes(rows: Split) -> Array:
    """A number for each unknown row's class, going by its label; -1 for all other rows."""
    labels = rows.values("label")
    return np.where(rows.unknown & labels.map(names_a_class), labels.codes, -1)


def count_classes(rows: Split) -> int:
    return len(np.setdiff1d(named_classes(rows), [-1])) if len(rows) else 0


def _too_few_classes(pool: Split) -> str:
    unnamed = int((named_classes(pool) < 0).sum())
    return (
        f"a promise about new unknown classes needs labelled examples of {LEAST_CLASSES} unknown "
        f"classes or more, and the references and calibration rows have {count_classes(pool)}"
        + f" ({unnamed:,} unknown rows have no class label)"
        * bool(unnamed)
    )


def _with_unknown_rows(
    run: Run, rows: Split, unknowns: Unknowns, strict: bool
) -> tuple[Split, Array, Unknowns]:
    """The calibration rows that stay, the references that join them, and what they stand for."""
    references = run.rows("reference") if run.has("reference") else Split([], run.classes)
    own = rows.where(rows.unknown)
    if len(own) < LEAST_UNKNOWN_ROWS and not len(references):
        raise InputError(
            f"the calibration rows hold {len(own) or 'no'} unknown row{'s' * (len(own) != 1)}, and "
            f"there is no reference split to take them from. Add {LEAST_UNKNOWN_ROWS} or more as "
            "reference.parquet, or pass --unknown-share 0 for known rows only."
        )
    if unknowns == "new":
        if count_classes(own + references) >= LEAST_CLASSES:
            joins = named_classes(references) >= 0 if len(references) else np.zeros(0, bool)
            stays = ~rows.unknown | ((named_classes(rows) >= 0) & ~shared_rows(rows, references))
            if unnamed := int((named_classes(own + references) < 0).sum()):
                run.notes.append(
                    f"{unnamed:,} unknown rows have no class label, and set no threshold."
                )
            return rows.where(stays), joins, "new"
        if strict:
            raise InputError(
                f"{_too_few_classes(own + references)}. Add classes, with their names in the label "
                "column; or pass --unknowns listed if no other unknown classes will come."
            )
        run.notes.append(
            f"{_too_few_classes(own + references)}, so the figures are for those rows."
        )
    if len(own) >= LEAST_UNKNOWN_ROWS:
        return rows, np.zeros(len(references), bool), "listed"
    if len(own):
        run.notes.append(
            f"the {len(own)} unknown calibration rows are no sample; the references stand in."
        )
    return rows.where(~rows.unknown), np.ones(len(references), bool), "listed"


def threshold_rows(
    run: Run,
    rows: Split,
    *,
    is_val: bool,
    learns_from: Collection[str],
    unknown_share: float | None,
    unknowns: Unknowns,
    promises_risk: bool,
    seed: int,
) -> ThresholdRows:
    rows = _unseen_by_model(run, rows)
    if (
        promises_risk
        and unknown_share is None
        and (found := int(rows.unknown.sum())) < LEAST_UNKNOWN_ROWS
    ):
        few = f"only {found}, which is no sample" if found else "none"
        raise InputError(
            f"of unknown rows, the calibration rows hold {few}, so their risk says nothing of the "
            "risk once some appear. Pass --unknown-share with the share to expect; 0 asks about "
            "known rows only."
        )
    joins, kind = np.zeros(0, bool), None
    if unknown_share:
        rows, joins, kind = _with_unknown_rows(run, rows, unknowns, promises_risk)
    elif unknown_share == 0:
        rows = rows.where(~rows.unknown)
    if rows.unknown.all():
        raise InputError("the calibration rows hold no known rows. Check their labels.")
    # References that join are held out fold by fold, when they are scored.
    splits = [
        s for s in LEARNING_SPLITS if s in learns_from and not (s == "reference" and joins.any())
    ]
    run, rows = _kept_apart(run, rows, is_val, splits, seed)
    numbers = np.r_[np.full(len(rows), -1), np.flatnonzero(joins)]
    rows = rows + run.rows("reference").where(joins) if joins.any() else rows
    return ThresholdRows(run.replacing(**{EVALUATED: rows}), rows, kind, numbers)
