"""Requirements on metrics, written so that none can pass by accident."""

import operator
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from uosr_cli.errors import InputError
from uosr_cli.io.values import Value
from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS, Metric, metric_key
from uosr_cli.reports.report import Verdict
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import catalogue, name_and_settings, parse_settings, parse_spec
from uosr_cli.scorers.running.requests import Request

ALL_ROWS = "overall"
EVERY_GROUP = ("each", "*")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GATE = re.compile(r"(?:(.+)\.)?([A-Za-z][\w-]*(?:@[^\s<>=]*)?)\s*([<>]=?)\s*([^<>=]+)")


def bound_for(key: str, text: str, where: str, metrics: Mapping[str, Metric] = METRICS) -> float:
    """Parse a bound such as 0.05 or 5%, and check that the metric could take that value."""
    text = text.strip()
    try:
        bound = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(
            f"{where}: '{text}' is not a number. Write a fraction, as in 0.85."
        ) from None
    scale, lowest, highest = metrics[key].scale, metrics[key].lowest, metrics[key].highest
    if not lowest <= bound <= highest or bound == float("inf"):
        hint = (
            f", so the table's {text} is {bound / scale:g}"
            if lowest <= bound / scale <= highest
            else ""
        )
        raise InputError(
            f"{where}: {key} lies between {lowest:g} and {highest:g}. Gates use plain "
            f"fractions{hint}."
        )
    return bound


def in_both_units(metric: Metric, value: float, sign: str = "") -> str:
    """Format a value as the fraction that a gate takes, and as the tables show it."""
    if metric.scale == 1:
        return f"{value:{sign}.6g}"
    shown = f"{value * metric.scale:{sign}.{metric.digits}f}"
    return f"{value:{sign}.6g} ({shown}{'%' if metric.scale == 100 else ' in the table'})"


class Subject(NamedTuple):
    """What a gate is checked on: one result's metrics, for all its rows or for one group."""

    name: str  # for the verdict
    method: str
    spec: str
    group: Value
    metrics: Mapping[str, float | None]
    undefined: Mapping[str, str]  # why a metric has no value
    choice: str | None = None  # the parameters that tuning chose
    fitted: Collection[str] = ()  # the parameters whose values in `spec` came from the data


def _names_parameters(text: str, subject: Subject) -> bool:
    """Whether `text` has the parameters that ran, or is another spelling of the label."""
    wanted = parse_spec(text)
    with suppress(InputError):  # a label may be numbered, as in msp-2
        labelled = parse_spec(subject.method)
        if wanted == labelled and wanted.typed == labelled.typed:
            return True
    ran = parse_spec(subject.spec)
    if subject.choice:  # the spec of a stored score is only its label
        chosen = subject.choice.removeprefix(f"{ran.method.name}:")
        ran = ran.with_values(parse_settings(ran.method, chosen))
    return all(
        value == ran.values[name] or (value is None and name in subject.fitted)
        for name, value in wanted.values.items()
    )


def _names_method(text: str, subject: Subject) -> bool:
    """Whether `text` names this method. A bare name matches it under any parameters."""
    label, spec = subject.method, subject.spec
    if text in (label, spec):
        return True
    name, settings = name_and_settings(text)
    spec_name = name_and_settings(spec)[0]
    if spec_name not in catalogue():  # a user's own: FILE.py:NAME answers to NAME too
        return not settings and name in (
            spec_name,
            spec_name.rpartition(":")[2],
            spec_name.partition("(")[0],
        )
    with suppress(InputError):
        same = name.strip().lower().replace("_", "-") == spec_name
        return same and (not settings or _names_parameters(text, subject))
    return False


def _names_rows(text: str, group: Value) -> bool:
    if group is None:
        return text == ALL_ROWS
    return text in (*EVERY_GROUP, str(group))


