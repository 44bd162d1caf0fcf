"""The commands that split the classes of one labelled set of features."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uosr_cli as uosr
from uosr_cli.cli import shared_options as shared
from uosr_cli.cli.command import Given, command
from uosr_cli.cli.option import Option, argument
from uosr_cli.cli.presenting import Presenter

_SOURCE = (
    argument("INPUT", "A file of features and labels, or a run with train and test."),
    shared.METHODS,
)
_SHARED = (
    Option(
        "--trials N",
        "The number of trials, each with its own random split of the classes.",
        int,
        least=1,
    ),
    Option("--train-rows N", "Train on a file's first N rows. Default: 80% of each class.", int),
    shared.SEED,
    *shared.OUTPUT,
    *shared.PICTURES,
    *shared.NAMES,
    # The protocols train their own classifiers, so the model's answers play no part.
    *(option for option in shared.READING if option.flag not in ("--abstention", "--ragged")),
)


def _show(protocol: "Callable[..., uosr.Report[Any]]", given: Given) -> None:
    run = given.run(given["input"])
    Presenter(given, [run]).show(protocol(run, **given.keywords))


def _threshold_rule(text: str) -> str | float:
    with suppress(ValueError):
        return float(text)
    return text.lower()


@command(
    *_SOURCE,
    shared.BANK,
    Option("--known N", "The number of known classes. Default: 15 of every 26.", int),
    Option("--unknown N", "Test with this many unknown classes. Repeatable.", list[int]),
    Option(
        "--threshold RULE",
        "How to set the threshold: validated (by holding out known classes; the default), oracle "
        "(0.5 x the true openness, as in the papers), or a number.",
        convert=_threshold_rule,
    ),
    *_SHARED,
    example="uosr openness sample_data --trials 2 -m nn-cap -m nno",
)
def openness(given: Given) -> None:
    """Measure open-set classifiers as more and more unknown classes join the test set."""
    _show(uosr.openness, given)


@command(
    *_SOURCE,
    Option("--initial N", "The number of classes to start with. Default: a third.", int),
    Option(
        "--step N", "The number of classes to add at a time. Default: enough for three steps.", int
    ),
    Option("--unknown N", "The number of classes that are never learned. Default: a third.", int),
    *_SHARED,
    example="uosr openworld sample_data --initial 5 --step 3 --unknown 4",
)
def openworld(given: Given) -> None:
    """Add classes a few at a time without refitting, while others stay unknown."""
    _show(uosr.openworld, given)


@command(
    *_SOURCE,
    shared.BANK,
    Option("--live LABEL", "The genuine class; all others are spoofs. Default: live.", list[str]),
    Option("--known N", "The number of spoof subtypes that are seen in training. Default: 2.", int),
    *_SHARED,
    example="uosr adapt sample_data --live A --trials 3",
)
def adapt(given: Given) -> None:
    """Detect novel spoof subtypes, add them to training, and compare the EER before and after."""
    _show(uosr.adapt, given)


COMMANDS = (openness, openworld, adapt)
