"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

import typer

from uosr_cli.errors import InputError

if TYPE_CHECKING:
    from uosr_cli.data.run import Run


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def option(*names: str, panel: str | None = None, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel=panel, metavar=metavar, **more)


def _split(name: str, help: str) -> Any:
    return option(f"--{name}", panel="Splits", metavar="PATH", help=help)


def _reading(name: str, metavar: str, help: str, **more: Any) -> Any:
    return option(f"--{name}", panel="Reading the input", metavar=metavar, help=help, **more)


RunArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="RUN", help="A run folder, a file, or - for standard input.")
]
Methods: TypeAlias = Annotated[
    list[str] | None,
    option(
        "--method",
        "-m",
        metavar="METHOD",
        help=(
            "NAME, NAME:KEY=VALUE,..., FILE.py:NAME or all. knn:k=1,5 is a sweep. Repeatable. "
            "See `uosr methods`."
        ),
    ),
]
Seed: TypeAlias = Annotated[int, option(metavar="N", min=0, help="Seed of every random draw.")]


ColumnOption: TypeAlias = Annotated[
    list[str] | None,
    _reading("column", "ROLE=NAME", "The column for a role, as in label=truth. Repeatable."),
]


def roles(texts: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if odd := [role for role, equals, _ in pairs if not equals]:
        raise InputError(f"--column {odd[0]}: write ROLE=NAME, as in --column label=truth.")
    found = {role.strip().lower(): name for role, _, name in pairs}
    if len(found) < len(pairs):
        raise InputError("--column names one role twice. Give each role once.")
    return found


AllowOverlap: TypeAlias = Annotated[
    bool, option("--allow-overlap", help="Judge methods even on rows that they learned from.")
]
NoReferences: TypeAlias = Annotated[
    bool, option("--no-references", help="Let no method see the reference split.")
]


Cache: TypeAlias = Annotated[
    str | None,
    option(metavar="DIR", help="Keep scores here, and reuse them. Default: $UOSR_CACHE."),
]


TiesOption: TypeAlias = Annotated[
    str, option(metavar="RULE", help="expected, or file-order for the AURC as the paper prints it.")
]


def _benchmark(name: str, help: str, metavar: str | None = None) -> Any:
    return option(f"--{name}", panel="Benchmark", metavar=metavar, help=help)


class BenchmarkOptions(NamedTuple):
    tune: Annotated[
        str | None, _benchmark("tune", "Choose parameters by this metric on val.", "METRIC")
    ] = None
    unknown_share: Annotated[
        float | None,
        _benchmark("unknown-share", "Reweight the unknown rows to this share.", "SHARE"),
    ] = None
    balanced: Annotated[bool, _benchmark("balanced", "Give every known class the same weight.")] = (
        False
    )
    weight: Annotated[
        str | None, _benchmark("weight", "Weigh each row by this column.", "COLUMN")
    ] = None
    full_spectrum: Annotated[
        bool, _benchmark("full-spectrum", "Pool the test_NAME splits with test.")
    ] = False
    ties: TiesOption = "expected"
    cache: Cache = None


class CheckOptions(NamedTuple):
    require: Annotated[
        list[str] | None,
        option(metavar="GATE", help='Exit 1 unless, say, "msp.aurc<=0.25" holds. Repeatable.'),
    ] = None
    bootstrap: Annotated[
        int | None, option(metavar="N", help="Add 95% intervals from N resampling draws.")
    ] = None
    allow_overlap: AllowOverlap = False
    seed: Seed = 0

    def keywords(self) -> dict[str, Any]:
        return self._asdict() | {"require": self.require or (), "bootstrap": self.bootstrap or 0}


class ReadingOptions(NamedTuple):
    column: ColumnOption = None
    classes: Annotated[
        str | None, _reading("classes", "FILE", "Class names, one a line, in logit order.")
    ] = None
    first_label: Annotated[
        int | None, _reading("first-label", "0|1", "The first class's number.", min=0, max=1)
    ] = None
    keep_outputs: Annotated[
        str | None,
        _reading("keep-outputs", "FILE", "The outputs of a class subset, in label order."),
    ] = None
    ignore_label: Annotated[
        list[str] | None,
        _reading(
            "ignore-label", "LABEL", "Leave out such rows, as with -100. Empty keeps them all."
        ),
    ] = None
    allow_chance: Annotated[
        bool, option("--allow-chance", panel="Reading the input", help="Accept accuracy at chance.")
    ] = False
    group: Annotated[
        str | None,
        _reading(
            "group", "COLUMN", "Rows with one value here, such as a subject, count as one unit."
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        given = self._asdict()
        if (ignored := given.pop("ignore_label")) is not None:
            given["ignore_labels"] = list(filter(None, ignored))
        return {"columns": roles(given.pop("column")), **given}


class SplitOptions(NamedTuple):
    train: Annotated[str | None, _split("train", "What the model was trained on.")] = None
    val: Annotated[str | None, _split("val", "Labelled rows it was not trained on.")] = None
    test: Annotated[str | None, _split("test", "The rows to judge.")] = None
    ood: Annotated[
        list[str] | None,
        option("--ood", panel="Splits", metavar="[NAME=]PATH", help="An unknown set. Repeatable."),
    ] = None
    reference: Annotated[str | None, _split("reference", "Examples of unknown classes.")] = None
    outliers: Annotated[str | None, _split("outliers", "Unlabelled background rows.")] = None
    head: Annotated[str | None, _split("head", "The last layer: weight and bias, as .npz.")] = None
    exclude_ood_class: Annotated[
        list[str] | None,
        option(panel="Splits", metavar="LABEL", help="Drop this unknown class. Repeatable."),
    ] = None

    def _unknown_sets(self) -> dict[str, str]:
        from uosr_cli.data.layout import file_stem, set_name, split_name

        sets = {}
        for text in self.ood or ():
            name, equals, path = text.partition("=")
            if not equals or Path(text).exists():
                stem = file_stem(Path(text))
                name, path = set_name(split_name(stem) or stem), text
            if name in sets:
                raise InputError(f"two unknown sets are called '{name}'. Use --ood NAME=PATH.")
            sets[name] = path
        return sets

    def open(self, source: str, reading: ReadingOptions, **more: Any) -> "Run":
        from uosr_cli.data.run import Run

        paths: dict[str, Any] = self._asdict() | {"ood": self._unknown_sets()}
        excluded = paths.pop("exclude_ood_class") or ()
        return Run(source, exclude_ood_classes=excluded, **paths, **reading.keywords(), **more)

    def open_each(
        self, sources: list[str], reading: ReadingOptions, ready_made: "ScoreColumnOptions"
    ) -> "list[Run]":
        if len(sources) > 1 and self.test:
            raise InputError("--test would replace every input. Give it with one run at most.")
        return [self.open(source, reading, **ready_made.keywords()) for source in sources]


class ScoreColumnOptions(NamedTuple):
    score: Annotated[
        list[str] | None, _reading("score", "COLUMN", "Judge this column; higher means reject.")
    ] = None
    confidence: Annotated[
        list[str] | None,
        _reading("confidence", "COLUMN", "Judge this column; higher means accept."),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {"scores": self.score or (), "confidences": self.confidence or ()}


LabelledInput: TypeAlias = Annotated[
    str,
    typer.Argument(
        metavar="INPUT", help="A file of features and labels, or a run with train and test."
    ),
]

Trials: TypeAlias = Annotated[int, option(metavar="N", min=1, help="Seeded draws of the classes.")]


class ClassSplitOptions(NamedTuple):
    train_rows: Annotated[
        int | None,
        option(metavar="N", help="Train on a file's first N rows. Default: 80% of each class."),
    ] = None
    seed: Seed = 0


def count_option(help: str) -> Any:
    return option(metavar="N", help=help)


OwnCode: TypeAlias = Annotated[
    str | None,
    option("--method", "-m", metavar="FILE.py:NAME", help="The code, if the scorer is your own."),
]


RejectorArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="REJECTOR", help="A file from `uosr fit`.")
]
RowsArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="INPUT", help="A file, a folder, or - for standard input.")
]
Show: TypeAlias = Annotated[
    list[str] | None,
    option(
        metavar="COLUMN",
        help="Carry this column, such as a text, into rows that are listed. Repeatable.",
    ),
]


def pairs(texts: list[str] | None, flag: str, example: str) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option."""
    found = [text.rpartition("=") for text in texts or ()]
    if odd := [value for _, equals, value in found if not equals]:
        raise InputError(f"{flag} {odd[0]}: it takes a name and a value, as in {flag} {example}.")
    if len({name.strip() for name, _, _ in found}) < len(found):
        raise InputError(f"{flag} has one name twice. Give each once.")
    return {name.strip(): value for name, _, value in found}
