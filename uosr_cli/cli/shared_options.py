"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path

from uosr_cli.cli.option import Option, Purpose, argument, panel, switch_off
from uosr_cli.errors import InputError


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


class PlotFormat(StrEnum):
    png = "png"
    svg = "svg"
    pdf = "pdf"


def _roles(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if malformed := [role for role, equals, _ in pairs if not equals]:
        raise InputError(f"--column {malformed[0]}: write ROLE=NAME, as in --column label=truth.")
    columns = {role.strip().lower(): name for role, _, name in pairs}
    if len(columns) < len(pairs):
        raise InputError("--column names one role twice. Give each role once.")
    return columns


def _unknown_sets(texts: list[str]) -> dict[str, str]:
    from uosr_cli.data.layout import file_stem, set_name, split_name

    sets = {}
    for text in texts:
        name, equals, path = text.partition("=")
        if not equals or Path(text).exists():
            stem = file_stem(Path(text))
            name, path = set_name(split_name(stem) or stem), text
        if name in sets:
            raise InputError(f"two unknown sets are called '{name}'. Use --ood NAME=PATH.")
        sets[name] = path
    return sets


RUN = argument("RUN", "A run folder, a file, or - for standard input. Default: this folder.")
METHODS = Option(
    "--method METHOD",
    "A method: NAME, NAME:KEY=VALUE, FILE.py:NAME or all. A list of values, as in knn:k=1,5, "
    "tries each. Repeatable. `uosr methods` lists them.",
    list[str],
    keyword="methods",
    short="-m",
)
SEED = Option("--seed N", "The seed of every random draw. Default: 0.", int, least=0)
BANK = Option(
    "--bank SHARE|ROWS",
    "Let neighbour methods search k-means centres instead of all the training rows. Give a "
    "fraction of those rows, such as 0.1, or a number of centres.",
    float,
)
ALLOW_OVERLAP = Option(
    "--allow-overlap", "Measure a method even if it learned from some of the test rows."
)
NO_REFERENCES = switch_off(
    "--no-references", "references", "Do not let any method learn from the reference split."
)
CACHE = Option("--cache DIR", "Keep scores in this folder, and reuse them. Default: $UOSR_CACHE.")
TIES = Option(
    "--ties RULE",
    "How the AURC treats tied scores: expected (the default) averages over their orders, and "
    "file-order does as the UOSR paper's code does.",
)
CHECKS = (
    Option(
        "--require GATE",
        'Exit with status 1 unless a requirement such as "msp.aurc<=0.25" holds. Repeatable.',
        list[str],
    ),
    Option("--bootstrap N", "Add 95% intervals, from N resampling draws.", int),
    ALLOW_OVERLAP,
    SEED,
)
TUNE = Option("--tune METRIC", "Choose each method's parameters by this metric on validation rows.")
BENCHMARK = panel(
    "Benchmark",
    TUNE,
    Option(
        "--unknown-share SHARE",
        "Reweight the unknown rows to make up this fraction of all rows.",
        float,
    ),
    Option("--balanced", "Give every known class the same weight."),
    Option("--weight COLUMN", "Weigh each row by this column."),
    Option("--full-spectrum", "Pool the shifted test sets (test_NAME) with test, as known rows."),
    TIES,
    CACHE,
)
SPLITS = panel(
    "Splits",
    Option("--train PATH", "The rows that the model was trained on."),
    Option("--val PATH", "Labelled rows that the model was not trained on."),
    Option("--test PATH", "The rows to score and measure."),
    Option(
        "--ood [NAME=]PATH",
        "A set of rows of unknown classes. Repeatable.",
        list[str],
        convert=_unknown_sets,
    ),
    Option("--reference PATH", "Labelled examples of unknown classes."),
    Option(
        "--outliers PATH",
        "Unlabelled rows from outside the known classes, which some methods learn from.",
    ),
    Option("--head PATH", "The model's last layer: an .npz file with weight and bias."),
    Option(
        "--exclude-ood-class LABEL",
        "Leave out this unknown class. Repeatable.",
        list[str],
        "exclude_ood_classes",
    ),
    Option("--allow-other-model", "Go on even if a split seems to come from another model."),
    purpose=Purpose.RUN,
)
_READING = "Reading the input"
COLUMN = Option(
    "--column ROLE=NAME",
    "Name the column that has a role, as in label=truth. Repeatable.",
    list[str],
    "columns",
    _roles,
    panel=_READING,
)
READING = panel(
    _READING,
    COLUMN,
    Option("--classes FILE", "The class names, one a line, in the order of the logits."),
    Option("--first-label 0|1", "The number of the first class.", int, least=0, most=1),
    Option(
        "--keep-outputs FILE",
        "Keep only the model outputs whose numbers this file lists, in the order of the labels.",
    ),
    Option(
        "--ignore-label LABEL",
        "Leave out rows with this label, like those labelled -100. An empty value keeps all rows.",
        list[str],
        "ignore_labels",
        lambda labels: list(filter(None, labels)),
    ),
    Option(
        "--abstention NAME",
        "A prediction by which the model declines to answer. Such rows are always rejected.",
        list[str],
        "abstentions",
    ),
    Option("--ragged", "Rows have different numbers of choices; the missing ones are masked."),
    Option("--allow-chance", "Go on even if the accuracy is no better than chance."),
    Option(
        "--group COLUMN",
        "Treat rows with the same value in this column, such as one subject's, as dependent. "
        "They are split and resampled together.",
    ),
    purpose=Purpose.RUN,
)
SCORE_COLUMNS = panel(
    _READING,
    Option(
        "--score COLUMN", "Use this column as a score; higher means reject.", list[str], "scores"
    ),
    Option(
        "--confidence COLUMN",
        "Use this column as a score; higher means accept.",
        list[str],
        "confidences",
    ),
    purpose=Purpose.RUN,
)


def output_options(*options: Option) -> tuple[Option, ...]:
    return panel("Output", *options, purpose=Purpose.COMMAND)


def output(help: str, value: str = "FILE", required: bool = False) -> tuple[Option, ...]:
    return output_options(
        Option(f"--output {value}", help, short="-o", required=required),
        Option("--format FORMAT", "One of table, json, csv, markdown and latex.", Format),
    )


OUTPUT = output("Write the results to this file.")
METRICS = Option(
    "--metric KEY",
    "A metric to show, such as fpr95_uosr. Repeatable.",
    list[str],
    "metrics",
    panel="Output",
)
PICTURES = output_options(
    Option("--report FILE.html", "Also write a self-contained HTML page, with figures."),
    Option("--plots DIR", "Also write the figures to this folder."),
    Option("--plot-format KIND", "One of png (the default), svg and pdf.", PlotFormat),
    Option("--plot-size WxH", "The size of each figure in inches, as in 3.5x3."),
    Option("--highlight METHOD", "Draw this method in bold red. Repeatable.", list[str]),
)
NAMES = output_options(
    Option(
        "--name OURS=YOURS",
        "Show a method, unknown set or block under another name. Repeatable.",
        list[str],
    ),
    Option(
        "--latex-name OURS=LATEX",
        "Like --name, but only for LaTeX output, and without escaping. Repeatable.",
        list[str],
    ),
)
CONFIG = Option(
    "--config FILE",
    "Read options from this TOML file. Options on the command line take precedence.",
    purpose=Purpose.COMMAND,
)
THREADS = Option(
    "--threads N",
    "The number of threads. Default: every usable core.",
    int,
    least=1,
    purpose=Purpose.COMMAND,
)
