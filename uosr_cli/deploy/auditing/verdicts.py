"""Whether labelled rows show a rejector's promise to be kept, broken, or neither."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from uosr_cli.data.overlap import same_vectors
from uosr_cli.data.split import Split
from uosr_cli.data.strata import has_strata, row_numbers_by_value, stratum_values
from uosr_cli.deploy.auditing.decided import kind_of
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.rule import POOL
from uosr_cli.io.values import Value, Values, joined
from uosr_cli.lists import listing
from uosr_cli.metrics.bounds import Estimates
from uosr_cli.metrics.significance import LEVEL
from uosr_cli.metrics.traffic import Decided
from uosr_cli.numerics.arrays import Array

_SHARE_ROOM = 0.05  # a share of unknown rows this close to the promised one tests the promise


class Verdicts(NamedTuple):
    """Each is "kept", "broken" or "unclear". `whole` is None if nothing was promised."""

    whole: str | None
    groups: dict[Value, str]  # of those that have a threshold of their own, and of the pool
    caveats: list[str]


def _promised_groups(rejector: Rejector, rows: Split, decided: Decided) -> dict[Value, Array]:
    """The rows of each group that was promised something, the pool included."""
    rule = rejector.rule
    if rule.by is None or not has_strata(rule.by, rows):
        return {}
    values = stratum_values(rule.by, rows, decided.positions)
    names = [name if name in rule.thresholds else POOL for name in values.distinct]
    return row_numbers_by_value(joined([Values(values.codes, names)]))


def _reasons_for_doubt(
    rejector: Rejector, promise: Promise, rows: Split, decided: Decided, share: float | None
) -> Iterator[str]:
    """Why these rows cannot show that the promise is kept, however well they do."""
    if promise.aim_for().promises_risk and promise.expects_unknown_rows() and not kind_of(rows):
        if not rows.unknown.any() or share == 0:
            yield (
                "the promise allows for rows of unknown classes, and none of those is counted here."
            )
        elif share is not None and share < (promise.unknown_share or 0) - _SHARE_ROOM:
            yield (
                f"the promise was for an unknown share of {promise.unknown_share:.0%}, which is "
                f"higher than {share:.0%}."
            )
    if rejector.rule.by is not None and not has_strata(rejector.rule.by, rows):
        yield f"the promise is for each '{rejector.rule.by}', and these rows lack that column."
    unit = rejector.scorer.intake.reading.expected_columns.get("group")
    if unit and rows.group_names() is None:
        yield (
            f"rows of one '{unit}' are not independent, and these rows lack that column, so the "
            "intervals are too narrow."
        )
    if rejector.baseline is not None:
        seen = same_vectors(decided.uncertainty, rejector.baseline.uncertainty)
        if seen is not None and seen.mean() > 0.1:
            yield (
                f"{seen.sum():,} of these rows seem to have set the threshold, so they cannot "
                "test it."
            )


def promise_verdicts(
    rejector: Rejector,
    rows: Split,
    decided: Decided,
    share: float | None,
    estimates: Callable[[Array, float], Estimates],
) -> Verdicts:
    """`estimates` gives the figures of some rows, with intervals that miss at a given level.

    The whole is broken if any of its promises is, and kept only if all of them are.
    """
    if (promise := rejector.promise) is None:
        return Verdicts(None, {}, [])
    groups = {None: np.arange(len(rows)), **_promised_groups(rejector, rows, decided)}
    # Any one of many groups could look broken by chance, so they share the level for that verdict.
    strict = LEVEL / len(groups)
    verdicts: dict[Value, str] = {}
    for name, numbers in groups.items():
        aim, calibrated_on = promise.aim_for(name), promise.correct_rows(name)
        verdict = aim.verdict(estimates(numbers, LEVEL), calibrated_on, LEVEL)
        if verdict is None:
            return Verdicts(None, {}, [])
        if verdict == "broken" and len(groups) > 1:
            verdict = aim.verdict(estimates(numbers, strict), calibrated_on, strict)
        if name is not None and aim.promises_risk and not decided.accepted[numbers].any():
            verdict = "kept"  # a group that answers nothing gives no wrong answer
        verdicts[name] = str(verdict)
    caveats = list(_reasons_for_doubt(rejector, promise, rows, decided, share))
    if caveats:
        verdicts = {name: "unclear" if v == "kept" else v for name, v in verdicts.items()}
    of_all_rows = verdicts.pop(None)
    for verdict in ("broken", "unclear"):
        if of_all_rows == verdict:
            return Verdicts(verdict, verdicts, caveats)
        if names := [name for name in verdicts if verdicts[name] == verdict]:
            caveats.append(
                f"the promise is for each '{rejector.rule.by}', and it is {verdict} for "
                f"{listing(names, 5)}."
            )
            return Verdicts(verdict, verdicts, caveats)
    return Verdicts("kept", verdicts, caveats)
