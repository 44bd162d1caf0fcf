"""The paper's own methods, each against a direct computation."""

import numpy as np
import pytest
from helpers import judged, make_run, result, scores, unit, without
from scipy import optimize, special, stats
from sklearn.covariance import LedoitWolf

import uosr_cli as uosr
from uosr_cli import InputError


def kth(queries, bank, k):
    return np.sort(unit(queries) @ unit(bank).T, axis=1)[:, -k]


def residual_of(run, rows, dim):
    origin = -np.linalg.pinv(run["head"]["weight"]) @ run["head"]["bias"]
    axes = np.linalg.svd(run["train"]["features"] - origin, full_matrices=False)[2]
    return np.linalg.norm((rows - origin) @ axes[dim:].T, axis=1)


def test_logit_methods(run):
    z = judged(run, "logits")
    p = special.softmax(z, axis=1)
    for method, truth in {
        "msp": 1 - p.max(axis=1),
        "msp:temperature=3": 1 - special.softmax(z / 3, axis=1).max(axis=1),
        "max-logit": -z.max(axis=1),
        "energy": -special.logsumexp(z, axis=1),
        "energy:temperature=2": -2 * special.logsumexp(z / 2, axis=1),
        "entropy": stats.entropy(p, axis=1),
        "doctor": 1 - (p**2).sum(axis=1),
    }.items():
        np.testing.assert_allclose(scores(run, method), truth, rtol=1e-9, err_msg=method)


@pytest.mark.parametrize("method", ["msp", "entropy", "doctor", "gen"])
@pytest.mark.parametrize("scale", [1, 100])
def test_the_softmax_does_not_saturate(method, scale):
    logits = np.array([[60, 0], [50, 0], [45, 0], [40, 0]], np.float32) * scale
    assert result({"logits": logits, "label": [0, 0, 1, -1]}, method).metrics["auroc_uosr"] == 1


def test_entropy_survives_underflow():
    entropies = scores({"logits": [[0, 0, -800], [0, -800, -800]]}, "entropy")
    assert entropies == pytest.approx([0.693147, 0], abs=1e-6)


def test_probabilities_are_not_taken_for_logits():
    logits = np.array([[10.0, 9], [0, -3]])
    assert scores({"logits": logits}, "energy") == pytest.approx([-10.313262, -0.048587], abs=1e-6)
    probs = special.softmax(logits, axis=1)
    assert scores({"probs": probs}, "msp") == pytest.approx(1 - probs.max(axis=1))
    with pytest.raises(InputError, match="holds probabilities"):
        scores({"probs": probs}, "energy")
    with pytest.raises(InputError, match="holds log-probabilities"):
        scores({"logits": np.log(probs)}, "energy")
    with pytest.raises(InputError, match="'probs': 'logits'"):
        scores({"logits": probs}, "msp")


@pytest.mark.parametrize("scale", [0.05, 1, 300])
def test_the_fitted_temperature_minimises_nll(scale):
    run = make_run(scale=scale)
    z, labels = run["val"]["logits"], run["val"]["label"]

    def nll(log_t):
        return -special.log_softmax(z / np.exp(log_t), axis=1)[np.arange(len(z)), labels].mean()

    best = optimize.minimize_scalar(nll, bounds=(-8, 8), method="bounded", options={"xatol": 1e-9})
    fitted, *fixed = uosr.calibrate(run, [2]).results
    assert fitted.temperature == pytest.approx(np.exp(best.x), rel=1e-5)
    assert fitted.fitted["val_nll"] <= fitted.fitted["val_nll_at_1"] == pytest.approx(nll(0))
    assert [row.temperature for row in fixed] == [1, 2]


def test_a_val_without_errors_keeps_the_temperature(run):
    run["val"]["label"] = run["val"]["logits"].argmax(axis=1)
    report = uosr.calibrate(run)
    assert report.results[0].temperature == 1
    assert any("val has no errors" in note for note in report.notes)


