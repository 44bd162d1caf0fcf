import ast
import subprocess
import sys
from dataclasses import is_dataclass
from graphlib import TopologicalSorter
from importlib import import_module

from helpers import ROOT

import uosr_cli as uosr
from uosr_cli.cli.main import COMMANDS
from uosr_cli.scorers.catalogue import catalogue

PACKAGE = ROOT / "uosr_cli"
LAYERS = (
    "errors lists version vocabulary",
    "numerics",
    "io metrics engine",
    "data",
    "scorers",
    "reports",
    "evaluation deploy protocols",
    "render",
    "cli",
)
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def modules():
    for path in PACKAGE.glob("*/**/*.py"):
        yield path, path.relative_to(PACKAGE).parts[0], ast.parse(path.read_text())


def test_each_layer_imports_only_from_below():
    for path, layer, tree in modules():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("uosr_cli."):
                other = node.module.split(".")[1]
                assert other == layer or LEVELS[other] < LEVELS[layer], (path, node.module)


def test_no_modules_import_each_other_in_a_circle():
    graph = {}
    for path, _, tree in modules():
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        graph[name] = {node.module for node in imports}
        graph[name] |= {f"{node.module}.{each.name}" for node in imports for each in node.names}
        assert ".blocks." not in name or not any(".families" in each for each in graph[name]), name
    assert len(list(TopologicalSorter(graph).static_order())) > len(graph)


def test_every_public_name_loads():
    aliases = {"MethodLike", "TableLike"}
    assert all(getattr(uosr, name) for name in aliases)
    assert all(getattr(uosr, name).__name__ == name for name in set(uosr.__all__) - aliases)
    assert set(COMMANDS) <= set(uosr.__all__)


def test_reports_and_their_results_cannot_be_changed():
    for path, _, tree in modules():
        if path.stem in ("report", "result"):
            module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            names = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
            for kind in filter(is_dataclass, map(vars(module).get, names)):
                assert kind.__dataclass_params__.frozen, kind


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
