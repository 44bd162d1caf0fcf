"""`uosr score`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.options import (
    Cache,
    Methods,
    ReadingOptions,
    RunArgument,
    Seed,
    SplitOptions,
)
from uosr_cli.cli.presenting import (
    FormatOption,
    output_option,
    show_rows,
    tell_remarks,
)


def score(
    run: RunArgument = ".",
    *,
    methods: Methods = None,
    output: Annotated[
        str | None, output_option("A .parquet, .csv, .tsv, .jsonl, .arrow or .npz score file.")
    ] = None,
    format: FormatOption = None,
    cache: Cache = None,
    seed: Seed = 0,
    splits: SplitOptions,
    reading: ReadingOptions,
) -> None:
    """Give each row an uncertainty by each method. Needs no labels.

    Higher means reject. Without -o, a pipe gets CSV and a terminal gets a preview.
    """
    from uosr_cli.io.saving import table_writer
    from uosr_cli.io.targets import check_target
    from uosr_cli.scorers.choice import files_named_by

    opened = splits.open(run, reading)
    target = None if output == "-" else output
    if target is not None:
        check_target(target, [*opened.paths, *files_named_by(methods)])
        table_writer(target)
    scores = uosr.score(opened, methods or (), cache=cache, seed=seed)
    tell_remarks(scores.skipped, scores.notes)
    if target is None:
        show_rows([scores.table], format, ("id", "label", "prediction", "is_ood", "uncertainty"))
    else:
        scores.save(target)
