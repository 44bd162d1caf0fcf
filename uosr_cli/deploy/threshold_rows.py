"""Which rows set a rejector's threshold. None of them may have helped to fit its scorer."""

from collections.abc import Collection

import numpy as np

from uosr_cli.data.overlap import fingerprints
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike, existing, is_path
from uosr_cli.numerics.arrays import Array


def _half(count: int, random: np.random.Generator) -> Array:
    return np.asarray(random.permutation(count) < count // 2)


def _known(rows: Split) -> Split:
    return rows.where(~rows.unknown)


def _prints(rows: Split, others: Split) -> tuple[Array, Array] | None:
    for column in ("features", "log_probs"):
        if not rows.why_unavailable(column) and not others.why_unavailable(column):
            return fingerprints(rows, column), fingerprints(others, column)
    return None


def calibration_source(run: Run, calibration: TableLike | None) -> Split:
    if calibration is None:
        if not run.has("val"):
            raise InputError(
                f"{run.name} has no val split to set the threshold on. Add val.parquet, or pass "
                "--calibration PATH with rows that the model was not trained on."
            )
        return run.all_rows("val")
    if is_path(calibration) and calibration != "-":
        run.paths.append(existing(calibration))
    return run.rows_of(calibration)


def keep_apart(
    run: Run, rows: Split, is_val: bool, fitted_on: Collection[str], seed: int
) -> tuple[Run, Split]:
    """Share out the rows that would both fit the scorer and calibrate it."""
    random = np.random.default_rng(seed)
    if is_val:
        if "val" not in fitted_on:
            return run, rows
        fits = _half(len(rows), random)
        run.notes.append("the method is fitted on val, so a seeded half of val sets the threshold.")
        return run.replacing(val=_known(rows.where(fits))), rows.where(~fits)
    for split in ("train", "val", "reference", "outliers"):
        if not run.has(split) or (split != "train" and split not in fitted_on):
            continue
        if not (prints := _prints(rows, fitting := run.rows(split))):
            continue
        shared = np.intersect1d(*prints)
        if split == "train":
            if np.isin(prints[0], shared).mean() > 0.5:
                raise InputError(
                    "most calibration rows are also in train, where the model errs less than it "
                    "will in use. Pass --calibration with rows that it was not trained on."
                )
        elif len(shared):
            # Drawn over all the calibration rows, so that their mix of kinds stays as it was.
            fits = _half(len(rows), random)
            kept = fitting.where(~np.isin(prints[1], prints[0][~fits]))
            run.notes.append(f"{split} shares rows with the calibration set, so they were halved.")
            run, rows = run.replacing(**{split: kept}), rows.where(~fits)
    return run, rows


def with_unknown_part(
    run: Run, rows: Split, fitted_on: Collection[str], seed: int
) -> tuple[Run, Split]:
    """Add references, to stand for the unknown rows that the calibration set lacks."""
    if not run.has("reference") or not len(references := run.rows("reference")):
        raise InputError(
            "the calibration rows hold no unknown rows, and there is no reference split to take "
            "them from. Add reference.parquet, or pass --unknown-share 0 for known rows only."
        )
    if "reference" not in fitted_on:
        return run, rows + references
    fits = _half(len(references), np.random.default_rng([seed, 1]))
    run.notes.append("the method uses references, so a seeded half of them sets the threshold.")
    return run.replacing(reference=references.where(fits)), rows + references.where(~fits)
