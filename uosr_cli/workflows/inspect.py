"""What was understood of an input, which methods it allows, and what would spoil a benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from uosr_cli.data.containers.opening import TableLike
from uosr_cli.data.overlap import fingerprints, shared_ids
from uosr_cli.data.piece import Piece
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.metrics.judged import count_kinds
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.catalogue import catalogue
from uosr_cli.vocabulary import JUDGED
from uosr_cli.workflows.judging import shifted_labels
from uosr_cli.workflows.report import Report, signature, unique
from uosr_cli.workflows.requests import method_request
from uosr_cli.workflows.scoring import Scoring

_SPLITS = ("train", "val", "test", "ood", "reference", "outliers")


@dataclass(frozen=True)
class SplitInfo:
    split: str
    source: str
    rows: int
    columns: dict[str, str]
    outputs: str | None  # logits, probabilities or log-probabilities
    shapes: dict[str, list[int]]
    counts: dict[str, int | None]


@dataclass(frozen=True)
class Inspection(Report[SplitInfo]):
    classes: list[int | str | None] = field(default_factory=list)
    rule: str = ""
    methods: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _read_through(rows: Split) -> dict[str, Array]:
    """Validate every row, and keep the columns that have one value per row."""
    columns = [name for name in ("prediction", "argmax", "features") if not rows.lacks(name)]
    kept: dict[str, list[Array]] = {name: [] for name in columns if name != "features"}
    for batch in rows.batches(columns, rows.batch_size(columns)):
        for name, parts in kept.items():
            parts.append(batch[name])
    return {name: np.concatenate(parts) for name, parts in kept.items()}


def _describe(split: str, piece: Piece, rows: Split, warnings: list[str]) -> SplitInfo:
    source, found = piece.source, _read_through(rows)
    name = split if split != "ood" or piece.unknown_set == "ood" else f"ood_{piece.unknown_set}"
    counts: dict[str, int | None] = {"inc": None, "inw": None, "ood": int(rows.unknown.sum())}
    if "prediction" in found and not rows.lacks("label"):
        counts |= count_kinds(row_kinds(rows.unknown, found["prediction"] == rows.labels))
        if warning := shifted_labels(rows, found["prediction"]):
            warnings.append(f"{name}: {warning}")
    if "argmax" in found and (differs := found["prediction"] != found["argmax"]).any():
        warnings.append(
            f"{name}: the prediction disagrees with the argmax of the logits on {differs.sum():,} "
            f"of {len(rows):,} rows, first at {rows.locate(int(differs.argmax()))}. "
            "The prediction is used; --column prediction= would ignore it."
        )
    shapes = {"features": list(piece.shape("features"))} if source.has("features") else {}
    if role := piece.outputs.role:
        shapes = {role: list(piece.outputs.shape)} | shapes
    columns = {role: source.columns.describe(role) for role in source.columns.roles}
    columns |= {f"score {name}": column for name, column in source.columns.scores.items()}
    outputs = piece.outputs.kind if piece.outputs.role else None
    return SplitInfo(name, source.name, len(rows), columns, outputs, shapes, counts)


def _leaks(run: Run) -> Iterator[str]:
    splits = {s: run.whole(s) for s in ("train", "val", "reference", "outliers") if run.has(s)}
    judged = splits[JUDGED] = run.rows(JUDGED)
    prints = cache(lambda split, column: fingerprints(splits[split], column))
    pairs = [(JUDGED, split) for split in splits if split != JUDGED] + [("val", "train")]
    for split, other in pairs:
        if not len(splits.get(split, ())) or not len(splits.get(other, ())):
            continue
        rows, others = splits[split], splits[other]
        shared = {"id": shared_ids(rows, others)}
        for column, words in (("features", "features"), ("log_probs", "logits")):
            if not rows.lacks(column) and not others.lacks(column):
                shared[words] = np.isin(prints(split, column), prints(other, column))
                break
        if (either := np.logical_or.reduce(list(shared.values()))).any():
            same = " or ".join(words for words, mask in shared.items() if mask.any())
            yield (
                f"{either.sum():,} {'judged' if rows is judged else split} rows are also in "
                f"{other} (the same {same}), first {rows.locate(int(either.argmax()))}. Shared "
                "rows flatter methods that are fitted on them; remove them from one side."
            )


def inspect(run: Run | TableLike = ".") -> Inspection:
    """Reads every row, so it also finds the bad values that would stop a method."""
    run = as_run(run)
    judged = run.rows(JUDGED)
    widths = [
        (s, c) for s in (JUDGED, "train", "val", "reference") for c in ("log_probs", "features")
    ]
    run.check_widths([need for need in widths if not run.lacks(need)])
    warnings: list[str] = []
    splits = [
        _describe(split, piece, Split([piece], run.classes), warnings)
        for split in _SPLITS
        for piece in run.whole(split).pieces
    ]
    warnings += _leaks(run)
    if not run.lacks((None, "head")) and (note := run.given("head").get("note")):
        warnings.append(note)
    scoring = Scoring(run)
    ready = [
        name
        for name in catalogue()
        if scoring.plan(method_request(name, named=False), needs_prediction=False)
    ]
    return Inspection(
        "inspect",
        signature("inspect", [run.name], **run.settings),
        splits,
        scoring.skipped,
        unique(run.notes),
        classes=list(run.classes.names),
        rule=run.unknown_rule(),
        methods=unique([*judged.pieces[0].source.columns.scores, *ready]),
        warnings=warnings,
    )
