"""Fit a scorer, and choose its threshold on rows that it has not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.deploy.rejector import Rejector
from uosr_cli.deploy.threshold_rows import calibration_source, keep_apart, with_unknown_part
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
from uosr_cli.scorers.scoring import ScoringPlan
from uosr_cli.vocabulary import EVALUATED


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """`coverage`, `risk` and `correct_kept` are what the calibration rows lead one to expect."""

    source: str
    method: str
    spec: str
    aim: str
    target: float
    delta: float | None
    unknown_share: float | None
    counts: dict[str, int] | None
    threshold: float
    coverage: float
    risk: float | None
    correct_kept: float | None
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


def _guarantee(aim: str, target: float, delta: float, share: float | None, rows: Split) -> str:
    if share:
        mix = f"a share of {share:.4g} is unknown, of the same kinds as there"
    elif share == 0 or not rows.unknown.any():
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


def _calibration(
    run: Run,
    request: Request,
    rows: Split,
    is_val: bool,
    aim: str,
    share: float | None,
    seed: int,
) -> tuple[Run, Split]:
    if aim != "coverage" and (reason := rows.why_unavailable("label")):
        raise InputError(f"{reason}. Only --coverage works without labels.")
    if aim == "max-risk" and share is None and not rows.unknown.any():
        raise InputError(
            "the calibration rows hold no unknown rows, so a bound on their risk would not hold "
            "once some appear. Pass --unknown-share with the share to expect; 0 asks for a "
            "guarantee on known rows only."
        )
    fitted_on = _splits_needed(run.replacing(**{EVALUATED: rows}), request)
    run, rows = keep_apart(run, rows, is_val, fitted_on, seed)
    if share == 0:
        rows = rows.where(~rows.unknown)
    elif share and not rows.unknown.any():
        run, rows = with_unknown_part(run, rows, fitted_on, seed)
    if rows.unknown.all():
        raise InputError("the calibration rows hold no known rows. Check their labels.")
    return run.replacing(**{EVALUATED: rows}), rows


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
    seed: int = 0,
) -> Fitted:
    """Give one aim. Raises `AimNotMet`, saying what could be met, if no threshold meets it."""
    aims = {"max-risk": max_risk, "keep-correct": keep_correct, "coverage": coverage}
    aim, target = _aim(aims, delta, unknown_share)
    run = as_run(run)
    run.scores += [score] if score else []
    run.confidences += [confidence] if confidence else []
    rows = calibration_source(run, calibration)
    request = _request(run.replacing(**{EVALUATED: rows}), method)
    run, rows = _calibration(run, request, rows, calibration is None, aim, unknown_share, seed)
    if labelled := not (rows.why_unavailable("label") or rows.why_unavailable("prediction")):
        rows.require_labels()
    scoring = ScoringPlan(run, seed=seed)
    job = scoring.plan(request, needs_prediction=aim != "coverage")
    keeping = Keeping(scoring, run, request)
    scoring.compute()
    scored = scoring.scored(job)
    assert scored is not None
    kinds = row_kinds(rows.unknown, scored.is_right(rows.labels))
    sweep = Sweep(scored.uncertainty, kinds, unknown_share)
    point = sweep.at(_choose(sweep, aim, target, delta))
    result = Threshold(
        source=run.name,
        method=request.label,
        spec=scored.spec,
        aim=aim,
        target=target,
        delta=delta if aim == "max-risk" else None,
        unknown_share=unknown_share,
        counts=count_kinds(kinds) if labelled else None,
        guarantee=_guarantee(aim, target, delta, unknown_share, rows),
        **(point if labelled else point._replace(risk=None))._asdict(),
    )
    calibrated = {key: value for key, value in plain(result).items() if key != "source"}
    rejector = Rejector(keeping.fitted(), point.threshold, calibrated)
    signed = signature("fit", [run.name], seed=seed, **run.settings)
    return Fitted(rejector, Report("fit", signed, [result], [], scoring.notes()))
