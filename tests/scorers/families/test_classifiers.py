from itertools import combinations

import numpy as np
import pytest
from helpers import judged, make_run, result, scores
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.covariance import oas
from sklearn.metrics import f1_score
from sklearn.svm import SVC, LinearSVC, OneClassSVM

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.numerics import svm
from uosr_cli.numerics.weibull import fit_tail, hazard
from uosr_cli.scorers.catalogue import classifier_names
from uosr_cli.scorers.families.svm import best_slab


@pytest.fixture
def plain(run):
    """Features and labels only."""
    return {
        s: {"features": run[s]["features"], "label": run[s]["label"]}
        for s in ("train", "test", "ood")
    }


def weibull_cdf(values, size, sign, queries):
    tail = np.sort(sign * values)[-size:]
    shape, _, scale = stats.weibull_min.fit(tail - tail[0] + 1, floc=0)
    return stats.weibull_min.cdf(sign * queries - tail[0] + 1, shape, scale=scale)


@pytest.mark.parametrize("seed", range(6))
def test_the_weibull_fit_is_maximum_likelihood(seed):
    values, sign = np.random.default_rng(seed).gamma(2, 2, 50), (-1) ** seed
    queries = np.linspace(-3, 15, 30)
    cdf = -np.expm1(-hazard(queries, fit_tail(values, 20, sign, 1)))
    assert cdf == pytest.approx(weibull_cdf(values, 20, sign, queries), abs=1e-4)


def test_a_huge_translation_gives_a_gumbel_fit():
    values = np.random.default_rng(0).normal(size=30)
    cdf = -np.expm1(-hazard(values, fit_tail(values, 99, 1, 1e12)))
    assert cdf == pytest.approx(stats.gumbel_l.cdf(values, *stats.gumbel_l.fit(values)), abs=1e-6)


@pytest.mark.parametrize("values", [[2, 2, 2, 2, 1], [1, 2]])
def test_a_degenerate_tail_is_a_step(values):
    survival = np.exp(-hazard(np.array([0, 2, 2.001]), fit_tail(values, 4, 1, 1)))
    assert survival.tolist() == [1, 1, 0]


def test_openmax_by_hand():
    """Class 0's distances are all 1 and class 1's all 2, so each tail is a step at that radius."""
    logits = [[5, 0], [3, 0], [4, 1], [4, -1], [0, 7], [0, 3], [2, 5], [-2, 5]]
    run = {
        "train": {"logits": logits, "label": [0] * 4 + [1] * 4},
        "test": {"logits": [[4, 0.5], [3, 2]], "label": [0, 1]},
    }
    spec, e = "openmax:distance=euclidean", np.exp
    # Row 0 keeps its top logit and gives up half of the other; row 1 gives up all, and half.
    scored = uosr.score(run, [spec, f"{spec},score=known"])
    unknown, known = scored.uncertainty.values()
    assert unknown == pytest.approx(
        [e(0.25) / (e(4) + 2 * e(0.25)), e(4) / (1 + e(1) + e(4))], abs=1e-8
    )
    assert known[1] == pytest.approx(1 - e(1) / (1 + e(1) + e(4)))
    assert result(run, spec).metrics["accuracy"] == 1
    assert "classes 0, 1: too few distinct scores" in scored.notes[0]


def test_openmax_with_fitted_tails(run):
    z, train, labels = judged(run, "logits"), run["train"]["logits"], run["train"]["label"]
    outlying = []
    for k in range(4):
        own = train[(labels == k) & (train.argmax(axis=1) == k)]
        mean = own.mean(axis=0, keepdims=True)
        near, far = ((cdist(x, mean) / 200 + cdist(x, mean, "cosine"))[:, 0] for x in (own, z))
        outlying.append(weibull_cdf(near, 20, 1, far))
    share = np.maximum(3 - (-z).argsort(axis=1).argsort(axis=1), 0) / 3 * np.array(outlying).T
    mass = np.exp(np.c_[z * (1 - share), (z * share).sum(axis=1)])
    actual = scores(run, "openmax:alpha=3,translation=1")
    assert actual == pytest.approx(mass[:, -1] / mass.sum(axis=1), abs=1e-3)


def test_the_weibull_svms(plain):
    x, labels, rows = (
        plain["train"]["features"].astype(float),
        plain["train"]["label"],
        judged(plain, "features"),
    )
    inclusion, not_rest, one_class = [], [], []
    for own in (labels == k for k in range(4)):
        machine = SVC(gamma=0.1, tol=1e-6).fit(x, own)
        on_train, on_rows = machine.decision_function(x), machine.decision_function(rows)
        negatives, positives = machine.n_support_
        inclusion.append(1 - weibull_cdf(on_train[own], int(1.5 * positives), -1, on_rows))
        not_rest.append(weibull_cdf(on_train[~own], int(1.5 * negatives / 3), 1, on_rows))
        single = OneClassSVM(gamma=0.1, tol=1e-6).fit(x[own])
        values = [single.decision_function(points) for points in (x[own], rows)]
        one_class.append(1 - weibull_cdf(values[0], int(1.5 * len(single.support_)), -1, values[1]))
    product = np.multiply(inclusion, not_rest) * (np.array(one_class) > 0.001)
    for method, chances in (("pi-svm", inclusion), ("pi-osvm", one_class), ("w-svm", product)):
        actual = scores(plain, f"{method}:gamma=0.1")
        assert actual == pytest.approx(1 - np.max(chances, axis=0), abs=0.01), method


