"""What was understood of an input, which methods it allows, and what would spoil a benchmark."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from uosr_cli.data.classes import with_abstentions
from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.overlap import VECTORS, comparable, read_fingerprints, shared_rows, shared_with
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.table_slice import TableSlice
from uosr_cli.data.truth import about_unknown_rows, at_chance, shifted_labels
from uosr_cli.errors import with_flags
from uosr_cli.io.archive import is_archive
from uosr_cli.io.opening import TableLike
from uosr_cli.io.reader import reading
from uosr_cli.lists import unique
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.report import Report, optional
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import catalogue
from uosr_cli.scorers.fitted.saved import read_saved_description
from uosr_cli.scorers.fitted.scorer import REJECTOR_PREFIXES
from uosr_cli.scorers.running.requests import method_request
from uosr_cli.scorers.running.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED, LEARNING_SPLITS

_SPLITS = ("train", "val", "test", "ood", "reference", "outliers")


@dataclass(frozen=True)
class SplitInfo:
    """How one split of an input is understood: a result of `inspect`.

    Attributes
    ----------
    split : str
        The name of the split, such as "train".
    source : str
        The file that holds it.
    rows : int
        The number of rows.
    columns : dict
        The column that was found for each role, such as "label".
    outputs : str or None
        Whether the model's outputs are logits, probabilities or log-probabilities.
    shapes : dict
        The shape of one row's outputs, and of its features.
    counts : dict
        The numbers of correct ("inc"), misclassified ("inw") and unknown ("ood") rows. The first
        two are None without labels and predictions.
    unused_columns : list of str
        The columns that have no role.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> info = uosr.inspect("sample_data/test.parquet").results[0]
    >>> info.split, info.rows, info.shapes
    ('test', 2077, {'logits': [15], 'features': [32]})
    """

    split: str
    source: str
    rows: int
    columns: dict[str, str]
    outputs: str | None
    shapes: dict[str, list[int]]
    counts: dict[str, int | None]
    unused_columns: list[str]


@dataclass(frozen=True)
class Inspection(Report[SplitInfo]):
    """The `Report` that `inspect` returns. Its results are `SplitInfo` values.

    Attributes
    ----------
    classes : list
        The known classes, in the order of the model's outputs.
    rule : str
        Which rows count as unknown, in words.
    methods : list of str
        The methods that have what they need. The others are in `skipped`.
    warnings : list of str
        Problems that would spoil a benchmark, such as rows that two splits share.
    rejector : dict or None
        If the input is a saved rejector or scorer, its method, threshold and other details.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.inspect("sample_data/test.parquet")
    >>> len(report.classes), "msp" in report.methods, report.warnings
    (15, True, [])
    """

    classes: list[int | str | None] = field(default_factory=list)
    rule: str = ""
    methods: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejector: dict[str, Any] | None = optional()


def _read_through(rows: Split) -> dict[str, Array]:
    """Validate every row, and keep the columns that have one value per row."""
    columns = [
        name for name in ("prediction", "argmax", "features") if not rows.why_unavailable(name)
    ]
    kept: dict[str, list[Array]] = {name: [] for name in columns if name != "features"}
    for batch in rows.batches(columns, rows.batch_size(columns)):
        for name, parts in kept.items():
            parts.append(batch[name])
    return {name: np.concatenate(parts) for name, parts in kept.items()}


def _describe(split: str, part: TableSlice, rows: Split, warnings: list[str]) -> SplitInfo:
    source = part.table
    values = _read_through(rows)
    name = split if split != "ood" or part.unknown_set == "ood" else f"ood_{part.unknown_set}"
    counts: dict[str, int | None] = {"inc": None, "inw": None, "ood": int(rows.unknown.sum())}
    if rows.verdicts is not None:
        counts |= count_kinds(row_kinds(rows.unknown, rows.is_right(None)))
    elif "prediction" in values and not rows.why_unavailable("label"):
        answers = with_abstentions(values["prediction"], rows.abstentions)
        counts |= count_kinds(row_kinds(rows.unknown, rows.is_right(answers)))
        predictions = values["prediction"]
        if warning := at_chance(rows, predictions) or shifted_labels(rows, predictions):
            warnings.append(f"{name}: {with_flags(warning)}")
    if "argmax" in values and (differs := values["prediction"] != values["argmax"]).any():
        warnings.append(
            f"{name}: the prediction disagrees with the argmax of the logits on {differs.sum():,} "
            f"of {len(rows):,} rows, first at {rows.locate(int(differs.argmax()))}. "
            "The prediction is used; --column prediction= would ignore it."
        )
    shapes = {"features": list(part.shape("features"))} if source.has("features") else {}
    if role := part.outputs.role:
        shapes = {role: list(part.outputs.shape)} | shapes
    columns = {role: source.columns.describe(role) for role in source.columns.roles}
    columns |= {f"score {name}": column for name, column in source.columns.scores.items()}
    unused = [] if source.is_score_file else source.columns.unused()
    outputs = part.outputs.kind if part.outputs.role else None
    return SplitInfo(name, source.name, len(rows), columns, outputs, shapes, counts, unused)


def _leaks(run: OpenRun, has_test: bool) -> Iterator[str]:
    """Yield a warning for each pair of splits that should share no rows, but do."""
    splits = {s: run.all_rows(s) for s in ("train", *LEARNING_SPLITS) if run.has(s)}
    if has_test:
        splits[EVALUATED] = run.rows(EVALUATED)
    prints = cache(lambda split, column: read_fingerprints(splits[split], column))
    for split, other in [*((EVALUATED, s) for s in splits if s != EVALUATED), ("val", "train")]:
        if not len(splits.get(split, ())) or not len(splits.get(other, ())):
            continue
        rows, others = splits[split], splits[other]
        columns = sorted(comparable(rows, others), key=VECTORS.index)
        shared = shared_rows(rows, others, ((prints(split, c), prints(other, c)) for c in columns))
        if shared.any():
            yield (
                f"{shared.sum():,} {'evaluated' if split == EVALUATED else split} rows are "
                f"{shared_with(rows, other)}, first {rows.locate(int(shared.argmax()))}. A method "
                "looks better than it is on rows that it was fitted on, so remove them from one "
                "of the two splits."
            )


def _of_rejector(path: str) -> Inspection:
    """Read only the file's description, so that a user's own scorer does not need its code."""
    saved = read_saved_description(path)
    with reading(path, "a uosr rejector"):
        facts = {
            key: saved.get(key)
            for key in ("method", "threshold", "by", "format_version", "uosr_version", "shapes")
        }
        facts |= {
            "guarantee": saved.get("calibration", {}).get("guarantee"),
            "state": [
                n for n in saved["state"] if not n.startswith(("probes.", *REJECTOR_PREFIXES))
            ],
        }
        return Inspection(
            "inspect", signature("inspect", [path]), [], classes=saved["classes"], rejector=facts
        )


def _of_run(run: OpenRun) -> Inspection:
    has_test = run.has("test") or run.has("ood")
    if not has_test:  # as in a run that is made for `fit`
        run = run.judging(run.all_rows(*filter(run.has, ("val", "train"))) or run.rows(EVALUATED))
    judged = run.rows(EVALUATED)
    widths = product((EVALUATED, "train", *LEARNING_SPLITS), ("log_probs", "features"))
    run.require_one_model([need for need in widths if not run.why_unavailable(need)])
    warnings: list[str] = []
    splits = [
        _describe(split, part, Split([part], run.classes), warnings)
        for split in (*_SPLITS, "val_ood", *run.shifted_splits())
        for part in run.all_rows(split).slices
    ]
    warnings += _leaks(run, has_test)
    if not run.why_unavailable((None, "head")) and (note := run.given("head").get("note")):
        warnings.append(note)
    plan = ScoringPlan(run)
    ready = [
        name
        for name in catalogue()
        if plan.plan(method_request(name, named=False), needs_prediction=False)
    ]
    return Inspection(
        "inspect",
        signature("inspect", [run.source]),
        splits,
        plan.skipped,
        unique(run.notes),
        classes=list(run.classes.names),
        rule=(about_unknown_rows(judged) or "no row is unknown.").rstrip("."),
        methods=unique([*judged.slices[0].table.columns.scores, *ready]),
        warnings=warnings,
    )


def inspect(run: Run | TableLike = ".") -> Inspection:
    """Show how an input is understood, which methods can run, and what looks wrong with it.

    It reads every row, so it also finds the invalid values that would stop a method.

    Parameters
    ----------
    run : Run, path or table, default "."
        The model's outputs, or the path of a saved rejector or scorer.

    Returns
    -------
    Inspection
        A description of each split, and any warnings.

    Raises
    ------
    InputError
        If the input cannot be read, or holds an invalid value.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.inspect("sample_data")
    >>> [info.split for info in report.results]
    ['train', 'val', 'test', 'ood_letters', 'reference', 'outliers']
    """
    if isinstance(run, str | os.PathLike) and os.path.isfile(run) and is_archive(Path(run)):
        return _of_rejector(str(run))
    return _of_run(open_run(run))
