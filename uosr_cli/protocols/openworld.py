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
from uosr_cli.scorers.running.scoring import MethodScores


@dataclass(frozen=True, kw_only=True)
class OpenWorldResult(ProtocolResult):
    """Hold the results of `openworld` for one method at one stage of learning.

    It also has `source`, `method`, `spec` and `trials`. Its `metrics` and their `stderr` have the
    keys `f_measure`, `f_micro`, `open_set_accuracy` and `open_world_error`.

    Attributes
    ----------
    known_classes : int
        The number of classes that have been learned so far.
    unknown_classes : int
        The number of classes in the test set that are never learned.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.openworld("sample_data", ["ncm"], initial=5, unknown=4, trials=1)
    >>> last = report.results[-1]
    >>> last.known_classes, last.unknown_classes
    (11, 4)
    """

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
    """For each size, a variant of a method in which only that many classes have a mean."""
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


def _require_incremental(experiment: ClassSplitExperiment) -> None:
    for request in experiment.requests:
        if request.is_own_code:
            experiment.notes.append(
                f"{request.label} is refitted as classes are added, but keeps its first threshold."
            )
        elif not any(node.head == CLASS_MEANS_SLOT for node in walk([request.formula.uncertainty])):
            options = " or ".join(OPEN_WORLD_METHODS)
            raise InputError(
                f"{request.label} cannot add a class without refitting. Use {options}."
            )


def _scores_by_size(
    experiment: ClassSplitExperiment, first: Rows, order: Array, sizes: list[int]
) -> dict[str, list[MethodScores]]:
    """Each method's scores of the test rows, after it has learned each number of classes."""
    train, test = experiment.train, experiment.test
    refitted = [request for request in experiment.requests if request.is_own_code]
    growing = [request for request in experiment.requests if not request.is_own_code]
    scores = experiment.score_variants(first, test, growing, *_increments(train, order, sizes))
    if refitted:
        for size in sizes:
            for label, scored in experiment.classify(
                train.of(order[:size]), test, refitted
            ).items():
                scores.setdefault(label, []).append(scored)
    return scores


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
    """Measure classifiers that learn new classes over time, while other classes stay unknown.

    Each trial fits a method and its threshold on `initial` random classes. It then adds the means
    of `step` classes at a time, without fitting again. The results are means over the trials.

    Parameters
    ----------
    source : Run or TableLike, default "."
        One table with `features` [N, D] and `label` [N], or a run with `train` and `test` splits.
        Rows that are marked as unknown are left out.
    methods : sequence of MethodLike, default ()
        The classifiers, by default nno and ncm. A classifier of your own is fitted again at each
        step, and keeps its first threshold.
    initial : int, optional
        The number of classes to start with. By default, it is a third of them.
    step : int, optional
        The number of classes to add at a time. By default, they are added in about three steps.
    unknown : int, optional
        The number of classes that are never learned. By default, it is a third of them.
    trials : int, default 5
        How many times to draw the order of the classes.
    train_rows : int, optional
        With one table, train on this many rows from its start, and test on the rest. By default,
        a random 20% of each class is the test set.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of OpenWorldResult
        One result for each method, number of known classes and number of unknown classes.

    Raises
    ------
    InputError
        If the input lacks features or labels or has too few classes, or a method is not suitable.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.openworld("sample_data", ["nno"], initial=5, step=3, unknown=4, trials=1)
    >>> for result in report.results:
    ...     if result.unknown_classes == 4:
    ...         print(result.known_classes, round(result.metrics["open_set_accuracy"], 1))
    5 0.7
    8 0.6
    11 0.6
    """
    settings = _OpenWorldSettings.of(locals(), "source")
    experiment = ClassSplitExperiment(source, settings, OPEN_WORLD_METHODS)
    _require_incremental(experiment)
    total = len(experiment.classes)
    unknown = unknown or max(1, total // 3)
    initial = initial or max(2, total // 3)
    experiment.require_classes(
        initial + unknown, f"`--initial {initial}` with `--unknown {unknown}`"
    )
    learnable = total - unknown
    step = step or max(1, -(-(learnable - initial) // 3))
    sizes = unique([*range(initial, learnable, step), learnable])
    pools = steps_up_to(unknown, 4)
    measured: dict[tuple[str, int, int], list[dict[str, float]]] = {}
    test = experiment.test
    for _ in in_turn(range(trials), "Trials"):
        order = experiment.random.permutation(experiment.classes)
        first = experiment.train.of(order[:initial])
        rejecting = [r for r in experiment.requests if r.formula.rule is not Rule.NEVER]
        limits = experiment.validated_thresholds(first, rejecting)
        for label, by_size in _scores_by_size(experiment, first, order, sizes).items():
            for size, scored in zip(sizes, by_size):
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
