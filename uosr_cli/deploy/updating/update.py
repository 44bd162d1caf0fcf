"""Fit a rejector again, with its own method and aim, on its run and on labelled traffic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uosr_cli.data.classes import names_a_class
from uosr_cli.data.layout import protected_paths
from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.overlap import shared_rows
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.truth import BlankLabels, require_blank_label_rule
from uosr_cli.deploy.auditing.judged import Judged
from uosr_cli.deploy.fitting.calibration_rows import Source
from uosr_cli.deploy.fitting.fit import Fitted, fit_rejector
from uosr_cli.deploy.fitting.report import FitReport
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rejector import Rejector, RejectorLike, as_rejector
from uosr_cli.deploy.updating.periods import Period, labelled_periods
from uosr_cli.errors import InputError
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.bounds import point_estimates
from uosr_cli.metrics.decisions import decision_metrics
from uosr_cli.metrics.shares import share_weights
from uosr_cli.reports.settings import Settings, always_signed, signature, unsigned
from uosr_cli.scorers.choice import Choice, MethodLike
from uosr_cli.scorers.running.requests import ScoreColumn

_LEAST_TO_TEACH = 4  # fewer unknown units would leave some fold with no references


@dataclass(frozen=True, kw_only=True)
class _UpdateSettings(Settings):
    seed: int = always_signed(0)
    labels: tuple[TableLike, ...] = ()
    traffic: tuple[TableLike, ...] = ()
    method: MethodLike | None = unsigned(None)
    bank: float | None = None
    blank_labels: BlankLabels | None = None

    def __post_init__(self) -> None:
        require_blank_label_rule(self.blank_labels)
        if not self.labels or len(self.labels) != len(self.traffic):
            raise InputError(
                "give one `--traffic` for each `--labels`, in the same order, oldest first."
            )


@dataclass(frozen=True)
class UpdateReport(FitReport):
    """The report of `update`: that of `fit`, and a comparison with the old rejector.

    Attributes
    ----------
    previous : dict
        The old rejector's "spec" and "threshold", and its "coverage", "risk" and "correct_kept" on
        traffic like the labelled sample.
    new_classes : list of dict
        Each unknown class in the labels, largest first: its name ("class"), its "share" of the
        sample, and its labelled "rows" in all the periods.

    Examples
    --------
    Here the traffic already has labels, so it serves as its own sheet.

    >>> import uosr_cli as uosr
    >>> old = uosr.fit("sample_data", "msp", keep_correct=0.9).rejector
    >>> rows = "sample_data/test.parquet"
    >>> new, report = uosr.update(old, "sample_data", labels=rows, traffic=rows)
    >>> report.previous["threshold"] == old.threshold, report.new_classes
    (True, [])
    """

    previous: dict[str, Any] = field(default_factory=dict)
    new_classes: list[dict[str, Any]] = field(default_factory=list)


def _opened(rejector: Rejector, source: Run | TableLike, bank: float | None) -> OpenRun:
    """The run, read on the rejector's terms. A score column is named as `fit` was given it."""
    opened, origin = rejector.scorer.intake.open_run(source), rejector.scorer.recipe.origin
    options = replace(opened.options, scores=(), confidences=())
    if isinstance(origin, ScoreColumn) and origin.is_confidence:
        options = replace(options, confidences=(origin.name,))
    elif isinstance(origin, ScoreColumn):
        options = replace(options, scores=(origin.name,))
    run = open_run(opened.source.with_options(options), opened.classes, bank)
    run.note_unused("test", "ood")
    for split in filter(run.has, ("val", "train")):
        if mismatch := rejector.other_model(run.all_rows(split), options.allow_other_model):
            run.caveat(mismatch)
    return run


def _same_method(rejector: Rejector, promise: Promise) -> tuple[MethodLike, ...]:
    """The method as the user gave it, so that `fit` chooses again what it chose then."""
    origin = rejector.scorer.recipe.origin
    if isinstance(origin, ScoreColumn):
        return ()
    if origin.method.own_code is None:
        return (promise.method,)
    choice = Choice(origin.method.own_code)
    saved = dict(origin.values)
    if "unknown_share=" not in promise.method:
        saved.pop("unknown_share", None)
    choice.label, choice.spec = promise.method, choice.spec.with_values(saved)
    return (choice,)


def _fit_settings(rejector: Rejector, promise: Promise, sample: Split, seed: int) -> FitSettings:
    targets = {name: risk for name, risk in promise.group_targets or () if risk != promise.target}
    return FitSettings(
        method=_same_method(rejector, promise),
        **{promise.aim.replace("-", "_"): promise.target},  # type: ignore[arg-type]
        delta=promise.asked_delta or promise.delta or FitSettings.delta,
        unknown_share=float(sample.unknown.mean()),
        by=promise.by,
        group_risks=targets or None,
        shortlist=promise.shortlist,
        seed=seed,
    )


