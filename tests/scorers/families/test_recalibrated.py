"""Vector scaling, isotonic regression, and the probabilities of a user's scorer."""

import numpy as np
import pytest
from helpers import judged, make_run, result, scores
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss

import uosr_cli as uosr
from uosr_cli import InputError

METHODS = pytest.mark.parametrize("method", ["vector-scaling", "isotonic"])


@pytest.fixture
def noisy():
    return make_run(noise=1.5)


def assert_gives(run, method, probs):
    assert scores(run, method) == pytest.approx(1 - probs.max(axis=1), abs=1e-4)
    metrics, labels = result(run, method).metrics, run["test"]["label"]
    assert metrics["accuracy"] == (probs[:160].argmax(axis=1) == labels).mean()
    assert metrics["brier"] == pytest.approx(
        ((probs[:160] - np.eye(4)[labels]) ** 2).sum() / 160, abs=1e-4
    )


def test_vector_scaling_minimises_the_log_loss(noisy):
    def loss(flat):
        logs = log_softmax(noisy["val"]["logits"] * flat[:4] + flat[4:], axis=1)
        return -logs[np.arange(200), noisy["val"]["label"]].mean()

    best = minimize(loss, np.repeat([1.0, 0.0], 4), tol=1e-8).x
    probs = softmax(judged(noisy, "logits") * best[:4] + best[4:], axis=1)
    assert_gives(noisy, "vector-scaling", probs)
    assert scores(noisy, "vector-scaling:penalty=1e7") == pytest.approx(
        scores(noisy, "temperature"), abs=1e-4
    )


def test_isotonic_is_one_class_against_the_rest(noisy):
    val, new = softmax(noisy["val"]["logits"], axis=1), softmax(judged(noisy, "logits"), axis=1)
    fits = [
        IsotonicRegression(out_of_bounds="clip").fit(val[:, k], noisy["val"]["label"] == k)
        for k in range(4)
    ]
    curves = np.column_stack([fit.predict(column) for fit, column in zip(fits, new.T)])
    assert_gives(noisy, "isotonic", curves / curves.sum(axis=1, keepdims=True))
    assert len(np.unique(scores(noisy, "isotonic"))) == 250


@pytest.mark.parametrize("method", ["vector-scaling:penalty=1", "isotonic"])
def test_masked_logits_and_a_class_that_val_lacks(noisy, method):
    noisy["val"] = {key: rows[noisy["val"]["label"] != 2] for key, rows in noisy["val"].items()}
    noisy["val"]["logits"][::7, 1] = noisy["test"]["logits"][:, 0] = -np.inf
    scored = uosr.score(noisy, method)
    assert 0 not in scored.table[f"prediction_{method}"].to_pylist()[:160]


def test_probabilities_of_zero_are_scaled_as_masked_classes(noisy):
    masked, zeroed = {}, {}
    for split in ("val", "test"):
        logits, labels = noisy[split]["logits"], noisy[split]["label"]
        logits = np.where(logits == logits.min(axis=1, keepdims=True), -np.inf, logits)
        masked[split] = {"logits": log_softmax(logits, axis=1) + 1e-3, "label": labels}
        zeroed[split] = {"probs": softmax(logits, axis=1), "label": labels}
    assert scores(zeroed, "vector-scaling") == pytest.approx(
        scores(masked, "vector-scaling"), abs=2e-3
    )


def test_a_class_that_val_lacks_needs_a_penalty(noisy):
    noisy["val"] = {key: rows[noisy["val"]["label"] != 2] for key, rows in noisy["val"].items()}
    with pytest.raises(InputError, match="val has no rows of 2,"):
        scores(noisy, "vector-scaling")


@METHODS
def test_a_saved_scorer_reads_rows_as_it_was_fitted(noisy, method, tmp_path):
    logits, labels = noisy["val"]["logits"], noisy["val"]["label"]
    probs = softmax(logits, axis=1)
    uosr.Scorer(method).fit({"val": {"probs": probs, "label": labels}}).save(tmp_path / "s.uosr")
    loaded = uosr.Scorer.load(tmp_path / "s.uosr")
    assert loaded.score(logits=logits) == pytest.approx(loaded.score(probs=probs), abs=1e-3)
    if method == "vector-scaling":  # a shift of all the logits changes its answer
        with pytest.raises(InputError, match="logits"):
            uosr.Scorer(method).fit(noisy).score(probs=probs)


class Recalibrated:
    def __init__(self, change):
        self.change = change

    def score(self, probs):
        return -probs.max(axis=1)

    def probabilities(self, probs):
        return self.change(probs)


def test_a_users_probabilities(run):
    mine = Recalibrated(lambda probs: probs**2 / (probs**2).sum(axis=1, keepdims=True))
    report = uosr.evaluate(run, [mine, "msp:temperature=0.5"], metrics=["ace", "classwise_ece"])
    for key in ("ece", "nll", "brier", "ace", "classwise_ece"):
        assert report.results[0].metrics[key] == pytest.approx(report.results[1].metrics[key])
    assert report.results[0].metrics["nll"] == pytest.approx(
        log_loss(run["test"]["label"], softmax(2 * run["test"]["logits"], axis=1))
    )
    certain = result(run, Recalibrated(lambda probs: np.eye(4)[probs.argmax(axis=1)]))
    assert certain.metrics["ece"] == pytest.approx(1 - certain.metrics["accuracy"])
    assert certain.undefined["nll"] == "some label has a probability of 0"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda probs: probs[:, 0], r"shape \(250,\)"),
        (lambda probs: np.c_[probs, 0 * probs], "8 probabilities for each row, and there are 4"),
        (np.log, "a probability of -"),
        (lambda probs: probs * np.nan, "a probability of nan"),
        (lambda probs: probs / 2, "sum to 0.5"),
    ],
)
def test_what_are_no_probabilities_is_refused(run, change, words):
    with pytest.raises(InputError, match=words):
        result(run, Recalibrated(change))
