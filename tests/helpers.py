"""Builders of small runs, and a way to call the command line."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import uosr_cli as uosr
from uosr_cli.cli.main import build_app
from uosr_cli.numerics.runtime import inference_session

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "sample_data"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")
needs_onnx = pytest.mark.skipif(
    not all(map(find_spec, ("onnxruntime", "ndonnx"))), reason="the onnx extra is not installed"
)


def expected(name):
    path = SHARED / "expected" / f"{name}.json"
    return json.loads(path.read_text())


def cli(*arguments, stdin=None, status=0):
    words = [str(word) for word in arguments]
    result = CliRunner().invoke(build_app(words), words, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--format", "json", **options).stdout)


def refusal(*arguments, **options):
    """The one message of a command that must exit with 2."""
    result = cli(*arguments, status=2, **options)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    return result.stderr


def make_run(
    seed=0, classes=4, width=12, noise=0.9, train=60, scale=1.0, unknown_classes=3, head=None
):
    """Non-negative class clusters under a linear head. Unknown classes are fainter."""
    random = np.random.default_rng(seed)
    centres = np.full((classes + 3, width), 0.8)
    centres[np.arange(classes), np.arange(classes)] = 3.5
    centres[classes:] = 0
    centres[np.arange(classes, classes + 3), -np.arange(1, 4)] = 2.5
    weight = np.eye(classes, width) * 1.5 + random.normal(0, 0.05, (classes, width))
    weight, bias = weight * scale, random.normal(0, 0.1, classes) * scale
    if head:  # other rows from the same model
        weight, bias = head["weight"], head["bias"]

    def rows(labels, offset=0):
        spread = np.where(np.arange(width) < classes, noise, noise / 3)
        features = np.abs(centres[labels + offset] + random.normal(0, spread, (len(labels), width)))
        features = features.astype(np.float32)
        return {"logits": features @ weight.T + bias, "features": features, "label": labels}

    def known(each):
        return rows(np.tile(np.arange(classes), each))

    def unknown(each):
        found = rows(np.tile(np.arange(3), each), classes)
        return found | {"label": np.arange(3 * each) % unknown_classes}

    return {
        "train": known(train),
        "val": known(50),
        "test": known(40),
        "ood": unknown(30),
        "reference": unknown(10),
        "outliers": {"features": unknown(20)["features"]},
        "head": {"weight": weight, "bias": bias},
    }


def without(table, *names):
    return {name: value for name, value in table.items() if name not in names}


def judged(run, column):
    return np.concatenate([run["test"][column], run["ood"][column]]).astype(float)


def to_table(columns):
    return pa.table(
        {
            name: v if isinstance(v, pa.Array) or np.ndim(v) < 2 else np.asarray(v).tolist()
            for name, v in columns.items()
        }
    )


def write(path, columns, **options):
    pq.write_table(columns if isinstance(columns, pa.Table) else to_table(columns), path, **options)
    return path


def write_run(folder, run):
    folder.mkdir(exist_ok=True)
    for split, columns in run.items():
        if split == "head":
            np.savez(folder / "head.npz", **columns)
        else:
            write(folder / f"{split}.parquet", columns)
    return folder


def scores(run, method):
    return uosr.score(run, [method]).uncertainty[method]


def result(run, method="msp", **options):
    return uosr.evaluate(uosr.Run(run, **options), [method]).results[0]


def unit(rows):
    rows = np.asarray(rows, float)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def with_passes(run, passes=2):
    """The same run as an ensemble whose members disagree more on unknown rows."""
    random = np.random.default_rng(1)
    for split in ("train", "val", "test", "ood", "reference"):
        logits = run[split]["logits"]
        noise = random.normal(0, 0.1 * logits.std(), (len(logits), passes, logits.shape[1]))
        run[split]["logits"] = logits[:, None] + noise * (4 if split == "ood" else 1)
    return run


def with_abstain_logit(run):
    for split in ("train", "val", "test", "ood", "reference"):
        run[split]["logits"] = np.c_[
            run[split]["logits"], run[split]["features"][:, -3:].max(axis=1)
        ]
    return without(run, "head")


def run_for(name, **options):
    """A run that suits the method, with enough errors in train and val to learn from."""
    run = make_run(**{"noise": 1.2, "train": 150} | options)
    if "multi-pass logits" in uosr.methods(name).results[0].needs:
        return with_passes(run)
    return with_abstain_logit(run) if name in ("abstain", "proser") else run


def exported(rejector, folder, **options):
    """The rejector's ONNX model, as a function from those inputs that it takes to its outputs."""
    written = uosr.export(rejector, folder / "rule.onnx", **options)
    session = inference_session(str(folder / "rule.onnx"))
    return lambda **given: dict(
        zip(written.outputs, session.run(None, {name: given[name] for name in written.inputs}))
    )
