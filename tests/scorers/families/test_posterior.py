import numpy as np
import pytest
from helpers import SAMPLE, make_run, result, scores, unit, without
from scipy.optimize import minimize
from sklearn.kernel_ridge import KernelRidge

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.numerics import discriminator
from uosr_cli.numerics.logistic import logistic_regression


def test_logistic_regression_shrinks_toward_its_prior():
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(30, 3)), random.integers(0, 2, 30), random.random(30)
    prior = np.array([9.0, -9, 0])

    def loss(w):
        return weights @ np.logaddexp(0, (1 - 2 * y) * (x @ w)) + np.sum((w - prior) ** 2)

    coefficients = logistic_regression(x, y, weights, prior, 2 * np.eye(3))
    assert coefficients == pytest.approx(minimize(loss, prior).x, abs=1e-4)


def test_the_discriminator_and_its_leave_one_out_values():
    rows = unit(np.random.default_rng(0).normal(size=(30, 4))).astype(np.float32)
    targets, known = np.arange(30) >= 24, discriminator.known_side(rows[:24])
    fit = discriminator.ridge_discriminator(known, rows[24:])

    def refit(keep):
        model = KernelRidge(kernel="rbf", gamma=known["gamma"])
        return model.fit(rows[keep], targets[keep], np.where(targets, 4, 1)[keep])

    whole = refit(slice(None)).dual_coef_
    assert np.r_[fit["known_weights"], fit["weights"]] == pytest.approx(whole, abs=1e-4)
    left_out = [refit(np.arange(30) != i).predict(rows[[i]])[0] for i in range(30)]
    assert np.r_[fit["on_known"], fit["on_unknown"]] == pytest.approx(left_out, abs=1e-4)


def test_it_halves_the_excess_risk_on_the_sample_run():
    results = uosr.fewshot(SAMPLE, ["fs-knns", "posterior"], shots=[1, 5], episodes=4).results
    for theirs, ours in (results[:2], results[2:]):
        assert ours.metrics["eaurc"] < theirs.metrics["eaurc"] / 2
        assert ours.metrics["auroc_inc_inw"] > theirs.metrics["auroc_inc_inw"]


def test_its_score_is_a_probability_for_the_assumed_share():
    share = 1520 / 3597
    scored = uosr.score(
        SAMPLE,
        [f"posterior:unknown_share={share},novel_share=0.02", "posterior:unknown_share=1e-9"],
    )
    table, (mixed, known_only) = scored.table.to_pydict(), scored.uncertainty.values()
    unknown = np.array(table["is_ood"])
    wrong = unknown | (np.array(table["label"]) != np.array(table["prediction"]))
    assert 0 <= mixed.min() <= mixed.max() <= 1
    for rows in np.array_split(np.argsort(mixed), 5):
        assert mixed[rows].mean() == pytest.approx(wrong[rows].mean(), abs=0.06)
    assert known_only[~unknown].mean() == pytest.approx(wrong[~unknown].mean(), abs=0.02)


def test_it_never_looks_at_test_labels(run):
    before = scores(run, "posterior")
    run["test"]["label"] = run["test"]["label"][::-1]
    assert (scores(run, "posterior") == before).all()


@pytest.mark.parametrize(
    "lacking",
    ["reference", "train", "train label", "test features", "reference logits", "reference label"],
)
def test_it_falls_back_on_what_there_is(run, lacking):
    split, *column = lacking.split()
    run = run | {split: without(run[split], *column)} if column else without(run, split)
    report = uosr.evaluate(run, ["posterior"])
    assert report.results[0].metrics["auroc_uosr"] > 0.85
    said = " ".join(report.notes)
    assert ("fewer cues" in said) == (split != "reference")
    assert ("no usable references" in said) == (lacking in ("reference", "reference logits"))


def test_few_errors_one_reference_and_no_val():
    run = make_run(noise=0.1)
    run["reference"] = {column: rows[:1] for column, rows in run["reference"].items()}
    assert result(run, "posterior").metrics["auroc_uosr"] > 0.99
    assert "only 0 errors" in uosr.score(run, ["posterior"]).notes[0]
    with pytest.raises(InputError, match="needs the val split"):
        scores(without(run, "val"), "posterior")


def test_posterior_trusts_the_distance_only_as_far_as_it_has_earned():
    run, random = (
        without(make_run(train=20), "head", "reference", "outliers"),
        np.random.default_rng(0),
    )

    def weight_of_distance():
        return uosr.Scorer("posterior").fit(run).state["unlike_references.weights"][3]

    trusting = weight_of_distance()
    for rows in run.values():
        rows["features"] = np.c_[rows["features"], random.normal(0, 5, (len(rows["label"]), 20))]
    assert 0 <= weight_of_distance() < trusting / 10
    theirs, ours = (result(run, method).metrics["eaurc"] for method in ("msp", "posterior"))
    assert ours < 1.1 * theirs


def test_posterior_expects_other_classes_the_fewer_its_references_name():
    def bias_of_likeness(labels):
        run = make_run()
        run["reference"]["label"] = labels
        state = uosr.Scorer("posterior").fit(run).state
        return state["like_references.bias"]

    # With one prototype either way, the two fits differ only in the weight of each part.
    one_class, unnamed = bias_of_likeness(np.full(30, 7)), bias_of_likeness(np.full(30, -1))
    assert one_class - unnamed == pytest.approx(np.log((1 + 0.4 * 16 / 36) / (1 + 0.4 * 16)))
