"""One suite for every command: shared options take effect, and nothing else has a say.

A new command, or an option that a second command takes up, fails here until it is listed.
"""

import copy
import json
import shlex
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import cli, make_run, refusal, to_table, write, write_run
from typer.main import get_command

import uosr_cli as uosr
from uosr_cli.cli.main import COMMANDS, build_app

SCORER = """
import numpy as np

def everything(
    features, probs, train_features, val_features, outliers_features, head_weight, seed,
    reference_features=None,
):
    parts = [train_features, val_features, outliers_features, head_weight, reference_features]
    noise = np.random.default_rng(seed).normal(size=features.shape[1])
    direction = noise + 9 * sum(part[:, ::-1].std(axis=0) for part in parts if part is not None)
    return np.round(np.sin(features @ direction) / 4 - probs.max(axis=1), 2)
"""
OWN = "mine.py:everything"
# For each command: its arguments, and the same call in Python. {run} is the input.
CALLS = {
    "evaluate": (f"{{run}} -m {OWN}", lambda run: uosr.evaluate(run, OWN)),
    "score": (f"{{run}} -m {OWN}", lambda run: uosr.score(run, OWN)),
    "table": (f"{{run}} -m {OWN}", lambda run: uosr.table("run", OWN, open_run=lambda _: run)),
    "fewshot": (f"{{run}} -m {OWN} --episodes 1", lambda run: uosr.fewshot(run, OWN, episodes=1)),
    "calibrate": ("{run} --temperature 2", lambda run: uosr.calibrate(run, 2)),
    "compare": (f"{{run}} -m msp -m {OWN}", lambda run: uosr.compare(run, None, ["msp", OWN])),
    "analyze": (f"{{run}} -m {OWN}", lambda run: uosr.analyze(run, OWN)),
    "fit": (
        f"{{run}} -m {OWN} --keep-correct 0.7 -o new.uosr",
        lambda run: uosr.fit(run, OWN, keep_correct=0.7).report,
    ),
    "apply": ("msp.uosr {run}", lambda run: uosr.apply("msp.uosr", run, "decided.csv")),
    "audit": ("msp.uosr {run}", lambda run: uosr.audit("msp.uosr", run)),
    "monitor": ("msp.uosr {run}", lambda run: uosr.monitor("msp.uosr", run)),
    "update": (
        "mine.uosr {run} -m mine.py:everything --labels sheet.csv --traffic other/test.parquet "
        "-o v2.uosr",
        lambda run: (
            uosr.update(
                "mine.uosr", run, labels="sheet.csv", traffic="other/test.parquet", method=OWN
            ).report
        ),
    ),
    "openness": ("{run} -m nno", lambda run: uosr.openness(run, "nno")),
    "openworld": ("{run} -m nno", lambda run: uosr.openworld(run, "nno")),
    "adapt": ("{run} -m nno --live 0", lambda run: uosr.adapt(run, "nno", live=0)),
    "inspect": ("{run}", uosr.inspect),
}
PROTOCOLS = ("openness", "openworld", "adapt")
# A value for each shared option that should change the numbers.
VALUES = {
    "--method": "nn-cap",
    "--seed": "1",
    "--bank": "0.2",
    "--train": "other/train.parquet",
    "--val": "other/val.parquet",
    "--test": "other/test.parquet",
    "--ood": "other/ood.parquet",
    "--reference": "other/reference.parquet",
    "--outliers": "other/outliers.parquet",
    "--head": "other/head.npz",
    "--exclude-ood-class": "1",
    "--column": "logits=other_logits --column features=other_features",
    "--classes": "classes.txt",
    "--first-label": "1",
    "--keep-outputs": "outputs.txt",
    "--ignore-label": "3",
    "--abstention": "9 --column prediction=answer",
    "--ragged": "--column logits=ragged_logits",
    "--group": "subject",
    "--score": "weight",
    "--confidence": "weight",
    "--bootstrap": "20",
    "--no-references": "",
    "--tune": "aurc -m knn",
    "--unknown-share": "0.1",
    "--balanced": "",
    "--weight": "weight",
    "--full-spectrum": "",
    "--ties": "file-order",
    "--by": "prediction",
    "--blank-labels": "skip",
    "--trials": "2",
    "--shots": "2",
    "--episodes": "2",
    "--train-rows": "100",
    "--known": "4",
    "--unknown": "1",
    "--threshold": "0.3",
}
# These choose what is shown, where it goes, or whether a check stops the command.
CHANGE_NO_NUMBER = {
    *("--format", "--output", "--report", "--plots", "--plot-format", "--plot-size"),
    *("--highlight", "--metric", "--show", "--require", "--threads", "--cache"),
    *("--allow-chance", "--allow-overlap", "--allow-other-model"),
    *("--name", "--latex-name", "--config"),
}
REFUSED = {
    ("table", "--episodes"): "Add --shots",
    ("fewshot", "--episodes"): "takes one value",
    ("compare", "--by"): "takes label",
    **{(command, "--first-label"): "--first-label" for command in CALLS},
    ("audit", "--classes"): "differs from the classes",
    ("openworld", "--method"): "cannot add a class",
    ("monitor", "--by"): "a column of periods",
    ("audit", "--keep-outputs"): "--allow-other-model",
    ("fit", "--threshold"): "exactly one aim",
    ("update", "--method"): "takes one value",
    ("update", "--column"): "the prediction is not that",
    **{
        (command, "--method"): "needs no code of your own"
        for command in ("apply", "audit", "monitor")
    },
    **{(command, "--train-rows"): "has a train split" for command in PROTOCOLS},
}
# Here the option has nothing to act on unless another is given too.
NEEDS = {
    **{(command, "--group"): "--bootstrap 20" for command in ("evaluate", "fewshot", "calibrate")},
    **{(command, "--blank-labels"): "--column label=partial_label" for command in ("fit", "audit")},
    **{(command, "--bank"): "-m knn" for command in CALLS if command not in ("fit", "update")},
    **{(command, "--bank"): "-m nn-cap" for command in PROTOCOLS},
    ("calibrate", "--seed"): "--bootstrap 20",
    ("monitor", "--seed"): "--clusters 9",
    ("fit", "--exclude-ood-class"): "--calibration run",
}
# Here it can change no number, and the command says what it did with it.
NOTED = {
    **{
        ("calibrate", option): "no use of"
        for option in ("--train", "--reference", "--outliers", "--head")
    },
    **{(c, option): "no use of" for c in ("fit", "update") for option in ("--test", "--ood")},
    **{(command, "--bank"): "changes nothing" for command in ("fit", "update")},
    **{(command, "--keep-outputs"): "no use of" for command in PROTOCOLS},
    **{
        (command, "--group"): "'subject' that is also in train"
        for command in ("score", "table", "analyze")
    },
}


