import ast
import subprocess
import sys

from helpers import ROOT

from uosr_cli.scorers.catalogue import catalogue

PACKAGE = ROOT / "uosr_cli"
LEVELS = {"cli": 6, "render": 5, "workflows": 4, "scorers": 3, "data": 2, "metrics": 2, "engine": 2}
LEVELS |= {"numerics": 1, "errors": 0, "version": 0, "vocabulary": 0}


def modules():
    for path in PACKAGE.glob("*/**/*.py"):
        yield path, path.relative_to(PACKAGE).parts[0], ast.parse(path.read_text())


def test_each_layer_imports_only_from_below():
    for path, layer, tree in modules():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("uosr_cli."):
                other = node.module.split(".")[1]
                assert other == layer or LEVELS[other] < LEVELS[layer], (path, node.module)


def test_only_scorers_know_method_names():
    everyday_words = {"temperature", "scale", "margin", "entropy"}
    for path, layer, tree in modules():
        if layer != "scorers":
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not texts & (set(catalogue()) - everyday_words), path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "uosr_cli", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pyarrow", "scipy", "sklearn"}
