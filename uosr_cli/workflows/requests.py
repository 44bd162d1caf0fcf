"""From `-m` and ready-made score columns to the list of scores to compute."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from uosr_cli.data.piece import NUMBER, NUMBER_OR_GAP
from uosr_cli.data.run import Run
from uosr_cli.data.source import Source
from uosr_cli.data.split import CLASS
from uosr_cli.engine.graph import Node, column, either
from uosr_cli.scorers.catalogue import ALL, catalogue, parse_spec
from uosr_cli.scorers.definition import Score, Spec
from uosr_cli.scorers.terms import LABEL, against, side_by_side
from uosr_cli.vocabulary import JUDGED

# Beside `uncertainty_<method>`, a score file holds these for a method with probabilities.
PROBABILITY_COLUMNS = ("confidence", "nll", "brier")


class Request(NamedTuple):
    label: str  # as the user typed it
    named: bool  # if so, it is an error for it not to run
    score: Score
    spec: Spec | None = None  # None for a ready-made column
    probability: Node | None = None

    def spec_text(self, fitted: Mapping[str, Any] | None = None) -> str:
        return self.spec.text(fitted) if self.spec else self.label


def method_request(label: str, named: bool = True) -> Request:
    spec = parse_spec(label)
    score = spec.score()
    probability = score.softmax and either(against(score.softmax, LABEL), None)
    return Request(label, named, score, spec, probability)


def _stored_request(source: Source, name: str) -> Request:
    score = Score(column(NUMBER + source.columns.scores[name]))
    if not source.is_score_file:
        return Request(name, True, score)
    if own := source.columns.find(f"prediction_{name}"):
        score = score._replace(prediction=column(CLASS + own))
    terms = (column(f"{NUMBER_OR_GAP}{term}_{name}") for term in PROBABILITY_COLUMNS)
    return Request(name, True, score, probability=either(side_by_side(*terms), None))


def _requests(run: Run, methods: Sequence[str], defaults: Sequence[str]) -> Iterator[Request]:
    source = run.rows(JUDGED).pieces[0].source
    stored = {name.lower(): name for name in source.columns.scores}
    has_outputs = any(map(source.has, ("logits", "probs", "features")))
    yield from (Request(name, True, Score(column(NUMBER + name))) for name in run.scores)
    yield from (Request(name, True, Score(-column(NUMBER + name))) for name in run.confidences)

    def with_stored(names: Iterable[str]) -> list[str]:
        return [*(names if has_outputs or not stored else ()), *source.columns.scores]

    named = {text for text in methods if text.strip().lower() != ALL}
    wanted = [] if methods or run.scores or run.confidences else with_stored(defaults)
    for text in methods:
        wanted += (
            [text]
            if text in named
            else with_stored(name for name, method in catalogue().items() if not method.named_only)
        )
    for text in dict.fromkeys(wanted):
        name = text if text in source.columns.scores else stored.get(text.strip().lower())
        yield _stored_request(source, name) if name else method_request(text, text in named)


def requests_for(run: Run, methods: Sequence[str], defaults: Sequence[str]) -> list[Request]:
    """A stored `uncertainty_<name>` column answers to `<name>`, ahead of any such method."""
    return list(_requests(run, [methods] if isinstance(methods, str) else methods, defaults))
