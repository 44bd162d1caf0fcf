"""Real model outputs against values that were computed elsewhere."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import SHARED, expected, needs_shared

import uosr_cli as uosr
from uosr_cli.metrics.open_set import threshold_metrics
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.metrics.ranking import row_kinds
from uosr_cli.numerics.weibull import fit_tail, hazard

pytestmark = needs_shared
DATA = SHARED / "data"


def assert_matches(result, truth, tolerance):
    metrics = {key: result.metrics[key] for key in truth}
    assert metrics == pytest.approx(truth, abs=tolerance), (result.source, result.method)


def test_the_papers_score_files():
    truth = expected("published")
    assert len(truth["files"]) == 39
    for name, metrics in truth["files"].items():
        excluded = truth["video_excluded_ood_classes"] if name.startswith("video") else []
        run = uosr.Run(DATA / "published" / name, exclude_ood_classes=excluded)
        assert_matches(*uosr.evaluate(run).results, metrics, truth["tolerance"])


@pytest.mark.parametrize("scaling", ["none", "minmax"])
def test_the_papers_fusions(scaling):
    for name, truth in expected("published")["few_shot"].items():
        methods = [f"{m}:beta={truth['beta']}" if m == "fs-knns" else m for m in truth[scaling]]
        report = uosr.fewshot(DATA / "published" / "few-shot" / name, methods, scaling=scaling)
        for result, metrics in zip(report.results, truth[scaling].values(), strict=True):
            assert_matches(result, metrics, truth["tolerance"])


@pytest.mark.parametrize("name", ["clinc150", "cifar100"])
def test_few_shot_episodes(name):
    truth = expected("fewshot")
    rows = truth["runs"][name]["shots"]
    report = uosr.fewshot(DATA / name, list(rows["5"]), shots=[5, 1], shuffle=False)
    results = [r for r in report.results if r.ood == truth["runs"][name]["ood"]]
    assert len(results) == 16
    for result in results:
        assert_matches(result, rows[str(result.shots)][result.method], truth["tolerance"])


@pytest.mark.parametrize("name", ["clinc150", "cifar100"])
def test_pytorch_ood(name):
    truth = expected("pytorch-ood")
    rows = truth["runs"][name]["methods"]
    report = uosr.evaluate(DATA / name, list(rows))
    results = [r for r in report.results if r.ood == truth["runs"][name]["ood"]]
    assert len(results) == 15
    for result in results:
        assert_matches(result, rows[result.method], truth["tolerance"])


def test_libmr():
    truth = expected("libmr")
    for case in truth["cases"]:
        tail = fit_tail(case["data"], case["tail_size"], case["sign"], case["translation"])
        assert tail.anchor == case["anchor"]
        assert tail.shape == pytest.approx(case["shape"], rel=1e-4)
        assert case["translation"] * np.exp(tail.log_scale) == pytest.approx(
            case["scale"], rel=1e-5
        )
        survival = np.exp(-hazard(np.array(case["queries"]), tail))
        w_scores = survival if case["fit"] == "inclusion" else 1 - survival
        assert w_scores == pytest.approx(case["w_scores"], abs=1e-5)


@pytest.mark.parametrize("split", range(3))
def test_libsvm_openset(split):
    truth, table = expected("letter"), pq.read_table(DATA / "letter" / "letter.parquet")
    features = np.array(table["features"].to_pylist()) / 7.5 - 1
    letters, setting = np.array(table["label"].to_pylist()), truth["splits"][split]
    known = np.isin(letters, list(setting["known"]))
    train = known & (np.arange(20_000) < 16_000)
    run = {
        "train": {"features": features[train], "label": letters[train]},
        "test": {"features": features[16_000:]},
    }
    specs = {("one_vs_set_exhaustive", None): "one-vs-set:C=2"}
    for shift in (1, 10_000):
        specs |= {
            (f"{m}_svm", shift): f"{m}-svm:C=2,gamma=2,translation={shift}" for m in ("pi", "w")
        }
        specs["pi_osvm", shift] = f"pi-osvm:gamma=2,translation={shift}"
    scores, checked = uosr.score(run, list(specs.values())), 0
    for row in truth["results"]:
        if row["split"] != split or not (spec := specs.get((row["method"], row["translation"]))):
            continue
        present = setting["known"] + setting["unknown_order"][: row["unknown_classes"]]
        rows = np.isin(letters[16_000:], list(present))
        right = np.array(scores.table[f"prediction_{spec}"].to_pylist()) == letters[16_000:]
        kinds, u = row_kinds(~known[16_000:], right)[rows], scores.uncertainty[spec][rows]
        metrics = threshold_metrics(kinds, u < (1 - row["threshold"] if row["translation"] else 0))
        checked += 1
        if row["translation"] is None:  # a level to reach
            assert metrics["f_measure"] >= row["f_measure"]
            continue
        allowed = truth["tolerance"][row["method"]]
        assert metrics["f_measure"] == pytest.approx(row["f_measure"], abs=allowed["f_measure"]), (
            row
        )
        assert metrics["open_set_accuracy"] == pytest.approx(
            row["accuracy"], abs=allowed["accuracy"]
        )
        auroc = Outcomes(u, kinds).metrics().get("auroc_osr")
        assert auroc == pytest.approx(row["auroc"], abs=allowed["auroc"])
    assert checked == 21
