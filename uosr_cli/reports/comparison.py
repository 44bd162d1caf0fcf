"""The result of `compare`, its tests and its gates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

from uosr_cli.io.values import Value
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.reports.gates import bound_for, fold_passes, in_both_units
from uosr_cli.reports.report import Verdict, for_figures, optional


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The difference in one metric between a baseline and a candidate: a result of `compare`.

    Attributes
    ----------
    baseline_source : str
        The name of the baseline's input.
    baseline_method : str
        The baseline's method.
    source : str
        The name of the candidate's input.
    method : str
        The candidate's method.
    ood : str or None
        The name of the unknown set, or None if there are no unknown rows.
    paired : bool
        Whether both sides hold the same rows, so that the test is paired.
    uses : list of str
        Which of `val`, `reference` and `outliers` the candidate learned from.
    baseline_uses : list of str
        The same for the baseline.
    tuned_by : str or None
        The metric by which the methods were tuned, if they were.
    choice : str or None
        The parameters that tuning chose for the candidate.
    baseline_choice : str or None
        The same for the baseline.
    metric : str
        The key of a metric, such as "aurc".
    group : str, int or None
        With `by="label"`, the class whose accuracy is compared.
    baseline : float or None
        The baseline's value of the metric, or None if it is undefined.
    candidate : float or None
        The candidate's value.
    difference : float or None
        The candidate's value minus the baseline's.
    stderr : float or None
        The standard error of the difference, or None if there are too few rows to test.
    interval : list of float or None
        The 95% interval of the difference, with Bonferroni's correction.
    p_value : float or None
        The two-sided p-value, with the same correction.
    centre : float or None
        For the accuracy on one class, the difference after a small-sample adjustment.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.compare("sample_data", methods=["msp", "energy"], metrics=["aurc"])
    >>> result = report.results[0]
    >>> result.baseline_method, result.method, result.paired
    ('msp', 'energy', True)
    >>> [round(end, 2) for end in result.interval]
    [0.03, 0.06]
    """

    baseline_source: str
    baseline_method: str
    source: str
    method: str
    ood: str | None
    paired: bool
    uses: list[str] = field(default_factory=list)
    baseline_uses: list[str] = field(default_factory=list)
    tuned_by: str | None = optional()
    choice: str | None = optional()
    baseline_choice: str | None = optional()
    metric: str
    group: Value = optional()
    baseline: float | None
    candidate: float | None
    difference: float | None = None
    stderr: float | None = None
    interval: list[float] | None = None
    p_value: float | None = None
    centre: float | None = for_figures()

    def tested(self) -> float:
        """Return the difference on which the interval and the p-value are centred."""
        return (self.difference or 0) if self.centre is None else self.centre


def _chance_of_at_least(gap: float, stderr: float) -> float:
    return NormalDist().cdf(-gap / stderr) if stderr > 0 else float(gap <= 1e-12)


def corrected(result: Comparison, count: int) -> Comparison:
    """Add the interval and the p-value, with Bonferroni's correction for `count` tests.

    Both get the same correction, so the interval excludes 0 exactly when the test is significant.
    """
    if result.difference is None or result.stderr is None:
        return result
    reach = NormalDist().inv_cdf(1 - LEVEL / 2 / count) * result.stderr
    p_value = min(2 * count * _chance_of_at_least(abs(result.tested()), result.stderr), 1.0)
    return replace(
        result, interval=[result.tested() - reach, result.tested() + reach], p_value=p_value
    )


def _verdict(
    result: Comparison, margin: float, must_prove: bool, tests: int, subject: str
) -> Verdict:
    metric = METRICS[result.metric]
    within = in_both_units(metric, margin)
    gate = (
        f"{result.metric} proven within {within}"
        if must_prove
        else f"no regression in {result.metric} beyond {within}"
    )
    if result.difference is None or result.stderr is None:
        why = (
            f"{result.metric} is undefined"
            if result.difference is None
            else "there are too few rows to test"
        )
        return Verdict(gate, subject, None, False, why)
    excess = result.tested() * (-1 if metric.higher_is_better else 1) - margin
    if must_prove:  # every comparison must pass, which needs no correction
        p_value = (
            _chance_of_at_least(-excess, result.stderr) if result.stderr else float(excess > 1e-12)
        )
    else:
        p_value = min(tests * _chance_of_at_least(excess, result.stderr), 1)
    measured = (
        f"the difference is {in_both_units(metric, result.difference, '+')}, with one-sided p = "
        f"{p_value:.2g}"
    )
    return Verdict(gate, subject, result.difference, (p_value < LEVEL) == must_prove, measured)


def comparison_verdicts(
    results: Sequence[Comparison], margins: dict[str, float], must_prove: bool
) -> Iterator[Verdict]:
    """Check the margins: for non-inferiority if `must_prove`, and else for no regression."""
    gated = [result for result in results if result.metric in margins]
    several_sets = len({result.ood for result in gated if result.group is None}) > 1

    def verdict(result: Comparison, where: str) -> Verdict:
        margin = margins[result.metric]
        return _verdict(result, margin, must_prove, len(gated), result.method + where)

    for result in gated:
        if result.group is None:
            yield verdict(result, f" against {result.ood}" if several_sets else "")
    of_classes = [verdict(r, f" on class {r.group}") for r in gated if r.group is not None]
    yield from fold_passes(of_classes, "classes")


def parse_margins(texts: Sequence[str], flag: str) -> dict[str, float]:
    margins = {}
    for text in texts:
        metric, _, margin = text.partition(":")
        key = metric_key(metric)
        margins[key] = bound_for(key, margin or "0", f"`{flag} {text}`")
    return margins
