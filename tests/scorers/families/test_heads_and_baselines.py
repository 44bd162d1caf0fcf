"""Trained heads by their gradients, and the baselines against scikit-learn or by hand."""

import re

import numpy as np
import pytest
from helpers import judged, make_run, result, run_for, scores, unit
from scipy import stats
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import uosr_cli as uosr
from uosr_cli.numerics.training import Adam, class_aware_batches, layer
from uosr_cli.scorers.families import opengan, thresholded, trained_heads

RUN = run_for("msp")
h, x, y = judged(RUN, "features"), RUN["train"]["features"].astype(float), RUN["train"]["label"]
RANDOM = np.random.default_rng(0)
ROWS, LABELS, OTHERS = RANDOM.normal(size=(9, 5)), np.arange(9) % 3, RANDOM.normal(size=(4, 5))


def weights(**shapes):
    layers = {}
    for name, shape in shapes.items():
        layers |= layer(name, *shape, RANDOM)
    return {name: values + RANDOM.normal(0, 0.3, values.shape) for name, values in layers.items()}


CRITIC = weights(hidden=(5, 6), out=(6, 1))
LOSSES = {
    "vos": (
        weights(out=(5, 3)) | {"log_shares": RANDOM.normal(size=3), "logistic": np.r_[0.7, -0.2]},
        lambda w: trained_heads.vos_loss(w, ROWS, LABELS, OTHERS, 0.5),
    ),
    "crl": (
        weights(out=(5, 3)),
        lambda w: trained_heads.crl_loss(w, ROWS, LABELS, np.arange(9) % 4 / 9, 2),
    ),
    "oltr": (
        weights(out=(5, 3), selector=(5, 5), hallucinator=(5, 3)) | {"centroids": OTHERS[:3] * 9},
        lambda w: trained_heads.oltr_loss(w, ROWS, LABELS),
    ),
    "discriminator": (CRITIC, lambda w: opengan.discriminator_loss(w, ROWS, LABELS - 0.5)),
    "generator": (
        weights(hidden=(5, 4), out=(4, 5)),
        lambda w: opengan.generator_loss(w, CRITIC, ROWS),
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_gradients(name):
    start, loss = LOSSES[name]
    for key, slopes in loss(start)[1].items():
        step = RANDOM.normal(0, 1e-6, slopes.shape)
        ahead, behind = (loss(start | {key: start[key] + s * step})[0] for s in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx(np.vdot(slopes, step), rel=1e-4, abs=1e-14)


def test_adam_finds_a_minimum():
    point = {"x": np.zeros(3)}
    adam = Adam(point, 500, 0.1)
    for _ in range(500):
        adam.update({"x": point["x"] - [1, -2, 3]})
    assert point["x"] == pytest.approx([1, -2, 3], abs=1e-3)


def test_tail_samples_are_the_least_likely_of_many():
    plain = (RANDOM.normal(size=(500, 40, 6)) ** 2).sum(axis=2).max(axis=1)
    ours = (trained_heads.tail_samples(500, 6, 40, RANDOM) ** 2).sum(axis=1)
    assert stats.ks_2samp(plain, ours).pvalue > 0.01


def test_opengan_runs_on_train_alone():
    run = {split: RUN[split] for split in ("train", "test", "ood")}
    assert uosr.evaluate(run, "opengan").results[0].uses == []


def test_cleaning_finds_planted_noise_on_both_sides():
    run, other = make_run(noise=0.4), make_run(1, noise=0.4)
    run["train"]["features"][:12] = other["outliers"]["features"][:12]
    run["outliers"]["features"] = np.r_[run["outliers"]["features"], other["val"]["features"][:8]]
    notes = " ".join(uosr.score(run, "oe-head:clean=true").notes)
    joined, dropped, relabelled, known = map(int, re.findall(r"\d+", notes))
    # NGC keeps a given label that has more than an even share, so a few planted rows may stay.
    assert 10 <= joined + dropped <= 12
    assert (relabelled, known) == (0, 8)


def test_cleaning_keeps_a_small_clean_training_set():
    run = make_run(classes=10, train=100, noise=0.4)
    cleaned, plain = (result(run, f"oe-head:clean={on}").metrics for on in ("true", "false"))
    assert cleaned["accuracy"] >= plain["accuracy"] - 0.02


def test_the_class_aware_sampler_draws_every_class_equally_often():
    labels = np.repeat([0, 1, 2, 3], [900, 90, 9, 1])
    batches = class_aware_batches(labels, np.random.default_rng(0))
    rows = np.concatenate([next(batches) for _ in range(15)])
    assert np.bincount(labels[rows]).tolist() == [960] * 4
    assert len(set(rows)) == len(labels)


def test_mas_orders_saturated_rows_by_the_svm_score():
    run = make_run(noise=0.3)
    (x, y), rows = map(run["train"].get, ("features", "label")), judged(run, "features")
    machines = [SVC(gamma=0.1, tol=1e-5).fit(x, y == k) for k in range(4)]
    best = np.max([svm.decision_function(rows) for svm in machines], axis=0)
    uncertainty = scores(run, "mas:gamma=0.1")
    saturated = uncertainty < 1e-8
    assert saturated.sum() > 100
    assert stats.spearmanr(uncertainty[saturated], -best[saturated]).statistic > 0.999


def test_platt_and_logistic_match_scikit_learn():
    def calibrated(label):
        machine = FrozenEstimator(SVC(gamma=0.1, tol=1e-5).fit(x, y == label))
        return CalibratedClassifierCV(machine).fit(x, y == label).predict_proba(h)[:, 1]

    best = np.max([calibrated(label) for label in range(4)], axis=0)
    assert scores(RUN, "platt-svm:gamma=0.1") == pytest.approx(1 - best, abs=0.01)
    chances = LogisticRegression(tol=1e-8, max_iter=999).fit(x, y).predict_proba(h)
    assert scores(RUN, "logistic") == pytest.approx(1 - chances.max(axis=1), abs=0.005)
    pairwise = uosr.score(RUN, "platt-svm:gamma=0.1,pairwise=true").table
    ours = pairwise["prediction_platt-svm:gamma=0.1,pairwise=true"].to_numpy()
    assert np.mean((ours == SVC(gamma=0.1).fit(x, y).predict(h))[:160]) > 0.95


def test_coupling_recovers_consistent_probabilities():
    truth, (i, j) = RANDOM.dirichlet(np.ones(4), 5), np.triu_indices(4, 1)
    coupled = thresholded._coupled.__wrapped__(np.log(truth[:, i] / truth[:, j]), np.arange(4))
    assert coupled == pytest.approx(truth)


def test_mas_is_a_weibull_on_the_other_classes_scores():
    def chance(label):
        machine = SVC(gamma=0.1, tol=1e-5).fit(x, y == label)
        tail = np.sort(machine.decision_function(x[y != label]))[
            -int(1.5 * machine.n_support_[0] / 3) :
        ]
        shape, _, scale = stats.weibull_min.fit(tail - tail[0] + 1, floc=0)
        return stats.weibull_min.cdf(machine.decision_function(h) - tail[0] + 1, shape, scale=scale)

    best = np.max([chance(label) for label in range(4)], axis=0)
    assert scores(RUN, "mas:gamma=0.1") == pytest.approx(1 - best, abs=0.03)


def test_priors_come_from_a_file_that_a_saved_scorer_does_not_need(tmp_path):
    file = tmp_path / "priors.csv"
    file.write_text("Label;Prior\n3;8\n0;4\n1;4\n2;4\n")
    plain, method = uosr.score(RUN, "pi-svm"), f"pi-svm:priors={file}"
    sure = plain.table["prediction_pi-svm"].to_numpy() == 3
    from_file = scores(RUN, method)
    assert from_file[sure] == pytest.approx(plain.uncertainty["pi-svm"][sure])
    uosr.Scorer(method).fit(RUN).save(tmp_path / "s.uosr")
    assert np.median(from_file[~sure]) >= 0.5
    file.write_text("label,prior\n0,1\n")
    assert uosr.Scorer.load(tmp_path / "s.uosr").score(features=h) == pytest.approx(
        from_file, abs=1e-5
    )
    with pytest.raises(uosr.InputError, match="no prior for the class 1"):
        scores(RUN, method)


def test_corp_is_pca_on_an_approximation_of_the_gaussian_kernel():
    def error(rows, fitted):
        pca = PCA(0.8).fit(fitted)
        return np.linalg.norm(rows - pca.inverse_transform(pca.transform(rows)), axis=1)

    assert scores(RUN, "corp:kernel=cosine") == pytest.approx(error(unit(h), unit(x)), abs=1e-5)
    state = uosr.Scorer("corp").fit(RUN).state
    new, old = (
        np.cos(unit(r) @ state["fourier.weight"] + state["fourier.phase"]) / 128**0.5
        for r in (h, x)
    )
    assert np.abs(new @ old.T - rbf_kernel(unit(h), unit(x), gamma=2)).mean() < 0.06
    assert scores(RUN, "corp") == pytest.approx(error(new, old), abs=1e-4)


def test_weiper_by_hand():
    state = uosr.Scorer("weiper:repeats=7").fit(RUN).state
    layers, head = state["layers.weight"].reshape(7, 4, -1), RUN["head"]
    moved = np.linalg.norm(layers - head["weight"], axis=2) / np.linalg.norm(head["weight"], axis=1)
    assert moved == pytest.approx(2.1)

    def logits(rows):
        return np.einsum("nd,rcd->nrc", rows, layers) + head["bias"]

    def divergence(rows, fitted, floor):
        gap = np.ptp(fitted) / len(fitted)
        edges = np.linspace(fitted.min() - gap, fitted.max() + gap, 101)
        p = np.histogram(fitted, edges)[0] / fitted.size + floor
        for row in rows:
            padded = np.pad(np.histogram(row, edges)[0] / row.size, (9, 10), "edge")
            q = np.convolve(padded, np.full(20, 0.05), "valid") + floor
            yield stats.entropy(p, q) + stats.entropy(q, p)

    truth = np.add([*divergence(h, x, 0.01)], [*divergence(logits(h), logits(x), 0.025)])
    truth -= softmax(logits(h), axis=2).max(axis=2).mean(axis=1)
    assert scores(RUN, "weiper:repeats=7") == pytest.approx(truth, abs=1e-3)


def test_scores_of_several_passes():
    logits = RANDOM.normal(size=(30, 5, 3))
    table, p = {"logits": logits}, softmax(logits, axis=2)
    mean, spread = p.mean(axis=1), p.std(axis=1)
    assert scores(table, "variation-ratio") == pytest.approx(
        1 - stats.mode(logits.argmax(2), 1).count / 5
    )
    assert scores(table, "softmax-spread") == pytest.approx(spread.mean(axis=1))
    assert scores(table, "waic") == pytest.approx(
        1 - mean.max(1) + spread[range(30), mean.argmax(1)]
    )
