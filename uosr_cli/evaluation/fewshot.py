"""Few-shot episodes: the mean and spread of each metric."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.run import Run
from uosr_cli.errors import InputError
from uosr_cli.evaluation.fewshot_run import FewShotSettings, fewshot_run
from uosr_cli.evaluation.judging import (
    Findings,
    caveats_of,
)
from uosr_cli.evaluation.settings import Ties
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.reports.report import Report
from uosr_cli.reports.result import FewShotResult
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import FEW_SHOT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.published_episodes import PublishedFile
from uosr_cli.vocabulary import EVALUATED


def _of_published_files(
    runs: Sequence[OpenRun], settings: FewShotSettings
) -> Findings[FewShotResult]:
    """One table from several of the paper's files. Each method comes from the first that has it."""
    if not runs or not all(map(PublishedFile, runs)):
        raise InputError(
            "several inputs must be the paper's few-shot files. Give other runs one at a time."
        )
    wanted = list(settings.methods or FEW_SHOT_METHODS)
    remaining = wanted.copy()
    results, notes = [], []
    for run in runs:
        if not np.array_equal(run.rows(EVALUATED).labels, runs[0].rows(EVALUATED).labels):
            raise InputError(
                f"{run.name} has other rows than {runs[0].name}. Give only files that share their "
                "test rows."
            )
        if held := tuple(filter(PublishedFile(run).holds, remaining)):
            of_file = replace(settings, methods=held, metrics=settings.keys, require=())
            findings = fewshot_run(run, of_file)
            results += findings.results
            notes += findings.notes
            remaining = [method for method in remaining if method not in held]
    if settings.methods and remaining:
        raise InputError(
            f"none of these files holds {remaining[0]}. Add its file, or leave it out."
        )
    results.sort(key=lambda r: wanted.index(r.method) if r.method in wanted else len(wanted))
    return Findings(results, [], unique(notes))


def fewshot(
    run: Run | TableLike | list[Run | TableLike] = ".",
    methods: Sequence[MethodLike] = (),
    *,
    shots: int | Sequence[int] = 5,
    episodes: int | None = None,
    shuffle: bool = True,
    new_classes: float | None = None,
    scaling: Literal["none", "minmax"] = "none",
    tune: str | None = None,
    ties: Ties = "expected",
    metrics: Sequence[str] = (),
    require: Sequence[str] = (),
    bootstrap: int = 0,
    details: bool = False,
    allow_overlap: bool = False,
    bank: float | None = None,
    seed: int = 0,
) -> Report[FewShotResult]:
    """Measure methods that see a few examples of each unknown class, over many episodes.

    Each episode draws `shots` rows of every class in the `reference` split, and the methods learn
    from those. Without that split, some labelled unknown rows are set aside as references, and are
    left out of the metrics.

    Parameters
    ----------
    run : Run, path, table or list, default "."
        The model's outputs. A list must hold few-shot files published with the UOSR paper.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        the methods of the paper's few-shot table, and `posterior`.
    shots : int or sequence of int, default 5
        The number of references for each unknown class.
    episodes : int, optional
        The number of few-shot episodes. The default is as many as the references allow without
        reusing a row.
    shuffle : bool, default True
        Draw the references at random. If false, take them in file order.
    new_classes : float, optional
        Withhold this fraction of the unknown classes from the references, and report the referenced
        and the new classes separately.
    scaling : {"none", "minmax"}, default "none"
        "minmax" rescales scores as the paper's code does. It uses the test rows, so it cannot be
        deployed.
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    ties : {"expected", "file-order"}, default "expected"
        How the AURC treats tied scores: as the mean over all their orders, or in file order as the
        UOSR paper's code does.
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
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of FewShotResult
        One result for each number of shots, unknown set and method.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.fewshot("sample_data", ["fs-knn"], shots=[1, 5], episodes=2)
    >>> [(result.shots, round(result.metrics["auroc_uosr"], 2)) for result in report.results]
    [(1, 0.69), (5, 0.81)]
    """
    settings = FewShotSettings.of(locals(), "run")
    if isinstance(run, list):
        runs = [settings.open(source) for source in run]
        findings = _of_published_files(runs, settings)
    else:
        runs = [settings.open(run)]
        findings = fewshot_run(runs[0], settings)
    signed = signature("fewshot", [opened.source for opened in runs], settings)
    return Report(
        "fewshot", signed, *findings, settings.verdicts(findings.results), caveats_of(runs)
    )
