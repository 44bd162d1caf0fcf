"""Detect novel subtypes of the negative class, add them to training, and measure the gain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from uosr_cli.data.options import parse_labels
from uosr_cli.data.run import Run
from uosr_cli.errors import InputError, require_within
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import listing
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INC, OOD
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.parallel import in_turn
from uosr_cli.protocols.experiment import (
    ClassSplitExperiment,
    ProtocolResult,
    ProtocolSettings,
    Rows,
    held_out,
    summary,
)
from uosr_cli.reports.report import Report
from uosr_cli.reports.settings import always_signed
from uosr_cli.scorers.catalogue import ADAPT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.definition import Rule
from uosr_cli.scorers.running.requests import Request


@dataclass(frozen=True, kw_only=True)
class AdaptResult(ProtocolResult):
    """Hold the results of `adapt` for one method.

    It also has `source`, `method`, `spec` and `trials`. Its `metrics` and their `stderr` hold the
    equal error rates `eer_before` and `eer_after`, and the same pair for each group of spoofs, as
    in `eer_known_before` and `eer_novel_after`. `eer_detector` is that of finding the novel rows.
    `added` counts the rows that joined the training set, and `added_live` those that were live.

    Attributes
    ----------
    live : list of str
        The names of the genuine classes.
    known_subtypes : int
        The number of kinds of spoof that were seen in training.
    novel_subtypes : int
        The number of kinds of spoof that occur only in the test set.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> result = uosr.adapt("sample_data", ["nno"], live="A", trials=1).results[0]
    >>> result.live, result.known_subtypes, result.novel_subtypes
    (['A'], 2, 12)
    """

    live: list[str]
    known_subtypes: int
    novel_subtypes: int


@dataclass(frozen=True, kw_only=True)
class _AdaptSettings(ProtocolSettings):
    live: tuple[int | str, ...] = always_signed(("live",))
    known: int = always_signed(2)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("known", self.known, 1)


def _eer(uncertainty: Array, genuine: Array, impostor: Array) -> float | None:
    rows = genuine | impostor
    kinds = np.where(impostor, OOD, INC)
    return Outcomes(uncertainty, kinds).take(rows).metrics().get("eer") if rows.any() else None


def _choices(
    experiment: ClassSplitExperiment, subtypes: Array, known: int, trials: int
) -> list[tuple[int, ...]]:
    """Every choice of known subtypes, or `trials` random ones if there are more than that."""
    if math.comb(len(subtypes), known) <= trials:
        return list(combinations(subtypes.tolist(), known))
    drawn: dict[tuple[int, ...], None] = {}
    while len(drawn) < trials:
        choice = experiment.random.choice(subtypes, known, replace=False)
        drawn[tuple(sorted(choice.tolist()))] = None
    return list(drawn)


def _halves(
    experiment: ClassSplitExperiment,
    request: Request,
    live: list[int],
    known: tuple[int, ...],
    first_half: Array,
) -> Iterator[dict[str, float | None]]:
    """Adapt on one half and judge on the other, each way round."""
    train = experiment.train.of([*live, *known])
    test = experiment.test.of(experiment.classes)
    # `merged` has one live class and each known subtype. `binary` has only live and spoof.
    merged = train._replace(labels=np.where(np.isin(train.labels, live), live[0], train.labels))
    binary = train._replace(labels=np.where(merged.labels == live[0], live[0], known[0]))

    def spoofness(rows: Rows, judged: Rows) -> Array:
        """Rank the judged rows from surely live, through the doubtful ones, to surely spoof."""
        scored = experiment.classify(rows, judged, [request])[request.label]
        order = np.unique(scored.uncertainty, return_inverse=True)[1]
        return np.where(scored.prediction == live[0], order, 2 * len(order) - order)

    novelty = experiment.classify(merged, test, [request])[request.label]
    threshold = experiment.validated_thresholds(merged, [request])[request.label]
    flagged = novelty.uncertainty >= threshold
    before = spoofness(binary, test)
    is_live, is_known = np.isin(test.labels, live), np.isin(test.labels, known)
    groups = {"": ~is_live, "_known": is_known, "_novel": ~is_live & ~is_known}
    for half in (first_half, ~first_half):
        added, judged = flagged & half, ~half
        after = before[judged]
        if added.any():
            features = np.concatenate([binary.features, test.features[added]])
            labels = np.r_[binary.labels, np.full(added.sum(), known[0])]
            units = np.r_[binary.units, test.units[added]]
            after = spoofness(Rows(features, labels, units), test.take(judged))
        metrics = {
            f"eer{group}_{moment}": _eer(scores, is_live[judged], spoofs[judged])
            for group, spoofs in groups.items()
            for moment, scores in (("before", before[judged]), ("after", after))
        }
        is_novel = groups["_novel"][judged]
        metrics["eer_detector"] = _eer(novelty.uncertainty[judged], ~is_novel, is_novel)
        yield metrics | {"added": float(added.sum()), "added_live": float((added & is_live).sum())}


def adapt(
    source: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    live: int | str | Sequence[int | str] = "live",
    known: int = 2,
    trials: int = 10,
    train_rows: int | None = None,
    bank: float | None = None,
    seed: int = 0,
) -> Report[AdaptResult]:
    """Measure whether a spoof detector improves by retraining on new spoofs that it finds itself.

    Every class that is not `live` is a kind of spoof, and each trial trains on `known` of those
    kinds. The rows that the method rejects in one half of the test set join the training set as
    spoofs. The equal error rate before and after is measured on the other half, and then the halves
    swap.

    Parameters
    ----------
    source : Run or TableLike, default "."
        One table with `features` [N, D] and `label` [N], or a run with `train` and `test` splits.
        Rows that are marked as unknown are left out.
    methods : sequence of MethodLike, default ()
        The open-set classifiers to try. The default is w-svm.
    live : int, str or a sequence of them, default "live"
        The label of the genuine class, or of several such classes.
    known : int, default 2
        The number of kinds of spoof that are seen in training.
    trials : int, default 10
        How many choices of known kinds to try. If there are fewer choices, each is tried once.
    train_rows : int, optional
        With one table, train on this many rows from its start, and test on the rest. By default,
        a random 20% of each class is the test set.
    bank : float, optional
        Shrink the training rows that neighbour methods search to this share (up to 1) or number.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of AdaptResult
        One result for each method.

    Raises
    ------
    InputError
        If the input lacks features or labels or has too few classes, or a method is not suitable.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.adapt("sample_data", ["nno"], live="A", trials=1)
    >>> metrics = report.results[0].metrics
    >>> round(metrics["eer_before"], 2), round(metrics["eer_after"], 2)
    (0.07, 0.1)
    """
    settings = _AdaptSettings.of(locals(), "source")
    experiment = ClassSplitExperiment(source, settings, ADAPT_METHODS)
    names = {str(experiment.run.classes.names[label]): int(label) for label in experiment.classes}
    folded = {name.casefold(): label for name, label in names.items()} | names
    live = [str(label) for label in parse_labels(settings.live)]
    if absent := [name for name in live if name not in folded and name.casefold() not in folded]:
        raise InputError(
            f"{experiment.run.name} has no class '{absent[0]}' (it has {listing(list(names))}). "
            "Name the genuine class with `--live LABEL`."
        )
    genuine = sorted({folded[name if name in folded else name.casefold()] for name in live})
    experiment.require_classes(
        len(genuine) + known + 1, f"`--known {known}`, with the live class and one novel class,"
    )
    subtypes = np.setdiff1d(experiment.classes, genuine)
    choices = _choices(experiment, subtypes, known, trials)
    first_half = held_out(experiment.test.of(experiment.classes), 0.5, experiment.random)
    if not first_half.any():
        raise InputError(
            f"{experiment.run.name} has too few test rows to divide into two halves. Add rows."
        )
    results = []
    for request in experiment.requests:
        if request.formula.rule is Rule.NEVER:
            raise InputError(
                f"{request.label} never rejects, so it cannot find novel rows. Choose another "
                "method."
            )
        named = request._replace(named=True)
        # The two halves of a trial share its training rows, so together they are one sample.
        measured = [
            summary(list(_halves(experiment, named, genuine, choice, first_half)))["metrics"]
            for choice in in_turn(choices, "Trials")
        ]
        results.append(
            AdaptResult(
                source=experiment.run.name,
                method=request.label,
                spec=request.spec_text(),
                live=list(live),
                known_subtypes=known,
                novel_subtypes=len(subtypes) - known,
                **summary(measured),
            )
        )
    return experiment.report("adapt", results)