class Gate(NamedTuple):
    """`scope` is what stands before the metric: a method, some rows, or METHOD.ROWS."""

    text: str
    scope: str | None
    metric: str
    comparison: str
    bound: float

    def _covers(self, subject: Subject) -> bool:
        if self.scope is None:
            return True
        method, _, rows = self.scope.rpartition(".")
        return (
            _names_rows(self.scope, subject.group)
            or _names_method(self.scope, subject)
            or (_names_rows(rows, subject.group) and _names_method(method, subject))
        )

    def covered(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Select the subjects to check. Matching none is an error, or a typo would pass."""
        covered = list(filter(self._covers, subjects))
        if not covered:
            names = (f"{s.method} tuned to {s.choice}" if s.choice else s.method for s in subjects)
            methods = ", ".join(unique(names))
            raise InputError(
                f"the gate '{self.text}' matches no result (they are {methods}) and no group. "
                "Correct the name, add the method with `-m`, or add `--by` for groups."
            )
        if (self.scope or "").rpartition(".")[2] in EVERY_GROUP:
            # A group may lack the rows for a metric, as one with no accepted row has no risk.
            return [s for s in covered if s.metrics[self.metric] is not None] or covered[:1]
        return covered

    def verdict(self, subject: Subject, metric: Metric) -> Verdict:
        if (value := subject.metrics[self.metric]) is None:
            why = f"{self.metric} is undefined, because {subject.undefined[self.metric]}"
            return Verdict(self.text, subject.name, None, False, why)
        passed = _COMPARISONS[self.comparison](value, self.bound)
        measured = f"{self.metric} is {in_both_units(metric, value)}"
        return Verdict(self.text, subject.name, value, passed, measured)


def parse_gates(texts: Sequence[str], metrics: Mapping[str, Metric] = METRICS) -> list[Gate]:
    gates = []
    for text in texts:
        if not (match := _GATE.fullmatch(text.strip())):
            raise InputError(
                f'cannot read the gate \'{text}\'. Write "auroc_uosr>=0.85" or "msp.aurc<=0.25", '
                "in quotes so that the shell leaves < and > alone."
            )
        scope, metric, comparison, bound = match.groups()
        key = metric_key(metric, metrics)
        limit = bound_for(key, bound, f"the gate '{text}'", metrics)
        gates.append(Gate(text, scope, key, comparison, limit))
    return gates


def fold_passes(verdicts: Sequence[Verdict], noun: str) -> list[Verdict]:
    """Merge the passing verdicts of many groups into one, so that the failures stand out."""
    passes = [verdict for verdict in verdicts if verdict.passed]
    if len(passes) < 2:
        return list(verdicts)
    count = f"all {len(passes):,}" if len(passes) == len(verdicts) else f"{len(passes):,} other"
    failures = [verdict for verdict in verdicts if not verdict.passed]
    return [*failures, Verdict(passes[0].gate, f"{count} {noun}", None, True, "it holds")]


def check_gates(
    gates: Sequence[Gate], subjects: Sequence[Subject], metrics: Mapping[str, Metric] = METRICS
) -> list[Verdict]:
    verdicts = []
    for gate in gates:
        covered = gate.covered(subjects)
        metric = metrics[gate.metric]
        verdicts += [gate.verdict(s, metric) for s in covered if s.group is None]
        of_groups = [gate.verdict(s, metric) for s in covered if s.group is not None]
        verdicts += fold_passes(of_groups, "groups")
    return verdicts


def require_gated_methods(gates: Sequence[Gate], requests: Sequence[Request]) -> None:
    """Find a misspelt method in a gate before the work starts."""
    planned = [Subject(r.label, r.label, r.spec_text(), None, {}, {}) for r in requests]
    for gate in gates:
        gate.covered(planned)


def result_subjects(results: Sequence[Result]) -> list[Subject]:
    """Make a subject of each result, named by its method and whatever else sets it apart."""
    several_sources = len({result.source for result in results}) > 1
    several_sets = len({result.ood for result in results}) > 1
    several_conditions = len({result.conditions() for result in results}) > 1
    subjects = []
    for result in results:
        name = result.method
        if several_sources:
            name += f" in {result.source}"
        if several_sets:
            name += f" against {result.ood}"
        if several_conditions and result.conditions():
            name += f" ({', '.join(condition.words for condition in result.conditions())})"
        subjects.append(
            Subject(
                name,
                result.method,
                result.spec,
                result.stratum(),
                result.metrics,
                result.undefined or {},
                result.choice,
                result.fitted or (),
            )
        )
    return subjects
