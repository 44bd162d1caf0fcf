"""The commands that make a rejector, run it and check it."""

from dataclasses import replace

import uosr_cli as uosr
from uosr_cli.cli import shared_options as shared
from uosr_cli.cli.command import Given, command
from uosr_cli.cli.console import tell
from uosr_cli.cli.option import Option, Purpose, argument, pairs, panel
from uosr_cli.cli.presenting import Presenter, show_rows, tell_remarks
from uosr_cli.errors import InputError

_REJECTOR = argument("REJECTOR", "A file from `uosr fit`.", required=True)
_OWN_METHOD = Option(
    "--method FILE.py:NAME", "The scorer's code, if the scorer is your own.", short="-m"
)
_NEXT_STEP = {
    "sample": "Fill in its empty column, and then pass the file to uosr audit or uosr update.",
    "rejected": (
        "Once they are labelled, uosr update can learn from them, together with a random sample."
    ),
}
_REJECTOR_AND_ROWS = (
    _REJECTOR,
    argument("INPUT", "A file, a folder, or - for standard input.", required=True),
    _OWN_METHOD,
    Option("--allow-other-model", "Go on even if the rows seem to come from another model."),
)
_BLANK_LABELS = Option(
    "--blank-labels unknown|skip",
    "Whether a blank label means an unknown class, or a row that is not labelled yet.",
)
_SHOW = Option(
    "--show COLUMN",
    "Copy this input column, such as the text of a request, into lists of rows. Repeatable.",
    list[str],
)


@command(
    shared.RUN,
    replace(shared.METHODS, keyword="method"),
    shared.BANK,
    *panel(
        "Aim (give one)",
        Option(
            "--max-risk R",
            "Promise that at most this fraction of the accepted rows is wrong, as in 0.05.",
            float,
        ),
        Option(
            "--keep-correct SHARE", "Accept this fraction of the correctly classified rows.", float
        ),
        Option("--coverage SHARE", "Accept this fraction of all rows.", float),
        Option(
            "--error-cost C",
            "Minimise the total cost, where a wrong answer costs as much as C rejections.",
            float,
        ),
        Option(
            "--threshold T",
            "Accept an uncertainty of at most T, or a --confidence of at least T.",
            float,
        ),
    ),
    *panel(
        "Terms of the promise",
        Option("--delta P", "The chance that --max-risk fails to hold. Default: 0.05.", float),
        Option(
            "--unknown-share SHARE",
            "The fraction of rows that you expect to be of unknown classes; 0 if there are none.",
            float,
        ),
        Option(
            "--unknowns new|listed",
            "Make the promise for unknown classes that were never seen (new, the default), or "
            "only for those in the reference split (listed).",
        ),
        Option("--calibration PATH", "The rows that set the threshold. Default: val."),
        _BLANK_LABELS,
        Option("--by prediction|COLUMN", "Give each group of rows its own threshold and promise."),
        Option(
            "--group-risk NAME=R",
            "A stricter risk for one group. Repeatable.",
            list[str],
            "group_risks",
            pairs("--group-risk", "fraud=0.01", float),
        ),
    ),
    Option(
        "--shortlist SHARE",
        "Give each rejected row a list of classes that holds the true one with this probability, "
        "as in 0.9.",
        float,
    ),
    _SHOW,
    shared.SEED,
    *shared.output("The file to save the rejector in.", required=True),
    *shared.PICTURES,
    *shared.SPLITS,
    *shared.READING,
    *shared.SCORE_COLUMNS,
    example="uosr fit sample_data -m posterior --max-risk 0.1 --unknown-share 0 -o model.uosr",
)
def fit(given: Given) -> None:
    """Fit a scorer, choose the threshold at which it rejects a row, and save both as a rejector.

    Give one aim for the threshold. With several methods, or with -m all, it keeps the method that
    meets the aim best.
    """
    from uosr_cli.data.run import holds_model_outputs
    from uosr_cli.io.targets import check_target

    calibration = given.keywords.get("calibration")
    if (
        given["run"]
        or not calibration
        or holds_model_outputs(".", given.reading.get("columns", {}))
    ):
        run = given.run(given["run"])
    else:  # the calibration rows are all that there is, whatever else lies in this folder
        run = uosr.Run(None, **given.reading)
    presenter = Presenter(given, [run], calibration, to_file=False)
    check_target(given["output"], presenter.inputs)
    rejector, report = uosr.fit(run, **given.keywords)
    rejector.save(given["output"])
    presenter.show(report)