def test_k_up_to_the_bank_and_no_further():
    run = {"train": {"features": [[1, 0], [0, 1], [-1, 0]]}, "test": {"features": [[0.6, 0.8]]}}
    by_method = uosr.score(run, ["knn:k=1", "knn:k=2", "knn:k=3"]).uncertainty
    assert np.concatenate(list(by_method.values())) == pytest.approx([0.2, 0.4, 1.6], abs=1e-6)
    with pytest.raises(InputError, match="k=4 is more than the 3 training rows"):
        scores(run, "knn:k=4")


def test_a_sweep_refits():
    run = {
        "train": {"features": [[2, 0, 0], [-2, 0, 0], [0, 1, 0], [0, -1, 0]]},
        "test": {"features": [[1, 1, 3]]},
        "head": {"weight": np.eye(2, 3), "bias": np.zeros(2)},
    }
    by_method = uosr.score(run, ["residual:dim=1", "residual:dim=2"]).uncertainty
    assert np.concatenate(list(by_method.values())) == pytest.approx([3.162278, 3])
    with pytest.raises(InputError, match="dim=3 does not suit 3 features"):
        scores(run, "residual:dim=3")


def test_the_last_layer_is_recovered(run):
    recovered = uosr.score(without(run, "head"), ["residual"])
    truth = residual_of(run, judged(run, "features"), 6)
    np.testing.assert_allclose(recovered.uncertainty["residual"], truth, rtol=1e-4)
    assert "least squares" in recovered.notes[0]
    run["train"]["logits"] = np.tanh(run["train"]["logits"])
    with pytest.raises(InputError, match="not linear in the features"):
        scores(without(run, "head"), "residual")


@pytest.mark.parametrize("first", ["msp", "entropy", "doctor"])
@pytest.mark.parametrize("second", ["residual", "l1-norm", "knn", "all"])
def test_sirc(run, first, second):
    rows, train = judged(run, "features"), run["train"]["features"].astype(float)
    seconds = {
        "residual": (residual_of(run, rows, 6), residual_of(run, train, 6)),
        "l1-norm": (-rows.sum(axis=1), -train.sum(axis=1)),
        "knn": (2 - 2 * kth(rows, train, 10), 2 - 2 * kth(train, train, 11)),
    }
    truth = np.log(scores(run, first))
    for name, (value, on_train) in seconds.items():
        if second in (name, "all"):
            truth += np.log1p(np.exp((value - on_train.mean()) / on_train.std() - 3))
    np.testing.assert_allclose(scores(run, f"sirc:first={first},second={second}"), truth, atol=1e-3)


@pytest.mark.parametrize("references", [30, 9, 3])
def test_few_shot_methods(run, references):
    run["reference"] = {name: rows[:references] for name, rows in run["reference"].items()}
    rows, train, pool = (
        judged(run, "features"),
        run["train"]["features"],
        run["reference"]["features"],
    )
    k = min(5, references)
    u0, u1 = scores(run, "msp"), 1 - kth(rows, train, 5) + kth(rows, pool, k)
    own, of_train = 1 - kth(pool, train, 5) + kth(pool, pool, k), kth(train, pool, k)
    level = own.mean() - 0.5 * own.std()
    known, unknown = (
        LedoitWolf().fit(unit(fitted_on)).mahalanobis(unit(rows)) for fitted_on in (train, pool)
    )
    for method, truth in {
        "fs-knn": u1,
        "fs-knn-sum": u0 + u1,
        "fs-knn-product": u0 * u1,
        "fs-knns:beta=0.5,alpha=20": u0 + u1 * special.expit(20 * (u1 - level)),
        "fs-sirc": np.log(u0) + np.logaddexp(0, (u1 - of_train.mean()) / of_train.std() - 3),
        "ssd": known - unknown,
    }.items():
        atol = 1e-2 if method == "ssd" else 1e-4
        np.testing.assert_allclose(scores(run, method), truth, rtol=1e-4, atol=atol, err_msg=method)
    assert result(run, "fs-knns:beta=0.5").fitted["lambda"] == pytest.approx(level, abs=1e-6)


def test_only_the_default_k_shrinks(run):
    run["reference"] = {name: rows[:3] for name, rows in run["reference"].items()}
    assert "k is 3, not 5" in uosr.score(run, ["fs-knn"]).notes[0]
    with pytest.raises(InputError, match="k=5 is more than the 3 references"):
        scores(run, "fs-knn:k=5")
