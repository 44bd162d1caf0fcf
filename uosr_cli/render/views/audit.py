"""A rejector on labelled rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uosr_cli.deploy.aims import AIMS, percentage
from uosr_cli.deploy.auditing.report import Audited, AuditReport
from uosr_cli.metrics.names import DECISION_METRICS
from uosr_cli.render.tables.decisions import (
    DECISION_WORDS,
    KIND_WORDS,
    answered,
    percent,
    rows_listing,
    span,
)
from uosr_cli.render.tables.grid import Grid, number_column, text_column, texts_column
from uosr_cli.render.view import Banner, Tone, View

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

_PROMISES = {
    "kept": "The promise of {} stands.",
    "broken": "The promise of {} is broken.",
    "unclear": "These rows neither confirm nor refute the promise of {}.",
}


_TONES: dict[str, Tone] = {"kept": "good", "broken": "bad", "unclear": "neutral"}


def _promise(report: AuditReport) -> list[str]:
    if not (status := report.results[0].promise):
        return []
    words = (
        "a risk of at most {}"
        if AIMS[str(report.aim)].promises_risk
        else "keeping {} of correct rows"
    )
    return [_PROMISES[status].format(words.format(percentage(report.target or 0)))]


def _figure(key: str, value: float | None) -> str:
    return f"{value:.1f}" if key == "shortlist_size" else percent(value)


def _interval(ends: Sequence[float] | None) -> str:
    """A share that the rows were reweighted to was not measured, and has no interval."""
    return span(None if ends and ends[0] == ends[1] else ends)


def _whole(report: AuditReport) -> Grid:
    result = report.results[0]
    keys = [key for key, value in result.metrics.items() if value is not None]
    columns = [
        text_column("Metric", (DECISION_METRICS[key].title for key in keys)),
        texts_column("Value", (_figure(key, result.metrics[key]) for key in keys)),
        texts_column("95% interval", (_interval(result.intervals[key]) for key in keys)),
    ]
    captions = _promise(report)
    if before := result.baseline:
        columns += [
            texts_column("Baseline", (percent(before.get(key)) for key in keys)),
            texts_column(
                "Change", (span(before.get(f"{key}_change_interval"), "+") for key in keys)
            ),
        ]
        captions.append(
            f"{before['newly_accepted']:,} rows are newly accepted, and "
            f"{before['newly_rejected']:,} "
            "newly rejected. The change is a paired 95% interval."
        )
    counts = ", ".join(
        f"{result.accepted[k]:,} of {result.counts[k]:,} {t}" for k, t in KIND_WORDS.items()
    )
    return Grid(result.method, columns, captions, subtitle=f"accepted {counts}")


def _groups(by: str, results: Sequence[Audited]) -> Grid:
    columns = [
        text_column(by, (result.group for result in results)),
        number_column("Rows", (sum(result.counts.values()) for result in results)),
        texts_column("Coverage", (percent(result.metrics["coverage"]) for result in results)),
        texts_column("Risk", (percent(result.metrics["risk"]) for result in results)),
        texts_column("95% interval", (span(result.intervals["risk"]) for result in results)),
    ]
    if results[0].baseline:
        columns.append(
            texts_column("Baseline risk", (percent((r.baseline or {})["risk"]) for r in results))
        )
    if any(result.promise for result in results):
        columns.append(text_column("Promise", (result.promise for result in results)))
    return Grid(f"By {by}, worst first", columns)


class AuditView(View[AuditReport]):
    def tables(self, report: AuditReport, metrics: Sequence[str]) -> list[Grid]:
        groups = [_groups(report.by, report.results[1:])] if report.by else []
        return [
            _whole(report),
            *groups,
            *rows_listing("The most confident wrong answers", report.failures),
        ]

    def summary(self, report: AuditReport) -> list[str]:
        whole, *groups = report.results
        sentences = [
            answered(whole.metrics["coverage"], whole.metrics["risk"], whole.intervals["risk"])
        ]
        if risk := whole.metrics["risk"]:
            share = (whole.metrics["risk_ood"] or 0) / risk
            sentences.append(
                f"{share:.0%} of the wrong answers are to requests of unknown classes."
            )
        if groups and groups[0].metrics["risk"]:
            sentences.append(
                f"The worst {report.by} is {groups[0].group}, with a risk of "
                f"{percent(groups[0].metrics['risk'])} ({span(groups[0].intervals['risk'])})."
            )
        return sentences

    def banner(self, report: AuditReport) -> Banner | None:
        verdict = report.results[0].promise
        return Banner(_TONES[verdict], *_promise(report)) if verdict else None

    def glossary(self) -> str:
        return DECISION_WORDS

    def figures(self, report: AuditReport) -> "Iterator[Picture]":
        from uosr_cli.render.figures.decisions import audit_outcomes, audit_risks

        yield from audit_outcomes(report.results[0])
        promises_risk = report.aim is not None and AIMS[report.aim].promises_risk
        yield from audit_risks(report.results, report.target if promises_risk else None)
