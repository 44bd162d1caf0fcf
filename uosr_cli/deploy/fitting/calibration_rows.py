"""Which rows set a rejector's threshold. They are held out from the fitting of its scorer."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from uosr_cli.data.classes import names_a_class
from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import FEW_REPEATS, shared_rows, shared_with
from uosr_cli.data.sampling import holdout
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.data.truth import settle_blank_labels
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.fitting.soundness import (
    require_placed_unknown_rows,
    require_unknown_references,
    require_unselected_rows,
)
from uosr_cli.deploy.promise import Unknowns
from uosr_cli.errors import InputError
from uosr_cli.lists import counted
from uosr_cli.metrics.bounds import effective_sample_size
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import EVALUATED, LEARNING_SPLITS

LEAST_UNKNOWN_ROWS = 20  # fewer are strays, such as a mistyped label, and no sample
LEAST_CLASSES = 10
# Of the rows that could do either job, this share fits the scorer. A bound gains more from the
# rest.
_FITTING_SHARE = 1 / 3


class CalibrationRows(NamedTuple):
    """The rows that set the threshold. `run` scores them, and fits no scorer on them."""

    run: OpenRun
    rows: Split
    unknowns: Unknowns | None  # None without a share of unknown rows to weigh them by
    reference_rows: Array  # each row's number in the run's `reference`, or -1
    sample: Split | None = None  # those of the rows that are a sample of traffic and set the mix

    def sample_rows(self) -> float | None:
        """The number of independent rows behind a share that a sample set, if it is not all."""
        if self.sample is None or len(self.sample) == len(self.rows):
            return None
        return effective_sample_size(np.bincount(self.sample.units))


class Source(NamedTuple):
    """The rows that were offered for calibration."""

    run: OpenRun
    rows: Split
    is_val: bool = False
    sample: Split | None = None  # labelled traffic, which joins them and sets the mix
    sample_teaches: bool = False  # whether its unknown rows are the last of the references
    more_val: Split | None = None  # known rows that may teach the scorer, and do not calibrate

    def judged(self) -> OpenRun:
        """The run as the methods will see it, to ask what they need."""
        return self.run.judging(self.rows if self.sample is None else self.rows + self.sample)


def rows_if_any(run: OpenRun, split: str) -> Split:
    return run.rows(split) if run.has(split) else Split([], run.classes)


def calibration_source(run: OpenRun, settings: FitSettings) -> Source:
    if settings.calibration is not None or run.has("val"):
        run.note_unused("test", "ood")
    if settings.calibration is not None:
        return Source(*run.with_rows_of(settings.calibration))
    if run.has("val"):
        return Source(run, run.all_rows("val"), is_val=True)
    if settings.threshold is not None:  # it is given, so any rows can show its effect
        return Source(run, run.rows(EVALUATED))
    raise InputError(
        f"{run.name} has no val split to set the threshold on. Add val.parquet, or pass "
        "`--calibration PATH` with rows that the model was not trained on."
    )


def _without_training_rows(run: OpenRun, rows: Split) -> Split:
    if not run.has("train") or not (shared := shared_rows(rows, run.all_rows("train"))).any():
        return rows
    in_train = shared_with(rows, "train")
    if shared.all():
        raise InputError(
            f"all {len(rows):,} calibration rows are {in_train}, where the model errs less than "
            "it will in use. Give `--val` or `--calibration` rows that it was not trained on."
        )
    run.note(
        f"{shared.sum():,} of the {len(rows):,} calibration rows are {in_train}, and are left out."
    )
    return rows.where(~shared)


def _held_out_from_fitting(
    source: Source, splits: Iterable[str], seed: int
) -> tuple[OpenRun, Split]:
    """Give each row that could both fit the scorer and set the threshold only one of the jobs."""
    run, rows, is_val = source[:3]
    shared = {
        split: np.ones(len(rows), bool)
        if is_val and split == "val"
        else shared_rows(rows, run.rows(split))
        for split in splits
    }
    if not (overlapping := [split for split, mask in shared.items() if mask.any()]):
        return run, rows
    in_both = np.logical_or.reduce(list(shared.values()))
    names = " and ".join(overlapping)
    if in_both.mean() <= FEW_REPEATS:
        run.note(
            f"{in_both.sum():,} calibration rows are {shared_with(rows, names)}, which the scorer "
            "learns from, and are left out."
        )
        return run, rows.where(~in_both)
    # One draw over all the rows, so that their mix of kinds stays as it was.
    for_fitting = holdout(rows.units, _FITTING_SHARE, np.random.default_rng(seed))
    kept = rows.where(~for_fitting)
    for split in overlapping:
        if is_val and split == "val":
            remaining = rows.where(for_fitting & ~rows.unknown)
        else:
            remaining = run.rows(split).where(~shared_rows(run.rows(split), kept))
        run = run.replacing(**{split: remaining})
    run.note(
        f"the scorer learns from {names}, so a random {len(kept):,} of the {len(rows):,} "
        "calibration rows are held out from fitting to set the threshold."
    )
    return run, kept


def named_classes(rows: Split) -> Array:
    """A number for each unknown row's class, going by its label; -1 for all other rows."""
    if not len(rows):
        return np.zeros(0, int)
    labels = rows.values("label")
    return np.where(rows.unknown & labels.map(names_a_class), labels.codes, -1)


def count_classes(rows: Split) -> int:
    return len(np.setdiff1d(named_classes(rows), [-1]))


def _too_few_classes(unknown: Split) -> str:
    problem = (
        f"a promise about new unknown classes needs labelled examples of {LEAST_CLASSES} unknown "
        f"classes or more, and the references and calibration rows have {count_classes(unknown)}"
    )
    unnamed = int((named_classes(unknown) < 0).sum())
    return f"{problem} ({unnamed:,} unknown rows have no class label)" if unnamed else problem


