"""`ace` and `classwise_ece`, against plain loops."""

import numpy as np
import pytest
from helpers import cli_json, make_run
from scipy.special import softmax

import uosr_cli as uosr
from uosr_cli.metrics.calibration import Calibration

BOTH = ["ace", "classwise_ece"]


def equal_mass(probs, labels):
    """For distinct confidences."""
    order = np.argsort(probs.max(axis=1))
    gaps = ((probs.argmax(axis=1) == labels) - probs.max(axis=1))[order]
    starts = np.round(np.arange(1, 15) * len(gaps) / 15).astype(int)
    return sum(abs(part.sum()) for part in np.split(gaps, starts)) / len(gaps)


def classwise(probs, labels):
    total = 0
    for position, column in enumerate(probs.T):
        for step in range(15):
            inside = ((column > step / 15) | (step == 0)) & (column <= (step + 1) / 15)
            total += abs(((labels == position) - column)[inside].sum())
    return total / probs.size


def truth(rows, chosen=slice(None)):
    probs, labels = softmax(rows["logits"], axis=1)[chosen], rows["label"][chosen]
    return pytest.approx([equal_mass(probs, labels), classwise(probs, labels)], abs=1e-6)


def both(result):
    return [result.metrics[key] for key in BOTH]


def test_their_values_overall_and_by_group():
    run = make_run(noise=1.3)
    run["test"]["site"], run["ood"]["site"] = np.arange(160) % 2, np.arange(90) % 2
    results = uosr.evaluate(run, "msp", metrics=BOTH, by="site", bootstrap=10).results
    for result in results:
        chosen = slice(None) if result.group is None else slice(int(result.group), None, 2)
        assert both(result) == truth(run["test"], chosen)
        assert all(0 < result.intervals[key][0] < result.intervals[key][1] for key in BOTH)
    assert len(results) == 3


def test_ties_stay_together_and_weights_count_as_rows():
    random = np.random.default_rng(0)
    probs, labels = random.multinomial(10, [0.5, 0.3, 0.2], 300) / 10, random.integers(3, size=300)
    terms = np.c_[probs.max(axis=1), np.zeros((300, 2)), labels, probs]
    correct, counts = probs.argmax(axis=1) == labels, random.integers(4, size=300)
    rows = random.permutation(np.repeat(np.arange(300), counts))
    weighted = Calibration(terms, correct).metrics(counts / 7, BOTH)
    assert weighted == pytest.approx(Calibration(terms[rows], correct[rows]).metrics(keys=BOTH))
    assert weighted["classwise_ece"] == pytest.approx(classwise(probs[rows], labels[rows]))
    one_tie = Calibration(np.full((60, 3), 0.5), np.arange(60) < 30)
    assert one_tie.metrics(keys=BOTH)["ace"] == 0


def test_every_command_measures_them(run):
    assert both(uosr.fewshot(run, "msp", episodes=1, metrics=BOTH).results[0]) == truth(run["test"])
    assert both(uosr.calibrate(run, [1], metrics=BOTH).results[1]) == truth(run["test"])
    assert uosr.evaluate(run, "msp", require=["ace<1", "classwise-ece<1"]).passed
    methods = ["msp", "msp:temperature=9"]
    compared = uosr.compare(run, None, methods, no_regression=["classwise_ece"], bootstrap=20)
    assert compared.results[-1].difference > 0 and not compared.passed
    for place, key in enumerate(BOTH):
        (tuned,) = uosr.evaluate(run, "msp", tune=key).results
        assert tuned.tuned["msp:temperature=1"] == pytest.approx(truth(run["val"]).expected[place])


def test_the_cache_and_score_files(run, folder, tmp_path):
    (plain,) = uosr.evaluate(folder, "msp", cache=tmp_path / "cache").results
    assert not plain.metrics.keys() & BOTH
    for _ in range(2):
        report = uosr.evaluate(folder, "msp", metrics=BOTH, cache=tmp_path / "cache")
        assert both(report.results[0]) == truth(run["test"])
    uosr.score(folder, "msp").save(tmp_path / "s.parquet")
    stored = cli_json("evaluate", tmp_path / "s.parquet", *(f"--metric={key}" for key in BOTH))
    metrics = stored["results"][0]["metrics"]
    assert metrics["ace"] == pytest.approx(report.results[0].metrics["ace"])
    assert metrics["classwise_ece"] is None
    assert any("probability of every class" in note for note in stored["notes"])
