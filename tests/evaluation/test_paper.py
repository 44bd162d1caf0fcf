"""The paper's own files, tie order and analyses."""

import numpy as np
import pytest
from helpers import SHARED, cli_json, judged, make_run, needs_shared, unit

import uosr_cli as uosr

PUBLISHED = SHARED / "data" / "published"


def printed(result):
    return round(1000 * result.metrics["aurc"], 2), round(100 * result.metrics["auroc_uosr"], 2)


@needs_shared
def test_table_7_has_all_eight_rows():
    files = sorted((PUBLISHED / "few-shot").glob("resnet50*"))
    rows = {r.method: printed(r) for r in uosr.fewshot(files, scaling="minmax").results}
    assert list(rows)[:4] == ["msp", "knn", "fs-knn", "ssd"]
    assert (len(rows), rows["knn"], rows["ssd"]) == (8, (245.48, 93.45), (246.42, 94.95))
    assert rows["fs-knns"] == (231.61, 95.51)


@needs_shared
@pytest.mark.parametrize(
    ("file", "row"),
    [
        ("video-pretrained/TSM_RPL_HMDB_result", (72.88, 92.44)),
        ("video-scratch/TSM_dear", (215.80, 87.56)),
        ("video-scratch/TSM_BCE", (223.57, 83.27)),
        ("video-scratch/TSM_DOCTOR", (182.04, 88.73)),
    ],
)
def test_table_6_in_file_order(file, row):
    run = uosr.Run(PUBLISHED / f"{file}.npz", exclude_ood_classes=[15, 26, 29, 30, 31, 34, 35, 43])
    assert printed(uosr.evaluate(run, ties="file-order").results[0]) == row


def test_the_three_kinds_of_few_shot_file_make_one_table(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(20) % 2
    shared = {"ind_label": labels, "ind_pred": labels, "ood_label": labels, "ood_pred": labels}
    shared |= {"msp_in": random.random(20), "msp_ood": random.random(20)}
    np.savez(tmp_path / "knn.npz", **shared, d_in=np.zeros(20), d_ood=np.ones(20))
    np.savez(tmp_path / "ssd.npz", **shared, d_in=[[0] * 20, [2] * 20], d_ood=np.ones((2, 20)))
    _, knn, ssd = cli_json("fewshot", tmp_path / "ssd.npz", tmp_path / "knn.npz")["results"]
    assert (knn["method"], knn["metrics"]["auroc_osr"]) == ("knn", 1)
    assert (ssd["metrics"]["auroc_osr"], ssd["std"]["auroc_osr"]) == (0.5, 0.5)


def test_ties_in_file_order_by_hand():
    """In float32, 1 - u ties the first three rows, and the unknown one goes last."""
    table = {"label": [-1, 0, 1, 1], "prediction": [0, 1, 1, 1]}
    table["uncertainty"] = np.array([0, 2e-9, 1e-9, 0.5], np.float32)
    aurc = uosr.evaluate(table, ties="file-order").results[0].metrics["aurc"]
    assert aurc == pytest.approx(np.mean([1, 1 / 2, 2 / 3, 2 / 4]))
    assert not any("ties" in note for note in uosr.evaluate(table).notes)
    notes = " ".join(uosr.evaluate(table | {"uncertainty": [0.1, 0.9, 0.1, 0.5]}).notes)
    assert "over a range of 250.0 points" in notes


def test_analyze_by_hand(tmp_path):
    run = make_run(noise=1.4)
    right = run["test"]["logits"].argmax(axis=1) == run["test"]["label"]
    run["ood"] = {k: np.resize(v, (right.sum(), *v.shape[1:])) for k, v in run["ood"].items()}
    report, tops = uosr.analyze(run, "max-logit"), -judged(run, "logits").max(axis=1)
    means = [tops[:160][right].mean(), tops[:160][~right].mean(), tops[160:].mean()]
    assert list(report.results[0].mean_score.values()) == pytest.approx(means)
    known, unknown = unit(run["test"]["features"]), unit(run["ood"]["features"])
    similarity = report.similarities[0]
    assert similarity.inw_inc == pytest.approx((known[~right] @ known[right].T).max(axis=1).mean())
    assert similarity.inw_ood == pytest.approx((known[~right] @ unknown.T).max(axis=1).mean())
    assert f"{similarity.inw_inc:.3f}" in uosr.as_text(report)


def test_openness_says_which_differences_are_significant():
    run = make_run(classes=6, noise=0.5)

    def useless(features):
        return np.sin(1000 * features[:, 0])

    report = uosr.openness(run, ["nn-cap", useless], known=3, unknown=[3], trials=6)
    assert report.results[0].p_value is None
    assert report.results[1].p_value < 0.05
    assert "worse, p =" in uosr.as_text(report, width=200)
