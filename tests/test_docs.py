"""The docs' examples run as written: `sh` blocks in a shell, and `py` blocks in Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SAMPLE, cli, judged, result
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

import uosr_cli
from uosr_cli.cli.main import COMMANDS
from uosr_cli.scorers import catalogue, definition

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(SAMPLE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def shell(script):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_shell_examples(page, clone):
    for block in blocks(page, "py"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (clone / named[1]).write_text(block)
    assert shell("".join(blocks(page, "sh")))


def test_python_examples(clone):
    exec("".join(blocks("python.md", "py")), {})
    assert (clone / "msp.uosr").exists()


def test_the_ci_job(clone, monkeypatch):
    (clone / "run").symlink_to(SAMPLE)
    cli("fit", SAMPLE, "-m", "knn", "--max-risk", 0.1, "--unknown-share", 0.3, "-o", "old.uosr")
    cli("apply", "old.uosr", SAMPLE, "-o", "baseline.parquet")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    shell("\n".join(re.findall(r"- run: (uosr .*)", *blocks("ci.md", "yaml"))))
    assert (clone / "summary.md").read_text().count("| passed |") == 2
    assert (clone / "report.html").exists()


def test_the_scikit_learn_recipe(clone):
    x, y = load_digits(return_X_y=True)
    y = np.array(list("qwertyuiop"))[y]
    model = GaussianNB().fit(x[:900], y[:900])
    exec(
        blocks("exporting.md", "python")[-1],
        {"uosr_cli": uosr_cli, "model": model, "X": x[900:], "y": y[900:]},
    )
    assert result("run").metrics["accuracy"] == pytest.approx(model.score(x[900:], y[900:]))


def test_the_contributor_example(run, monkeypatch):
    catalogue.catalogue()
    monkeypatch.setitem(definition.REGISTRY, "mean-gap", None)  # so that it goes afterwards
    del definition.REGISTRY["mean-gap"]
    exec(*blocks("contributing.md", "python"), {"__name__": "example"})
    truth = np.abs(judged(run, "features") - run["train"]["features"].mean(axis=0)).mean(axis=1)
    assert uosr_cli.Scorer("mean-gap:power=1").fit(run).score(run) == pytest.approx(truth, rel=1e-5)


def test_the_readme_table_is_real():
    def numbers(text):
        return [float(number) for number in re.findall(r"\d+\.\d\d\b", text)]

    shown = numbers(*blocks("README.md", "text"))
    assert shown == pytest.approx(numbers(cli("evaluate", SAMPLE).stdout)[: len(shown)], abs=0.03)


def test_links_lead_somewhere():
    for page in PAGES.values():
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command):
    assert "--threads" in re.sub(r"\x1b\[[\d;]*m", "", cli(command, "--help").stdout)