def _source(run: OpenRun, sample: Split, earlier: Sequence[Period]) -> Source:
    """Gather the rows for the new fit. The sample's rows fit the scorer only by cross-fitting."""

    def apart(rows: Split) -> Split:
        return rows.where(~shared_rows(rows, sample))

    references = known = Split([], run.classes)
    if run.has("reference"):
        references = apart(run.rows("reference"))
    for rows, is_random in earlier:
        references += apart(rows.where(rows.unknown))
        if is_random and rows.verdicts is None:
            known += apart(rows.where(~rows.unknown))
    unknown = sample.where(sample.unknown)
    units = np.unique(sample.units[sample.unknown])
    if teaches := len(references) > 0 or len(units) >= _LEAST_TO_TEACH:
        references += unknown
    run = run.replacing(reference=references) if len(references) else run.without("reference")
    val = Split([], run.classes)
    if run.has("val"):
        run = run.replacing(val=apart(run.rows("val")))
        val = run.rows("val") if sample.verdicts is None else val
    return Source(run, val, is_val=True, sample=sample, sample_teaches=teaches, more_val=known)


def _previous_rule(rejector: Rejector, val: Split | None, sample: Split) -> dict[str, Any]:
    rows = sample if val is None else val + sample
    unknown = int(rows.unknown.sum())
    weights = share_weights(len(rows) - unknown, unknown, float(sample.unknown.mean()))
    judged = Judged.of(rows, rejector.decide_all(rows))
    figures = point_estimates(decision_metrics(*judged, None, weights))
    shown = {key: figures[key] for key in ("coverage", "risk", "correct_kept")}
    return {"spec": rejector.method, "threshold": rejector.rule.description()["threshold"], **shown}


def _new_classes(periods: Sequence[Period], sample: Split) -> list[dict[str, Any]]:
    def counts(rows: Split) -> Counter[Any]:
        codes, distinct = rows.values("label").take(rows.unknown)
        return Counter(distinct[code] for code in codes.tolist() if names_a_class(distinct[code]))

    in_sample, in_all = counts(sample), sum((counts(rows) for rows, _ in periods), Counter[Any]())
    by_size = sorted(in_all, key=lambda name: (-in_sample[name], -in_all[name], str(name)))
    return [
        {"class": name, "share": in_sample[name] / len(sample), "rows": in_all[name]}
        for name in by_size
    ]


def update(
    rejector: RejectorLike,
    run: Run | TableLike,
    *,
    labels: TableLike | Sequence[TableLike],
    traffic: TableLike | Sequence[TableLike],
    method: MethodLike | None = None,
    blank_labels: BlankLabels | None = None,
    bank: float | None = None,
    seed: int = 0,
) -> Fitted:
    """Fit a rejector again, so that its promise holds for traffic like a labelled sample.

    The method and the aim stay the same. The latest random sample sets the threshold and the share
    of unknown rows, and the unknown rows of every sheet become references for the scorer.

    Parameters
    ----------
    rejector : Rejector or path
        A rejector from `fit` or `update`.
    run : Run, path or table
        The run that the rejector was fitted on.
    labels : path or table, or a sequence of them
        The labelled sheet of each period, oldest first, as `monitor` drew it.
    traffic : path or table, or a sequence of them
        For each sheet, the model's outputs that it was drawn from.
    method : method, optional
        Your own scorer's code, if the rejector was fitted with it.
    blank_labels : {"unknown", "skip"}, optional
        Whether a row with a blank label is of an unknown class, or is left out.
    bank : float, optional
        As in `fit`. By default, it is what the rejector was fitted with.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Fitted
        The new rejector and an `UpdateReport`.

    Raises
    ------
    AimNotMet
        If no threshold meets the aim on such traffic.
    InputError
        If no sheet is a random sample, or a sheet's rows are not in its traffic.

    Examples
    --------
    Here the traffic already has labels, so it serves as its own sheet.

    >>> import uosr_cli as uosr
    >>> old = uosr.fit("sample_data", "msp", keep_correct=0.9).rejector
    >>> rows = "sample_data/test.parquet"
    >>> new, report = uosr.update(old, "sample_data", labels=rows, traffic=rows)
    >>> report.results[0].sample_rows
    2077
    """
    settings = _UpdateSettings.of(locals(), "rejector", "run")
    old = as_rejector(rejector, method)
    if (promise := old.promise) is None:
        raise InputError("the rejector has no aim to meet again. Make one with `uosr fit`.")
    opened = _opened(old, run, promise.bank if bank is None else bank)
    pairs = list(zip(settings.labels, settings.traffic))
    periods = list(labelled_periods(old, opened, pairs, blank_labels))
    if (last := next((p for p in reversed(periods) if p.is_random), None)) is None:
        raise InputError(
            "no sheet is a random sample of the traffic. Rows that were chosen by their score "
            "can help to fit a scorer, but cannot set its threshold. Add a sheet from "
            "`uosr monitor --sample`."
        )
    if (sample := last.rows).unknown.all():
        raise InputError("no labelled row is of a known class. Check the labels' spelling.")
    source = _source(opened, sample, [p for p in periods if p is not last])
    new, report = fit_rejector(source, _fit_settings(old, promise, sample, seed))
    new.scorer.inputs += protected_paths((rejector, *settings.labels, *settings.traffic))
    signed = signature("update", [opened.source], settings, {"method": new.method})
    report = UpdateReport(
        **vars(replace(report, command="update", signature=signed)),
        previous=_previous_rule(old, source.rows if report.results[0].pools_val else None, sample),
        new_classes=_new_classes(periods, sample),
    )
    return Fitted(new, report)