@cache
def options_of(command):
    built = get_command(build_app([command])).commands[command]
    return [option.opts[0] for option in built.params if option.opts[0].startswith("--")]


TAKEN = Counter(option for command in COMMANDS for option in options_of(command))
PAIRS = [
    (command, option)
    for command in CALLS
    for option in options_of(command)
    if TAKEN[option] > 1 and option not in CHANGE_NO_NUMBER
]


def arrays(seed):
    head, random = make_run(classes=6)["head"], np.random.default_rng(seed)
    run = make_run(seed, classes=6, noise=1.2, train=30, head=head)
    run["test_blurred"] = make_run(seed + 2, classes=6, noise=2, head=head)["test"]
    run["test"] = {name: column[np.arange(240) % 18 != 1] for name, column in run["test"].items()}
    for place, split in enumerate(name for name in run if name != "head"):
        rows, count = run[split], len(run[split]["features"])
        rows["features"] = rows["features"].astype(float)
        rows["id"] = 10_000 * (place + 1) + np.arange(count)
        rows["subject"] = rows["id"] // 4
        rows["subject"][0] = 0  # one subject is in every split
        rows["weight"] = random.random(count).round(1) + 0.5
        rows["other_features"] = rows["features"] + random.normal(0, 0.5, rows["features"].shape)
        if "logits" in rows:
            rows["partial_label"] = np.where(np.arange(count) % 9, rows["label"], np.nan)
            rows["answer"] = np.where(np.arange(count) % 7, rows["logits"].argmax(axis=1), 9)
            rows["ragged_logits"] = pa.array([z[: 5 + i % 2] for i, z in enumerate(rows["logits"])])
            rows["other_logits"] = rows["other_features"] @ run["head"]["weight"].T
    return run


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every")
    write_run(folder / "run", run := arrays(0))
    write_run(folder / "other", other := arrays(1))
    np.savez(folder / "other/head.npz", **make_run(1, classes=6)["head"])
    write(folder / "other/ood.parquet", {name: c[:70] for name, c in other["ood"].items()})
    (folder / "mine.py").write_text(SCORER)
    (folder / "classes.txt").write_text("\n".join(map(str, [1, 0, 2, 3, 4, 5])))
    (folder / "outputs.txt").write_text("\n".join(map(str, [1, 0, 2, 3, 4, 5])))
    uosr.fit(run, "msp", keep_correct=0.8).rejector.save(folder / "msp.uosr")
    own = uosr.fit(run, f"{folder}/{OWN}", keep_correct=0.8).rejector
    own.save(folder / "mine.uosr")
    sheet = uosr.monitor(
        own, folder / "other/test.parquet", sample=150, show="partial_label"
    ).sample
    pyarrow.csv.write_csv(
        sheet.drop_columns("label").rename_columns({"partial_label": "label"}), folder / "sheet.csv"
    )
    for name in ("shuffled", "parts"):
        write_run(folder / name, {"head": run["head"]})
    for split in run.keys() - {"head"}:
        table = to_table(run[split])
        order = np.random.default_rng(0).permutation(len(table))
        # Seeded draws pick rows of these two by their place.
        shuffled = table if split in ("val", "reference") else table.take(order)
        write(folder / "shuffled" / f"{split}.parquet", shuffled)
        for part, span in enumerate((slice(7), slice(7, 20), slice(20, None))):
            write(folder / "parts" / f"{split}-{part:05}-of-00003.parquet", table[span])
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(files, monkeypatch):
    monkeypatch.chdir(files)


