"""The results of `evaluate`, `fewshot` and `calibrate`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from uosr_cli.io.values import Value
from uosr_cli.reports.details import Detail
from uosr_cli.reports.report import for_figures, optional, placed

FULL_SPECTRUM = "full spectrum"


class Condition(NamedTuple):
    """Something that sets a result apart from others, so that they are not compared."""

    name: str  # short enough for a file name
    words: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """The metrics of one method on the known test rows plus one unknown set.

    This is the base class of the results of `evaluate`, `fewshot` and `calibrate`.

    Attributes
    ----------
    source : str
        The name of the input.
    ood : str or None
        The name of the unknown set, or None if there are no unknown rows.
    method : str
        The method, as it was requested.
    spec : str
        The method with the value of every parameter.
    uses : list of str
        Which of `val`, `reference` and `outliers` the method learned from.
    tuned_by : str or None
        The metric by which the method was tuned, if it was.
    choice : str or None
        The parameters that tuning chose, as in "k=5".
    tuned : dict or None
        The validation metric of each candidate that tuning tried.
    counts : dict
        The numbers of correct ("inc"), misclassified ("inw") and unknown ("ood") rows.
    metrics : dict
        The value of each metric, or None if it is undefined. Values are not scaled as in the
        tables: an AUROC of 85% is 0.85.
    intervals : dict or None
        With `bootstrap`, the 95% interval of each metric, as [low, high].
    fitted : dict or None
        Values that the method chose while fitting, such as a temperature.
    undefined : dict or None
        The reason for each metric that is None.
    tie_range : float or None
        How far the order of tied scores could move the AURC.
    detail : Detail or None
        With `details=True`, the curves, histogram and worst rows that figures show.
    checksum : int or None
        A checksum of the scores, by which `table` recognises a copy of a run.
    original_method : str or None
        The method's own name, in the copy that is shown under a name of the user's.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp"])
    >>> result = report.results[0]
    >>> result.counts
    {'inc': 1837, 'inw': 240, 'ood': 1520}
    >>> round(result.metrics["aurc"], 2)
    0.31
    """

    source: str
    ood: str | None
    method: str
    spec: str
    uses: list[str] = field(default_factory=list)
    tuned_by: str | None = optional()
    choice: str | None = optional()
    tuned: dict[str, float | None] | None = optional()
    counts: dict[str, int] = placed(1)
    metrics: dict[str, float | None] = placed(1)
    intervals: dict[str, list[float] | None] | None = optional(3)
    fitted: dict[str, Any] | None = optional(3)
    undefined: dict[str, str] | None = optional(3)
    tie_range: float | None = for_figures()
    detail: Detail | None = for_figures()
    checksum: int | None = for_figures()
    original_method: str | None = for_figures()

    def conditions(self) -> tuple[Condition, ...]:
        """Return what sets this result apart from others, such as its group or its shots.

        Only results with the same conditions are shown in one table.
        """
        return ()

    def spread(self, metric: str) -> float | None:
        """Return the standard deviation of a metric over repeats, or None if there are none.

        Parameters
        ----------
        metric : str
            The key of a metric, such as "aurc".
        """
        return None

    def stratum(self) -> Value:
        """Return the group of `by` that this result is for, or None if it is for all rows."""
        return None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """A `Result` of `evaluate`.

    Attributes
    ----------
    test_set : str or None
        The name of a shifted test set, or "full spectrum". It is None for the plain test set.
    group : str, int or None
        With `by`, the group of rows. It is None in the result for all rows.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp"], by="prediction")
    >>> [result.group for result in report.results[:3]]
    [None, 'A', 'B']
    """

    test_set: str | None = optional()
    group: Value = optional()

    def conditions(self) -> tuple[Condition, ...]:
        """Return the test set and the group, where this result has them."""
        conditions = []
        if (name := self.test_set) is not None:
            conditions.append(
                Condition(name, name if name == FULL_SPECTRUM else f"test set {name}")
            )
        if self.group is not None:
            conditions.append(Condition(str(self.group), f"group {self.group}"))
        return tuple(conditions)

    def stratum(self) -> Value:
        """Return `group`."""
        return self.group


@dataclass(frozen=True, kw_only=True)
class FewShotResult(Result):
    """A `Result` of `fewshot`, whose `metrics` are means over the episodes.

    Attributes
    ----------
    classes : str or None
        With `new_classes`, whether the unknown classes are "referenced" or "new".
    shots : int
        The number of references for each unknown class.
    episodes : int
        The number of episodes.
    std : dict
        The standard deviation of each metric over the episodes.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> result = uosr.fewshot("sample_data", ["fs-knn"], episodes=2).results[0]
    >>> result.shots, result.episodes, round(result.std["aurc"], 2)
    (5, 2, 0.01)
    """

    classes: str | None = optional()
    shots: int
    episodes: int
    std: dict[str, float | None] = placed(2)

    def conditions(self) -> tuple[Condition, ...]:
        """Return the number of shots, as the only condition."""
        return (Condition(f"{self.shots}shot", f"{self.shots}-shot"),)

    def spread(self, metric: str) -> float | None:
        """Return the standard deviation of a metric over the episodes.

        Parameters
        ----------
        metric : str
            The key of a metric, such as "aurc".
        """
        return self.std[metric]


@dataclass(frozen=True, kw_only=True)
class TemperatureResult(Result):
    """A `Result` of `calibrate`: the softmax at one temperature.

    Attributes
    ----------
    temperature : float
        The number by which the logits are divided.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> fitted = uosr.calibrate("sample_data", [1]).results[0]
    >>> round(fitted.temperature, 1)
    0.8
    """

    temperature: float


AnyResult = TypeVar("AnyResult", bound=Result)
