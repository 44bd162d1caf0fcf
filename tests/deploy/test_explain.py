"""Why a row was rejected, and the shortlist of its classes."""

import json
import math
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, judged, make_run, refusal, unit, without, write_run
from scipy.special import softmax

import uosr_cli as uosr


def calibrated(seed, rows=3000):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, (rows, 12))
    drawn = (softmax(logits, axis=1).cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return {"logits": logits, "label": drawn.clip(0, 11)}


@pytest.mark.parametrize("method", ["posterior", "scod"])
def test_the_two_halves_make_up_the_score_and_name_the_reason(method):
    run = make_run(noise=1.2)
    rejector = uosr.fit(run, method, keep_correct=0.8, unknown_share=0.3).rejector
    said = pickle.loads(pickle.dumps(rejector)).explain(run)
    np.testing.assert_equal(said[:3], tuple(rejector.decide(run)))
    assert said.uncertainty == pytest.approx(1 - (1 - said.p_unknown) * (1 - said.p_wrong))
    is_unknown = said.p_unknown >= said.p_wrong * (1 - said.p_unknown)
    wanted = np.where(said.accept, None, np.where(is_unknown, "unknown", "ambiguous"))
    assert list(said.reason) == list(wanted)
    wrong = (said.prediction != judged(run, "label"))[:160] & ~said.accept[:160]
    assert np.mean(said.reason[160:] == "unknown") > 0.8
    assert np.mean(said.reason[:160][wrong] == "ambiguous") > 0.6
    assert pickle.loads(pickle.dumps(rejector)).explain(run).reason is not None


@pytest.mark.parametrize("ids", [None, "numbers", "text"])
@pytest.mark.parametrize("method", ["knn", "posterior"])
def test_the_nearest_training_row_is_named(tmp_path, method, ids):
    run, names = make_run(), np.arange(240)
    if ids:
        names = names * 7 + 1000 if ids == "numbers" else np.array([f"é{n}" for n in names])
        run["train"]["id"] = names
    uosr.fit(run, method, coverage=0.8).rejector.save(saved := tmp_path / "r.uosr")
    cosines = unit(judged(run, "features")) @ unit(run["train"]["features"]).T
    for target in ("out.parquet", "parts"):
        cli("apply", saved, write_run(tmp_path / "run", run), "--explain", "-o", tmp_path / target)
        table = pq.read_table(tmp_path / target)
        assert table["nearest_id"].to_pylist() == names[cosines.argmax(axis=1)].tolist()
        assert (
            table["nearest_class"].to_pylist() == run["train"]["label"][cosines.argmax(1)].tolist()
        )
        assert table["nearest_similarity"].to_numpy() == pytest.approx(
            cosines.max(axis=1), abs=1e-6
        )
    cli("apply", saved, tmp_path / "run", "-o", tmp_path / "parts")
    assert "reason" not in pq.read_table(tmp_path / "parts").column_names
    one = uosr.Rejector.load(saved).explain(run["test"]["logits"][0], run["test"]["features"][0])
    assert list(one.nearest_id) == [names[cosines[0].argmax()]]


def test_a_rule_that_cannot_tell_says_so_and_guesses_nothing(folder, tmp_path):
    saved = tmp_path / "r.uosr"
    cli("fit", folder, "-m", "msp", "--coverage", 0.5, "-o", saved)
    applied = cli("apply", saved, folder, "--explain", "--format", "json")
    assert "cannot tell" in applied.stderr
    assert {row["reason"] for row in json.loads(applied.stdout)} == {None}
    cli("fit", folder, "-m", "posterior", "--coverage", 0.5, "--unknown-share", 0, "-o", saved)
    assert "known rows only" in uosr.apply(saved, folder, tmp_path / "o.csv", explain=True).notes[0]


def test_a_shortlist_is_the_split_conformal_set_of_the_rejected_rows():
    val, new = calibrated(0), calibrated(1)
    rejector = uosr.fit({"val": val}, "msp", coverage=0.7, shortlist=0.9).rejector
    rejected = ~rejector.decide(val).accept
    scores = 1 - softmax(val["logits"], axis=1)[rejected, val["label"][rejected]]
    level = math.ceil((len(scores) + 1) * 0.9) / len(scores)
    quantile = np.quantile(scores, level, method="inverted_cdf")
    said = rejector.explain(new["logits"])
    for probs, accepted, listed in zip(softmax(new["logits"], axis=1), said.accept, said.shortlist):
        wanted = [c for c in np.argsort(-probs).tolist() if 1 - probs[c] <= quantile]
        assert listed == (None if accepted else wanted)


def test_shortlists_cover_the_rejected_rows_on_average():
    def held(seed):
        fitted = uosr.fit({"val": calibrated(seed, 600)}, "msp", coverage=0.8, shortlist=0.9)
        return uosr.audit(fitted.rejector, calibrated(-seed % 997)).results[0].metrics

    assert np.mean([held(seed)["shortlist_coverage"] for seed in range(1, 31)]) == pytest.approx(
        0.9, abs=0.015
    )


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl", "out.npz"])
def test_audit_reads_shortlists_from_any_output(tmp_path, name):
    names = np.array([f'a "{number}", b' for number in range(12)])
    val, new = (
        rows | {"label": names[rows["label"]], "prediction": names[rows["logits"].argmax(axis=1)]}
        for rows in (calibrated(0), calibrated(1))
    )
    rejector = uosr.fit({"val": val}, "energy", coverage=0.7, shortlist=0.9).rejector
    rejector.save(saved := tmp_path / "r.uosr")
    lists = [
        pair for pair in zip(new["label"], rejector.explain(new).shortlist) if pair[1] is not None
    ]
    uosr.apply(saved, new, tmp_path / name)
    for source in (new, tmp_path / name):
        metrics = uosr.audit(saved, source).results[0].metrics
        assert metrics["shortlist_coverage"] == pytest.approx(np.mean([y in s for y, s in lists]))
        assert metrics["shortlist_size"] == pytest.approx(np.mean([len(s) for _, s in lists]))
    cli("audit", saved, tmp_path / name, "--require", "shortlist_size<=2", status=1)


def test_a_shortlist_needs_logits_and_enough_rejected_rows(folder, tmp_path):
    fit = ["fit", folder, "-m", "knn", "-o", tmp_path / "r.uosr", "--shortlist"]
    assert "needs 19 rejected" in cli(*fit, 0.95, "--coverage", 0.95, status=1).stderr
    assert "between 0 and 1" in refusal(*fit, 95, "--coverage", 0.5)
    assert cli_json(*fit, 0.95, "--coverage", 0.5)["results"][0]["shortlist_size"] >= 1
    run = {split: without(make_run()[split], "logits") for split in ("train", "val")}
    with pytest.raises(uosr.InputError, match="needs logits"):
        uosr.fit(run, "knn", coverage=0.5, shortlist=0.9)


def test_an_abstention_is_rejected_without_a_reason():
    run = make_run(noise=1.2)
    for rows in (run["val"], run["test"], run["train"]):
        names = np.array(list("abcd"))
        rows["label"], rows["prediction"] = names[rows["label"]], names[rows["logits"].argmax(1)]
    run["test"]["prediction"][:9] = "?"
    run = uosr.Run(without(run, "ood", "reference", "outliers"), abstentions=["?"])
    said = uosr.fit(run, "posterior", keep_correct=0.8, unknown_share=0).rejector.explain(run)
    assert not said.accept[:9].any()
    assert list(said.reason[:9]) == [None] * 9
    assert None not in list(said.reason[9:][~said.accept[9:]])
