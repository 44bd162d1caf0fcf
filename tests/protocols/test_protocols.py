import numpy as np
import pytest
from helpers import SHARED, cli, cli_json, make_run, needs_shared, refusal, write

import uosr_cli as uosr
from uosr_cli.metrics.open_set import best_threshold, openness_of, threshold_metrics
from uosr_cli.numerics import covariance
from uosr_cli.protocols.experiment import summary


@pytest.fixture
def clusters():
    """Nine classes so far apart that the right answers are known."""
    labels = np.tile(np.arange(9), 50)
    features = 20 * np.eye(9)[labels] + np.random.default_rng(0).normal(size=(450, 9))
    return {"features": features, "label": labels}


def test_counts_by_hand():
    kinds = np.array([0] * 6 + [1] * 2 + [2] * 4)
    accepted = np.array([1, 1, 1, 1, 1, 0, 1, 0, 1, 0, 0, 0], bool)
    assert threshold_metrics(kinds, accepted) == pytest.approx(
        {
            "f_measure": 10 / 14,
            "f_micro": 10 / 15,
            "open_set_accuracy": 8 / 12,
            "open_world_error": 3 / 8 + 1 / 4,
        }
    )
    assert [openness_of(15, n) for n in (0, 5, 11)] == pytest.approx([0, 0.0742, 0.1446], abs=5e-5)
    assert summary([{"x": 1}, {"x": 3}]) == {"trials": 2, "metrics": {"x": 2}, "stderr": {"x": 1}}


def test_the_validated_threshold():
    known = np.arange(1.0, 21)
    assert 19 < best_threshold(known, np.zeros(20, bool)) < 19.001
    unknown = np.arange(40) >= 20
    assert 18 < best_threshold(np.r_[known, [5.5] * 10, [18.5] * 10], unknown) < 18.001
    assert 20 < best_threshold(np.r_[known, [30] * 20], unknown) < 20.001


def test_openness(clusters):
    report = uosr.openness(clusters, ["nn-cap", "ncm"], known=6, trials=2)
    assert [r.unknown_classes for r in report.results] == [0, 1, 2, 3] * 2
    closed, *_, opened = report.results[:4]
    assert (closed.metrics["auroc"], opened.metrics["auroc"]) == (None, 1)
    assert opened.metrics["f_measure"] > 0.97
    never_rejects = report.results[-1].metrics
    assert never_rejects["open_set_accuracy"] == pytest.approx(6 / 9)
    assert never_rejects["f_measure"] == pytest.approx(12 / 15)
    assert report == uosr.openness(clusters, ["nn-cap", "ncm"], known=6, trials=2)


def test_the_oracle_is_labelled(tmp_path, clusters):
    arguments = ("openness", write(tmp_path / "f.parquet", clusters), "-m", "w-svm", "--trials", 1)
    assert cli_json(*arguments)["results"][0]["threshold_rule"] == "validated"
    assert cli_json(*arguments, "--threshold", "oracle")["results"][0]["threshold_rule"] == "oracle"
    assert "ORACLE" in cli(*arguments, "--threshold", "oracle").stdout
    assert cli_json(*arguments, "--threshold", 0)["results"][0]["metrics"]["f_measure"] == 0


def test_openworld_fits_its_metric_once(clusters, monkeypatch):
    calls, whitener = [], covariance.whitener
    monkeypatch.setattr(covariance, "whitener", lambda *a: calls.append(1) or whitener(*a))
    report = uosr.openworld(clusters, ["ncm"], initial=3, step=2, unknown=2, trials=1)
    assert len(calls) == 1
    grid = {(r.known_classes, r.unknown_classes): r.metrics for r in report.results}
    assert list(grid) == [(known, unknown) for known in (3, 5, 7) for unknown in (0, 1, 2)]
    for (known, unknown), metrics in grid.items():
        assert metrics["open_set_accuracy"] == pytest.approx(known / (known + unknown))
        assert metrics["open_world_error"] == (unknown > 0)
    rejecting = uosr.openworld(clusters, ["nno"], initial=3, trials=1).results[-1]
    assert rejecting.metrics["open_world_error"] < 0.2


def test_adapting_learns_a_spoof_that_looks_live():
    """Each novel subtype is nearer to live than to the known spoof, and overlaps live's fringe."""
    random = np.random.default_rng(0)
    centres = {"live": (0, 0), "a": (3.5, 0), "b": (-3.5, 0), "c": (0, 3.5)}
    features = np.concatenate(
        [random.normal(c, (1, 1) if n == "live" else 0.2, (300, 2)) for n, c in centres.items()]
    )
    table = {"features": features, "label": np.repeat(list(centres), 300)}
    (found,) = uosr.adapt(table, ["nn-cap"], known=1).results
    assert (found.trials, found.novel_subtypes) == (3, 2)
    assert found.metrics["eer_after"] <= found.metrics["eer_before"]
    assert 0 < found.metrics["added_live"] < found.metrics["added"] / 4


def test_adapt_never_scores_the_rows_that_it_added(clusters, monkeypatch):
    from uosr_cli.protocols.experiment import ClassSplitExperiment

    classify, sizes = ClassSplitExperiment.classify, set()

    def watched(self, train, test, requests):
        assert not np.isin(test.features[:, 0], train.features[:, 0]).any()
        sizes.add(len(train.labels))
        return classify(self, train, test, requests)

    monkeypatch.setattr(ClassSplitExperiment, "classify", watched)
    uosr.adapt(clusters, ["nn-cap"], live=0, trials=1)
    assert max(sizes) > 120


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["openness", "--known", 9], "needs 10 classes"),
        (["openness", "-m", "knn"], "cannot be retrained"),
        (["openness", "--threshold", "best"], "validated, oracle or a number"),
        (["openworld", "-m", "nn-cap"], "cannot add a class"),
        (["adapt"], "--live LABEL"),
    ],
)
def test_clear_errors(tmp_path, clusters, arguments, words):
    assert words in refusal(*arguments, write(tmp_path / "f.parquet", clusters))


@needs_shared
@pytest.mark.parametrize(("path", "live"), [("letter/letter.parquet", "A"), ("clinc150", 0)])
def test_real_data(path, live):
    common = (SHARED / "data" / path, "--trials", 1)
    assert cli_json("openness", *common, "-m", "nn-cap")["results"][-1]["metrics"]["auroc"] > 0.9
    assert cli_json("openworld", *common)["results"][0]["metrics"]["open_set_accuracy"] > 0.7
    assert cli_json("adapt", *common, "--live", live)["results"][0]["metrics"]["eer_after"] < 0.2


@pytest.mark.parametrize("command", [uosr.analyze, uosr.openness, uosr.openworld])
def test_a_leak_is_a_caveat_of_the_formatted_report(command):
    run = make_run(classes=9, width=16, train=20)
    run["train"] = {k: np.concatenate([v, run["test"][k][:45]]) for k, v in run["train"].items()}
    options = {"allow_overlap": True} if command is uosr.analyze else {"trials": 1}
    report = command(run, ["ncm"], **options)
    (caveat,) = report.caveats
    assert "45 " in caveat and caveat in report.notes
    assert "Caveat: " in uosr.as_text(report, "markdown")
