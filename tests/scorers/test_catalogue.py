"""What must hold for every method."""

from functools import cache

import numpy as np
import pytest
from catalogue_page import PAGE, updated_page
from helpers import cli, cli_json, exported, judged, make_run, needs_onnx, result, run_for, scores

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.data.split import Split
from uosr_cli.scorers.catalogue import catalogue, parse_spec

every_method = pytest.mark.parametrize("name", catalogue())
SPLITS = ("train", "val", "test", "ood", "reference", "outliers")


@cache
def baseline(name):
    return scores(run_for(name), name)


def assert_same(actual, truth):
    np.testing.assert_allclose(actual, truth, rtol=1e-3, atol=1e-3 * truth.std())


def assert_finite_or_explained(run, name, excuses):
    try:
        assert np.isfinite(scores(run, name)).all()
        assert name not in excuses
    except InputError as error:
        assert excuses.get(name, "no excuse") in str(error)


@every_method
def test_its_spec_parses_back(name):
    spec = catalogue()[name].spec()
    assert parse_spec(spec.text()) == spec


@every_method
def test_higher_means_reject(name):
    metric = "auroc_inc_inw" if name == "delta-mds" else "auroc_inc_ood"  # it models errors only
    assert result(run_for(name), name).metrics[metric] > 0.55


@every_method
def test_batches_and_row_order_have_no_say(name, monkeypatch):
    truth, run, random = baseline(name), run_for(name), np.random.default_rng(0)
    orders = {}
    for split in SPLITS:
        orders[split] = order = random.permutation(len(run[split]["features"]))
        run[split] = {column: rows[order] for column, rows in run[split].items()}
    monkeypatch.setattr(Split, "batch_size", lambda *_: 37)
    assert_same(scores(run, name), truth[np.r_[orders["test"], orders["ood"] + 160]])


@every_method
def test_a_row_scores_the_same_alone(name):
    run = run_for(name)
    run["test"] = {column: rows[7:8] for column, rows in run["test"].items()}
    del run["ood"]
    assert scores(run, name) == pytest.approx(baseline(name)[7], rel=1e-4, abs=1e-4)


@every_method
def test_singular_covariance(name):
    run = run_for(name)
    for split in SPLITS:
        run[split]["features"][:, 5] = 0
        run[split]["features"][:, 6] = run[split]["features"][:, 7]
    assert_finite_or_explained(run, name, {})


@every_method
def test_huge_logits(name):
    assert_finite_or_explained(run_for(name, scale=1e4), name, {})


@every_method
def test_two_classes(name):
    assert_finite_or_explained(run_for(name, classes=2, train=400), name, {})


@every_method
def test_a_class_with_no_training_rows(name):
    run = run_for(name)
    run["train"] = {k: rows[run["train"]["label"] != 2] for k, rows in run["train"].items()}
    assert_finite_or_explained(run, name, {"she": "class 2: no correctly classified"})


@pytest.mark.parametrize("name", ["mahalanobis", "mahalanobis:normalize=true", "residual"])
@pytest.mark.parametrize("rows", [8, 240])
def test_distances_see_unseen_directions(name, rows):
    run = make_run()
    run["train"] = {column: values[:rows] for column, values in run["train"].items()}
    run["train"]["features"][:, 5] = 0
    features = run["train"]["features"][[0, 0]]
    features[1, 5] = 3
    usual, moved = scores(
        {"train": run["train"], "head": run["head"], "test": {"features": features}}, name
    )
    assert 0 <= usual < moved


def test_all_runs_or_explains_every_method(folder):
    report = cli_json("evaluate", folder, "-m", "all")
    ran, skipped = ({entry["method"] for entry in report[key]} for key in ("results", "skipped"))
    assert ran | skipped == {name for name, method in catalogue().items() if not method.named_only}
    assert not ran & skipped
    assert {"ensemble", "delta-knn"} <= skipped


def test_the_listing_comes_from_the_definitions():
    (info,) = cli_json("methods", "vim")["results"]
    assert info["needs"] == ["features", "logits", "train (logits, features)"]
    assert info["parameters"]["dim"]["default"] == "auto"
    assert "Wang et al. 2022" in cli("methods", "vim").stdout


def test_the_docs_list_the_catalogue():
    assert PAGE.read_text() == updated_page(), "run: python tests/catalogue_page.py"


@every_method
def test_the_spec_of_a_report_replays(name):
    run = run_for(name)
    run["reference"] = {column: rows[:3] for column, rows in run["reference"].items()}
    first = result(run, name)
    assert result(run, first.spec).metrics == pytest.approx(first.metrics)


@needs_onnx
@pytest.mark.parametrize(
    "name",
    [
        *(info.name for info in uosr.methods().results if info.exports),
        *("gen:top=2", "p-norm:q=0", "p-norm:q=3", "sirc:second=all", "vra:below=clip"),
    ],
)
def test_its_onnx_model_decides_as_it_does(name, tmp_path):
    run = run_for(name)
    rejector = uosr.fit(run, name, coverage=0.7).rejector
    rows = {role: judged(run, role).astype(np.float32) for role in ("logits", "features")}
    model = exported(rejector, tmp_path)
    outputs, decided = model(**rows), rejector.decide(**rows)
    assert not any(map(len, model(**{role: rows[role][:0] for role in rows}).values()))
    assert_same(outputs["uncertainty"], decided.uncertainty)
    assert list(outputs["prediction"]) == list(decided.prediction)
    assert list(outputs["accept"]) == list(decided.accept)


def test_the_methods_that_people_serve_export():
    infos = {info.name: info for info in uosr.methods().results}
    named = ["knn", "mahalanobis", "rmd", "vim", "sirc", "fs-knn", "fs-knns", "posterior"]
    assert all(
        info.exports for info in infos.values() if info.group == "Logits" or info.name in named
    )
    assert not infos["relation"].exports
