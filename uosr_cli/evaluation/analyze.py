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
    source: str
    ood: str | None
    method: str
    spec: str
    uses: list[str]
    tuned_by: str | None = optional()
    choice: str | None = optional()
    counts: dict[str, int]
    mean_score: dict[str, float | None]  # of each kind of row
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
    similarities: list[Similarity] = field(default_factory=list)


def _similarity(run: OpenRun, ood: str | None, space: str, kinds: Array, seed: int) -> Similarity:
    """InC and OoD are sampled to one size, since a larger set has nearer rows. Kind -1 is out."""
    random, numbers = np.random.default_rng(seed), [np.flatnonzero(kinds == k) for k in KINDS]
    size = min(filter(None, [len(numbers[0]), len(numbers[2]), _MOST_ROWS]))
    chosen = np.zeros(len(kinds), bool)
    for own, most in zip(numbers, (size, _MOST_ROWS, size)):
        chosen[random.permutation(own)[:most]] = True
    session = Session(run.judging(run.rows(EVALUATED).where(chosen)))
    session.compute([node := collect(EVALUATED, step(unit_rows)(column(space)))])
    if isinstance(unit := session.values[node], Exception):
        raise unit
    correct, wrong, unknown = (unit[kinds[chosen] == kind] for kind in KINDS)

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
    """The mean score of InC, InW and OoD rows, and their similarity in features and logits."""
    settings = JudgingSettings.of(locals(), "run")
    opened = settings.open(run)
    scored = tuned_scores(
        opened, requests_for(opened, settings.methods, ANALYSIS_METHODS), settings
    )
    rows, results, similarities = opened.rows(EVALUATED), [], []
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
        "analyze", signed, results, scored.skipped, scored.notes, similarities=similarities
    )
