"""Accuracy as more and more unknown classes join the test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.errors import InputError, require_within
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.open_set import openness_of, threshold_metrics
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.significance import against_best
from uosr_cli.numerics.parallel import in_turn
from uosr_cli.protocols.experiment import (
    ClassSplitExperiment,
    ProtocolResult,
    ProtocolSettings,
    steps_up_to,
    summary,
)
from uosr_cli.reports.report import Report
from uosr_cli.reports.settings import always_signed
from uosr_cli.scorers.catalogue import OPENNESS_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.definition import Rule

ThresholdRule = Literal["validated", "oracle"] | float
# The metrics of each trial, by method and number of unknown classes.
_Measured = dict[tuple[str, int], list[dict[str, float | None]]]
_ORACLE_NOTE = (
    "the threshold of half the openness is an oracle: it uses the number of unknown classes, "
    "which a deployed system does not know."
)


@dataclass(frozen=True, kw_only=True)
class OpennessResult(ProtocolResult):
    """Hold the results of `openness` for one method and one number of unknown classes.

    It also has `source`, `method`, `spec` and `trials`. Its `metrics` and their `stderr` have the
    keys `f_measure`, `f_micro`, `open_set_accuracy`, `open_world_error` and `auroc`.

    Attributes
    ----------
    known_classes : int
        The number of classes that the method was trained on.
    unknown_classes : int
        The number of other classes in the test set.
    openness : float
        1 - sqrt(2 known / (2 known + unknown)), which is 0 with no unknown classes.
    threshold_rule : {"validated", "oracle", "zero", "fixed", "never rejects"}
        How the threshold was set. "zero" is the method's own threshold of 0, and "fixed" is a
        number that you gave.
    p_value : float or None
        The p-value of this method's F-measure against the best method's at this step, from a
        paired t-test over the trials with Holm's correction. None for the best method, or
        with only one trial.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.openness("sample_data", ["nno"], known=4, unknown=[4], trials=1)
    >>> result = report.results[0]
    >>> round(result.openness, 2), result.threshold_rule
    (0.18, 'validated')
    """

    known_classes: int
    unknown_classes: int
    openness: float
    threshold_rule: str
    p_value: float | None


@dataclass(frozen=True, kw_only=True)
class _OpennessSettings(ProtocolSettings):
    known: int | None = None
    unknown: tuple[int, ...] = ()
    threshold: ThresholdRule = always_signed("validated")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("known", self.known, 2)
        require_within("unknown", min(self.unknown, default=0), 0)
        rule = self.threshold
        if rule not in ("validated", "oracle") and (isinstance(rule, str) or math.isnan(rule)):
            raise InputError(f"`--threshold` must be validated, oracle or a number, not '{rule}'.")


def rule_name(rule: Rule | None, threshold: ThresholdRule) -> str:
    """How a method's threshold is set. Not every method can follow the rule that was asked for."""
    if rule is Rule.NEVER:
        return "never rejects"
    if not isinstance(threshold, str):
        return "fixed"
    if threshold == "oracle" and rule is not None:
        return "oracle" if rule is Rule.PROBABILITY else "zero"
    return "validated"


def _p_values(measured: _Measured, labels: Sequence[str], count: int) -> dict[str, float | None]:
    """Test each method's F-measure against the best one's, with `count` unknown classes."""
    f_measures = [[trial["f_measure"] or 0 for trial in measured[label, count]] for label in labels]
    return dict(zip(labels, against_best(np.array(f_measures))))


