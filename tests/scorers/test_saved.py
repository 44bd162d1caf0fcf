"""Files of every released format open, and no change to the code passes unnoticed."""

import inspect
import json
import zipfile

import numpy as np
import pytest
from helpers import ROOT, SHARED, needs_shared, refusal, run_for, unit, without, write

import uosr_cli as uosr
from uosr_cli import InputError, Rejector
from uosr_cli.scorers import definition
from uosr_cli.scorers.blocks import terms
from uosr_cli.scorers.catalogue import catalogue
from uosr_cli.scorers.definition import Formula
from uosr_cli.scorers.families import joint, neighbours

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize("name", catalogue())
def test_every_method_scores_the_same_after_loading(name, tmp_path):
    run = run_for(name)
    uosr.fit(run, name, coverage=0.99, calibration=run["test"]).rejector.save(tmp_path / "r.uosr")
    rejector = Rejector.load(tmp_path / "r.uosr")
    decisions = rejector.decide(run["test"]["logits"], run["test"]["features"])
    truth = uosr.score(without(run, "ood"), [name])
    np.testing.assert_allclose(decisions.uncertainty, truth.uncertainty[name], rtol=1e-5, atol=1e-7)
    own = f"prediction_{name}" if f"prediction_{name}" in truth.table.column_names else "prediction"
    assert decisions.prediction.tolist() == truth.table[own].to_pylist()
    assert (decisions.accept == (decisions.uncertainty <= rejector.threshold)).all()
    assert decisions.accept.sum() >= 158


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_score_files_of_format_1_still_open(suffix):
    results = uosr.evaluate(FIXTURES / f"scores-v1.{suffix}").results
    assert [result.method for result in results] == ["msp", "knn:k=3", "ncm"]
    assert [result.metrics["aurc"] for result in results] == pytest.approx(
        [0.359406, 0.524156, 0.35399], abs=1e-6
    )
    assert results[0].metrics["ece"] == pytest.approx(0.313024, abs=1e-6)


def test_damaged_or_newer_rejectors_are_refused(run, tmp_path):
    path, rows = tmp_path / "r.uosr", write(tmp_path / "new.parquet", run["test"])
    uosr.fit(run, "knn", coverage=0.8).rejector.save(path)
    whole = path.read_bytes()
    for data in (whole[:-40], whole[:900] + b"\xff\xff" + whole[902:], rows.read_bytes()):
        path.write_bytes(data)
        assert "damaged" in refusal("apply", path, rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("rejector.json", json.dumps({"format_version": 4}))
    assert "format version 4" in refusal("apply", path, rows)


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("rejectors-*.zip")))
def test_released_rejectors_still_open(name, tmp_path):
    with zipfile.ZipFile(FIXTURES / name) as archive:
        archive.extractall(tmp_path)
    with np.load(tmp_path / "expected.npz") as stored:
        for path in (paths := list(tmp_path.glob("*.uosr"))):
            recorded = {k.split("/")[1]: stored[k] for k in stored if k.split("/")[0] == path.stem}
            rows = {
                key: recorded[key] for key in ("logits", "probs", "features") if key in recorded
            }
            Rejector.load(path).save(tmp_path / "again")
            for key, values in Rejector.load(tmp_path / "again").decide(**rows)._asdict().items():
                np.testing.assert_allclose(values, recorded[key], 1e-3, 1e-5, err_msg=path.stem)
    assert len(paths) >= 40


@needs_shared
@pytest.mark.parametrize("release", ["released-v1", "released-v2"])
def test_the_shared_rejectors_of_each_release(release):
    folder = SHARED / "data" / release
    for name, truth in json.loads((folder / "expected.json").read_text())["rejectors"].items():
        decisions = Rejector.load(folder / name).decide(folder / "rows.parquet")
        assert decisions.uncertainty == pytest.approx(truth["uncertainty"], rel=1e-4, abs=1e-6), (
            name
        )
        assert (decisions.prediction.tolist(), decisions.accept.tolist()) == (
            truth["prediction"],
            truth["accept"],
        )


def saved_as(run, method, folder):
    uosr.fit(run, method, coverage=0.8).rejector.save(folder / "r.uosr")
    return folder / "r.uosr"


def test_a_changed_constant_or_formula_is_refused(run, tmp_path, monkeypatch):
    path = saved_as(run, "relation", tmp_path)
    monkeypatch.setattr(neighbours, "_RELATION_FLOOR", 0.06)
    with pytest.raises(InputError, match="does not give the scores that it was saved with"):
        Rejector.load(path)
    path = saved_as(run, "scod", tmp_path)
    monkeypatch.setattr(
        joint, "chance_of_either", lambda wrong, ratio, _: Formula(terms.sigmoid(ratio))
    )
    with pytest.raises(InputError, match="fit it again"):
        Rejector.load(path)


def test_renaming_and_reordering_change_nothing(run, tmp_path, monkeypatch):
    path = saved_as(run, "scod", tmp_path)
    before = Rejector.load(path).decide(run["test"]).uncertainty
    source = inspect.getsource(joint).replace("_log_density_ratio", "_some_other_name")
    old, new = 'fit["slope"] * value + fit["intercept"]', 'fit["intercept"] + value * fit["slope"]'
    assert old in source
    catalogue()
    with monkeypatch.context() as patch:
        patch.setattr(definition, "REGISTRY", rewritten := {})
        exec(source.replace(old, new), {"__name__": "rewritten"})
    monkeypatch.setitem(definition.REGISTRY, "scod", rewritten["scod"])
    assert (Rejector.load(path).decide(run["test"]).uncertainty == before).all()


def test_state_has_the_names_of_its_definition(run):
    assert list(uosr.Scorer("knn:k=5").fit(run).state) == ["bank", "k"]
    assert set(uosr.Scorer("scod:second=energy").fit(run).state) == {
        "density_ratio.intercept",
        "density_ratio.slope",
    }


@pytest.mark.parametrize("rows", [2, 200])
def test_probes_resemble_no_real_row(rows):
    features = np.random.default_rng(5).normal(size=(rows, 200))
    table = {"features": features, "prediction": np.zeros(rows, int)}
    probes = uosr.Scorer("l1-norm").fit({"val": table}).probes["probes.features"]
    assert (unit(probes) @ unit(features).T).max() < 0.35


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"threshold": float("nan")}, "threshold is nan"),
        ({"threshold": "high"}, "damaged"),
        ({"classes": [0, 1, 2]}, "3 classes for 4 outputs"),
        ({"classes": [0, 1, 2, 2]}, "listed twice"),
        ({"shapes": {"logits": [4], "features": [10**9]}}, "out of range"),
        ({"method": "evil.py:run"}, "no method 'evil.py'"),
        ({"method": "fs-knns:alpha=5,beta=1,k=5"}, "does not give the scores"),
        ({"state": {}}, "damaged"),
    ],
)
def test_a_description_that_makes_no_sense(run, tmp_path, change, words):
    with zipfile.ZipFile(saved_as(run, "fs-knns", tmp_path)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["rejector.json"] = json.dumps(json.loads(entries["rejector.json"]) | change)
    with zipfile.ZipFile(tmp_path / "r.uosr", "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    with pytest.raises(InputError, match=words):
        Rejector.load(tmp_path / "r.uosr")
