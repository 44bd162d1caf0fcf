"""`uosr table`."""

from typing import Annotated

import typer

import uosr_cli as uosr
from uosr_cli.cli.options import (
    AllowOverlap,
    BenchmarkOptions,
    Methods,
    NoReferences,
    ReadingOptions,
    ScoreColumnOptions,
    Seed,
    SplitOptions,
    option,
    pairs,
)
from uosr_cli.cli.presenting import PANEL, MetricOption, OutputOptions, Presenter


def table(
    patterns: Annotated[
        list[str],
        typer.Argument(
            metavar="PATTERN", help="Runs or score files, as in 'runs/{model}/seed{seed}'."
        ),
    ],
    *,
    methods: Methods = None,
    over: Annotated[
        list[str] | None, option(metavar="PLACEHOLDER", help="Average over this one. Repeatable.")
    ] = None,
    ood_group: Annotated[
        list[str] | None,
        option(metavar="NAME=SET,SET", help="Add the mean of these unknown sets. Repeatable."),
    ] = None,
    no_references: NoReferences = False,
    allow_overlap: AllowOverlap = False,
    seed: Seed = 0,
    benchmark: BenchmarkOptions,
    metrics: MetricOption = None,
    preset: Annotated[
        str | None,
        option(panel=PANEL, metavar="NAME", help="openood: that benchmark's columns and names."),
    ] = None,
    name: Annotated[
        list[str] | None,
        option(
            panel=PANEL,
            metavar="OURS=YOURS",
            help="Show a method, set or block under another name. Repeatable.",
        ),
    ] = None,
    output: OutputOptions,
    splits: SplitOptions,
    reading: ReadingOptions,
    ready_made: ScoreColumnOptions,
) -> None:
    """Make a paper's table: methods against unknown sets, averaged over seeds.

    A {method} placeholder names the rows, and any other that is not averaged over makes blocks.
    """
    from uosr_cli.evaluation.run_patterns import matching_inputs

    paths = list(matching_inputs(patterns))
    runs = dict(zip(paths, splits.open_each(paths, reading, ready_made)))
    shown = Presenter(
        output, [path for run in runs.values() for path in run.paths], methods, metrics=metrics
    )
    groups = pairs(ood_group, "--ood-group", "near=a,b")
    shown.show(
        uosr.table(
            patterns,
            methods or (),
            over=over or (),
            ood_groups={k: [each.strip() for each in v.split(",")] for k, v in groups.items()},
            metrics=metrics or (),
            preset=preset,
            names=pairs(name, "--name", "msp=SoftMax"),
            open_run=runs.pop,
            allow_overlap=allow_overlap,
            seed=seed,
            references=not no_references,
            **benchmark._asdict(),
        )
    )
