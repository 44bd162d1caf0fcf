"""Fit a scorer, and choose its threshold on rows that it has not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.truth import require_skill
from uosr_cli.deploy.cross_fitting import CrossFitting, folds_of
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.threshold_rows import (
    ThresholdRows,
    Unknowns,
    count_classes,
    named_classes,
    threshold_rows,
    threshold_source,
)
from uosr_cli.engine.graph import Planner
from uosr_cli.errors import AimNotMet, InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.outcomes import count_kinds
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.metrics.thresholds import Sweep
from uosr_cli.reports.report import Report, plain, signature
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.requests import Request, requests_for
from uosr_cli.scorers.scorer import Keeping
from uosr_cli.scorers.scoring import GivenValues, ScoringPlan
from uosr_cli.vocabulary import EVALUATED

_NOVEL_SHARES = {"new": 0.6, "listed": 0.02}  # of unknown rows that resemble no reference


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """`coverage`, `risk` and `correct_kept` are what the calibration rows lead one to expect."""

    source: str
    method: str
    spec: str
    uses: list[str]
    aim: str
    target: float
    delta: float | None
    unknown_share: float | None
    unknowns: str | None  # "new" or "listed": which unknown classes the figures are for
    unknown_classes: int | None
    groups: int | None
    counts: dict[str, int] | None
    threshold: float
    coverage: float
    risk: float | None
    risk_new: float | None
    risk_listed: float | None
    correct_kept: float | None
    bound: str | None  # "exact" or "approximate"
    guarantee: str


class Fitted(NamedTuple):
    rejector: Rejector
    report: Report[Threshold]


def _aim(
    aims: dict[str, float | None], delta: float, unknown_share: float | None
) -> tuple[str, float]:
    chosen = [(name, value) for name, value in aims.items() if value is not None]
    if len(chosen) != 1:
        raise InputError("give exactly one aim: --max-risk, --keep-correct or --coverage.")
    name, target = chosen[0]
    for option, value, holds, words in (
        (name, target, 0 < target < 1 or (target == 1 and name != "max-risk"), "between 0 and 1"),
        ("delta", delta, 0 < delta < 1, "between 0 and 1"),
        ("unknown-share", unknown_share, 0 <= (unknown_share or 0) < 1, "from 0 to below 1"),
    ):
        if not holds:
            raise InputError(f"--{option} must be a fraction {words}, not {value:g}.")
    return name, target


def _choose(sweep: Sweep, aim: str, target: float, delta: float) -> int:
    if aim == "coverage":
        return sweep.covering(target)
    if aim == "keep-correct":
        if (index := sweep.keeping(target)) is None:
            raise AimNotMet(
                f"no threshold is sure to keep {target:.2%} of correct rows: these calibration "
                f"rows support --keep-correct {np.floor(1e4 * sweep.most_keepable()) / 1e4:g}."
            )
        return index
    if (index := sweep.within_risk(target, delta)) is None:
        least = sweep.least_risk(target, delta)
        raise AimNotMet(
            f"no threshold keeps the risk within {target:g} with probability {1 - delta:g}. "
            + (
                f"--max-risk {least[0]:g} could be met, "
                f"at {sweep.at(least[1]).coverage:.1%} coverage. "
                if least
                else "No lower risk than 1 could be met. "
            )
            + "More calibration rows or a better method would allow less."
        )
    return index


def _splits_needed(run: Run, request: Request) -> set[str]:
    planner = Planner(lambda need: run.why_unavailable(need) is None)
    nodes = map(planner.settle, (request.formula.uncertainty, request.formula.prediction))
    return {split for node in nodes if node for split, _ in planner.needs(node) if split}


def _request(run: Run, method: MethodLike) -> Request:
    if method is None and not run.scores and not run.confidences:
        raise InputError("name the scorer: --method, or --score or --confidence for a column.")
    requests = requests_for(run, method, ())
    if len(requests) > 1:
        raise InputError("a rejector has one method. Give one; `uosr evaluate` compares them.")
    return requests[0]._replace(probability=None)


def _guarantee(
    aim: str, target: float, delta: float, share: float | None, held: ThresholdRows
) -> str:
    rows = held.rows
    if held.unknowns == "new":
        mix = f"a share of {share:.4g} is of new unknown classes"
        mix += f", drawn like the {count_classes(rows)} that set the threshold"
    elif share:
        mix = f"a share of {share:.4g} is of the listed unknown classes, and none is of another"
    elif not rows.unknown.any():
        mix = "none of them is of an unknown class"
    else:
        mix = f"a share of {rows.unknown.mean():.4g} is unknown, as it is there"
    claim = {
        "max-risk": f"With probability {1 - delta:g}, the risk is at most {target:g}",
        "keep-correct": f"On average, at least {target:g} of the correct rows are accepted",
        "coverage": f"About {target:g} of the rows are accepted",
    }[aim]
    return f"{claim}, if new rows are drawn like the calibration rows and {mix}. " + (
        "The method and aim must not have been chosen on those rows."
        if aim == "max-risk"
        else "Nothing is promised about the risk."
    )


def _informed(request: Request, share: float | None, unknowns: Unknowns) -> Request:
    """A method that has a parameter for what the aim says of the unknown rows gets its value."""
    if request.spec is None or share is None:
        return request
    spec = request.spec.suggesting(unknown_share=float(share), novel_share=_NOVEL_SHARES[unknowns])
    return request.with_spec(spec)._replace(probability=None)


def fit(
    run: Run | TableLike,
    method: MethodLike = None,
    *,
    score: str | None = None,
    confidence: str | None = None,
    max_risk: float | None = None,
    delta: float = 0.05,
    keep_correct: float | None = None,
    coverage: float | None = None,
    calibration: TableLike | None = None,
    unknown_share: float | None = None,
    unknowns: Unknowns = "new",
    seed: int = 0,
) -> Fitted:
    """Give one aim. Raises `AimNotMet`, saying what could be met, if no threshold meets it."""
    aims = {"max-risk": max_risk, "keep-correct": keep_correct, "coverage": coverage}
    aim, target = _aim(aims, delta, unknown_share)
    if unknowns not in ("new", "listed"):
        raise InputError(f"--unknowns must be new or listed, not '{unknowns}'.")
    run = as_run(run)
    run.scores += [score] if score else []
    run.confidences += [confidence] if confidence else []
    rows = threshold_source(run, calibration)
    if aim != "coverage" and (reason := rows.why_unavailable("label")):
        raise InputError(f"{reason}. Only --coverage works without labels.")
    preview = run.replacing(**{EVALUATED: rows})
    request = _informed(_request(preview, method), unknown_share, unknowns)
    held = threshold_rows(
        run,
        rows,
        is_val=calibration is None,
        learns_from=_splits_needed(preview, request),
        unknown_share=unknown_share,
        unknowns=unknowns,
        promises_risk=aim == "max-risk",
        seed=seed,
    )
    run, rows, values = held.run, held.rows, GivenValues()
    if labelled := not (rows.why_unavailable("label") or rows.why_unavailable("prediction")):
        rows.require_labels()
    folds = folds_of(held, values, seed) if held.unknowns else {}
    scoring = ScoringPlan(run, values, seed)
    fitting = CrossFitting(scoring, request, folds, needs_prediction=aim != "coverage")
    keeping = Keeping(scoring, run, request)
    scoring.compute()
    scored = scoring.scored(fitting.job)
    assert scored is not None
    by_kind = fitting.uncertainties(scored.uncertainty, ~rows.unknown)
    assert by_kind is not None
    run.notes += require_skill(run, scoring.model_prediction()) if labelled else []
    kinds = row_kinds(rows.unknown, scored.is_right(rows.labels))
    uncertainty = by_kind[held.unknowns] if held.unknowns else scored.uncertainty
    classes = named_classes(rows) if held.unknowns == "new" else None
    sweep = Sweep(uncertainty, kinds, unknown_share, rows.groups, classes)
    point = sweep.at(_choose(sweep, aim, target, delta))
    risks = {
        kind: Sweep(each, kinds, unknown_share).below(point.threshold).risk
        for kind, each in by_kind.items()
    }
    is_exact = not unknown_share and rows.groups is None
    result = Threshold(
        source=run.name,
        method=request.label,
        spec=scored.spec,
        uses=scored.uses,
        aim=aim,
        target=target,
        delta=delta if aim == "max-risk" else None,
        unknown_share=unknown_share,
        unknowns=held.unknowns,
        unknown_classes=count_classes(rows) if held.unknowns else None,
        groups=None if rows.groups is None else len(np.unique(rows.groups)),
        counts=count_kinds(kinds) if labelled else None,
        risk_new=risks.get("new"),
        risk_listed=risks.get("listed"),
        bound=("exact" if is_exact else "approximate") if aim == "max-risk" else None,
        guarantee=_guarantee(aim, target, delta, unknown_share, held),
        **(point if labelled else point._replace(risk=None))._asdict(),
    )
    calibrated = {key: value for key, value in plain(result).items() if key != "source"}
    rejector = Rejector(keeping.fitted(), point.threshold, calibrated)
    signed = signature("fit", [run.name], seed=seed, **run.settings)
    return Fitted(rejector, Report("fit", signed, [result], [], scoring.notes()))
