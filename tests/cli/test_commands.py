import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import SAMPLE, cli, cli_json, refusal, without, write, write_run

import uosr_cli as uosr

UOSR = [sys.executable, "-m", "uosr_cli"]


def numbers(report):
    return [(r["method"], r["ood"], r["counts"], r["metrics"]) for r in report["results"]]


@pytest.fixture
def two_sets(tmp_path, run):
    near, far = ({k: v[rows] for k, v in run["ood"].items()} for rows in (slice(50), slice(50, 90)))
    return write_run(tmp_path / "two", without(run, "ood") | {"ood_near": near, "ood_far": far})


def test_the_json_report(folder):
    report = cli_json("evaluate", folder, "-m", "fs-knns:beta=0.5", "-m", "residual")
    assert (report["schema"], report["command"], report["skipped"]) == (1, "evaluate", [])
    first, second = report["results"]
    assert (first["source"], first["ood"], first["method"]) == (
        str(folder),
        "ood",
        "fs-knns:beta=0.5",
    )
    assert (first["spec"], second["spec"]) == ("fs-knns:alpha=50,beta=0.5,k=5", "residual:dim=6")
    assert sum(first["counts"].values()) == 250
    assert len(first["metrics"]) == 20
    assert "shots" not in first


def test_each_unknown_set_gets_its_own_results(two_sets):
    results = cli_json("evaluate", two_sets, "-m", "msp")["results"]
    assert [(r["ood"], r["counts"]["ood"]) for r in results] == [("far", 40), ("near", 50)]
    named = f"x={two_sets / 'ood_near.parquet'}"
    (alone,) = cli_json("evaluate", two_sets, "-m", "msp", "--ood", named)["results"]
    assert (alone["ood"], alone["metrics"]) == ("x", results[1]["metrics"])


def test_excluding_an_unknown_class(folder):
    (result,) = cli_json("evaluate", folder, "-m", "msp", "--exclude-ood-class", 1)["results"]
    assert (result["counts"]["ood"], sum(result["counts"].values())) == (60, 220)


@pytest.mark.parametrize(
    "suffix", ["parquet", "csv", "csv.gz", "tsv", "jsonl", "arrow", "npz", None]
)
def test_a_score_file_gives_the_same_numbers(two_sets, tmp_path, suffix):
    methods = ["-m", "msp", "-m", "knn:k=3", "-m", "fs-knns:k=2,beta=0"]
    direct = cli_json("evaluate", two_sets, *methods)
    if suffix:
        cli("score", two_sets, *methods, "-o", tmp_path / f"scores.{suffix}")
        again = cli_json("evaluate", tmp_path / f"scores.{suffix}")
    else:
        again = cli_json("evaluate", "-", stdin=cli("score", two_sets, *methods).stdout)
    assert numbers(again) == numbers(direct)


def test_a_real_pipe_inside_the_sample_run():
    def shell(line):
        line = line.replace("uosr", f"'{sys.executable}' -m uosr_cli")
        return subprocess.run(line, shell=True, cwd=SAMPLE, capture_output=True, check=True).stdout

    piped = shell("uosr score -m msp -m knn | uosr evaluate - --format json")
    assert numbers(json.loads(piped)) == numbers(
        cli_json("evaluate", SAMPLE, "-m", "msp", "-m", "knn")
    )
    assert b"5-shot, 10 episodes" in shell("uosr fewshot --shots 5")


