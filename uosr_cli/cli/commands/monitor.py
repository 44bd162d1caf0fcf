"""`uosr monitor`."""

from typing import Annotated

import uosr_cli as uosr
from uosr_cli.cli.console import tell
from uosr_cli.cli.options import (
    ColumnOption,
    OwnCode,
    RejectorArgument,
    RowsArgument,
    Seed,
    Show,
    option,
    roles,
)
from uosr_cli.cli.presenting import OutputOptions, PictureOptions, Presenter
from uosr_cli.errors import InputError


def monitor(
    rejector: RejectorArgument,
    source: RowsArgument,
    *,
    method: OwnCode = None,
    fail_on_drift: Annotated[bool, option("--fail-on-drift", help="Exit 1 on an alarm.")] = False,
    clusters: Annotated[
        int | None,
        option(metavar="N", help="Group the rejected rows, as candidates for new classes."),
    ] = None,
    sample: Annotated[
        int | None,
        option(metavar="N", help="Write this many accepted rows to -o, to label and audit."),
    ] = None,
    show: Show = None,
    seed: Seed = 0,
    output: OutputOptions,
    pictures: PictureOptions,
    column: ColumnOption = None,
) -> None:
    """Watch a rejector on unlabelled rows: estimate the unknown share and risk, and flag drift."""
    from uosr_cli.deploy.applying.incoming import guarded_inputs
    from uosr_cli.io.saving import save_tables, table_writer
    from uosr_cli.io.targets import check_target

    inputs, target = guarded_inputs(rejector, source), output.output
    if sample is not None:
        if target in (None, "-"):
            raise InputError("--sample writes rows. Name their file with -o, as in -o sample.csv.")
        inputs.append(check_target(str(target), inputs, sheet_columns=show or ()))
        table_writer(str(target))
        output = output._replace(output=None)
    shown = Presenter(output, inputs, pictures=pictures)
    report = uosr.monitor(
        rejector,
        source,
        method=method,
        clusters=clusters,
        sample=sample,
        fail_on_drift=fail_on_drift,
        show=show or (),
        columns=roles(column),
        seed=seed,
    )
    if report.sample is not None:
        save_tables([report.sample], str(target))
        tell(
            "note",
            (
                f"wrote {len(report.sample):,} accepted rows to {target}. Add a label column, "
                f"then audit it."
            ),
        )
    shown.show(report)
