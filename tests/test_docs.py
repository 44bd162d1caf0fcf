"""The docs' examples run as written: `sh` blocks in a shell, and `py` blocks in Python.

In a tutorial, a `text` block that follows an `sh` block is what that block prints on standard
output. A line of `...` stands for any number of lines.
"""

import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SAMPLE, cli, judged, result
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB
from typer.main import get_command

import uosr_cli
from uosr_cli.cli.main import COMMANDS, build_app
from uosr_cli.scorers import catalogue, definition

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TUTORIALS = [page for page in PAGES if page.startswith("tutorial-")]
# What an example's commands may use, and the optional modules that this needs.
EXTRAS = {
    "uosr export": ("onnxruntime", "ndonnx"),
    "--plots": ("matplotlib",),
    "--report": ("matplotlib",),
}
DECIMAL = re.compile(r"\d+\.\d+")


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


def write_scripts(page, folder):
    for block in blocks(page, "py"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block)


def skip_without_extras(script):
    for use, modules in EXTRAS.items():
        for module in modules if use in script else ():
            if not find_spec(module):
                pytest.skip(f"{use} needs {module}")


def output_of(script):
    """A lone, plain uosr command runs in this process, which saves its imports."""
    if re.fullmatch(r"uosr [\w ./:=,-]+\n", script):
        return cli(*script.split()[1:]).stdout
    return shell(script)


def is_same_line(shown, printed):
    """Spacing may differ, and so may a decimal's last digits, as they do between processors."""
    words = [re.sub("─+", "─", DECIMAL.sub("#", line)).split() for line in (shown, printed)]
    return words[0] == words[1] and all(
        float(real) == pytest.approx(float(number), 1e-4, 1.5 / 10 ** len(number.split(".")[1]))
        for number, real in zip(DECIMAL.findall(shown), DECIMAL.findall(printed))
    )


def is_excerpt(shown, printed):
    if not shown:
        return not printed
    if shown[0].strip() == "...":
        return any(is_excerpt(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    is_same = bool(printed) and is_same_line(shown[0], printed[0])
    return is_same and is_excerpt(shown[1:], printed[1:])


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh") and p not in TUTORIALS])
def test_shell_examples(page, clone):
    write_scripts(page, clone)
    skip_without_extras(script := "".join(blocks(page, "sh")))
    assert shell(script)


@pytest.mark.parametrize("page", TUTORIALS)
def test_tutorials_show_their_real_output(page, clone, monkeypatch):
    """Each block has its own shell. Those before one that lacks an extra are still checked."""
    monkeypatch.setenv("COLUMNS", "80")
    write_scripts(page, clone)
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)
    for (language, script), (next_language, shown) in zip(fenced, [*fenced[1:], ("", "")]):
        if language != "sh":
            continue
        skip_without_extras(script)
        printed = output_of(script)
        if next_language == "text":
            assert is_excerpt(shown.splitlines(), printed.splitlines()), f"{script}\n{printed}"


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("risk 5.3%\n...", True),
        ("...\nrisk   5.4%\n...\n9 rows", True),
        ("risk 5.6%\n...", False),
        ("risk 5.3%\n9 rows", False),
        ("...\nkept", False),
        ("...\n8 rows", False),
    ],
)
def test_what_counts_as_real_output(shown, matches):
    assert is_excerpt(shown.splitlines(), ["risk 5.3%", "kept", "9 rows"]) == matches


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


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(command):
    text = re.sub(r"\x1b\[[\d;]*m", "", cli(*command.split(), "--help").stdout)
    assert ("--threads" if command else "--version") in text
    assert not re.findall(r"<[\w\[\]| ]+>|\[[^]]*x[<>]=[^]]*\]|\b(?:TEXT|INTEGER|BOOLEAN)\b", text)
    label, program, name, *arguments = shlex.split(text.rstrip().splitlines()[-1])
    assert (label, program, name) == ("Example:", "uosr", command or "evaluate")
    # The example has all that the command requires, and only options that it takes.
    get_command(build_app([name])).commands[name].make_context(name, arguments)
