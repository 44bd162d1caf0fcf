"""The rest of the catalogue, each against a direct computation in float64."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    cli,
    cli_json,
    judged,
    make_run,
    result,
    run_for,
    scores,
    unit,
    without,
    write_run,
)
from scipy import optimize, stats
from scipy.spatial.distance import cdist
from scipy.special import expit, log_softmax, logsumexp, softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import uosr_cli as uosr
from uosr_cli import InputError

RUN = run_for("msp")
z, h = judged(RUN, "logits"), judged(RUN, "features")
p, c = softmax(z, axis=1), z.argmax(axis=1)
W, b = RUN["head"]["weight"], RUN["head"]["bias"]
train, val = (
    SimpleNamespace(z=s["logits"], h=s["features"].astype(float), y=s["label"])
    for s in (RUN["train"], RUN["val"])
)
right, cosines = train.z.argmax(axis=1) == train.y, unit(h) @ unit(train.h).T
top_two = np.sort(z, axis=1)[:, -2:]


def energy(features, weight=W):
    return -logsumexp(features @ weight.T + b, axis=1)


def mahalanobis(rows, fitted, labels):
    means = np.array([fitted[labels == k].mean(axis=0) for k in np.unique(labels)])
    covariance = np.cov((fitted - means[labels]).T, bias=True)
    covariance += 1e-6 * np.trace(covariance) / 12 * np.eye(12)
    return cdist(rows, means, "mahalanobis", VI=np.linalg.inv(covariance)).min(axis=1) ** 2


def ratio(kept, features=h):
    return (features.sum(axis=1) / np.sort(features, axis=1)[:, -kept:].sum(axis=1))[:, None]


def largest(kept):
    return h >= np.sort(h, axis=1)[:, [-kept]]


def kl_matching():
    templates = [softmax(val.z, axis=1)[val.z.argmax(axis=1) == k].mean(axis=0) for k in range(4)]
    return np.min([stats.entropy(p, template[None], axis=1) for template in templates], axis=0)


def relation(power):
    kernel = np.maximum(cosines, 0) * (p @ softmax(train.z, axis=1).T)
    return -np.where(kernel > 0.03, kernel**power, 0).sum(axis=1)


def trust():
    nearest = np.stack([cdist(h, train.h[train.y == k]).min(axis=1) for k in range(4)], axis=1)
    own = np.eye(4, dtype=bool)[c]
    return -nearest[~own].reshape(-1, 3).min(axis=1) / nearest[own]


def gmm():
    classes = [train.h[train.y == k] for k in range(4)]
    models = [
        stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, bias=True) + 1e-6 * np.eye(12))
        for x in classes
    ]
    return -logsumexp([model.logpdf(h) for model in models], axis=0, b=0.25)


def vim():
    origin = -np.linalg.pinv(W) @ b
    minor = np.linalg.svd(train.h - origin, full_matrices=False)[2][5:].T
    lengths, on_train = (np.linalg.norm((x - origin) @ minor, axis=1) for x in (h, train.h))
    return train.z.max(axis=1).mean() / on_train.mean() * lengths - logsumexp(z, axis=1)


def fdbd():
    gaps = [
        np.mean([(row[k] - row[j]) / np.linalg.norm(W[k] - W[j]) for j in range(4) if j != k])
        for row, k in zip(z, c)
    ]
    return -np.array(gaps) / np.linalg.norm(h - train.h.mean(axis=0), axis=1)


def neco():
    scaler = StandardScaler().fit(train.h)
    major = PCA(4).fit(scaler.transform(train.h)).transform(scaler.transform(h))
    return -np.linalg.norm(major, axis=1) / np.linalg.norm(scaler.transform(h), axis=1)


def pnml():
    x = np.einsum("ij,jk,ik->i", unit(h), np.linalg.pinv(unit(train.h).T @ unit(train.h)), unit(h))
    q = softmax(unit(h) @ W.T + b, axis=1)
    return np.log((q / (q + (1 - q) * q ** (x / (1 + x))[:, None])).sum(axis=1)) / np.log(4)


def delta_knn():
    logs = [np.log(np.sort(2 - 2 * cosines[:, among])[:, :25] + 1e-6) for among in (right, ~right)]
    return logs[0].mean(axis=1) - logs[1].mean(axis=1)


def p_norm(q, logits=z):
    centred = logits - logits.mean(axis=1, keepdims=True)
    return -centred.max(axis=1) / np.linalg.norm(centred, q, axis=1)


def scod_without_references():
    on_val = -logsumexp(val.z, axis=1)
    sizes = (-logsumexp(z, axis=1) - on_val.mean()) / on_val.std()
    odds = stats.norm.pdf(sizes, 2) / stats.norm.pdf(sizes) * 0.2 / 0.8
    return (1 - p.max(axis=1) + odds) / (1 + odds)


def rel_u(weight):
    probs, correct = softmax(val.z, axis=1), val.z.argmax(axis=1) == val.y
    pairs = probs[:, :, None] * probs[:, None]
    matrix = weight * pairs[~correct].mean(axis=0) - (1 - weight) * pairs[correct].mean(axis=0)
    matrix = np.maximum(matrix, 0) * (1 - np.eye(4))
    return np.einsum("ij,jk,ik->i", p, matrix / np.linalg.norm(matrix), p)


def ora():
    centre = np.mean([train.h[train.y == k].mean(axis=0) for k in range(4)], axis=0)

    def angle(row, own, other):
        normal = W[own] - W[other]
        projection = h[row] - (z[row, own] - z[row, other]) / (normal @ normal) * normal
        first, second = unit(np.array([h[row], projection]) - centre)
        return np.arccos(first @ second) / np.pi

    return [-max(angle(row, k, j) for j in range(4) if j != k) for row, k in enumerate(c)]


def opt_fs():
    edges = np.linspace(*np.percentile(train.h, [0.1, 99.9]), 8)

    def by_interval(features, classes):
        inside = (features[..., None] >= edges[:-1]) & (features[..., None] < edges[1:])
        return np.einsum("ij,ijk->ik", features * W[classes], inside)

    gains = by_interval(train.h, train.z.argmax(axis=1)).mean(axis=0)
    return -by_interval(h, c) @ (1000 * gains / np.linalg.norm(gains))


contributions = W * train.h.mean(axis=0)
patterns = np.array([train.h[right & (train.y == k)].mean(axis=0) for k in range(4)])
FORMULAS = {
    "odin": lambda: 1 - softmax(z / 1000, axis=1).max(axis=1),
    "margin": lambda: top_two[:, 0] - top_two[:, 1],
    "gen": lambda: ((p * (1 - p)) ** 0.1).sum(axis=1),
    "gen:top=2,gamma=0.5": lambda: np.sqrt(np.sort(p)[:, 2:] * (1 - np.sort(p)[:, 2:])).sum(axis=1),
    "p-norm:q=0": lambda: p_norm(0),
    "p-norm:q=3": lambda: p_norm(3),
    "kl-matching": kl_matching,
    "nnguide": lambda: (
        -logsumexp(z, axis=1) * np.sort(cosines * logsumexp(train.z, axis=1))[:, -10:].mean(axis=1)
    ),
    "relation": lambda: relation(1),
    "relation:power=4": lambda: relation(4),
    "trust": trust,
    "mahalanobis": lambda: mahalanobis(h, train.h, train.y),
    "mahalanobis:normalize=true": lambda: mahalanobis(unit(h), unit(train.h), train.y),
    "rmd": lambda: mahalanobis(h, train.h, train.y) - mahalanobis(h, train.h, 0 * train.y),
    "gmm": gmm,
    "gradnorm": lambda: -np.abs((p - 0.25)[:, :, None] * h[:, None]).sum(axis=(1, 2)),
    "vim:dim=5": vim,
    "she": lambda: -(h * patterns[c]).sum(axis=1),
    "fdbd": fdbd,
    "ora": ora,
    "opt-fs:intervals=7": opt_fs,
    "rel-u": lambda: rel_u(0.5),
    "rel-u:weight=0.8": lambda: rel_u(0.8),
    "nci:alpha=0.01": lambda: (
        -(W[c] * unit(h - train.h.mean(axis=0))).sum(axis=1) - 0.01 * h.sum(axis=1)
    ),
    "neco": lambda: neco() * z.max(axis=1),
    "neco:max_logit=false": neco,
    "pnml": pnml,
    "react": lambda: energy(np.minimum(h, np.percentile(train.h, 90))),
    "react:percentile=100": lambda: energy(np.minimum(h, train.h.max())),
    "vra": lambda: energy(
        np.minimum(h, np.percentile(train.h, 95, axis=0))
        * (h >= np.percentile(train.h, 60, axis=0))
    ),
    "vra:below=clip,percentile=99": lambda: energy(
        np.clip(h, *np.percentile(train.h, [1, 99], axis=0))
    ),
    "vra:below=clip,percentile=80,low=30,pooled=true": lambda: energy(
        np.clip(h, *np.percentile(train.h, [30, 80]))
    ),
    "ash": lambda: energy(h * largest(1) * np.exp(ratio(1))),
    "ash:variant=p,percentile=65": lambda: energy(h * largest(4)),
    "ash:variant=b,percentile=65": lambda: energy(largest(4) * h.sum(axis=1, keepdims=True) / 4),
    "scale": lambda: energy(h * np.exp(ratio(2))),
    "dice": lambda: energy(h, W * (contributions > np.percentile(contributions, 90))),
    "lts": lambda: -logsumexp(z * ratio(1) ** 2, axis=1),
    "scod:second=energy,unknown_share=0.2": scod_without_references,
    "delta-knn": delta_knn,
    "delta-knn:weight=2": lambda: delta_knn() + 2 * (top_two[:, 0] - top_two[:, 1]),
    "delta-mds": lambda: (
        mahalanobis(h, train.h[right], train.y[right])
        - mahalanobis(h, train.h[~right], train.y[~right])
    ),
    "vacuity": lambda: 4 / (np.exp(np.clip(z, -10, 10)) + 1).sum(axis=1),
    "vacuity:evidence=relu": lambda: 4 / (np.maximum(z, 0) + 1).sum(axis=1),
    "reciprocal": lambda: -z.max(axis=1),
}


@pytest.mark.parametrize("method", FORMULAS)
def test_formula(method):
    actual = scores(without(RUN, "reference"), method)
    np.testing.assert_allclose(actual, FORMULAS[method](), rtol=2e-5, atol=2e-5)


def test_p_norm_is_tuned_on_val():
    run = make_run(noise=1.5, classes=8)  # with few classes, most rows tie at q = 1
    run["val"]["logits"] *= np.random.default_rng(0).lognormal(0, 2, (400, 1))
    logits, wrong = run["val"]["logits"], run["val"]["logits"].argmax(axis=1) != run["val"]["label"]
    risks = [
        np.mean(np.cumsum(wrong[np.argsort(p_norm(q, logits))]) / np.arange(1, 401))
        for q in range(10)
    ]
    assert result(run, "p-norm").spec == f"p-norm:q={np.argmin(risks)}"
    assert np.argmin(risks) > 0


def test_scod_learns_the_density_ratio():
    """Energies of N(0, 1) against N(1, 1) have log g = v - 1/2."""
    random = np.random.default_rng(0)

    def rows(mean):
        energies = random.normal(mean, 1, (20_000, 1))
        return {"logits": [0, -50] - energies, "label": np.zeros(20_000, int)}

    scod = result({"test": rows(0), "val": rows(0), "reference": rows(1)}, "scod").fitted
    assert scod == pytest.approx({"slope": 1, "intercept": -0.5}, abs=0.03)


def test_several_passes():
    run = run_for("bald")
    members = softmax(judged(run, "logits"), axis=2)
    mean, expected = members.mean(axis=1), stats.entropy(members, axis=2).mean(axis=1)
    for method, truth in {
        "ensemble": 1 - mean.max(axis=1),
        "predictive-entropy": stats.entropy(mean, axis=1),
        "expected-entropy": expected,
        "bald": stats.entropy(mean, axis=1) - expected,
        "discrepancy": np.abs(members[:, 0] - members[:, 1]).sum(axis=1),
    }.items():
        np.testing.assert_allclose(scores(run, method), truth, atol=1e-12, err_msg=method)
    run["test"]["prediction"] = np.zeros(160, int)
    accuracy = np.mean(mean[:160].argmax(axis=1) == run["test"]["label"])
    assert result(run, "bald").metrics["accuracy"] == pytest.approx(accuracy)


def test_placeholder_classes():
    table = {"logits": np.log([[1.0, 2, 3, 4], [4, 1, 2, 1]]), "label": [1, 0]}
    assert scores(table, "abstain") == pytest.approx([0.4, 0.125])
    assert scores(table, "proser:dummies=2,temperature=1") == pytest.approx([4 / 7, 2 / 7])
    assert scores(table, "proser:temperature=1,subtract_top=true") == pytest.approx([0.1, -0.375])
    assert [result(table, m).counts["inc"] for m in ("abstain", "proser:dummies=2")] == [1, 2]
    with pytest.raises(InputError, match="Label unknown rows -1"):
        scores(table | {"label": [3, 0]}, "abstain")


def head_inputs():
    def raw(logits, features):
        top = softmax(logits, axis=1).max(axis=1)
        return np.c_[features, np.arcsinh(np.log((1 - top) / top))]

    scaler = StandardScaler().fit(raw(val.z, val.h))
    return [
        scaler.transform(raw(*pair)) / np.r_[[12**0.5] * 12, 1] for pair in ((val.z, val.h), (z, h))
    ]


def test_bce_head():
    on_val, on_test = head_inputs()
    model = LogisticRegression(tol=1e-10).fit(on_val, val.z.argmax(axis=1) == val.y)
    np.testing.assert_allclose(
        scores(RUN, "bce-head"), model.predict_proba(on_test)[:, 0], atol=1e-3
    )


@pytest.mark.parametrize("method", ["tcp-head", "lc-head"])
def test_confidence_heads_minimise_their_loss(method):
    on_val, on_test = head_inputs()
    true = softmax(val.z, axis=1)[np.arange(200), val.y]
    price = (result(RUN, method).fitted or {}).get("lambda")

    def loss(w):
        s = expit(on_val @ w[1:] + w[0])
        row_losses = -np.log(s * true + 1 - s) - price * np.log(s) if price else (s - true) ** 2
        return row_losses.sum() + 0.125 * w[1:] @ w[1:]

    w = optimize.minimize(loss, np.zeros(14)).x
    np.testing.assert_allclose(scores(RUN, method), expit(-on_test @ w[1:] - w[0]), atol=2e-3)
    if price:
        assert -np.log(expit(on_val @ w[1:] + w[0])).mean() == pytest.approx(0.3, abs=1e-3)


def test_outlier_exposure(tmp_path):
    """A uniform target is the same as one copy of the outlier for each class."""
    scaler, outliers = StandardScaler().fit(train.h), RUN["outliers"]["features"]
    rows, test = (
        np.c_[scaler.transform(x), np.ones(len(x))]
        for x in (np.r_[train.h, outliers.repeat(4, axis=0)], h)
    )
    weights = np.r_[np.full(600, 1 / 600), np.full(240, 0.5 / 240)]
    model = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    model.fit(rows, np.r_[train.y, np.tile(range(4), 60)], 1000 * weights)  # as if C were 1,000
    np.testing.assert_allclose(
        scores(RUN, "oe-head"), 1 - model.predict_proba(test).max(axis=1), atol=1e-3
    )
    metrics = result(RUN, "oe-head").metrics
    assert metrics["accuracy"] == pytest.approx(model.score(test[:160], RUN["test"]["label"]))
    logs = log_softmax(model.decision_function(test[:160]), axis=1)
    assert metrics["nll"] == pytest.approx(
        -logs[np.arange(160), RUN["test"]["label"]].mean(), abs=1e-3
    )
    piped = cli("score", write_run(tmp_path, RUN), "-m", "oe-head").stdout
    assert cli_json("evaluate", "-", stdin=piped)["results"][0]["metrics"] == metrics


def test_vra_refuses_signed_features_unless_it_clips_them():
    run = make_run()
    run["train"]["features"][3, 5] = -1
    with pytest.raises(InputError, match="below=clip"):
        scores(run, "vra")
    assert np.isfinite(scores(run, "vra:below=clip")).all()


def test_methods_say_why_they_do_not_apply():
    run = make_run(noise=0.1)
    run["test"]["features"][3, 5] = -1
    reasons = {skip.method: skip.reason for skip in uosr.evaluate(run, ["all"]).skipped}
    for method, words in {
        "ash": "signed",
        "scale": "signed",
        "bce-head": "val has no errors",
        "lc-head": "val has no errors",
        "delta-knn": "0 misclassified training rows",
        "delta-mds": "0 misclassified rows",
        "bald": "passes x classes",
    }.items():
        assert words in reasons[method]
    with pytest.raises(InputError, match="two classes"):
        scores(make_run(classes=2), "p-norm:q=2")
    with pytest.raises(InputError, match="too few training rows"):
        scores(make_run(train=12), "gmm")
