"""The commands that measure scores."""

import uosr_cli as uosr
from uosr_cli.cli import shared_options as shared
from uosr_cli.cli.command import Given, command
from uosr_cli.cli.option import Option, argument, pairs, panel, switch_off
from uosr_cli.cli.presenting import Presenter, protected_inputs, show_rows, tell_remarks
from uosr_cli.lists import unique

_INPUT = (*shared.SPLITS, *shared.READING)
_RESULTS = (shared.METRICS, *shared.OUTPUT, *shared.PICTURES)
_EPISODES = Option(
    "--episodes N",
    "The number of few-shot episodes. Default: as many as the references allow.",
    int,
    least=1,
)


@command(
    argument(
        "INPUT",
        "Run folders, files or score files; - is standard input. Default: this folder.",
        list[str],
    ),
    shared.METHODS,
    shared.BANK,
    shared.NO_REFERENCES,
    *shared.CHECKS,
    *shared.BENCHMARK,
    Option(
        "--by prediction|label|COLUMN", "Add results for each group of rows.", panel="Benchmark"
    ),
    *_RESULTS,
    *shared.NAMES,
    *shared.output_options(
        Option("--detail METHOD", "Add this method's histogram, and its risk at each coverage.")
    ),
    *_INPUT,
    *shared.SCORE_COLUMNS,
    example="uosr evaluate sample_data -m msp -m knn:k=5",
)
def evaluate(given: Given) -> None:
    """Measure how well each method rejects misclassified and unknown rows."""
    runs = given.runs(unique(given["input"] or ()))
    presenter = Presenter(given, runs)
    presenter.show(uosr.evaluate(list(runs), details=presenter.wants_details, **given.keywords))


@command(
    shared.RUN,
    shared.METHODS,
    shared.BANK,
    shared.TUNE,
    shared.CACHE,
    shared.SEED,
    *shared.output("The score file: .parquet, .csv, .tsv, .jsonl, .arrow or .npz."),
    *_INPUT,
    example="uosr score sample_data -m msp -m knn -o scores.parquet",
)
def score(given: Given) -> None:
    """Give each row an uncertainty by each method. Needs no labels.

    Higher means reject. Without -o, a pipe gets CSV and a terminal gets a preview.
    """
    from uosr_cli.io.targets import check_table_target

    run = given.run(given["run"])
    target = given["output"]
    to_file = target not in (None, "-")
    if to_file:
        check_table_target(target, protected_inputs(given, [run]))
    scores = uosr.score(run, **given.keywords)
    tell_remarks(scores.skipped, scores.notes)
    if to_file:
        scores.save(target)
    else:
        preview = ("id", "label", "prediction", "is_ood", "uncertainty")
        show_rows([scores.table], given["format"], preview)


@command(
    argument(
        "PATTERN", "Runs or score files, as in 'runs/{model}/seed{seed}'.", list[str], required=True
    ),
    shared.METHODS,
    shared.BANK,
    Option(
        "--over PLACEHOLDER", "Average over this placeholder, such as seed. Repeatable.", list[str]
    ),
    Option(
        "--ood-group NAME=SET,SET",
        "Add columns with the mean of these unknown sets. Repeatable.",
        list[str],
        "ood_groups",
        pairs("--ood-group", "near=a,b", lambda sets: [name.strip() for name in sets.split(",")]),
    ),
    Option(
        "--only NAME",
        "Keep only this unknown set, group or value of a placeholder. Repeatable, in order.",
        list[str],
    ),
    Option("--against METHOD", "Test this method against each of the others, in every column."),
    Option(
        "--shots N",
        "Make the few-shot table, with N references of each unknown class. Repeatable.",
        list[int],
        least=1,
    ),
    _EPISODES,
    shared.NO_REFERENCES,
    shared.ALLOW_OVERLAP,
    shared.SEED,
    *shared.BENCHMARK,
    *panel(
        "Layout",
        Option("--preset NAME", "Use the metrics and conventions of another benchmark: openood."),
        Option(
            "--blocks stacked|beside|apart",
            "Put the blocks under each other, side by side, or in separate tables.",
        ),
        Option("--digits N", "The number of decimals. Default: 2.", int),
        Option("--second-best", "Underline the second best value of each column."),
        Option("--wide", "In LaTeX, span both columns of the page, and shrink the table to fit."),
    ),
    *_RESULTS,
    *shared.NAMES,
    *_INPUT,
    *shared.SCORE_COLUMNS,
    example="uosr table 'runs/{model}/seed{seed}' --over seed -m msp -m knn --format latex",
)
def table(given: Given) -> None:
    """Make a paper's table: methods against unknown sets, averaged over seeds.

    A {method} placeholder names the rows. Any other placeholder that is not averaged over divides
    the table into blocks. The paths of splits, such as --ood, take the same placeholders.
    """
    from uosr_cli.evaluation.run_patterns import SPLIT_KEYWORDS, matching_inputs, splits_by_input

    splits = {name: given.reading.pop(name) for name in SPLIT_KEYWORDS if name in given.reading}
    inputs = matching_inputs(given["pattern"], given.keywords.get("only", ()))
    runs = {
        path: uosr.Run(path, **given.reading, **split_paths)
        for path, split_paths in splits_by_input(splits, inputs).items()
    }
    presenter = Presenter(given, list(runs.values()))
    report = uosr.table(
        given["pattern"],
        splits=splits,
        open_run=lambda path, **_: runs.pop(path),  # popping frees each run's rows after use
        details=presenter.wants_details,
        **given.keywords,
    )
    presenter.show(report)


