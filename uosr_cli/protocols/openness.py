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


@dataclass(frozen=True, kw_only=True)
class OpennessResult(ProtocolResult):
    known_classes: int
    unknown_classes: int
    openness: float
    threshold_rule: str
    p_value: float | None  # of its F-measure against the best method's at this step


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
    if rule is Rule.NEVER:
        return "never rejects"
    if not isinstance(threshold, str):
        return "fixed"
    if threshold == "oracle" and rule is not None:
        return "oracle" if rule is Rule.PROBABILITY else "zero"
    return "validated"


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
    """Each trial draws `known` classes to train on, and an order in which the others join."""
    settings = _OpennessSettings.of(locals(), "source")
    experiment = ClassSplitExperiment(source, settings, OPENNESS_METHODS)
    known = known or max(2, round(len(experiment.classes) * 15 / 26))
    experiment.require_classes(
        known + max(settings.unknown, default=1), f"`--known {known}`, with the unknown ones,"
    )
    steps = sorted(set(settings.unknown)) or steps_up_to(len(experiment.classes) - known, 11)
    rules = {r.label: rule_name(r.formula.rule, threshold) for r in experiment.requests}
    measured: dict[tuple[str, int], list[dict[str, float | None]]] = {}
    for _ in in_turn(range(trials), "Trials"):
        order = experiment.random.permutation(experiment.classes)
        train, test = (
            experiment.train.of(order[:known]),
            experiment.test.of(order[: known + steps[-1]]),
        )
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
                rows = Outcomes(scored.uncertainty, kinds).take(
                    np.isin(test.labels, order[: known + count])
                )
                if isinstance(limit, int | float):
                    metrics = threshold_metrics(rows.kinds, rows.uncertainty < limit)
                    auroc = {"auroc": rows.metrics().get("auroc_osr")}
                    measured.setdefault((label, count), []).append({**metrics, **auroc})
    if "oracle" in rules.values():
        experiment.notes.append(
            "the 0.5 x openness threshold is an oracle: it knows the number of unknown classes."
        )
    labels = [request.label for request in experiment.requests]
    p_values = {}
    for count in steps:
        merits = [[t["f_measure"] or 0 for t in measured[label, count]] for label in labels]
        p_values[count] = dict(zip(labels, against_best(np.array(merits))))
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