@command(
    *_REJECTOR_AND_ROWS,
    _SHOW,
    Option("--explain", "Add why each row was rejected, and its nearest training row."),
    Option(
        "--scheduler ADDRESS", "Do the work on the Dask cluster at this address. Needs -o FOLDER."
    ),
    *shared.output(
        "A file such as out.parquet, or a folder. A folder is written in parts, so an "
        "interrupted job can be resumed by running it again.",
        "PATH",
    ),
    shared.COLUMN,
    example="uosr apply model.uosr sample_data/test.parquet -o decisions.parquet",
)
def apply(given: Given) -> None:
    """Accept or reject new rows with a saved rejector. Needs no labels or training files."""
    from uosr_cli.deploy.applying.decisions import ApplySettings, stream_decisions

    if given["output"] in (None, "-"):
        if "scheduler" in given.keywords:
            raise InputError("--scheduler writes a folder of parts. Name it with -o FOLDER.")
        rejector = uosr.Rejector.load(given["rejector"], given.keywords.get("method"))
        settings = ApplySettings.of(given.keywords, "method")
        tell_remarks([], settings.notes(rejector))
        tables = stream_decisions(rejector, given["input"], settings)
        preview = ("id", "prediction", "uncertainty", "accept", "reason", "shortlist")
        show_rows(tables, given["format"], (*preview, *given.keywords.get("show", ())))
        return
    done = uosr.apply(given["rejector"], given["input"], given["output"], **given.keywords)
    tell_remarks([], done.notes)
    for name in done.removed:
        tell("note", f"removed {name}, whose input is gone.")
    summary = f"accepted {done.accepted:,} of {done.rows:,} rows ({done.accepted / done.rows:.1%})"
    if done.reused_parts:
        summary += f"; {done.reused_parts:,} of {done.parts:,} parts were already done"
    tell("note", f"{summary}.")


@command(
    *_REJECTOR_AND_ROWS,
    Option(
        "--unknown-share SHARE",
        "Reweight the unknown rows to make up this fraction of all rows. Default: the fraction "
        "that the promise assumes.",
        float,
    ),
    _BLANK_LABELS,
    Option(
        "--fail-on broken|unclear",
        "Exit with status 1 if the promise is broken (broken), or whenever it is not shown to be "
        "kept (unclear).",
    ),
    Option("--by prediction|label|COLUMN", "Add results for each group of rows, worst first."),
    Option("--baseline PATH", "An earlier rejector to compare with, or the output of its `apply`."),
    Option(
        "--require GATE",
        'Exit with status 1 unless a requirement such as "risk<=0.05" holds. "each.risk<=0.1" '
        "applies to every group. Repeatable.",
        list[str],
    ),
    _SHOW,
    *shared.OUTPUT,
    *shared.PICTURES,
    *shared.READING,
    example="uosr audit model.uosr sample_data/test.parquet --by prediction",
)
def audit(given: Given) -> None:
    """Check a rejector on labelled rows: its coverage, its risk, and whether its promise stands."""
    run = given.run(given["input"])
    presenter = Presenter(given, [run], given["rejector"], given.keywords.get("baseline"))
    presenter.show(uosr.audit(given["rejector"], run, **given.keywords))


