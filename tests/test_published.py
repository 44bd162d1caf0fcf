"""Real model outputs against values that were computed elsewhere."""

import pytest
from helpers import SHARED, expected, needs_shared

import uosr_cli as uosr

pytestmark = needs_shared
DATA = SHARED / "data"


def assert_matches(result, truth, tolerance):
    found = {key: result.metrics[key] for key in truth}
    assert found == pytest.approx(truth, abs=tolerance), (result.source, result.method)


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
    results = [each for each in report.results if each.ood == truth["runs"][name]["ood"]]
    assert len(results) == 16
    for result in results:
        assert_matches(result, rows[str(result.shots)][result.method], truth["tolerance"])


@pytest.mark.parametrize("name", ["clinc150", "cifar100"])
def test_pytorch_ood(name):
    truth = expected("pytorch-ood")
    rows = truth["runs"][name]["methods"]
    report = uosr.evaluate(DATA / name, list(rows))
    results = [each for each in report.results if each.ood == truth["runs"][name]["ood"]]
    assert len(results) == 15
    for result in results:
        assert_matches(result, rows[result.method], truth["tolerance"])
