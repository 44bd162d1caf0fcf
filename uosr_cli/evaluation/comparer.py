"""The differences between a baseline and a candidate, on each unknown set and class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import matching_order
from uosr_cli.data.split import Split
from uosr_cli.data.strata import BY_LABEL, row_numbers_by_value
from uosr_cli.data.truth import label_values, row_sets
from uosr_cli.errors import InputError
from uosr_cli.evaluation.judging import judge
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.io.values import Values, joined, value_order
from uosr_cli.lists import listing, unique
from uosr_cli.metrics.differences import standard_errors
from uosr_cli.metrics.names import metric_key, with_usual
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INC, OOD
from uosr_cli.metrics.significance import paired_rate_difference, rate_difference
from uosr_cli.numerics.arrays import Array
from uosr_cli.reports.comparison import Comparison, parse_margins
from uosr_cli.scorers.running.scoring import MethodScores
from uosr_cli.vocabulary import EVALUATED

DEFAULT_METRICS = ("accuracy", "aurc", "auroc_uosr", "auroc_osr")
_LEAST_UNITS = 10
Name = TypeVar("Name", str, str | None)


@dataclass(frozen=True, kw_only=True)
class CompareSettings(JudgingSettings):
    metrics: tuple[str, ...] = ()  # their number sets the correction of the p-values
    no_regression: tuple[str, ...] = ()
    non_inferior: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by not in (None, BY_LABEL):
            raise InputError(f"`--by` takes label here, not '{self.by}'.")

    @cached_property
    def regression_margins(self) -> dict[str, float]:
        return parse_margins(self.no_regression, "--no-regression")

    @cached_property
    def non_inferiority_margins(self) -> dict[str, float]:
        return parse_margins(self.non_inferior, "--non-inferior")

    @cached_property
    def compared(self) -> list[str]:
        """The keys of the metrics to compare."""
        return unique(
            [
                *map(metric_key, self.metrics or DEFAULT_METRICS),
                *self.regression_margins,
                *self.non_inferiority_margins,
            ]
        )

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return with_usual(self.compared)


class Side(NamedTuple):
    run: OpenRun
    scores: dict[str, MethodScores]

    @property
    def rows(self) -> Split:
        return self.run.rows(EVALUATED)


def _has_enough_rows(judged: Outcomes) -> bool:
    """Whether a standard error can be trusted. A few rows show less spread than there is."""
    units = np.arange(len(judged.kinds)) if judged.units is None else judged.units
    sides = (units[judged.kinds == OOD], units[judged.kinds != OOD])
    return not any(0 < np.count_nonzero(np.bincount(side)) < _LEAST_UNITS for side in sides)


def _class_accuracies(
    template: Comparison,
    labels: Sequence[Values],
    right: Sequence[Array],
    units: Sequence[Array | None],
) -> Iterator[Comparison]:
    """The accuracy on each class. `labels`, `right` and `units` are of each side's known rows."""
    codes, names = joined(labels)
    before, after = (
        row_numbers_by_value(Values(of_side, names)) for of_side in np.split(codes, [len(right[0])])
    )
    for name in sorted(before.keys() | after.keys(), key=value_order):
        old = right[0][before[name]] if name in before else None
        new = right[1][after[name]] if name in after else None
        result = replace(
            template,
            metric="accuracy",
            group=name,
            baseline=None if old is None else float(old.mean()),
            candidate=None if new is None else float(new.mean()),
        )
        if old is not None and new is not None:
            is_paired = template.paired and np.array_equal(before[name], after[name])
            of_class = [
                None if of_side is None else of_side[rows[name]]
                for of_side, rows in zip(units, (before, after))
            ]
            test = paired_rate_difference if is_paired else rate_difference
            centre, stderr = test(old, new, of_class)
            result = replace(
                result, difference=float(new.mean() - old.mean()), centre=centre, stderr=stderr
            )
        yield result