@command(
    argument("RUN", "A run, or the paper's few-shot files. Default: this folder.", list[str]),
    shared.METHODS,
    shared.BANK,
    Option(
        "--shots N",
        "The number of reference rows for each unknown class. Repeatable. Default: 5.",
        list[int],
        least=1,
    ),
    _EPISODES,
    switch_off(
        "--no-shuffle", "shuffle", "Take each episode's references in file order, not at random."
    ),
    Option(
        "--new-classes SHARE",
        "Withhold this fraction of the unknown classes from the references, and report them "
        "separately.",
        float,
    ),
    Option(
        "--scaling none|minmax",
        "minmax rescales scores as the paper's code does, using the test rows. Default: none.",
    ),
    shared.TUNE,
    shared.TIES,
    *shared.CHECKS,
    *_RESULTS,
    *shared.NAMES,
    *_INPUT,
    example="uosr fewshot sample_data --shots 1 --shots 5",
)
def fewshot(given: Given) -> None:
    """Measure methods that see a few examples of each unknown class, over many episodes."""
    runs = given.runs(unique(given["run"] or ()))
    presenter = Presenter(given, runs)
    source: uosr.Run | list[uosr.Run | uosr.TableLike] = runs[0] if len(runs) == 1 else list(runs)
    presenter.show(uosr.fewshot(source, details=presenter.wants_details, **given.keywords))


@command(
    shared.RUN,
    Option(
        "--temperature T",
        "A temperature to show. Repeatable. Default: 0.1 to 20.",
        list[float],
        "temperatures",
    ),
    *shared.CHECKS,
    *_RESULTS,
    *_INPUT,
    example="uosr calibrate sample_data --temperature 0.5 --temperature 3",
)
def calibrate(given: Given) -> None:
    """Fit a temperature on val, and compare calibration and rejection across temperatures."""
    run = given.run(given["run"])
    presenter = Presenter(given, [run])
    presenter.show(uosr.calibrate(run, details=presenter.wants_details, **given.keywords))


@command(
    argument("BASELINE", "A run, a file or a score file.", required=True),
    argument(
        "CANDIDATE",
        "The input to compare with it. Without one, each later method is compared with the first "
        "method.",
    ),
    shared.METHODS,
    shared.BANK,
    Option(
        "--no-regression METRIC[:MARGIN]",
        "Exit with status 1 if the candidate is significantly worse by more than the margin.",
        list[str],
    ),
    Option(
        "--non-inferior METRIC:MARGIN",
        "Exit with status 1 unless the candidate is shown to be no worse than the margin allows.",
        list[str],
    ),
    shared.TUNE,
    Option("--by label", "Add the accuracy on each class, and apply the gates to each."),
    Option(
        "--bootstrap N",
        "Take every standard error from N resampling draws. By default, a formula is used where "
        "one applies, and 1,000 draws elsewhere.",
        int,
    ),
    shared.NO_REFERENCES,
    shared.ALLOW_OVERLAP,
    shared.SEED,
    *_RESULTS,
    *shared.NAMES,
    *_INPUT,
    *shared.SCORE_COLUMNS,
    example="uosr compare sample_data -m msp -m knn",
)
def compare(given: Given) -> None:
    """Test whether two inputs, or two methods on one input, differ by more than chance."""
    sources = [given["baseline"], given["candidate"]]
    several_methods = len(given.keywords.get("methods", ())) > 1
    if sources[1] is None or (sources[1] == sources[0] and several_methods):
        sources.pop()
    runs = given.runs(sources)
    Presenter(given, runs).show(
        uosr.compare(runs[0], runs[1] if runs[1:] else None, **given.keywords)
    )


@command(
    shared.RUN,
    shared.METHODS,
    shared.BANK,
    shared.TUNE,
    shared.ALLOW_OVERLAP,
    shared.SEED,
    *shared.OUTPUT,
    *shared.NAMES,
    *_INPUT,
    *shared.SCORE_COLUMNS,
    example="uosr analyze sample_data",
)
def analyze(given: Given) -> None:
    """Show whether misclassified rows resemble correct or unknown ones, in score and features."""
    run = given.run(given["run"])
    Presenter(given, [run]).show(uosr.analyze(run, **given.keywords))


COMMANDS = (evaluate, score, table, fewshot, calibrate, compare, analyze)
