"""`uosr fit`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

import uosr_cli as uosr
from uosr_cli.cli.command import GATE_FAILED
from uosr_cli.cli.console import tell
from uosr_cli.cli.options import (
    Methods,
    ReadingOptions,
    RunArgument,
    ScoreColumnOptions,
    Seed,
    Show,
    SplitOptions,
    option,
    pairs,
)
from uosr_cli.cli.presenting import (
    FormatOption,
    OutputOptions,
    PictureOptions,
    Presenter,
    output_option,
)
from uosr_cli.errors import AimNotMet, InputError


class Unknowns(StrEnum):
    new = "new"
    listed = "listed"


def _aim(metavar: str, help: str) -> Any:
    return option(panel="Aim (give one of the first five)", metavar=metavar, help=help)


def _risks(texts: list[str] | None) -> dict[str, float]:
    try:
        return {
            name: float(risk) for name, risk in pairs(texts, "--group-risk", "fraud=0.01").items()
        }
    except InputError:
        raise
    except ValueError:
        raise InputError("--group-risk takes a fraction, as in --group-risk fraud=0.01.") from None


def fit(
    run: RunArgument = ".",
    *,
    methods: Methods = None,
    output: Annotated[str, output_option("The rejector's file.")],
    max_risk: Annotated[
        float | None, _aim("R", "Guarantee that at most this share of accepted rows is wrong.")
    ] = None,
    keep_correct: Annotated[
        float | None, _aim("SHARE", "Accept this share of correct rows.")
    ] = None,
    coverage: Annotated[float | None, _aim("SHARE", "Accept this share of all rows.")] = None,
    error_cost: Annotated[
        float | None,
        _aim("C", "Minimise the cost, where a wrong accepted answer costs C rejections."),
    ] = None,
    threshold: Annotated[float | None, _aim("T", "Accept an uncertainty of at most T.")] = None,
    delta: Annotated[float, _aim("P", "The chance that --max-risk fails to hold.")] = 0.05,
    unknown_share: Annotated[
        float | None, _aim("SHARE", "The share of unknown rows to expect; 0 for known rows only.")
    ] = None,
    unknowns: Annotated[
        Unknowns,
        _aim("new|listed", "Promise for unknown classes never seen, or only the references'."),
    ] = Unknowns.new,
    calibration: Annotated[
        str | None, _aim("PATH", "The rows that set the threshold. Default: val.")
    ] = None,
    by: Annotated[
        str | None, _aim("prediction|COLUMN", "Give each group its own threshold and promise.")
    ] = None,
    group_risk: Annotated[
        list[str] | None, _aim("NAME=R", "A stricter risk for one group. Repeatable.")
    ] = None,
    show: Show = None,
    seed: Seed = 0,
    format: FormatOption = None,
    pictures: PictureOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
    ready_made: ScoreColumnOptions,
) -> None:
    """Save a rejector: a fitted scorer, and a threshold that meets an aim.

    With several methods, or all, it keeps the one that meets the aim best.
    """
    from uosr_cli.data.layout import protected_paths
    from uosr_cli.io.targets import check_target
    from uosr_cli.scorers.choice import files_named_by

    opened = splits.open(run, reading, **ready_made.keywords())
    inputs = [*opened.paths, *protected_paths(calibration), *files_named_by(methods)]
    shown = Presenter(
        OutputOptions(format), [*inputs, check_target(output, inputs)], pictures=pictures
    )
    try:
        rejector, report = uosr.fit(
            opened,
            methods,
            max_risk=max_risk,
            delta=delta,
            keep_correct=keep_correct,
            coverage=coverage,
            calibration=calibration,
            unknown_share=unknown_share,
            unknowns="new" if unknowns is Unknowns.new else "listed",
            error_cost=error_cost,
            threshold=threshold,
            by=by,
            group_risks=_risks(group_risk),
            show=show or (),
            seed=seed,
        )
    except AimNotMet as error:
        tell("failed", f"{error.message} Nothing was written.")
        raise typer.Exit(GATE_FAILED) from None
    rejector.save(output)
    shown.show(report)