def openness(
    source: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    known: int | None = None,
    unknown: Sequence[int] = (),
    trials: int = 5,
    threshold: ThresholdRule = "validated",
    train_rows: int | None = None,
    bank: float | None = None,
    seed: int = 0,
) -> Report[OpennessResult]:
    """Measure how classifiers degrade as more unknown classes join the test set.

    Each trial draws `known` classes to train on, and a random order in which the other classes
    join the test set. The results are means over the trials.

    Parameters
    ----------
    source : Run or TableLike, default "."
        One table with `features` [N, D] and `label` [N], or a run with `train` and `test` splits.
        Rows that are marked as unknown are left out.
    methods : sequence of MethodLike, default ()
        The classifiers to train. By default, they are pi-svm, w-svm, nn-cap and nno.
    known : int, optional
        The number of classes to train on. By default, it is the papers' share of 15 in 26.
    unknown : sequence of int, default ()
        The numbers of unknown classes at which to measure. By default, there are up to 12, evenly
        spaced from 0 to all the remaining classes.
    trials : int, default 5
        How many times to draw the classes.
    threshold : {"validated", "oracle"} or float, default "validated"
        "validated" chooses each threshold from the known classes alone. "oracle" is the papers'
        rule, which uses the number of unknown classes. A number accepts the rows whose uncertainty
        is below it.
    train_rows : int, optional
        With one table, train on this many rows from its start, and test on the rest. By default,
        a random 20% of each class is the test set.
    bank : float, optional
        Shrink the training rows that neighbour methods search to this share (up to 1) or number.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of OpennessResult
        One result for each method and number of unknown classes.

    Raises
    ------
    InputError
        If the input lacks features or labels or has too few classes, or a method is not suitable.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.openness("sample_data", ["nno"], known=4, unknown=[0, 8], trials=2)
    >>> [(r.unknown_classes, round(r.metrics["f_measure"], 1)) for r in report.results]
    [(0, 0.9), (8, 0.7)]
    """
    settings = _OpennessSettings.of(locals(), "source")
    experiment = ClassSplitExperiment(source, settings, OPENNESS_METHODS)
    known = known or max(2, round(len(experiment.classes) * 15 / 26))
    experiment.require_classes(
        known + max(settings.unknown, default=1), f"`--known {known}`, with the unknown ones,"
    )
    steps = sorted(set(settings.unknown)) or steps_up_to(len(experiment.classes) - known, 11)
    rules = {r.label: rule_name(r.formula.rule, threshold) for r in experiment.requests}
    measured: _Measured = {}
    for _ in in_turn(range(trials), "Trials"):
        order = experiment.random.permutation(experiment.classes)
        train = experiment.train.of(order[:known])
        test = experiment.test.of(order[: known + steps[-1]])
        scores = experiment.classify(train, test, experiment.requests)
        tuned = [request for request in experiment.requests if rules[request.label] == "validated"]
        validated = experiment.validated_thresholds(train, tuned)
        for label, scored in scores.items():
            kinds = row_kinds(~np.isin(test.labels, order[:known]), scored.is_right(test.labels))
            for count in steps:
                limit = {
                    "validated": validated.get(label),
                    "oracle": 1 - openness_of(known, count) / 2,
                    "zero": 0,
                    "fixed": threshold,
                    "never rejects": np.inf,
                }[rules[label]]
                in_step = np.isin(test.labels, order[: known + count])
                rows = Outcomes(scored.uncertainty, kinds).take(in_step)
                if isinstance(limit, int | float):
                    metrics = threshold_metrics(rows.kinds, rows.uncertainty < limit)
                    auroc = rows.metrics().get("auroc_osr")
                    measured.setdefault((label, count), []).append({**metrics, "auroc": auroc})
    if "oracle" in rules.values():
        experiment.notes.append(_ORACLE_NOTE)
    labels = [request.label for request in experiment.requests]
    p_values = {count: _p_values(measured, labels, count) for count in steps}
    results = [
        OpennessResult(
            source=experiment.run.name,
            method=request.label,
            spec=request.spec_text(),
            known_classes=known,
            unknown_classes=count,
            openness=openness_of(known, count),
            threshold_rule=rules[request.label],
            p_value=p_values[count][request.label],
            **summary(measured[request.label, count]),
        )
        for request in experiment.requests
        for count in steps
    ]
    return experiment.report("openness", results, known=known)
