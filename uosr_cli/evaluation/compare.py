"""Whether a difference between two inputs, or two methods, is more than sampling noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from uosr_cli.data.overlap import matching_order
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import row_sets
from uosr_cli.errors import InputError, Skipped, require_within
from uosr_cli.evaluation.evaluate import scored_requests
from uosr_cli.evaluation.judging import JudgingOptions, judge
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.bootstrap import LEAST_DRAWS, MOST_DRAWS, resample
from uosr_cli.metrics.names import METRICS, metric_key
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import OOD
from uosr_cli.reports.gates import bound_for
from uosr_cli.reports.report import Report, Verdict, signature
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.requests import requests_for
from uosr_cli.scorers.scoring import MethodScores
from uosr_cli.vocabulary import EVALUATED, unique

DEFAULT_METRICS = ("accuracy", "aurc", "auroc_uosr", "auroc_osr")
LEVEL = 0.05
_LEAST_UNITS = 10


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`difference` is the candidate less the baseline. `interval` and `p_value` are corrected."""

    baseline_source: str
    baseline_method: str
    source: str
    method: str
    ood: str | None
    paired: bool
    uses: list[str] = field(default_factory=list)
    baseline_uses: list[str] = field(default_factory=list)
    metric: str
    baseline: float | None
    candidate: float | None
    difference: float | None = None
    stderr: float | None = None
    interval: list[float] | None = None
    p_value: float | None = None


class _Side(NamedTuple):
    run: Run
    scores: dict[str, MethodScores]


def _matched(
    ours: Sequence[str | None],
    theirs: Sequence[str | None],
    what: str,
    notes: list[str],
    lost: list[str],
) -> list[tuple[str | None, str | None]]:
    """Names that both sides have; or, if each has only one, those two.

    What the baseline has and the candidate lacks is added to `lost`.
    """
    if len(ours) == len(theirs) == 1:
        lost += [f"the {what} {ours[0]}"] if ours[0] is not None and theirs[0] is None else []
        return [(ours[0], theirs[0])]
    if not (shared := [name for name in ours if name in theirs]):
        listed = [", ".join(map(str, names)) for names in (ours, theirs)]
        raise InputError(
            f"the inputs have no {what} in common ({listed[0]}, against {listed[1]}). "
            "Give them the same names, or one each."
        )
    if lone := [str(name) for name in (*ours, *theirs) if name not in shared]:
        notes.append(f"only one input has the {what} {', '.join(lone)}, which is not compared.")
    lost += [f"the {what} {name}" for name in ours if name not in shared]
    return [(name, name) for name in shared]


def _enough_rows(judged: Outcomes) -> bool:
    """Resampling a few rows shows less spread than there is, and none at all for one."""
    units = np.arange(len(judged.kinds)) if judged.groups is None else judged.groups
    sides = (units[judged.kinds == OOD], units[judged.kinds != OOD])
    return not any(0 < np.count_nonzero(np.bincount(side)) < _LEAST_UNITS for side in sides)


def _differences(
    sides: Sequence[_Side],
    methods: Sequence[tuple[str, str]],
    metrics: Sequence[str],
    draws: int,
    seed: int,
    notes: list[str],
    lost: list[str],
) -> Iterator[Comparison]:
    rows = [side.run.rows(EVALUATED) for side in sides]
    sets = [row_sets(each) for each in rows]
    for names in _matched(list(sets[0]), list(sets[1]), "unknown set", notes, lost):
        masks = [each[name] for each, name in zip(sets, names)]
        judged: list[list[Outcomes]] = [
            [judge(rows[i], sides[i].scores[pair[i]], masks[i], resampled=True) for pair in methods]
            for i in (0, 1)
        ]
        order = matching_order(rows[0].where(masks[0]), rows[1].where(masks[1]))
        if order is not None:
            judged[1] = [each.take(order) for each in judged[1]]
            groups = next((s[0].groups for s in judged if s[0].groups is not None), None)
            judged = [[each._replace(groups=groups) for each in side] for side in judged]
        else:
            notes.append("the inputs hold different rows, so the comparison is not paired.")
            if np.ptp([np.mean(each[0].kinds == OOD) for each in judged]) > 0.01:
                notes.append("their shares of unknown rows differ, which by itself moves the AURC.")
        if not (testable := all(_enough_rows(each[0]) for each in judged)):
            notes.append(
                f"with under {_LEAST_UNITS} known or unknown rows or groups, nothing is tested."
            )
        before, after = (resample(judged[i], draws, seed, i * (order is None)) for i in (0, 1))
        for index, pair in enumerate(methods):
            values = [each[index].metrics() for each in judged]
            for key in metrics:
                gaps = (after - before)[:, index, list(METRICS).index(key)]
                gaps, (old, new) = gaps[~np.isnan(gaps)], (each.get(key) for each in values)
                found = Comparison(
                    baseline_source=sides[0].run.name,
                    baseline_method=pair[0],
                    source=sides[1].run.name,
                    method=pair[1],
                    ood=names[1],
                    paired=order is not None,
                    uses=sides[1].scores[pair[1]].uses,
                    baseline_uses=sides[0].scores[pair[0]].uses,
                    metric=key,
                    baseline=old,
                    candidate=new,
                )
                if old is not None and new is not None:
                    stderr = float(gaps.std(ddof=1)) if testable and len(gaps) > 1 else None
                    found = replace(found, difference=new - old, stderr=stderr)
                yield found


