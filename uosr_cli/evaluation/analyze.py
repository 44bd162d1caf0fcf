"""Whether misclassified rows resemble correct or unknown ones: the paper's Table 9."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.run import Run
from uosr_cli.data.truth import row_sets
from uosr_cli.engine.graph import collect, column, step
from uosr_cli.engine.session import Session
from uosr_cli.evaluation.judging import judge
from uosr_cli.evaluation.settings import JudgingSettings
from uosr_cli.evaluation.tuning import tuned_scores
from uosr_cli.io.opening import TableLike
from uosr_cli.metrics.names import COUNT_TITLES
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import KINDS, row_kinds
from uosr_cli.numerics.arrays import Array, unit_rows
from uosr_cli.numerics.neighbours import nearest
from uosr_cli.reports.report import Report, optional
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import ANALYSIS_METHODS
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.requests import requests_for
from uosr_cli.scorers.running.scoring import MethodScores
from uosr_cli.vocabulary import ABSTAINED, EVALUATED

ANALYSED_METRICS = ("auroc_inc_inw", "auroc_inw_ood", "auroc_inc_ood", "auroc_uosr", "auroc_osr")
_MOST_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """One method's scores on correct, misclassified and unknown rows: a result of `analyze`.

    Attributes
    ----------
    source : str
        The name of the input.
    ood : str or None
        The name of the unknown set, or None if there are no unknown rows.
    method : str
        The method, as it was requested.
    spec : str
        The method with the value of every parameter.
    uses : list of str
        Which of `val`, `reference` and `outliers` the method learned from.
    tuned_by : str or None
        The metric by which the method was tuned, if it was.
    choice : str or None
        The parameters that tuning chose, as in "k=5".
    counts : dict
        The numbers of correct ("inc"), misclassified ("inw") and unknown ("ood") rows.
    mean_score : dict
        The mean uncertainty of each kind of row, under the same keys; None if there are none.
    metrics : dict
        The AUROC between each pair of kinds, and those of UOSR and OSR, as fractions.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> result = uosr.analyze("sample_data", ["msp"]).results[0]
    >>> round(result.metrics["auroc_inw_ood"], 2)
    0.29
    """

    source: str
    ood: str | None
    method: str
    spec: str
    uses: list[str]
    tuned_by: str | None = optional()
    choice: str | None = optional()
    counts: dict[str, int]
    mean_score: dict[str, float | None]
    metrics: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Similarity:
    """The mean cosine from a row of the first kind to the nearest of the second."""

    ood: str | None
    space: str
    inw_inc: float | None
    inw_ood: float | None
    ood_inc: float | None


@dataclass(frozen=True)
class AnalysisReport(Report[Analysis]):
    """The `Report` that `analyze` returns.

    Attributes
    ----------
    similarities : list
        One item for each unknown set (`ood`) and `space`, which is "features" or "logits". Its
        `inw_inc`, `inw_ood` and `ood_inc` are the mean cosine from a row of the first kind to the
        nearest row of the second.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> similarity = uosr.analyze("sample_data", ["msp"]).similarities[0]
    >>> similarity.space, round(similarity.inw_ood, 2)
    ('features', 0.94)
    """

    similarities: list[Similarity] = field(default_factory=list)


def _similarity(run: OpenRun, ood: str | None, space: str, kinds: Array, seed: int) -> Similarity:
    """Measure how close the kinds of row lie. Rows whose kind is -1 are left out.

    InC and OoD rows are sampled to the same number, because a larger set has nearer neighbours.
    """
    random = np.random.default_rng(seed)
    numbers = [np.flatnonzero(kinds == kind) for kind in KINDS]
    size = min(filter(None, [len(numbers[0]), len(numbers[2]), _MOST_ROWS]))
    chosen = np.zeros(len(kinds), bool)
    for of_kind, most in zip(numbers, (size, _MOST_ROWS, size)):
        chosen[random.permutation(of_kind)[:most]] = True
    session = Session(run.judging(run.rows(EVALUATED).where(chosen)))
    node = collect(EVALUATED, step(unit_rows)(column(space)))
    session.compute([node])
    if isinstance(directions := session.values[node], Exception):
        raise directions
    correct, wrong, unknown = (directions[kinds[chosen] == kind] for kind in KINDS)

    def mean_cosine(rows: Array, others: Array) -> float | None:
        return float(nearest(rows, others, 1).values.mean()) if len(rows) and len(others) else None

    return Similarity(
        ood=ood,
        space=space,
        inw_inc=mean_cosine(wrong, correct),
        inw_ood=mean_cosine(wrong, unknown),
        ood_inc=mean_cosine(unknown, correct),
    )


def _analysis(
    source: str, ood: str | None, method: str, scores: MethodScores, outcomes: Outcomes
) -> Analysis:
    metrics = outcomes.metrics()
    by_kind = {
        name: outcomes.uncertainty[(outcomes.kinds == kind) & (outcomes.uncertainty < ABSTAINED)]
        for name, kind in zip(COUNT_TITLES, KINDS)
    }
    return Analysis(
        source=source,
        ood=ood,
        method=method,
        **scores.described(),
        counts=outcomes.counts(),
        mean_score={name: float(u.mean()) if len(u) else None for name, u in by_kind.items()},
        metrics={key: metrics.get(key) for key in ANALYSED_METRICS},
    )


def analyze(
    run: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    tune: str | None = None,
    allow_overlap: bool = False,
    bank: float | None = None,
    seed: int = 0,
) -> AnalysisReport:
    """Show whether misclassified rows resemble correct rows or unknown ones.

    It reports each method's mean score on the three kinds of row and the AUROC between them, and
    how close the kinds lie to each other in features and in logits.

    Parameters
    ----------
    run : Run, path or table, default "."
        The model's outputs: a run folder, a file, a table in memory, or a `Run`.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        `knn`, `max-logit` and `msp`.
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    allow_overlap : bool, default False
        Measure a method even if some of the test rows are among those that it learned from.
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    AnalysisReport
        One result for each unknown set and method, and the similarities.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.analyze("sample_data", ["msp"])
    >>> {kind: round(mean, 2) for kind, mean in report.results[0].mean_score.items()}
    {'inc': 0.12, 'inw': 0.43, 'ood': 0.27}
    """
    settings = JudgingSettings.of(locals(), "run")
    opened = settings.open(run)
    scored = tuned_scores(
        opened, requests_for(opened, settings.methods, ANALYSIS_METHODS), settings
    )
    rows = opened.rows(EVALUATED)
    results, similarities = [], []
    prediction = scored.prediction
    if prediction is None:
        prediction = next(iter(scored.methods.values())).prediction
    kinds = row_kinds(rows.unknown, rows.is_right(prediction))
    spaces = [space for space in ("features", "logits") if not rows.why_unavailable(space)]
    for ood, mask in row_sets(rows).items():
        results += [
            _analysis(opened.name, ood, label, scores, judge(rows, scores, mask))
            for label, scores in scored.methods.items()
        ]
        in_set = np.where(mask, kinds, -1)
        similarities += [_similarity(opened, ood, space, in_set, seed) for space in spaces]
    signed = signature("analyze", [opened.source], settings)
    return AnalysisReport(
        "analyze",
        signed,
        results,
        scored.skipped,
        scored.notes,
        caveats=opened.caveats,
        similarities=similarities,
    )