def test_the_slab_search_is_exhaustive():
    random = np.random.default_rng(0)
    positives, negatives = random.normal(1, 1, 25), random.normal(-1, 1.5, 60)
    values, truth = np.r_[positives, negatives], np.arange(85) < 25

    def risk(slab):
        ratio = (slab[1] - slab[0]) / np.ptp(positives)
        return (
            max(1, ratio)
            + max(1, 1 / ratio)
            + 2 / f1_score(truth, (values >= slab[0]) & (values <= slab[1]))
        )

    assert best_slab(positives, negatives) == min(combinations(sorted(positives), 2), key=risk)


def test_ssvm_bounds_a_class_that_surrounds_another():
    random = np.random.default_rng(0)
    angles = random.uniform(0, 2 * np.pi, 100)
    x = np.r_[np.c_[np.cos(angles), np.sin(angles)] * 3, random.normal(0, 0.3, (100, 2))]
    labels = np.repeat([0, 1], 100)
    assert SVC(gamma=1).fit(x, labels == 0).intercept_[0] > 0
    run = {"train": {"features": x, "label": labels}, "test": {"features": x, "label": labels}}
    (result,) = uosr.evaluate(run, "ssvm:gamma=1", allow_overlap=True).results
    assert result.fitted["largest_bias"] < 0
    assert result.metrics["accuracy"] == 1
    assert scores(run | {"test": {"features": [[99.0, 99]]}}, "ssvm:gamma=1")[0] > 0


@pytest.mark.parametrize("method", ["w-svm", "ssvm", "nn-cap", "nno"])
def test_a_far_point_is_rejected(plain, method):
    plain["ood"] = {"features": np.full((1, 12), 1e3)}
    *known, far = scores(plain, method)
    assert far > {"w-svm": 1 - 1e-12, "ssvm": 0}.get(method, max(known))


def test_distance_classifiers(plain):
    x, labels, rows = (
        plain["train"]["features"].astype(float),
        plain["train"]["label"],
        judged(plain, "features"),
    )
    assert scores(plain, "nn-cap") == pytest.approx(cdist(rows, x).min(axis=1), rel=1e-5)
    shifted = {s: t | {"features": t["features"].astype(float) + 1e6} for s, t in plain.items()}
    assert scores(shifted, "nn-cap") == pytest.approx(cdist(rows, x).min(axis=1), rel=1e-5)
    x, rows = x / x.std(axis=0), rows / x.std(axis=0)
    means = np.array([x[labels == k].mean(axis=0) for k in range(4)])
    assert scores(plain, "ncm:metric=identity") == pytest.approx(cdist(rows, means).min(axis=1))
    whitened = cdist(rows, means, "mahalanobis", VI=np.linalg.inv(oas(x - means[labels])[0]))
    assert scores(plain, "nno") == pytest.approx(whitened.min(axis=1))


def test_the_learned_metric_ignores_a_nuisance():
    run = make_run(noise=0.5)
    for split in ("train", "test"):
        rows = run[split]["features"]
        rows += np.random.default_rng(len(rows)).normal(0, 4, (len(rows), 1)) * np.arange(12) % 5
        rows += np.random.default_rng(1 + len(rows)).normal(0, 9, (len(rows), 1)) * (
            np.arange(12) % 2
        )
    accuracy = {
        m: result(run, f"ncm:metric={m}").metrics["accuracy"] for m in ("identity", "learned")
    }
    assert accuracy["learned"] > accuracy["identity"] + 0.03


def test_classifiers_need_no_logits(plain):
    report = uosr.evaluate(plain, classifier_names())
    assert len(report.results) == 14
    assert min(result.metrics["accuracy"] for result in report.results) > 0.6


def test_shared_machines_are_trained_once(plain, monkeypatch):
    calls, train = [], svm.one_against_rest
    monkeypatch.setattr(svm, "one_against_rest", lambda *a: calls.append(1) or train(*a))
    uosr.score(plain, ["pi-svm", "w-svm", "ssvm"])
    assert len(calls) == 1


def test_the_size_limit_and_the_subsample():
    features = np.random.default_rng(0).normal(size=(20_004, 2))
    run = {
        "train": {"features": features, "label": np.arange(20_004) % 4},
        "test": {"features": features[:3]},
    }
    with pytest.raises(InputError, match=r"limit of 20,000\. .* per_class=5000"):
        scores(run, "w-svm")
    assert "subsample of 80 of the 20,004" in uosr.score(run, ["w-svm:per_class=20"]).notes[0]


def test_one_class_is_enough_only_for_pi_osvm(plain):
    plain["train"]["label"] = np.zeros(240, int)
    assert np.isfinite(scores(plain, "pi-osvm")).all()
    with pytest.raises(InputError, match="two classes or more"):
        scores(plain, "pi-svm")


def test_the_linear_machines_are_linear_svc(plain):
    x, labels = (
        plain["train"]["features"].astype(float) * np.logspace(-1, 2, 12),
        plain["train"]["label"],
    )
    weights = svm.linear_against_rest(x, [np.flatnonzero(labels == k) for k in range(4)], 2)
    truth = LinearSVC(C=2, dual=False, tol=1e-12, max_iter=10**5).fit(x, labels).coef_
    assert x @ weights == pytest.approx(x @ truth.T, abs=0.01)
