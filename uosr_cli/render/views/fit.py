"""A fitted rejector."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.deploy.aims import ErrorCost, percentage
from uosr_cli.deploy.fitting.group_thresholds import GroupThreshold
from uosr_cli.deploy.fitting.report import Candidate, FitReport, Threshold
from uosr_cli.render.tables.decisions import (
    DECISION_WORDS,
    KIND_WORDS,
    answered,
    percent,
    rows_listing,
)
from uosr_cli.render.tables.grid import Grid, number_column, text_column, texts_column
from uosr_cli.render.tables.results import marked, uses_caption
from uosr_cli.render.view import Banner, View

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_ONLY_AN_ESTIMATE = (
    "The risk is only an estimate, with no probability behind it. Audit the rule on labelled "
    "traffic before you rely on it."
)


def _rejector(result: Threshold) -> Grid:
    counts = result.counts and ", ".join(f"{result.counts[k]:,} {t}" for k, t in KIND_WORDS.items())
    risks = {"Expected risk": result.risk}
    if result.unknowns and not result.sample_rows:
        both = {"Risk, new classes": result.risk_new, "Risk, listed classes": result.risk_listed}
        risks = {title: risk for title, risk in both.items() if risk is not None}
    if counts and result.groups:
        counts += f", in {result.groups:,} groups"
    shares = {
        "Expected coverage": result.coverage,
        **risks,
        "Correct rows kept": result.correct_kept,
    }
    rule = f"uncertainty <= the threshold of the row's {result.by}"
    if not result.by and result.threshold is not None:
        rule = f"uncertainty <= {result.threshold:.6g}"
        if result.is_confidence:
            rule = f"{result.method} >= {-result.threshold:.6g}"
    guarantee = result.guarantee
    if result.delta is not None:
        guarantee += f" The bound is {result.bound}."
    facts = {
        "Aim": f"--{result.aim} {result.target:g}",
        "Accept when": rule,
        **{title: None if share is None else f"{share:.1%}" for title, share in shares.items()},
        "Expected cost": None if result.cost is None else f"{result.cost:.3f} rejections per row",
        "Shortlists": result.shortlist
        and (
            f"They hold the true class for {result.shortlist:.1%} of the rejected known rows, "
            f"and list {result.shortlist_size:.1f} classes on average."
        ),
        "Calibration rows": counts,
        "Learned from": ", ".join(result.uses) or None,
        "Estimate" if result.bound == "estimate" else "Guarantee": guarantee,
    }
    facts = {title: text for title, text in facts.items() if text}
    return Grid(
        "Rejector", [text_column("Method", facts), text_column(result.spec, facts.values())]
    )


def _standing(candidate: Candidate) -> str:
    if candidate.chosen:
        return "chosen"
    return "cannot meet the aim" if candidate.coverage is None else ""


def _candidates(candidates: Sequence[Candidate]) -> Grid:
    columns = [
        text_column(
            "Method", (marked(candidate.method, candidate.uses) for candidate in candidates)
        ),
        texts_column("Coverage", (percent(candidate.coverage) for candidate in candidates)),
        texts_column("Risk", (percent(candidate.risk) for candidate in candidates)),
        text_column("", map(_standing, candidates)),
    ]
    return Grid("Candidates", columns, uses_caption(candidate.uses for candidate in candidates))


def _groups(result: Threshold, groups: Sequence[GroupThreshold]) -> Grid:
    by = str(result.by)
    as_text = "{:g}".format if result.aim == ErrorCost.name else percentage
    names = (f"{len(group.pooled):,} pooled" if group.pooled else group.group for group in groups)
    columns = [
        text_column(by, names),
        number_column("Rows", (group.rows for group in groups)),
        texts_column("Aim", (as_text(group.target) for group in groups)),
        number_column("Threshold", (group.threshold for group in groups), ".4g"),
        texts_column("Coverage", (percent(group.coverage) for group in groups)),
        texts_column("Risk", (percent(group.risk) for group in groups)),
    ]
    rest = "shares the pool's threshold" if groups[-1].pooled else "is rejected"
    return Grid("Thresholds", columns, [f"A row of any other {by} {rest}."])


def _worst_case(cases: Sequence[dict[str, float]]) -> Grid:
    columns = [
        number_column("Unknown share", (case["unknown_share"] for case in cases), ".0%"),
        texts_column("Risk, at worst", (percent(case["risk"]) for case in cases)),
    ]
    caption = "With no unknown examples, this assumes that every unknown row is accepted."
    return Grid("If unknown rows come", columns, [caption])


class FitView(View[FitReport]):
    def tables(self, report: FitReport, metrics: Sequence[str]) -> list[Grid]:
        (result,) = report.results
        return [
            _rejector(result),
            *([_candidates(report.candidates)] if report.candidates else []),
            *([_groups(result, report.thresholds)] if report.thresholds else []),
            *([_worst_case(report.worst_case)] if report.worst_case else []),
            *rows_listing("The most confident calibration errors", report.failures),
        ]

    def summary(self, report: FitReport) -> list[str]:
        (result,) = report.results
        among = (
            f"The best of {len(report.candidates)} methods is {result.method}. "
            if report.candidates
            else ""
        )
        return [
            f"Going by the calibration rows, {answered(result.coverage, result.risk)}",
            among + result.guarantee,
        ]

    def banner(self, report: FitReport) -> Banner | None:
        is_estimate = report.results[0].bound == "estimate"
        return Banner("neutral", _ONLY_AN_ESTIMATE) if is_estimate else None

    def glossary(self) -> str:
        return DECISION_WORDS

    def figures(self, report: FitReport) -> "Iterator[Picture]":
        from uosr_cli.render.figures.decisions import operating_point

        return operating_point(report.results[0])
