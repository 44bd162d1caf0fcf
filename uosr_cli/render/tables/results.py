"""Titles, marks and captions that the tables of several commands share."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from typing import Any

from uosr_cli.data.split import DEFAULT_SET
from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS
from uosr_cli.reports.result import AnyResult, Result
from uosr_cli.vocabulary import LEARNING_SPLITS


def short_sources(sources: Iterable[str]) -> dict[str, str]:
    """Paths without the folder and extension that they all share."""
    paths = {source: source.rstrip("/") or source for source in sources}
    folders = zip(*(path.split(os.sep)[:-1] for path in paths.values()))
    shared = "".join(f[0] + os.sep for f in takewhile(lambda f: len(set(f)) == 1, folders))
    suffixes = {os.path.splitext(path)[1] for path in paths.values()}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    return {
        source: path.removeprefix(shared).removesuffix(suffix) for source, path in paths.items()
    }


def grouped(results: Sequence[AnyResult]) -> list[list[AnyResult]]:
    """The results that can be compared: those of one unknown set, under the same conditions."""
    one_set_each = len({(r.source, r.ood) for r in results}) == len({r.source for r in results})
    groups: dict[Any, list[AnyResult]] = {}
    for result in results:
        groups.setdefault((one_set_each or result.ood, result.conditions()), []).append(result)
    return list(groups.values())


def group_title(results: Sequence[Result]) -> str:
    first = results[0]
    sources = unique(result.source for result in results)
    name = os.path.basename(os.path.abspath(first.source))
    title = (
        f"{len(sources)} inputs" if len(sources) > 1 else "piped scores" if name == "-" else name
    )
    if first.ood not in (None, DEFAULT_SET) and len({result.ood for result in results}) == 1:
        title += f", unknown set {first.ood}"
    return ", ".join([title, *(condition.words for condition in first.conditions())])


def marked(method: str, uses: Sequence[str], tuned: object = None) -> str:
    """The method with a t if it was tuned, and the initials of the splits that it learned from."""
    marks = (["t"] if tuned else []) + [split[0] for split in uses]
    return f"{method} ({','.join(marks)})" if marks else method


def uses_caption(uses: Iterable[Sequence[str]]) -> list[str]:
    used = set(chain.from_iterable(uses))
    words = ", ".join(f"({split[0]}) {split}" for split in LEARNING_SPLITS if split in used)
    return [f"Learned from: {words}."] if words else []


def tuning_caption(choices: Iterable[tuple[str, str | None, str | None]]) -> list[str]:
    """Say what tuning chose. Each choice is a method's name, the metric and the parameters."""
    tuned = [(name, metric, choice) for name, metric, choice in choices if metric and choice]
    if not tuned:
        return []
    metrics = " or ".join(unique(METRICS[metric].title for _, metric, _ in tuned))
    chosen = "; ".join(unique(f"{name}: {choice}" for name, _, choice in tuned))
    return [f"(t) Tuned by {metrics} on validation rows. {chosen}."]


def scale_note(metrics: Sequence[str]) -> str:
    parts = []
    for scale, words in ((1000, "x 1000"), (100, "in percent")):
        if titles := unique(
            METRICS[k].title.split()[0] for k in metrics if METRICS[k].scale == scale
        ):
            parts.append(f"{', '.join(titles)} {words}")
    return "; ".join(parts)


def by_risk(results: Sequence[AnyResult]) -> list[AnyResult]:
    return sorted(results, key=lambda result: result.metrics["aurc"] or 0)
