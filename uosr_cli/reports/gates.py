"""Requirements on metrics, written so that none can pass by accident."""

import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from uosr_cli.errors import InputError, require_within
from uosr_cli.lists import as_list, unique
from uosr_cli.metrics.bootstrap import LEAST_DRAWS, MOST_DRAWS
from uosr_cli.metrics.names import METRICS, Metric, metric_key, with_usual
from uosr_cli.reports.report import Report, Verdict
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import catalogue, name_and_settings, parse_spec
from uosr_cli.scorers.running.requests import Request

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GATE = re.compile(r"(?:(.+)\.)?([A-Za-z][\w-]*(?:@[^\s<>=]*)?)\s*([<>]=?)\s*([^<>=]+)")


def bound_for(key: str, text: str, where: str, metrics: Mapping[str, Metric] = METRICS) -> float:
    """A number that the metric could take, as a plain fraction. 5% is 0.05."""
    text = text.strip()
    try:
        bound = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(
            f"{where}: '{text}' is not a number. Write a fraction, as in 0.85."
        ) from None
    _, _, scale, highest, _ = metrics[key]
    if not 0 <= bound <= highest or bound == float("inf"):
        hint = (
            f", so the table's {text} is {bound / scale:g}" if 0 <= bound / scale <= highest else ""
        )
        raise InputError(
            f"{where}: {key} lies between 0 and {highest:g}. Gates use plain fractions{hint}."
        )
    return bound


def in_both_units(metric: Metric, value: float, sign: str = "") -> str:
    """As a gate takes it, and as the tables show it."""
    if metric.scale == 1:
        return f"{value:{sign}.6g}"
    shown = f"{value * metric.scale:{sign}.{metric.digits}f}"
    return f"{value:{sign}.6g} ({shown}{'%' if metric.scale == 100 else ' in the table'})"


class Gate(NamedTuple):
    text: str
    method: str | None
    metric: str
    comparison: str
    bound: float

    def covers(self, label: str, spec: str) -> bool:
        """A bare name covers the method under any parameters."""
        if self.method is None or self.method in (label, spec):
            return True
        name, settings = name_and_settings(self.method)
        own = name_and_settings(spec)[0]
        if own not in catalogue():  # a user's own: FILE.py:NAME answers to NAME too
            return not settings and name in (own, own.rpartition(":")[2])
        with suppress(InputError):
            same = name.strip().lower().replace("_", "-") == own
            return same and (not settings or parse_spec(self.method) == parse_spec(label))
        return False

    def verdict(
        self, subject: str, value: float | None, metric: Metric, why: str | None
    ) -> Verdict:
        passed = value is not None and _COMPARISONS[self.comparison](value, self.bound)
        detail = f"undefined, because {why}" if value is None else in_both_units(metric, value)
        return Verdict(self.text, subject, value, passed, f"{self.metric} is {detail}")

    def require_match(self, methods: Sequence[tuple[str, str]]) -> None:
        if not any(self.covers(*method) for method in methods):
            labels = ", ".join(unique(label for label, _ in methods))
            raise InputError(
                f"the gate '{self.text}' matches no result (they are {labels}). "
                f"Add -m {self.method}, or correct the name."
            )


def parse_gates(texts: Sequence[str], metrics: Mapping[str, Metric] = METRICS) -> list[Gate]:
    gates = []
    for text in [texts] if isinstance(texts, str) else texts:
        if not (match := _GATE.fullmatch(text.strip())):
            raise InputError(
                f'cannot read the gate \'{text}\'. Write "auroc_uosr>=0.85" or "msp.aurc<=0.25", '
                "in quotes so that the shell leaves < and > alone."
            )
        method, metric, comparison, bound = match.groups()
        key = metric_key(metric, metrics)
        gates.append(
            Gate(
                text, method, key, comparison, bound_for(key, bound, f"the gate '{text}'", metrics)
            )
        )
    return gates


def checked_gates(texts: Sequence[str], requests: Sequence[Request], bootstrap: int) -> list[Gate]:
    """Mistakes in the gates, or in the number of draws, are found before the work."""
    require_within("bootstrap", bootstrap or None, LEAST_DRAWS, MOST_DRAWS)
    gates = parse_gates(texts)
    for gate in gates:
        gate.require_match([(request.label, request.spec_text()) for request in requests])
    return gates


def measured_keys(metrics: Sequence[str], gates: Sequence[Gate]) -> tuple[str, ...]:
    return with_usual([*as_list(metrics), *(gate.metric for gate in gates)])


def _subject(result: Result, report: Report[Result]) -> str:
    """The method, and whatever else tells this result from the others."""
    words = [result.method]
    if len({each.source for each in report.results}) > 1:
        words.append(f"in {result.source}")
    if len({each.ood for each in report.results}) > 1:
        words.append(f"against {result.ood}")
    if result.test_set is not None:
        words.append(f"on {result.test_set}")
    if result.group is not None:
        words.append(f"in the group {result.group}")
    if len({each.shots for each in report.results}) > 1:
        words.append(f"at {result.shots} shots")
    return " ".join(words)


def with_verdicts(report: Report[Result], gates: Sequence[Gate]) -> Report[Result]:
    verdicts = []
    for gate in gates:
        gate.require_match([(result.method, result.spec) for result in report.results])
        for result in report.results:
            if gate.covers(result.method, result.spec):
                value, why = result.metrics[gate.metric], (result.undefined or {}).get(gate.metric)
                verdicts.append(
                    gate.verdict(_subject(result, report), value, METRICS[gate.metric], why)
                )
    return replace(report, gates=verdicts)
