"""The commands that split the classes of one labelled feature file."""

from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeAlias

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import Methods, Reading, Seed, option
from uosr_cli.cli.presenting import Output, Pictures, Presenter

Source: TypeAlias = Annotated[
    str,
    typer.Argument(
        metavar="INPUT", help="A file of features and labels, or a run with train and test."
    ),
]
Trials: TypeAlias = Annotated[int, option(metavar="N", min=1, help="Seeded draws of the classes.")]


class Dividing(NamedTuple):
    train_rows: Annotated[
        int | None,
        option(metavar="N", help="Train on a file's first N rows. Default: 80% of each class."),
    ] = None
    seed: Seed = 0


def _count(help: str) -> Any:
    return option(metavar="N", help=help)


def _open(
    source: str, reading: Reading, output: Output, pictures: Pictures
) -> "tuple[uosr.Run, Presenter]":
    run = uosr.Run(source, **reading.keywords())
    return run, Presenter(output, run.paths, pictures)


def openness(
    source: Source = ".",
    *,
    methods: Methods = None,
    known: Annotated[int | None, _count("Known classes. Default: 15 of every 26.")] = None,
    unknown: Annotated[
        list[int] | None, _count("Test with this many unknown classes. Repeatable.")
    ] = None,
    trials: Trials = 5,
    threshold: Annotated[
        str,
        option(
            metavar="RULE",
            help="validated (on known classes), oracle (the papers' 0.5 x openness), or a number.",
        ),
    ] = "validated",
    dividing: Dividing,
    output: Output,
    pictures: Pictures,
    reading: Reading,
) -> None:
    """Measure open-set classifiers as more and more unknown classes join the test set."""
    rule: Any = threshold.lower()
    with suppress(ValueError):
        rule = float(threshold)
    run, shown = _open(source, reading, output, pictures)
    report = uosr.openness(
        run,
        methods or (),
        known=known,
        unknown=unknown or (),
        trials=trials,
        threshold=rule,
        **dividing._asdict(),
    )
    shown.show(report)


def openworld(
    source: Source = ".",
    *,
    methods: Methods = None,
    initial: Annotated[int | None, _count("Classes to start with. Default: a third.")] = None,
    step: Annotated[int | None, _count("Classes added at a time. Default: in 3 steps.")] = None,
    unknown: Annotated[int | None, _count("Classes never learned. Default: a third.")] = None,
    trials: Trials = 5,
    dividing: Dividing,
    output: Output,
    pictures: Pictures,
    reading: Reading,
) -> None:
    """Add classes a few at a time without refitting, while others stay unknown."""
    run, shown = _open(source, reading, output, pictures)
    report = uosr.openworld(
        run,
        methods or (),
        initial=initial,
        step=step,
        unknown=unknown,
        trials=trials,
        **dividing._asdict(),
    )
    shown.show(report)


def adapt(
    source: Source = ".",
    *,
    methods: Methods = None,
    live: Annotated[
        list[str] | None,
        option(metavar="LABEL", help="The genuine class; others are spoofs. Default: live."),
    ] = None,
    known: Annotated[int, _count("Spoof subtypes seen in training.")] = 2,
    trials: Trials = 10,
    dividing: Dividing,
    output: Output,
    pictures: Pictures,
    reading: Reading,
) -> None:
    """Detect novel spoof subtypes, add them to training, and compare the EER before and after."""
    run, shown = _open(source, reading, output, pictures)
    report = uosr.adapt(
        run,
        methods or (),
        live=live or "live",
        known=known,
        trials=trials,
        **dividing._asdict(),
    )
    shown.show(report)
