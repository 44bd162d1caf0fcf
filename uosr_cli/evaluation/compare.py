"""Whether a difference between two inputs, or two methods, is more than sampling noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.overlap import matching_order
from uosr_cli.data.run import Run
from uosr_cli.data.strata import BY_LABEL
from uosr_cli.data.truth import label_values, row_sets
from uosr_cli.errors import InputError, Skipped, require_within
from uosr_cli.evaluation.judging import judge, scored_requests
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.io.opening import TableLike
from uosr_cli.io.values import Values, joined, value_order
from uosr_cli.lists import unique
from uosr_cli.metrics.bootstrap import LEAST_DRAWS, MOST_DRAWS, resample
from uosr_cli.metrics.names import metric_key
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import INC, OOD
from uosr_cli.numerics.arrays import Array, members
from uosr_cli.reports.comparison import Comparison, comparison_verdicts, corrected, parse_margins
from uosr_cli.reports.report import Report, Verdict
from uosr_cli.reports.settings import always_signed, signature
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import requests_for
from uosr_cli.scorers.running.scoring import MethodScores
from uosr_cli.vocabulary import EVALUATED

DEFAULT_METRICS = ("accuracy", "aurc", "auroc_uosr", "auroc_osr")
_LEAST_UNITS = 10


class _Side(NamedTuple):
    run: OpenRun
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
    units = np.arange(len(judged.kinds)) if judged.units is None else judged.units
    sides = (units[judged.kinds == OOD], units[judged.kinds != OOD])
    return not any(0 < np.count_nonzero(np.bincount(side)) < _LEAST_UNITS for side in sides)


def _class_accuracies(
    like: Comparison, labels: Sequence[Values], kinds: Sequence[Array]
) -> Iterator[Comparison]:
    """Half a row joins each cell (Agresti and Min), so that a few agreeing rows prove little."""
    codes, names = joined(labels)
    groups = [
        {names[each[g[0]]]: g for g in members(each)} for each in np.split(codes, [len(kinds[0])])
    ]
    for name in sorted(groups[0].keys() | groups[1].keys(), key=value_order):
        right = [each[g[name]] == INC if name in g else None for each, g in zip(kinds, groups)]
        old, new = (None if each is None else float(each.mean()) for each in right)
        found = replace(
            like,
            metric="accuracy",
            group=name,
            baseline=old,
            candidate=new,
            difference=None,
            stderr=None,
        )
        if right[0] is not None and right[1] is not None and old is not None and new is not None:
            if like.paired and np.array_equal(groups[0][name], groups[1][name]):
                count, changed = len(right[0]) + 2, int(np.count_nonzero(right[0] != right[1])) + 1
                variance = (changed - ((new - old) * len(right[0])) ** 2 / count) / count**2
            else:
                shares = [
                    ((each.sum() + 1) / (len(each) + 2), len(each) + 2)
                    for each in (right[0], right[1])
                ]
                variance = sum(share * (1 - share) / count for share, count in shares)
            found = replace(found, difference=new - old, stderr=math.sqrt(variance))
        yield found


def _differences(
    sides: Sequence[_Side],
    methods: Sequence[tuple[str, str]],
    metrics: Sequence[str],
    draws: int,
    seed: int,
    notes: list[str],
    lost: list[str],
    by_label: bool,
) -> Iterator[Comparison]:
    rows = [side.run.rows(EVALUATED) for side in sides]
    sets = [row_sets(each) for each in rows]
    by_class: list[list[Array]] = []
    for names in _matched(list(sets[0]), list(sets[1]), "unknown set", notes, lost):
        masks = [each[name] for each, name in zip(sets, names)]
        judged: list[list[Outcomes]] = [
            [judge(rows[i], sides[i].scores[pair[i]], masks[i], resampled=True) for pair in methods]
            for i in (0, 1)
        ]
        order = matching_order(rows[0].where(masks[0]), rows[1].where(masks[1]))
        if order is not None:
            judged[1] = [each.take(order) for each in judged[1]]
            groups = next((s[0].units for s in judged if s[0].units is not None), None)
            judged = [[each._replace(units=groups) for each in side] for side in judged]
        else:
            notes.append("the inputs hold different rows, so the comparison is not paired.")
            if np.ptp([np.mean(each[0].kinds == OOD) for each in judged]) > 0.01:
                notes.append("their shares of unknown rows differ, which by itself moves the AURC.")
        if not (testable := all(_enough_rows(each[0]) for each in judged)):
            notes.append(
                f"with under {_LEAST_UNITS} known or unknown rows or groups, nothing is tested."
            )
        before, after = (
            np.split(resample([*judged[0], *judged[1]], draws, seed, keys=metrics), 2, axis=1)
            if order is not None
            else (resample(judged[i], draws, seed, i, metrics) for i in (0, 1))
        )
        for index, pair in enumerate(methods):
            values = [each[index].metrics(metrics) for each in judged]
            for key in metrics:
                gaps = (after - before)[:, index, metrics.index(key)]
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
            # Accuracy is the same for every unknown set, and all methods that keep the prediction.
            known = [each[index].kinds[each[index].kinds != OOD] for each in judged]
            if by_label and not any(all(map(np.array_equal, known, other)) for other in by_class):
                by_class.append(known)
                labels = [label_values(rows[i]).take(masks[i]) for i in (0, 1)]
                labels[1] = labels[1].take(order)
                known_labels = [
                    each.take(side[index].kinds != OOD) for each, side in zip(labels, judged)
                ]
                yield from _class_accuracies(replace(found, ood=None), known_labels, known)


@dataclass(frozen=True, kw_only=True)
class _CompareSettings(JudgingSettings):
    bootstrap: int = always_signed(1000)
    metrics: tuple[str, ...] = ()  # their number sets the correction of the p-values
    no_regression: tuple[str, ...] = ()
    non_inferior: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_within("bootstrap", self.bootstrap, LEAST_DRAWS, MOST_DRAWS)
        super().__post_init__()
        if self.by not in (None, BY_LABEL):
            raise InputError(f"`--by` takes label here, not '{self.by}'.")


def compare(
    baseline: Run | TableLike,
    candidate: Run | TableLike | None = None,
    methods: Sequence[MethodLike] = (),
    *,
    metrics: Sequence[str] = (),
    no_regression: Sequence[str] = (),
    non_inferior: Sequence[str] = (),
    by: str | None = None,
    bootstrap: int = 1000,
    references: bool = True,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Comparison]:
    """Each method on two inputs; or, on one input, each later method against the first.

    `no_regression` fails a candidate that is proven worse by a margin, and `non_inferior` one that
    is not proven to be within it. `by="label"` adds the accuracy on each class.
    """
    settings = _CompareSettings.of(locals(), "baseline", "candidate")
    margins = parse_margins(settings.no_regression, "--no-regression")
    proofs = parse_margins(settings.non_inferior, "--non-inferior")
    keys = unique([*map(metric_key, settings.metrics or DEFAULT_METRICS), *margins, *proofs])
    notes: list[str] = []
    skipped: list[Skipped] = []
    lost: list[str] = []
    sides = []
    for run in [settings.open(source) for source in (baseline, candidate) if source is not None]:
        scored = scored_requests(
            run, requests_for(run, settings.methods, DEFAULT_METHODS), settings
        )
        sides.append(_Side(run, scored.methods))
        skipped, notes = skipped + scored.skipped, notes + scored.notes
    labels = [list(side.scores) for side in sides]
    if len(sides) == 2:
        pairs = [(str(a), str(b)) for a, b in _matched(labels[0], labels[1], "method", notes, lost)]
    elif not (pairs := [(labels[0][0], label) for label in labels[0][1:]]):
        raise InputError(
            "there is nothing to compare. Give a second input, or a second `-m METHOD`."
        )
    found = list(
        _differences(
            [sides[0], sides[-1]], pairs, keys, bootstrap, seed, notes, lost, by is not None
        )
    )
    # A difference that is 0 in every draw, such as the accuracy of two scorers, is no test.
    count = max(sum(bool(each.stderr) for each in found), 1)
    results = [corrected(each, count) for each in found]
    signed = signature("compare", [side.run.source for side in sides], settings)
    verdicts = [
        *comparison_verdicts(results, margins, False),
        *comparison_verdicts(results, proofs, True),
    ]
    verdicts += [
        Verdict("no regression", each, None, False, "the candidate lacks it")
        for each in lost
        if margins or proofs
    ]
    return Report("compare", signed, results, unique(skipped), unique(notes), verdicts)