def arguments(command, more="", run="run"):
    return [command, *shlex.split(f"{CALLS[command][0].format(run=run)} {more} --format json")]


@cache
def outcome(command, more="", run="run"):
    """The signature, and everything else that the command printed."""
    printed = json.loads(cli(*arguments(command, more, run)).stdout)
    if isinstance(printed, list):
        return None, {"results": sorted(printed, key=lambda row: row["id"])}
    return printed.pop("signature"), printed


def numbers(value):
    """Every number of a result, in order."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in numbers(item)]
    return [value] if isinstance(value, int | float) else []


def test_every_command_is_listed():
    assert set(CALLS) == set(COMMANDS) - {"methods", "export"}  # these two read no rows


@pytest.mark.parametrize(("command", "option"), PAIRS)
def test_a_shared_option_takes_effect_or_is_refused(command, option):
    given, needed = f"{option} {VALUES[option]}", NEEDS.get((command, option), "")
    if (command, option) in REFUSED:
        assert REFUSED[command, option] in refusal(*arguments(command, given))
        return
    otherwise = f"{needed} --blank-labels unknown" if option == "--blank-labels" else needed
    plain_signature, plain = outcome(command, otherwise)
    signature, changed = outcome(command, f"{needed} {given}")
    assert signature is None or signature != plain_signature
    if (command, option) in NOTED:
        assert NOTED[command, option] in cli(*arguments(command, given)).stderr
    else:
        assert {**changed, "notes": None} != {**plain, "notes": None}


@pytest.mark.parametrize("command", CALLS)
def test_parts_of_a_file_change_nothing(command):
    whole, parts = (outcome(command, run=run)[1]["results"] for run in ("run", "parts"))
    if command == "inspect":
        whole, parts = (sorted(results, key=lambda r: r["split"]) for results in (whole, parts))
    assert numbers(parts) == pytest.approx(numbers(whole))


@pytest.mark.parametrize("command", [name for name in CALLS if name not in PROTOCOLS])
def test_the_order_of_the_rows_changes_nothing(command):
    """The protocols, like resampling, draw rows by their place."""
    ordered, shuffled = (outcome(command, run=run)[1]["results"] for run in ("run", "shuffled"))
    if command == "compare":
        ordered, shuffled = ([r["difference"] for r in results] for results in (ordered, shuffled))
    assert numbers(shuffled) == pytest.approx(numbers(ordered))


@pytest.mark.parametrize("command", CALLS)
def test_python_gives_the_same_and_leaves_its_inputs_alone(command, files):
    before = {path: path.read_bytes() for path in (*files.glob("run/*"), files / "msp.uosr")}
    given = arrays(0)
    run, untouched = uosr.Run(given), copy.deepcopy(given)
    options, first = run.options, uosr.evaluate(run, "msp")
    returned, printed = CALLS[command][1](run), outcome(command)[1]["results"]
    if command == "score":
        results = returned.table.sort_by("id").to_pylist()
    elif command == "apply":
        results = pyarrow.csv.read_csv("decided.csv").sort_by("id").to_pylist()
    else:
        results = returned.to_dict()["results"]
    assert numbers(results) == pytest.approx(numbers(printed))
    assert (run.options, uosr.evaluate(run, "msp")) == (options, first)
    np.testing.assert_equal(given, untouched)
    assert before == {path: path.read_bytes() for path in before}
