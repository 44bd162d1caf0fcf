"""Answers as people record them: abstentions, verdicts, and predictions that are not the argmax."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, exported, make_run, refusal, without, write, write_run
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import uosr_cli as uosr

TREES = np.array(["ash", "elm", "fir", "oak"])


def calibrated(seed, rows=2000):
    random = np.random.default_rng(seed)
    probs = softmax(random.normal(0, 3, (rows, 4)), axis=1)
    return probs, (probs.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1).clip(0, 3)


def ece(confidence, correct):
    bins = np.clip(np.ceil(confidence * 15).astype(int) - 1, 0, 14)
    return np.abs(np.bincount(bins, confidence - correct)).sum() / len(bins)


def giving_up(seed, name="fallback"):
    """A model that says so at full confidence whenever it is unsure."""
    probs, labels = calibrated(seed)
    gave_up = probs.max(axis=1) < 0.55
    return gave_up, {
        "label": TREES[labels],
        "prediction": np.where(gave_up, name, TREES[probs.argmax(axis=1)]),
        "confidence": np.where(gave_up, 1, probs.max(axis=1)),
    }


def reviewed(seed, rows=2000):
    random = np.random.default_rng(seed)
    confidence = random.uniform(0.1, 1, rows)
    return {"confidence": confidence, "correct": (random.random(rows) < confidence) * 1}


@pytest.mark.parametrize("name", ["fallback", "unknown", "-1"])
def test_an_abstention_is_refused_until_named_and_then_ranks_last(name):
    gave_up, rows = giving_up(0, name)
    with pytest.raises(uosr.InputError, match=f"{name}'? is a frequent prediction"):
        uosr.evaluate(rows)
    right, sure = rows["label"] == rows["prediction"], np.where(gave_up, 0, rows["confidence"])
    metrics = uosr.evaluate(uosr.Run(rows, abstentions=name.upper())).results[0].metrics
    assert metrics["auroc_uosr"] == pytest.approx(roc_auc_score(right, sure))
    assert metrics["ece"] == pytest.approx(ece(sure, right))


def test_a_frequent_prediction_may_be_declared_a_class_and_a_rare_one_needs_nothing():
    _, rows = giving_up(0, "yew")
    declared = uosr.evaluate(uosr.Run(rows, classes=[*TREES, "yew"])).results[0]
    right = rows["label"] == rows["prediction"]
    assert declared.metrics["auroc_uosr"] == pytest.approx(roc_auc_score(right, rows["confidence"]))
    rare = (rows["prediction"] != "yew") | (np.cumsum(rows["prediction"] == "yew") < 5)
    counts = uosr.evaluate({name: column[rare] for name, column in rows.items()}).results[0].counts
    assert counts["inw"] == (~right[rare]).sum()


def test_a_rejector_never_accepts_an_abstention(tmp_path):
    (_, val), (gave_up, new) = giving_up(0), giving_up(1)
    run = uosr.Run({"val": val}, abstentions=["fallback", "timeout"])
    for aim in ({"threshold": 0}, {"max_risk": 0.5, "unknown_share": 0}, {"keep_correct": 0.99}):
        rejector, report = uosr.fit(run, **aim)
        assert report.results[0].coverage <= np.mean(val["prediction"] != "fallback")
        rejector.save(saved := tmp_path / "r.uosr")
        for decided in (
            uosr.Rejector.load(saved).decide(without(new, "label")),
            rejector.decide(score=new["confidence"], prediction=new["prediction"]),
        ):
            assert decided.accept.any() and not decided.accept[gave_up].any()
            assert list(decided.prediction) == list(new["prediction"])
    uosr.apply(saved, new, applied := tmp_path / "applied.csv")
    from_outputs, from_decisions = (
        uosr.audit(saved, rows, by="prediction").results for rows in (new, applied)
    )
    assert [r.metrics for r in from_outputs] == [r.metrics for r in from_decisions]
    assert {r.group: r.metrics["coverage"] for r in from_outputs}["fallback"] == 0
    assert not uosr.monitor(saved, new).results[0].drift
    with pytest.raises(uosr.AimNotMet, match="answers only"):
        uosr.fit(run, coverage=0.99)


def with_an_abstaining_output(seed):
    probs, labels = calibrated(seed, 600)
    rows = {"logits": np.log(probs).astype(np.float32), "label": np.minimum(labels, 2)}
    return probs.argmax(axis=1) == 3, rows


def test_an_output_may_be_the_abstention(tmp_path):
    (gave_up, rows), (_, val) = with_an_abstaining_output(0), with_an_abstaining_output(1)
    run = uosr.Run({"val": val, "test": rows}, abstentions=[3])
    right = rows["logits"].argmax(axis=1) == rows["label"]
    sure = np.where(gave_up, 0, rows["logits"].max(axis=1) + 9)
    metrics = uosr.evaluate(run, "msp").results[0].metrics
    assert metrics["auroc_uosr"] == pytest.approx(roc_auc_score(right, sure))
    rejector = uosr.fit(run, "msp", coverage=0.5).rejector
    decided = rejector.decide(logits=rows["logits"])
    assert decided.accept.any() and not decided.accept[gave_up].any()
    assert list(rejector.decide(rows).accept) == list(decided.accept)
    pytest.importorskip("ndonnx")
    assert list(exported(rejector, tmp_path)(**rows)["accept"]) == list(decided.accept)


def test_an_abstention_is_wrong_whatever_a_reviewer_or_a_method_says():
    rows = reviewed(0) | {"prediction": np.where(np.arange(2000) < 200, "pass", "ash")}
    counts = uosr.evaluate(uosr.Run(rows, abstentions="pass")).results[0].counts
    assert counts["inc"] == rows["correct"][200:].sum()
    run = without(make_run(), "outliers")
    plain = uosr.score(run, "ncm").table["prediction_ncm"].to_numpy()[:160] == run["test"]["label"]
    run["test"]["prediction"] = np.where(np.arange(160) < 20, -1, run["test"]["logits"].argmax(1))
    counts = uosr.evaluate(uosr.Run(run, abstentions=[-1]), "ncm").results[0].counts
    assert counts["inc"] == plain[20:].sum()


def test_every_method_rejects_abstentions_and_scores_the_other_rows_as_before(tmp_path):
    run = without(make_run(noise=1.2), "outliers")
    methods = ["msp", "energy", "knn", "fdbd", "nci", "she", "trust", "posterior", "fs-knns"]
    before = uosr.score(run, methods).uncertainty
    for rows in without(run, "head").values():
        answers = rows["logits"].argmax(axis=1)
        rows["prediction"] = np.where(np.arange(len(answers)) % 5, answers, -1)
    folder = write_run(tmp_path / "run", run)
    assert "--abstention" in refusal("evaluate", folder)
    scores = uosr.score(uosr.Run(folder, abstentions=[-1]), methods)
    gave_up = scores.table["prediction"].to_numpy() == -1
    assert gave_up.sum() == 32 + 18
    for name, after in scores.uncertainty.items():
        assert after[~gave_up] == pytest.approx(before[name][~gave_up], abs=1e-5)
        assert after[gave_up].min() > after[~gave_up].max()
    scores.save(tmp_path / "scores.parquet")
    direct = cli_json("evaluate", folder, "-m", "knn", "--abstention=-1")
    stored = cli_json("evaluate", tmp_path / "scores.parquet", "-m", "knn")
    assert stored["results"][0]["metrics"] == direct["results"][0]["metrics"]
    report = uosr.evaluate(uosr.Run(folder, abstentions=[-1]), "msp", details=True)
    assert report.results[0].detail.histogram.edges.max() <= 1


def test_the_ece_is_of_the_answer_that_was_given():
    probs, labels = calibrated(0)
    answers = (probs * [3, 1, 1, 1]).argmax(axis=1)
    result = uosr.evaluate({"probs": probs, "label": labels, "prediction": answers}, "msp")
    given = probs[np.arange(len(probs)), answers]
    assert result.results[0].metrics["ece"] == pytest.approx(ece(given, answers == labels))


@pytest.mark.parametrize("with_predictions", [False, True])
def test_verdicts_serve_every_command_in_place_of_labels(tmp_path, with_predictions):
    val, new = reviewed(0), reviewed(1)
    if with_predictions:
        val["prediction"] = new["prediction"] = np.resize(TREES, 2000)
    metrics = uosr.evaluate(new, details=True).results[0].metrics
    assert metrics["auroc_inc_inw"] == pytest.approx(
        roc_auc_score(new["correct"], new["confidence"])
    )
    assert metrics["ece"] == pytest.approx(ece(new["confidence"], new["correct"]))
    assert uosr.evaluate(uosr.score(new).table).results[0].metrics == metrics
    assert uosr.inspect(new).results[0].counts["inc"] == new["correct"].sum()
    rejector = uosr.fit({"val": val}, max_risk=0.2).rejector
    rejector.save(saved := tmp_path / "r.uosr")
    accepted = rejector.decide(without(new, "correct")).accept
    uosr.apply(saved, new, applied := tmp_path / "applied.parquet")
    for rows in (new, applied):
        risk = uosr.audit(saved, rows).results[0].metrics["risk"]
        assert risk == pytest.approx(1 - new["correct"][accepted].mean())
    assert np.array_equal(pq.read_table(applied)["correct"].to_numpy(), new["correct"])


def test_verdicts_beside_logits_give_no_number_that_needs_a_class(tmp_path):
    run = make_run()
    labelled = uosr.evaluate(run, "msp").results[0].metrics
    test = run["test"]
    test["correct"] = test["logits"].argmax(axis=1) == test.pop("label")
    folder = write_run(tmp_path / "run", run)
    metrics = cli_json("evaluate", folder, "-m", "msp")["results"][0]["metrics"]
    assert metrics == pytest.approx(labelled | {"nll": None, "brier": None})
    assert "answers of its own" in refusal("evaluate", folder, "-m", "nno")
    for option in (["--balanced"], ["--by", "label"]):
        assert "only verdicts" in refusal("evaluate", folder, "-m", "msp", *option)
    assert cli_json("compare", folder, "-m", "msp", "-m", "knn", "--bootstrap", 20)["results"]
    assert cli_json("compare", folder, folder, "-m", "msp", "--bootstrap", 20)["results"]
    assert cli_json("analyze", folder)["results"]


def test_a_label_outranks_a_verdict_unless_the_verdict_is_named():
    rows = {"prediction": [0, 1, 0, 1], "label": [0, 1, 0, 0], "confidence": [0.9, 0.8, 0.7, 0.6]}
    rows["correct"] = ["yes", "No", "no", "no"]
    assert uosr.evaluate(rows).results[0].counts["inc"] == 3
    named = uosr.Run(rows, columns={"correct": "correct"})
    assert uosr.evaluate(named).results[0].counts["inc"] == 1


def test_a_blank_or_odd_verdict_is_refused(tmp_path):
    rows = reviewed(0) | {"correct": [None, *reviewed(0)["correct"][1:].tolist()]}
    path, saved = write(tmp_path / "rows.parquet", rows), tmp_path / "r.uosr"
    assert "row 0, column 'correct': a missing value is not a flag" in refusal("evaluate", path)
    fit = ["fit", "--val", path, path, "--coverage", 0.5, "-o", saved]
    assert "--blank-labels skip" in refusal(*fit)
    cli(*fit, "--blank-labels", "skip")
    assert sum(uosr.audit(saved, path, blank_labels="skip").results[0].counts.values()) == 1999
    with pytest.raises(uosr.InputError, match="'maybe' is not a flag"):
        uosr.evaluate({"confidence": [0.5, 0.6], "correct": ["yes", "maybe"]})


@pytest.mark.parametrize("form", ["vector", "lone", "confidence"])
def test_probabilities_a_hair_above_one_are_probabilities(form):
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(-random.normal(0, 8, 2000)))
    labels, answers, sure = (
        random.random(2000) < chance,
        chance > 0.5,
        np.maximum(chance, 1 - chance),
    )
    rows = {
        "vector": {"probs": np.c_[1 - chance, chance] + 1e-5},
        "lone": {"probs": chance + 1e-5, "prediction": answers},
        "confidence": {"confidence": sure + 1e-5, "prediction": answers},
    }[form]
    metrics = uosr.evaluate(rows | {"label": labels}).results[0].metrics
    assert metrics["ece"] == pytest.approx(ece(sure, answers == labels), abs=1e-4)


def test_no_remedy_calls_probabilities_logits():
    probs, labels = calibrated(0)
    spoilt = probs.copy()
    spoilt[7, 0] = 1.4
    for rows in ({"logits": probs}, {"probs": spoilt}):
        with pytest.raises(uosr.InputError) as refused:
            uosr.evaluate(rows | {"label": labels})
        assert "--column logits=" not in refused.value.message
    with pytest.raises(uosr.InputError) as refused:
        uosr.evaluate({"probs": np.log(probs) + 3, "label": labels})
    assert "--column logits=" in refused.value.message
