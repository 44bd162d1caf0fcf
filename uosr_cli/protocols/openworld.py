"""Classes that are learned a few at a time, under a metric and threshold that stay frozen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.engine.graph import Node, given, walk
from uosr_cli.errors import InputError, require_within
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.metrics.open_set import threshold_metrics
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.numerics.arrays import Array, group_sums
from uosr_cli.numerics.parallel import in_turn
from uosr_cli.protocols.experiment import (
    ClassSplitExperiment,
    ProtocolResult,
    ProtocolSettings,
    Rows,
    steps_up_to,
    summary,
)
from uosr_cli.reports.report import Report
from uosr_cli.scorers.blocks.moments import CLASS_MEANS_SLOT
from uosr_cli.scorers.blocks.references import Slots
from uosr_cli.scorers.catalogue import OPEN_WORLD_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.definition import Rule


@dataclass(frozen=True, kw_only=True)
class OpenWorldResult(ProtocolResult):
    known_classes: int
    unknown_classes: int


@dataclass(frozen=True, kw_only=True)
class _OpenWorldSettings(ProtocolSettings):
    initial: int | None = None
    step: int | None = None
    unknown: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("initial", self.initial, 2)
        require_within("step", self.step, 1)
        require_within("unknown", self.unknown, 1)


def _increments(
    train: Rows, order: Array, sizes: list[int]
) -> tuple[list[Slots | None], dict[Node, Any]]:
    """For each size, the slots and state that give a method the first classes' means."""
    classes = int(train.labels.max()) + 1
    counts = np.bincount(train.labels, minlength=classes)
    means = group_sums(train.features, train.labels, classes) / np.maximum(counts, 1)[:, None]
    state = {
        given(("learned", size)): {
            "means": means,
            "counts": counts * np.isin(range(classes), order[:size]),
        }
        for size in sizes
    }

    def filled_by(node: Node) -> Slots:
        return {CLASS_MEANS_SLOT: lambda _: node}

    return [filled_by(node) for node in state], state


def openworld(
    source: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    initial: int | None = None,
    step: int | None = None,
    unknown: int | None = None,
    trials: int = 5,
    train_rows: int | None = None,
    seed: int = 0,
) -> Report[OpenWorldResult]:
    """Start with `initial` classes, add `step` at a time, and never learn the last `unknown`."""
    settings = _OpenWorldSettings.of(locals(), "source")
    experiment = ClassSplitExperiment(source, settings, OPEN_WORLD_METHODS)
    for request in experiment.requests:
        if request.is_own_code:
            experiment.notes.append(
                f"{request.label} is refitted as classes join; its threshold stays."
            )
        elif not any(node.head == CLASS_MEANS_SLOT for node in walk([request.formula.uncertainty])):
            options = " or ".join(OPEN_WORLD_METHODS)
            raise InputError(
                f"{request.label} cannot add a class without refitting. Use {options}."
            )
    total = len(experiment.classes)
    unknown, initial = unknown or max(1, total // 3), initial or max(2, total // 3)
    experiment.require_classes(
        initial + unknown, f"`--initial {initial}` with `--unknown {unknown}`"
    )
    learnable = total - unknown
    step = step or max(1, -(-(learnable - initial) // 3))
    sizes, pools = unique([*range(initial, learnable, step), learnable]), steps_up_to(unknown, 4)
    measured: dict[tuple[str, int, int], list[dict[str, float]]] = {}
    test = experiment.test
    for _ in in_turn(range(trials), "Trials"):
        order = experiment.random.permutation(experiment.classes)
        first = experiment.train.of(order[:initial])
        rejecting = [r for r in experiment.requests if r.formula.rule is not Rule.NEVER]
        limits = experiment.validated_thresholds(first, rejecting)
        increments = _increments(experiment.train, order, sizes)
        own = [request for request in experiment.requests if request.is_own_code]
        growing = [request for request in experiment.requests if not request.is_own_code]
        scores = experiment.score_variants(first, test, growing, *increments)
        for size in sizes if own else ():
            for label, scored in experiment.classify(
                experiment.train.of(order[:size]), test, own
            ).items():
                scores.setdefault(label, []).append(scored)
        for label, each in scores.items():
            for size, scored in zip(sizes, each):
                is_known = np.isin(test.labels, order[:size])
                kinds = row_kinds(~is_known, scored.is_right(test.labels))
                accepted = scored.uncertainty < limits.get(label, np.inf)
                for pool in pools:
                    rows = is_known | np.isin(test.labels, order[learnable : learnable + pool])
                    metrics = threshold_metrics(kinds[rows], accepted[rows])
                    measured.setdefault((label, size, pool), []).append(metrics)
    results = [
        OpenWorldResult(
            source=experiment.run.name,
            method=request.label,
            spec=request.spec_text(),
            known_classes=size,
            unknown_classes=pool,
            **summary(measured[request.label, size, pool]),
        )
        for request in experiment.requests
        for size in sizes
        for pool in pools
    ]
    return experiment.report("openworld", results, initial=initial, step=step, unknown=unknown)