def _chance_of_at_least(gap: float, stderr: float) -> float:
    return NormalDist().cdf(-gap / stderr) if stderr > 0 else float(gap <= 1e-12)


def _corrected(found: Comparison, count: int) -> Comparison:
    """Bonferroni, so that an interval excludes 0 exactly when the p-value is below the level."""
    if found.difference is None or found.stderr is None:
        return found
    reach = NormalDist().inv_cdf(1 - LEVEL / 2 / count) * found.stderr
    p_value = min(2 * count * _chance_of_at_least(abs(found.difference), found.stderr), 1.0)
    return replace(
        found, interval=[found.difference - reach, found.difference + reach], p_value=p_value
    )


def _verdicts(results: Sequence[Comparison], margins: dict[str, float]) -> Iterator[Verdict]:
    gated = [result for result in results if result.metric in margins]
    for result in gated:
        gate = f"no regression in {result.metric} beyond {margins[result.metric]:g}"
        subject = result.method + f" against {result.ood}" * (len({r.ood for r in gated}) > 1)
        if result.difference is None or result.stderr is None:
            yield Verdict(
                gate,
                subject,
                None,
                False,
                f"{result.metric} is undefined"
                if result.difference is None
                else "there are too few rows to test",
            )
            continue
        loss = result.difference * (-1 if METRICS[result.metric].higher_is_better else 1)
        p_value = min(
            len(gated) * _chance_of_at_least(loss - margins[result.metric], result.stderr), 1
        )
        measured = f"the difference is {result.difference:+.4g}, with one-sided p = {p_value:.2g}"
        yield Verdict(gate, subject, result.difference, p_value >= LEVEL, measured)


def _margins(no_regression: Sequence[str]) -> dict[str, float]:
    margins = {}
    for text in [no_regression] if isinstance(no_regression, str) else no_regression:
        metric, _, margin = text.partition(":")
        key = metric_key(metric)
        margins[key] = bound_for(key, margin or "0", f"--no-regression {text}")
    return margins


def compare(
    baseline: Run | TableLike,
    candidate: Run | TableLike | None = None,
    methods: Sequence[MethodLike] = (),
    *,
    metrics: Sequence[str] = (),
    no_regression: Sequence[str] = (),
    bootstrap: int = 1000,
    references: bool = True,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Comparison]:
    """Each method on two inputs; or, on one input, each later method against the first."""
    require_within("bootstrap", bootstrap, LEAST_DRAWS, MOST_DRAWS)
    margins = _margins(no_regression)
    keys = unique([*map(metric_key, metrics or DEFAULT_METRICS), *margins])
    notes: list[str] = []
    skipped: list[Skipped] = []
    lost: list[str] = []
    sides = []
    for run in [as_run(each) for each in (baseline, candidate) if each is not None]:
        run = run if references else run.without("reference")
        scores, left_out, said = scored_requests(
            run,
            requests_for(run, methods, DEFAULT_METHODS),
            JudgingOptions(bootstrap, seed, False, allow_overlap),
        )
        sides.append(_Side(run, scores))
        skipped, notes = skipped + left_out, notes + said
    labels = [list(side.scores) for side in sides]
    if len(sides) == 2:
        pairs = [(str(a), str(b)) for a, b in _matched(labels[0], labels[1], "method", notes, lost)]
    elif not (pairs := [(labels[0][0], label) for label in labels[0][1:]]):
        raise InputError("there is nothing to compare. Give a second input, or a second -m METHOD.")
    found = list(_differences([sides[0], sides[-1]], pairs, keys, bootstrap, seed, notes, lost))
    # A difference that is 0 in every draw, such as the accuracy of two scorers, is no test.
    count = max(sum(bool(each.stderr) for each in found), 1)
    results = [_corrected(each, count) for each in found]
    names = [side.run.name for side in sides]
    signed = signature("compare", names, seed=seed, bootstrap=bootstrap, **sides[0].run.settings)
    verdicts = list(_verdicts(results, margins))
    verdicts += [
        Verdict("no regression", each, None, False, "the candidate lacks it")
        for each in lost
        if margins
    ]
    return Report("compare", signed, results, unique(skipped), unique(notes), verdicts)