def test_scoring_needs_no_labels(tmp_path, run):
    path = write(tmp_path / "new.parquet", {"id": ["a", "b"], "logits": run["test"]["logits"][:2]})
    cli("score", path, "-m", "msp", "-o", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (table["id"], table["label"], table["is_ood"]) == (["a", "b"], [None] * 2, [False] * 2)
    assert "column 'label'" in refusal("evaluate", tmp_path / "out.parquet")


def test_any_column_in_the_stated_direction(tmp_path):
    path = write(
        tmp_path / "t.parquet", {"s": [1, 2, 3], "label": [0, 0, -1], "prediction": [0] * 3}
    )
    for option, auroc in (("--score", 1), ("--confidence", 0)):
        assert (
            cli_json("evaluate", path, option, "s")["results"][0]["metrics"]["auroc_uosr"] == auroc
        )
    assert "no 'nope' column" in refusal("evaluate", path, "--score", "nope")


def test_a_stated_prediction_wins(run):
    run["test"]["prediction"] = run["test"]["label"]
    wrong = (run["test"]["logits"].argmax(axis=1) != run["test"]["label"]).sum()
    report = uosr.evaluate(run, ["msp"])
    assert report.results[0].metrics["accuracy"] == 1
    assert any(f"argmax of the logits on {wrong} " in note for note in report.notes)


def test_default_methods_that_cannot_run_are_listed(folder):
    report = cli_json("evaluate", folder / "test.parquet")
    assert {"msp", "energy"} <= {result["method"] for result in report["results"]}
    assert "train split" in {s["method"]: s["reason"] for s in report["skipped"]}["knn"]
    assert "knn cannot run: it needs the train" in refusal(
        "evaluate", folder / "test.parquet", "-m", "knn"
    )


def test_only_what_is_needed_is_read(tmp_path, run):
    run["test"]["features"][3] = np.nan
    folder = write_run(tmp_path / "run", run)
    (folder / "train.parquet").write_bytes(b"PAR1 damaged")
    assert cli_json("evaluate", folder, "-m", "msp")["results"]


@pytest.mark.parametrize("command", ["evaluate", "fewshot", "calibrate", "methods"])
def test_tables_fit_80_columns(command):
    text = cli(command, *[SAMPLE] * (command != "methods")).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "…" not in text


def test_the_table_follows_the_paper(folder):
    arguments = ("evaluate", folder, "-m", "msp", "-m", "knn")
    results = cli_json(*arguments)["results"]
    text = cli(*arguments, "--metric", "aurc", "--metric", "auroc_osr").stdout
    assert f"*{min(r['metrics']['aurc'] for r in results) * 1000:.2f}" in text
    assert f"*{max(r['metrics']['auroc_osr'] for r in results) * 100:.2f}" in text
    assert "AURC↓" in text
    assert "{inc} InC, {inw} InW, {ood} OoD".format(**results[0]["counts"]) in text
    rows = list(csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").stdout)))
    assert [float(row["aurc"]) for row in rows] == [r["metrics"]["aurc"] for r in results]


def test_several_inputs_give_one_table(folder, two_sets):
    paths = [folder / "test.parquet", two_sets / "val.parquet"]
    assert [r["source"] for r in cli_json("evaluate", *paths, "-m", "msp")["results"]] == list(
        map(str, paths)
    )
    text = cli("evaluate", *paths, "-m", "msp").stdout
    assert text.count("Acc.↑") == 1
    assert "run/test" in text
    assert "there are no OoD rows" in " ".join(text.split())


def test_users_text_stays_text(tmp_path):
    name = "=a|[red]<b>_%&\x1b"
    columns = {"id": ["=1+1", "-7", "@x"], "label": [0, 0, -1], "prediction": [0] * 3}
    path = write(tmp_path / "t.parquet", columns | {name: [1, 2, 3], "logits": np.eye(3) * 2})
    texts = {
        style: cli("evaluate", path, "--score", name, "--format", style).stdout
        for style in ("table", "markdown", "latex", "csv")
    }
    assert r"=a|[red]<b>_%&\x1b" in texts["table"]
    assert r"=a\|\[red\]&lt;b&gt;\_%&amp;" in texts["markdown"]
    assert r"=a\textbar{}{[}red{]}\textless{}b\textgreater{}\_\%\&" in texts["latex"]
    assert ",'=a|" in texts["csv"]
    rows = csv.DictReader(io.StringIO(cli("score", path, "-m", "msp").stdout))
    assert [row["id"] for row in rows] == ["'=1+1", "-7", "'@x"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-m", "enrgy"], "Did you mean energy?"),
        (["-m", "msp,knn"], "own -m"),
        (["-m", "knn:n=3"], "no parameter 'n'"),
        (["-m", "knn:k=0"], "k must be a whole number, at least 1"),
        (["-m", "knn:k=1,k=2"], "twice"),
        (["-m", "msp:temperature=nan"], "temperature must be"),
        (["-m", "sirc:first=x"], "msp or entropy or doctor"),
        (["--metric", "auc"], "no metric 'auc'"),
        (["-o", "table.parquet"], "written as text"),
        (["--train", "nowhere"], "nowhere does not exist"),
        (["-o", "no/such/folder.json"], "folder does not exist"),
    ],
)
def test_usage_mistakes(folder, arguments, words):
    assert words in refusal("evaluate", folder, *arguments)


def test_widths_must_agree(tmp_path, run):
    run["train"]["features"] = run["train"]["features"][:, :7]
    message = refusal("evaluate", write_run(tmp_path / "run", run), "-m", "knn")
    assert "train.parquet: column 'features' has width 7" in message
    assert "test.parquet it has 12" in message


def test_a_failure_leaves_the_earlier_output(tmp_path, run):
    run["ood"]["logits"][80, 1] = np.nan
    folder, out = write_run(tmp_path / "run", run), tmp_path / "scores.csv"
    out.write_text("earlier")
    assert "ood.parquet, row 80, column 'logits'" in refusal("score", folder, "-o", out)
    assert out.read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["run", "scores.csv"]


def test_an_input_is_never_replaced(folder, tmp_path):
    (tmp_path / "link.parquet").symlink_to(folder / "val.parquet")
    before = (folder / "val.parquet").read_bytes()
    for command in ("score", "evaluate"):
        for target in (folder / "val.parquet", tmp_path / "link.parquet"):
            assert "is the input" in refusal(command, folder, "-m", "msp", "-o", target)
    assert (folder / "val.parquet").read_bytes() == before


def test_a_closed_pipe_is_no_error():
    process = subprocess.Popen(
        [*UOSR, "score", SAMPLE, "-m", "msp"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_fault_has_its_own_status(folder, monkeypatch):
    monkeypatch.delenv("UOSR_TRACEBACK", raising=False)
    monkeypatch.setattr("uosr_cli.evaluation.evaluate.judged_sets", lambda *_: 1 / 0)
    assert "a fault in uosr itself" in cli("evaluate", folder, "-m", "msp", status=3).stderr
