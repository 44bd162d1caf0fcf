"""Two or three plain sentences from a report's numbers."""

from collections.abc import Callable, Sequence
from typing import Any

from uosr_cli.metrics.names import METRICS
from uosr_cli.render.decision_grids import comparison_title, finding
from uosr_cli.render.grid import scaled
from uosr_cli.render.result_grids import group_title, grouped, series_names
from uosr_cli.workflows.adapt import AdaptResult
from uosr_cli.workflows.compare import Comparison
from uosr_cli.workflows.details import KEPT_SHARE
from uosr_cli.workflows.openness import OpennessResult
from uosr_cli.workflows.openworld import OpenWorldResult
from uosr_cli.workflows.report import Report, Result


def by_risk(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.metrics["aurc"] or 0)


def _what_gets_through(best: Result) -> list[str]:
    if best.detail is None or not best.counts["inc"]:
        return []
    curve = best.detail.curve
    point = curve.keeping(KEPT_SHARE)
    passing = {
        words: (kind[point], kind[point] / kind[-1])
        for words, kind in (("misclassified", curve.inw), ("unknown", curve.ood))
        if kind[-1]
    }
    if not passing:
        return ["Every row is known and correct, so there is nothing to reject."]
    shares = " and ".join(
        f"{share:.0%} of the {words} rows" for words, (_, share) in passing.items()
    )
    sentences = [
        f"Set to keep {KEPT_SHARE:.0%} of the correct rows, it also lets through {shares}."
    ]
    most = max(passing, key=lambda words: passing[words][0])
    if len(passing) > 1 and (total := sum(count for count, _ in passing.values())) >= 1:
        share = passing[most][0] / total
        sentences.append(
            f"What gets through is mostly {most} rows: {share:.0%} of the accepted errors."
        )
    return sentences


def _of_results(report: Report[Result]) -> list[str]:
    groups = grouped(report.results)
    ranked = by_risk(groups[0])
    best, name = ranked[0], series_names(report.results)[id(ranked[0])]
    numbers = f"an AURC of {scaled(METRICS['aurc'], best.metrics['aurc'] or 0)} (x 1000)"
    if (auroc := best.metrics["auroc_uosr"]) is not None:
        numbers += f" and a UOSR AUROC of {auroc:.1%}"
    verb = f"is the best of {len(ranked)}, with" if len(ranked) > 1 else "has"
    return [f"On {group_title(groups[0])}, {name} {verb} {numbers}.", *_what_gets_through(best)]


def _of_calibration(report: Report[Result]) -> list[str]:
    results = grouped(report.results)[0]
    plain = next(result for result in results if result.temperature == 1 and not result.fitted)
    fitted, sentences = results[0], _of_results(report)
    before, after = plain.metrics["ece"], fitted.metrics["ece"]
    if not fitted.fitted or before is None or after is None:
        return sentences
    change = f"takes the ECE from {before:.3f} to {after:.3f}"
    return [f"The fitted temperature of {fitted.temperature:.3g} {change}.", *sentences[:2]]


def _of_comparisons(report: Report[Comparison]) -> list[str]:
    sentences = []
    for word in ("worse", "better"):
        if found := [result for result in report.results if finding(result) == word]:
            surest = min(found, key=lambda result: result.p_value or 0)
            metric = METRICS[surest.metric]
            sentences.append(
                f"The candidate is significantly {word} in {len(found)} of {len(report.results)} "
                f"comparisons, most clearly in {metric.title} ({comparison_title(surest)}), which "
                f"moves by {scaled(metric, surest.difference or 0, '+')}."
            )
    paired = all(result.paired for result in report.results)
    return [
        *(sentences or ["No difference is larger than sampling noise would explain."]),
        "The tests are paired by row." if paired else "The rows differ, so the tests are unpaired.",
    ]


def _of_openness(report: Report[OpennessResult]) -> list[str]:
    most = max(result.unknown_classes for result in report.results)
    hardest = (result for result in report.results if result.unknown_classes == most)
    best = max(hardest, key=lambda result: result.metrics["f_measure"] or 0)
    first = next(result for result in report.results if result.method == best.method)
    oracle = " Its threshold is an oracle's, which no deployed system has." * (
        best.threshold_rule == "oracle"
    )
    return [
        f"With {best.known_classes} known and {most} unknown classes, {best.method} has the best "
        f"F-measure, {best.metrics['f_measure']:.1%}.",
        f"With {first.unknown_classes} unknown it has {first.metrics['f_measure']:.1%}.{oracle}",
    ]


def _of_open_world(report: Report[OpenWorldResult]) -> list[str]:
    last = report.results[-1]
    corner = (last.known_classes, last.unknown_classes)
    finals = (r for r in report.results if (r.known_classes, r.unknown_classes) == corner)
    best = max(finals, key=lambda result: result.metrics["open_set_accuracy"] or 0)
    first = next(result for result in report.results if result.method == best.method)
    return [
        f"With {corner[0]} classes learned and {corner[1]} unknown, {best.method} has the best "
        f"open-set accuracy, {best.metrics['open_set_accuracy']:.1%}.",
        f"It began at {first.metrics['open_set_accuracy']:.1%}, on {first.known_classes} classes "
        "with none unknown.",
    ]


def _of_adaptation(report: Report[AdaptResult]) -> list[str]:
    best = min(report.results, key=lambda result: result.metrics["eer_after"] or 0)
    found = {key: value or 0 for key, value in best.metrics.items()}
    return [
        f"Adapting takes the EER of {best.method} from {found['eer_before']:.1%} to "
        f"{found['eer_after']:.1%}.",
        f"On novel subtypes alone it goes from {found['eer_novel_before']:.1%} to "
        f"{found['eer_novel_after']:.1%}.",
    ]


_WRITERS: dict[str, Callable[[Any], list[str]]] = {
    "evaluate": _of_results,
    "fewshot": _of_results,
    "calibrate": _of_calibration,
    "compare": _of_comparisons,
    "openness": _of_openness,
    "openworld": _of_open_world,
    "adapt": _of_adaptation,
}


def summary(report: Report[Any]) -> list[str]:
    return _WRITERS[report.command](report) if report.command in _WRITERS else []
