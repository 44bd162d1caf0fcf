from itertools import permutations

import numpy as np
import pytest
from helpers import result
from scipy.special import softmax
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score, roc_curve

from uosr_cli.metrics import ranking
from uosr_cli.metrics.calibration import Calibration
from uosr_cli.metrics.outcomes import Outcomes


def measure(u, kinds):
    return Outcomes(np.array(u, float), np.array(kinds, np.int8)).metrics()


def random_rows(seed):
    random = np.random.default_rng(seed)
    kinds = np.r_[0, 1, 2, random.integers(0, 3, random.integers(5, 300))]
    return np.round(random.normal(kinds * 0.7), seed % 3), kinds


@pytest.mark.parametrize("seed", range(24))
def test_matches_scikit_learn_with_ties(seed, monkeypatch):
    monkeypatch.setattr(ranking, "_BLOCK", 7)
    u, kinds = random_rows(seed)
    metrics = measure(u, kinds)
    for task, reject in (("uosr", kinds > 0), ("osr", kinds == 2)):
        assert metrics[f"auroc_{task}"] == pytest.approx(roc_auc_score(reject, u))
        assert metrics[f"aupr_{task}"] == pytest.approx(average_precision_score(reject, u))
        for name, positive, score in (("frr95", reject, u), ("fpr95", ~reject, -u)):
            false, true, _ = roc_curve(positive, score, drop_intermediate=False)
            assert metrics[f"{name}_{task}"] == pytest.approx(false[np.argmax(true >= 0.95)])
    for name, absent, positive in (("inc_inw", 2, 1), ("inc_ood", 1, 2), ("inw_ood", 0, 2)):
        keep = kinds != absent
        assert metrics[f"auroc_{name}"] == pytest.approx(
            roc_auc_score(kinds[keep] == positive, u[keep])
        )
    false, true, _ = roc_curve(kinds == 2, u, drop_intermediate=False)
    assert metrics["eer"] == pytest.approx(np.interp(0, false - (1 - true), false))
    assert metrics["accuracy"] == pytest.approx((kinds == 0).sum() / (kinds < 2).sum())


@pytest.mark.parametrize("seed", range(12))
def test_areas_match_their_curves(seed):
    u, kinds = random_rows(seed)
    metrics, count = measure(u, kinds), np.arange(1, len(u) + 1)
    shared_errors = np.array([np.mean(kinds[u == value] > 0) for value in np.sort(u)])
    aurc = np.mean(np.cumsum(shared_errors) / count)
    assert metrics["aurc"] == pytest.approx(aurc)
    assert metrics["eaurc"] == pytest.approx(aurc - np.mean(np.cumsum(np.sort(kinds > 0)) / count))
    accepted = u <= np.r_[-np.inf, np.unique(u)][:, None]
    risk = (accepted & (kinds > 0)).mean(axis=1)
    assert metrics["augrc"] == pytest.approx(np.trapezoid(risk, accepted.mean(axis=1)))
    correct = accepted[:, kinds == 0].sum(axis=1) / (kinds < 2).sum()
    assert metrics["oscr"] == pytest.approx(
        np.trapezoid(correct, accepted[:, kinds == 2].mean(axis=1))
    )


def test_aurc_ignores_row_order():
    rows = [(0.1, 0), (0.5, 0), (0.5, 0), (0.5, 1), (0.9, 2)]
    for order in permutations(rows):
        assert measure(*zip(*order))["aurc"] == pytest.approx(187 / 900)


def test_large_scores_are_not_squashed():
    assert measure([20, 30, 40, 50], [0, 0, 2, 2])["auroc_uosr"] == 1


def test_the_two_meanings_of_fpr95():
    metrics = measure([*range(1, 21), 10.5, 21, 22, 23], [0] * 20 + [2] * 4)
    assert (metrics["fpr95_uosr"], metrics["frr95_uosr"]) == (0.25, 0.5)


def test_confidences_of_0_and_1_fall_in_bins():
    terms = np.c_[[0, 0.92, 1, 1], np.zeros((4, 2))]
    metrics = Calibration(terms, np.array([1, 1, 1, 0]), bins=10).metrics()
    assert metrics["ece"] == pytest.approx(0.48)


def test_probability_metrics(run):
    probs, labels = softmax(run["test"]["logits"], axis=1), run["test"]["label"]
    metrics = result(run).metrics
    assert metrics["nll"] == pytest.approx(log_loss(labels, probs))
    assert metrics["brier"] == pytest.approx(((probs - np.eye(4)[labels]) ** 2).sum(axis=1).mean())
    gaps, bins = (
        (probs.argmax(axis=1) == labels) - probs.max(axis=1),
        np.ceil(probs.max(axis=1) * 15),
    )
    assert metrics["ece"] == pytest.approx(
        sum(abs(gaps[bins == b].sum()) for b in range(16)) / len(gaps)
    )
    assert result(run, "energy").metrics["ece"] is None


def test_one_kind_of_row_has_no_auroc():
    evaluated = result(
        {"uncertainty": [1, 2, 3, 4], "label": [0] * 4, "prediction": [0] * 4}, "uncertainty"
    )
    assert evaluated.metrics["auroc_uosr"] is None
    assert evaluated.undefined["auroc_uosr"] == "there are no InW or OoD rows"
    assert evaluated.metrics["aurc"] == 0


def test_unknown_labels_may_collide_with_known_ones():
    test = {"label": [0, 1], "prediction": [0, 1], "uncertainty": [0.1, 0.2]}
    ood = {"label": [0, 0], "prediction": [0, 0], "uncertainty": [0.8, 0.9]}
    evaluated = result({"test": test, "ood": ood}, "uncertainty")
    assert evaluated.counts == {"inc": 2, "inw": 0, "ood": 2}
    assert evaluated.metrics["auroc_uosr"] == 1
    assert evaluated.metrics["aurc"] == pytest.approx(5 / 24)
