"""A temperature fitted on `val`, beside a sweep: the paper's Table 8."""

from collections.abc import Sequence
from dataclasses import replace

from uosr_cli.data.run import Run, as_run
from uosr_cli.evaluation.evaluate import evaluate_requests
from uosr_cli.evaluation.judging import JudgingOptions
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.reports.gates import checked_gates, measured_keys, with_verdicts
from uosr_cli.reports.report import Report, signature
from uosr_cli.reports.result import Result
from uosr_cli.scorers.catalogue import temperature_specs
from uosr_cli.scorers.running.requests import method_request

DEFAULT_TEMPERATURES = (0.1, 0.5, 1, 2, 5, 10, 20)


def calibrate(
    run: Run | TableLike = ".",
    temperatures: Sequence[float] = (),
    *,
    metrics: Sequence[str] = (),
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    allow_overlap: bool = False,
    seed: int = 0,
) -> Report[Result]:
    """The fitted temperature first, then 1 and `temperatures` in rising order."""
    run = as_run(run)
    sweep = sorted({1.0, *map(float, temperatures or DEFAULT_TEMPERATURES)})
    fitted, *fixed = temperature_specs(sweep)
    # Temperatures that were asked for are worth showing even with no val to fit on.
    requests = [method_request(fitted, named=not temperatures), *map(method_request, fixed)]
    gates = checked_gates(require, requests, bootstrap)
    report = evaluate_requests(
        run,
        requests,
        JudgingOptions(bootstrap, seed, details, allow_overlap, measured_keys(metrics, gates)),
    )
    values = dict(zip(fixed, sweep))
    results = [
        replace(
            result, temperature=(result.fitted or {}).get("temperature") or values[result.method]
        )
        for result in report.results
    ]
    fits = [
        f"the fitted temperature is {fit['temperature']:.4g}; it takes the NLL on val from "
        f"{fit['val_nll_at_1']:.4f} to {fit['val_nll']:.4f}."
        for result in results
        if (fit := result.fitted)
    ]
    signed = signature(
        "calibrate", [run.name], seed=seed, bootstrap=bootstrap or None, **run.settings
    )
    notes = unique([*fits, *report.notes])
    return with_verdicts(Report("calibrate", signed, results, report.skipped, notes), gates)
