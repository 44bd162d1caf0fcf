"""A temperature fitted on `val`, beside a sweep: the paper's Table 8."""

from collections.abc import Sequence
from dataclasses import dataclass

from uosr_cli.data.run import Run
from uosr_cli.data.truth import row_sets
from uosr_cli.evaluation.judging import Entry, Judge, result_notes, scored_requests
from uosr_cli.evaluation.row_sets import RowSet
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import TemperatureResult
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import temperature_specs
from uosr_cli.scorers.running.requests import method_request
from uosr_cli.vocabulary import EVALUATED

DEFAULT_TEMPERATURES = (0.1, 0.5, 1, 2, 5, 10, 20)


@dataclass(frozen=True, kw_only=True)
class _CalibrateSettings(JudgingSettings):
    temperatures: tuple[float, ...] = ()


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
) -> Report[TemperatureResult]:
    """Fit a softmax temperature, and compare calibration and rejection across temperatures.

    The fitted temperature minimises the negative log-likelihood on `val`. The metrics are computed
    on the test rows, with the maximum softmax probability as the confidence.

    Parameters
    ----------
    run : Run, path or table, default "."
        The model's outputs: a run folder, a file, a table in memory, or a `Run`.
    temperatures : sequence of float, optional
        The temperatures to show, in addition to 1. The default is seven values from 0.1 to 20.
    metrics : sequence of str, optional
        Metrics to measure in addition to the usual ones, such as "risk@0.8" or "ace".
    require : sequence of str, optional
        Gates, such as "msp.aurc<=0.25". A gate that fails makes `report.passed` false.
    bootstrap : int, default 0
        Add 95% intervals from this many resampling draws.
    details : bool, default False
        Keep the curves, histograms and worst rows that figures and the HTML page need.
    allow_overlap : bool, default False
        Measure a method even if some of the test rows are among those that it learned from.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of TemperatureResult
        For each unknown set, the fitted temperature first, and then the others in rising order.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.calibrate("sample_data", [3])
    >>> [(round(r.temperature, 1), round(r.metrics["ece"], 2)) for r in report.results]
    [(0.8, 0.02), (1.0, 0.04), (3.0, 0.39)]
    """
    settings = _CalibrateSettings.of(locals(), "run")
    opened = settings.open(run)
    opened.note_unused("train", "reference", "outliers", "head")
    sweep = sorted({1.0, *map(float, settings.temperatures or DEFAULT_TEMPERATURES)})
    fitted, *fixed = temperature_specs(sweep)
    # Temperatures that were asked for are worth showing even with no val to fit on.
    requests = [
        method_request(fitted, named=not settings.temperatures),
        *map(method_request, fixed),
    ]
    settings.check_gated_methods(requests)
    scores, skipped, notes, _ = scored_requests(opened, requests, settings)
    temperature_of = dict(zip(fixed, sweep))
    if fitted in scores:
        fit = scores[fitted].fitted
        temperature_of[fitted] = fit["temperature"]
        notes.insert(
            0,
            f"the fitted temperature is {fit['temperature']:.4g}; it takes the NLL on val from "
            f"{fit['val_nll_at_1']:.4f} to {fit['val_nll']:.4f}.",
        )
    entries = [
        Entry(label, RowSet(ood, mask), [scored])
        for ood, mask in row_sets(opened.rows(EVALUATED)).items()
        for label, scored in scores.items()
    ]
    results = [
        TemperatureResult(**vars(result), temperature=temperature_of[result.method])
        for result, _ in Judge(opened, settings).measure(entries)
    ]
    signed = signature("calibrate", [opened.source], settings)
    notes = unique([*notes, *result_notes(results)])
    return Report(
        "calibrate", signed, results, skipped, notes, settings.verdicts(results), opened.caveats
    )