def _for_new_classes(run: OpenRun, rows: Split, references: Split) -> tuple[Split, Array]:
    """The rows that stay and the references that join them: unknown rows must name their class."""
    row_classes, reference_classes = np.split(named_classes(rows + references), [len(rows)])
    stays = ~rows.unknown | ((row_classes >= 0) & ~shared_rows(rows, references))
    joins = reference_classes >= 0
    if unnamed := int((rows.unknown & (row_classes < 0)).sum() + (~joins).sum()):
        run.note(f"{unnamed:,} unknown rows have no class label, so they are left out.")
    if joins.all() and len(np.unique(reference_classes)) == 1:
        run.note(
            "all the references are of one class, which therefore cannot be withheld from the "
            "scorer. Its rows are not used to set the threshold."
        )
        return rows.where(stays & (row_classes != reference_classes[0])), ~joins
    return rows.where(stays), joins


def _with_unknown_rows(
    run: OpenRun, rows: Split, settings: FitSettings
) -> tuple[Split, Array, Unknowns]:
    """The calibration rows that stay, the references that join them, and what they stand for."""
    references = rows_if_any(run, "reference")
    unknown = rows.where(rows.unknown)
    if len(unknown) < LEAST_UNKNOWN_ROWS and not len(references):
        raise InputError(
            f"the calibration rows hold {counted(len(unknown), 'unknown row')}, and there is no "
            f"reference split to take them from. Add {LEAST_UNKNOWN_ROWS} or more as "
            "reference.parquet, or pass `--unknown-share 0` for known rows only."
        )
    if settings.unknowns == "new":
        if count_classes(unknown + references) >= LEAST_CLASSES:
            return *_for_new_classes(run, rows, references), "new"
        problem = _too_few_classes(unknown + references)
        if settings.aim.promises_risk:
            raise InputError(
                f"{problem}. Add classes, with their names in the label column; or pass "
                "`--unknowns listed` if no other unknown classes will come."
            )
        run.note(f"{problem}, so the figures are for those rows.")
    if len(unknown) >= LEAST_UNKNOWN_ROWS:
        return rows, np.zeros(len(references), bool), "listed"
    if len(unknown):
        run.note(
            f"the calibration rows hold only {counted(len(unknown), 'unknown row')}, which is too "
            "few, so the references are used instead."
        )
    return rows.where(~rows.unknown), np.ones(len(references), bool), "listed"


def _require_sample_of_unknown_rows(rows: Split) -> None:
    if (count := int(rows.unknown.sum())) < LEAST_UNKNOWN_ROWS:
        few = f"only {counted(count, 'unknown row')}" if count else "no unknown rows"
        raise InputError(
            f"the calibration rows hold {few}, so they cannot show the risk once unknown classes "
            "appear. Pass `--unknown-share` with the share to expect, or 0 for a promise about "
            "known rows only."
        )


def _with_sample(
    source: Source, sample: Split, fitted_on: Collection[str], settings: FitSettings
) -> CalibrationRows:
    """Only val gives up rows to fit the scorer. Every row of the sample sets the threshold."""
    run, known = source.run, source.rows
    if len(known):
        known = _without_training_rows(run, known)
        splits = ["val"] if "val" in fitted_on else []
        run, known = _held_out_from_fitting(source._replace(rows=known), splits, settings.seed)
    if source.more_val is not None and len(source.more_val):
        run = run.replacing(val=rows_if_any(run, "val") + source.more_val)
    rows = known + sample
    references = rows_if_any(run, "reference")
    reference_rows = np.full(len(rows), -1)
    if source.sample_teaches:
        count = int(rows.unknown.sum())
        reference_rows[rows.unknown] = np.arange(len(references) - count, len(references))
    return CalibrationRows(run.judging(rows), rows, "listed", reference_rows, sample)


def calibration_rows(
    source: Source, fitted_on: Collection[str], settings: FitSettings
) -> CalibrationRows:
    """`fitted_on` names the splits that the candidate methods learn from."""
    if source.sample is not None:
        return _with_sample(source, source.sample, fitted_on, settings)
    run = source.run
    require_unselected_rows(source.rows)
    rows = _without_training_rows(run, settle_blank_labels(run, source.rows, settings.blank_labels))
    joins, unknowns = np.zeros(0, bool), None
    if settings.unknown_share:
        rows, joins, unknowns = _with_unknown_rows(run, rows, settings)
    elif settings.unknown_share == 0:
        rows = rows.where(~rows.unknown)
    elif settings.aim.promises_risk and rows.verdicts is None:  # a verdict covers both errors
        _require_sample_of_unknown_rows(rows)
    if rows.unknown.all():
        raise InputError("the calibration rows hold no known rows. Check their labels.")
    splits = [split for split in LEARNING_SPLITS if split in fitted_on]
    if joins.any() and "reference" in splits:
        splits.remove("reference")  # those that join are held out fold by fold, when scored
    run, rows = _held_out_from_fitting(source._replace(rows=rows), splits, settings.seed)
    reference_rows = np.r_[np.full(len(rows), -1), np.flatnonzero(joins)]
    if joins.any():
        require_unknown_references(run.rows("reference"))
        rows += run.rows("reference").where(joins)
    if settings.unknown_share and settings.by not in (None, BY_PREDICTION):
        by = str(settings.by)
        require_placed_unknown_rows(by, stratum_values(by, rows, None, strict=True), rows)
    return CalibrationRows(run.judging(rows), rows, unknowns, reference_rows)
