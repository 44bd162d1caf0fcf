"""`uosr fewshot`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, cast

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import (
    CheckOptions,
    Methods,
    ReadingOptions,
    SplitOptions,
    TiesOption,
    option,
)
from uosr_cli.cli.presenting import (
    MetricOption,
    OutputOptions,
    PictureOptions,
    Presenter,
)

if TYPE_CHECKING:
    from uosr_cli.evaluation.settings import Ties


class Scaling(StrEnum):
    none = "none"
    minmax = "minmax"


def fewshot(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN", help="A run, or the paper's few-shot files. Default: this folder."
        ),
    ] = None,
    *,
    methods: Methods = None,
    shots: Annotated[
        list[int] | None,
        option(metavar="N", min=1, help="References per unknown class. Repeatable. Default: 5."),
    ] = None,
    episodes: Annotated[
        int | None, option(metavar="N", min=1, help="Default: as many as the references allow.")
    ] = None,
    no_shuffle: Annotated[
        bool, option("--no-shuffle", help="Cut episodes from the references in file order.")
    ] = False,
    new_classes: Annotated[
        float | None,
        option(metavar="SHARE", help="Withhold this share of the classes, and judge them apart."),
    ] = None,
    scaling: Annotated[
        Scaling, option(help="minmax is the authors' rescaling, which looks at the test rows.")
    ] = Scaling.none,
    ties: TiesOption = "expected",
    checking: CheckOptions,
    metrics: MetricOption = None,
    output: OutputOptions,
    pictures: PictureOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
) -> None:
    """Measure methods that see a few examples of each unknown class, over many episodes."""
    opened = [splits.open(run, reading) for run in dict.fromkeys(runs or ["."])]
    shown = Presenter(
        output, [path for run in opened for path in run.paths], methods, pictures, metrics
    )
    report = uosr.fewshot(
        opened[0] if len(opened) == 1 else list(opened),
        methods or (),
        ties=cast("Ties", ties),
        shots=shots or 5,
        episodes=episodes,
        new_classes=new_classes,
        shuffle=not no_shuffle,
        scaling="minmax" if scaling is Scaling.minmax else "none",
        metrics=metrics or (),
        details=shown.wants_details,
        **checking.keywords(),
    )
    shown.show(report)