class Comparer:
    """Compares two sides on each unknown set, and collects the caveats that come up."""

    def __init__(self, baseline: Side, candidate: Side, settings: CompareSettings) -> None:
        self._sides = baseline, candidate
        self._settings = settings
        self.caveats: list[str] = []
        self.lost: list[str] = []  # what the baseline has and the candidate lacks
        self._compared_by_class: list[list[Array]] = []

    def matched(
        self, old_names: Sequence[Name], new_names: Sequence[Name], what: str
    ) -> list[tuple[Name, Name]]:
        """Pair the names that both sides have. If each side has only one name, pair those two."""
        if len(old_names) == len(new_names) == 1:
            if old_names[0] is not None and new_names[0] is None:
                self.lost.append(f"the {what} {old_names[0]}")
            return [(old_names[0], new_names[0])]
        if not (shared := [name for name in old_names if name in new_names]):
            raise InputError(
                f"the inputs have no {what} in common ({listing(old_names)}, against "
                f"{listing(new_names)}). Use the same names in both, or give each input only one."
            )
        if unmatched := [name for name in (*old_names, *new_names) if name not in shared]:
            self.caveats.append(
                f"only one input has the {what} {listing(unmatched)}, which is not compared."
            )
        self.lost += [f"the {what} {name}" for name in old_names if name not in shared]
        return [(name, name) for name in shared]

    def _paired_rows(self, masks: Sequence[Array]) -> tuple[list[Array], bool]:
        """Each side's row numbers, in matching order if both sides hold the same rows."""
        rows = [side.rows.where(mask) for side, mask in zip(self._sides, masks)]
        old, new = map(np.flatnonzero, masks)
        if (order := matching_order(*rows)) is not None:
            return [old, new[order]], True
        self.caveats.append("the inputs hold different rows, so the comparison is not paired.")
        if abs(rows[0].unknown.mean() - rows[1].unknown.mean()) > 0.01:
            self.caveats.append(
                "the inputs' shares of unknown rows differ, which changes the AURC even if the "
                "scores are equally good."
            )
        return [old, new], False

    def _by_class(
        self, template: Comparison, numbers: Sequence[Array], judged: Sequence[Outcomes]
    ) -> Iterator[Comparison]:
        """Compare the accuracy on each class, unless the same predictions were compared before.

        Accuracy is the same for every unknown set, and for all methods that keep the prediction.
        """
        known = [outcomes.kinds != OOD for outcomes in judged]
        right = [outcomes.kinds[mask] == INC for outcomes, mask in zip(judged, known)]
        if not any(all(map(np.array_equal, right, earlier)) for earlier in self._compared_by_class):
            self._compared_by_class.append(right)
            labels = [
                label_values(side.rows).take(of_side[mask])
                for side, of_side, mask in zip(self._sides, numbers, known)
            ]
            units = [outcomes.take(mask).units for outcomes, mask in zip(judged, known)]
            yield from _class_accuracies(replace(template, ood=None), labels, right, units)

    def _of_set(
        self, ood: str | None, masks: Sequence[Array], methods: Sequence[tuple[str, str]]
    ) -> Iterator[Comparison]:
        baseline, candidate = self._sides
        keys = self._settings.compared
        numbers, is_paired = self._paired_rows(masks)
        before = [
            judge(baseline.rows, baseline.scores[m], numbers[0], resampled=True) for m, _ in methods
        ]
        after = [
            judge(candidate.rows, candidate.scores[m], numbers[1], resampled=True)
            for _, m in methods
        ]
        is_testable = _has_enough_rows(before[0]) and _has_enough_rows(after[0])
        if not is_testable:
            self.caveats.append(
                f"there are fewer than {_LEAST_UNITS} known or unknown rows (or groups of rows), "
                "so nothing is tested."
            )
        settings = self._settings
        errors = standard_errors(before, after, is_paired, keys, settings.bootstrap, settings.seed)
        for place, (old_method, new_method) in enumerate(methods):
            tunings = baseline.scores[old_method].tuning, candidate.scores[new_method].tuning
            template = Comparison(
                baseline_source=baseline.run.name,
                baseline_method=old_method,
                source=candidate.run.name,
                method=new_method,
                ood=ood,
                paired=is_paired,
                uses=candidate.scores[new_method].uses,
                baseline_uses=baseline.scores[old_method].uses,
                tuned_by=next((tuning.metric for tuning in tunings if tuning), None),
                choice=tunings[1].choice if tunings[1] else None,
                baseline_choice=tunings[0].choice if tunings[0] else None,
                metric="",
                baseline=None,
                candidate=None,
            )
            old, new = before[place].metrics(keys), after[place].metrics(keys)
            for key, error in zip(keys, errors[place].tolist()):
                result = replace(
                    template, metric=key, baseline=old.get(key), candidate=new.get(key)
                )
                if key in old and key in new:
                    stderr = error if is_testable and np.isfinite(error) else None
                    result = replace(result, difference=new[key] - old[key], stderr=stderr)
                yield result
            if self._settings.by:
                yield from self._by_class(template, numbers, (before[place], after[place]))

    def differences(self, methods: Sequence[tuple[str, str]]) -> Iterator[Comparison]:
        old, new = (side.rows.classes for side in self._sides)
        if len(old.names) != len(new.names) and (old.origin and new.origin):
            self.caveats.append(
                f"the baseline has {len(old.names):,} classes and the candidate "
                f"{len(new.names):,}, so they do not face the same task. `uosr audit --baseline` "
                "compares their decisions."
            )
        old_sets, new_sets = (row_sets(side.rows) for side in self._sides)
        for old_set, new_set in self.matched(list(old_sets), list(new_sets), "unknown set"):
            yield from self._of_set(new_set, (old_sets[old_set], new_sets[new_set]), methods)
