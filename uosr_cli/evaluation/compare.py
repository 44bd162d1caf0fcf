"""Whether a difference between two inputs, or two methods, is more than sampling noise."""

from collections.abc import Sequence

from uosr_cli.data.run import Run
from uosr_cli.errors import InputError, Skipped, require_within
from uosr_cli.evaluation.comparer import Comparer, CompareSettings, Side
from uosr_cli.evaluation.judging import caveats_of
from uosr_cli.evaluation.tuning import tuned_scores
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import unique
from uosr_cli.metrics.bootstrap import LEAST_DRAWS, MOST_DRAWS
from uosr_cli.reports.comparison import Comparison, comparison_verdicts, corrected
from uosr_cli.reports.report import Report, Verdict
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import requests_for


def compare(
    baseline: Run | TableLike,
    candidate: Run | TableLike | None = None,
    methods: Sequence[MethodLike] = (),
    *,
    metrics: Sequence[str] = (),
    no_regression: Sequence[str] = (),
    non_inferior: Sequence[str] = (),
    tune: str | None = None,
    by: str | None = None,
    bootstrap: int | None = None,
    references: bool = True,
    allow_overlap: bool = False,
    bank: float | None = None,
    seed: int = 0,
) -> Report[Comparison]:
    """Test whether two inputs, or two methods on one input, differ by more than chance.

    With two inputs, each method is compared with itself across them. With one input, each later
    method is compared with the first. The tests are paired if both sides hold the same rows.
    Intervals and p-values are corrected for the number of tests.

    Parameters
    ----------
    baseline : Run, path or table
        The outputs of the model to compare against, or a score file.
    candidate : Run, path or table, optional
        The outputs of the other model. Leave it out to compare methods on `baseline`.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        a small set of common methods.
    metrics : sequence of str, optional
        The metrics to compare. The default is accuracy, aurc, auroc_uosr and auroc_osr.
    no_regression : sequence of str, optional
        Gates such as "aurc" or "aurc:0.01", which fail if the candidate is significantly worse by
        more than the margin.
    non_inferior : sequence of str, optional
        Gates such as "aurc:0.01", which fail unless the candidate is shown to be no worse than the
        margin allows.
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    by : {"label"}, optional
        Also compare the accuracy on each class, and apply the gates on accuracy to each.
    bootstrap : int, optional
        Take every standard error from this many resampling draws. By default, a formula is used
        where one applies, and 1,000 draws elsewhere.
    references : bool, default True
        Whether methods may learn from the `reference` split.
    allow_overlap : bool, default False
        Measure a method even if some of the test rows are among those that it learned from.
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Report of Comparison
        One result for each unknown set, pair of methods and metric.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.compare("sample_data", methods=["msp", "energy"], metrics=["auroc_osr"])
    >>> result = report.results[0]
    >>> round(result.difference, 2), result.p_value < 0.05
    (-0.06, True)
    """
    require_within("bootstrap", bootstrap, LEAST_DRAWS, MOST_DRAWS)
    settings = CompareSettings.of(locals(), "baseline", "candidate")
    sides = []
    skipped: list[Skipped] = []
    notes: list[str] = []
    for run in [settings.open(source) for source in (baseline, candidate) if source is not None]:
        scored = tuned_scores(run, requests_for(run, settings.methods, DEFAULT_METHODS), settings)
        sides.append(Side(run, scored.methods))
        skipped += scored.skipped
        notes += scored.notes
    comparer = Comparer(sides[0], sides[-1], settings)
    labels = [list(side.scores) for side in sides]
    if len(sides) == 2:
        pairs = comparer.matched(labels[0], labels[1], "method")
    elif not (pairs := [(labels[0][0], label) for label in labels[0][1:]]):
        raise InputError(
            "there is nothing to compare. Give a second input, or a second `-m METHOD`."
        )
    differences = list(comparer.differences(pairs))
    # A difference that cannot vary, such as the accuracy of two scorers, does not count as a test.
    tests = max(sum(bool(difference.stderr) for difference in differences), 1)
    results = [corrected(difference, tests) for difference in differences]
    verdicts = [
        *comparison_verdicts(results, settings.regression_margins, must_prove=False),
        *comparison_verdicts(results, settings.non_inferiority_margins, must_prove=True),
    ]
    if verdicts:
        verdicts += [
            Verdict("no regression", lost, None, False, "the candidate lacks it")
            for lost in comparer.lost
        ]
    runs = [side.run for side in sides]
    return Report(
        "compare",
        signature("compare", [run.source for run in runs], settings),
        results,
        unique(skipped),
        unique([*notes, *comparer.caveats]),
        verdicts,
        unique([*caveats_of(runs), *comparer.caveats]),
    )