@command(
    *_REJECTOR_AND_ROWS,
    Option("--fail-on-drift", "Exit with status 1 if drift is detected."),
    Option("--by COLUMN", "Give a result for each period, such as a day, that this column names."),
    Option("--window ROWS", "Give a result for each window of this many consecutive rows.", int),
    Option(
        "--clusters N", "Sort the rejected rows into N clusters, which may be new classes.", int
    ),
    Option("--sample N", "Write this many random rows to -o, as a sheet to label.", int),
    Option("--sample-from all|accepted", "The rows to draw the sample from. Default: all."),
    Option(
        "--rejected FILE",
        "Write every rejected row to this file, with its cluster if there are --clusters.",
        purpose=Purpose.COMMAND,
    ),
    _SHOW,
    shared.SEED,
    *shared.OUTPUT,
    *shared.PICTURES,
    shared.COLUMN,
    example="uosr monitor model.uosr sample_data/test.parquet --fail-on-drift",
)
def monitor(given: Given) -> None:
    """Watch a rejector on unlabelled rows: estimate the unknown share and risk, and flag drift."""
    from uosr_cli.io.saving import save_tables
    from uosr_cli.io.targets import check_table_target

    sheets = {"rejected": given["rejected"]} if given["rejected"] else {}
    if "sample" in given.keywords:
        if given["output"] in (None, "-"):
            raise InputError("--sample writes rows. Name their file with -o, as in -o sample.csv.")
        sheets["sample"] = given["output"]
    presenter = Presenter(
        given, [], given["rejector"], given["input"], to_file="sample" not in sheets
    )
    for target in sheets.values():
        check_table_target(target, presenter.inputs, given.keywords.get("show", ()))
    report = uosr.monitor(
        given["rejector"], given["input"], rejected="rejected" in sheets, **given.keywords
    )
    for name, target in sheets.items():
        sheet = getattr(report, name)
        save_tables([sheet], target)
        tell("note", f"wrote {len(sheet):,} rows to {target}. {_NEXT_STEP[name]}")
    presenter.show(report)


@command(
    _REJECTOR,
    replace(shared.RUN, help="The run that the rejector was fitted on. Default: this folder."),
    Option(
        "--labels FILE",
        "A labelled sheet from `uosr monitor`. Repeat it for several periods, oldest first.",
        list[str],
        required=True,
    ),
    Option(
        "--traffic PATH",
        "The model's outputs that the sheet was drawn from. Give one for each --labels.",
        list[str],
        required=True,
    ),
    _OWN_METHOD,
    shared.BANK,
    _BLANK_LABELS,
    shared.SEED,
    *shared.output("The file to save the new rejector in.", required=True),
    *shared.PICTURES,
    *shared.SPLITS,
    replace(shared.COLUMN, purpose=Purpose.RUN),
    example="uosr update model.uosr sample_data --labels may.csv --traffic may.parquet -o v2.uosr",
)
def update(given: Given) -> None:
    """Fit a rejector again with labelled traffic, so that its promise holds for that traffic.

    It keeps the rejector's method, aim and settings, and learns from any new classes in the labels.
    """
    from uosr_cli.io.targets import check_target

    run = given.run(given["run"])
    keywords = given.keywords
    inputs = (given["rejector"], *keywords["labels"], *keywords["traffic"])
    presenter = Presenter(given, [run], *inputs, to_file=False)
    check_target(given["output"], presenter.inputs)
    rejector, report = uosr.update(given["rejector"], run, **keywords)
    rejector.save(given["output"])
    presenter.show(report)


@command(
    _REJECTOR,
    Option("--probs", "Make the model take probabilities, even though it was fitted on logits."),
    *shared.output_options(Option("--output FILE", "The ONNX file.", short="-o", required=True)),
    example="uosr export model.uosr -o rule.onnx",
)
def export(given: Given) -> None:
    """Write a rejector as an ONNX model, which runs without Python or uosr."""
    written = uosr.export(given["rejector"], given["output"], **given.keywords)
    tell(
        "note",
        f"wrote {given['output']} ({written.size / 1e6:,.1f} MB). It takes "
        f"{', '.join(written.inputs)}, and gives {', '.join(written.outputs)}.",
    )


COMMANDS = (fit, apply, audit, monitor, update, export)
