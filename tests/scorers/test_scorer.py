"""The fitted scorer as a public object."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, refusal, to_table, unit, write
from scipy.special import softmax
from threadpoolctl import threadpool_info

import uosr_cli as uosr
from uosr_cli import InputError


def test_fit_score_save_and_load(run, tmp_path):
    fitted, features = uosr.Scorer("knn", k=5).fit({"train": run["train"]}), run["test"]["features"]
    truth = 1 - np.sort(unit(features) @ unit(run["train"]["features"]).T)[:, -5]
    fitted.save(tmp_path / "s.uosr")
    for scorer in (
        fitted,
        uosr.Scorer.load(tmp_path / "s.uosr"),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert scorer.score(features=features) == pytest.approx(truth, abs=1e-6)
    with pytest.raises(InputError, match="no threshold"):
        uosr.Rejector.load(tmp_path / "s.uosr")
    rejector = pickle.loads(pickle.dumps(uosr.Rejector(fitted, 0.05)))
    assert (rejector.decide(run["test"]).accept == (truth <= 0.05)).all()


def test_decide_takes_what_evaluate_takes(run, folder):
    rejector, rows = uosr.fit(run, "fs-knns", coverage=0.8).rejector, run["test"]
    truth = rejector.decide(rows["logits"], rows["features"]).uncertainty
    table = to_table(rows)
    frame = table.to_pandas()
    for decisions in (
        *map(rejector.decide, (rows, table, frame, folder / "test.parquet")),
        rejector.decide(frame["logits"], frame["features"]),
        rejector.decide(table["logits"], table["features"]),
        rejector.decide(pd.DataFrame(rows["logits"]), rows["features"].tolist()),
    ):
        assert decisions.uncertainty == pytest.approx(truth, abs=1e-5)
    assert len(rejector.decide(folder).accept) == 160 + 90


def test_probabilities_are_not_taken_for_logits(run):
    rejector, probs = uosr.fit(run, "msp", coverage=0.8).rejector, softmax(run["test"]["logits"], 1)
    for rows in (probs, probs[0], probs.round(3)):
        with pytest.raises(InputError, match="look like probabilities"):
            rejector.decide(rows)
    assert rejector.decide([0, 1, 0, 0]).prediction == [1]
    with pytest.raises(InputError, match="needs true logits"):
        uosr.fit(run, "energy", coverage=0.8).rejector.decide(np.log(probs))


def test_many_threads_leave_blas_as_it_was(run):
    rejector = uosr.fit(run, "knn", coverage=0.8).rejector
    logits, features = (np.tile(run["test"][key], (8, 1)) for key in ("logits", "features"))

    def decide(number):
        rows = slice(1 if number % 2 else None)
        return rejector.decide(logits[rows], features[rows]).uncertainty[0]

    with ThreadPoolExecutor(8) as pool:
        before = threadpool_info()
        assert np.ptp(list(pool.map(decide, range(200)))) < 1e-6
        assert threadpool_info() == before


def test_a_run_keeps_nothing_between_calls(folder):
    run = uosr.Run(folder)
    first, paths = uosr.evaluate(run, "msp").notes, list(run.paths)
    assert uosr.fit(run, "posterior", coverage=0.5, calibration=folder / "val.parquet").report.notes
    assert (uosr.evaluate(run, "msp").notes, run.paths) == (first, paths)


@pytest.mark.parametrize(("flag", "sign"), [("--score", 1), ("--confidence", -1)])
def test_a_threshold_on_a_ready_made_column(tmp_path, flag, sign):
    rows = {
        "mine": sign * np.arange(9.0),
        "prediction": list("aabbaabba"),
        "label": list("aabbaabab"),
    }
    path, saved = write(tmp_path / "val.parquet", rows), tmp_path / "r.uosr"
    cli("fit", tmp_path, flag, "mine", "--coverage", 0.5, "-o", saved)
    path.write_text(
        "Mine;prediction\n" + "".join(f"{sign * v};{c}\n" for v, c in ((4, "a"), (5, "c")))
    )
    applied = cli_json("apply", saved, path.rename(tmp_path / "new.csv"))
    assert [(row["prediction"], row["accept"]) for row in applied] == [("a", True), ("c", False)]
    decided = uosr.Rejector.load(saved).decide(score=[sign * 4, sign * 5], prediction=["a", "b"])
    assert decided.accept.tolist() == [True, False]
    assert "no 'mine' column" in refusal("apply", saved, write(path, {"prediction": ["a"]}))


def test_errors_name_the_keyword(run, folder):
    with pytest.raises(InputError, match="Pass unknown_share= with") as caught:
        uosr.fit(run, "msp", max_risk=0.1)
    assert "--" not in str(caught.value)
    assert "--unknown-share" in refusal(
        "fit", folder, "-mmsp", "--max-risk", 0.1, "-o", folder.parent / "r"
    )


@pytest.mark.parametrize("seed", [-1, 1.5, "1", None, True])
def test_a_seed_is_a_whole_number_from_zero(run, seed):
    with pytest.raises(InputError, match="seed= must be a whole number"):
        uosr.Scorer("msp").fit(run, seed=seed)


def test_a_numpy_seed_is_saved_like_any_other(run, tmp_path):
    features = run["test"]["features"]
    uosr.Scorer("corp").fit(run, seed=np.int64(3)).save(tmp_path / "s.uosr")
    wanted = uosr.Scorer("corp").fit(run, seed=3).score(features=features)
    assert uosr.Scorer.load(tmp_path / "s.uosr").score(features=features) == pytest.approx(wanted)
