"""Outputs with a row for each token, through every command."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, refusal, without, write
from scipy.special import softmax

import uosr_cli as uosr


def sequences(seed, count=300, length=8):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=(count, length))
    logits = random.normal(size=(count, length, 3)) + 2.5 * np.eye(3)[labels]
    mask = np.arange(length) < random.integers(0, length + 1, (count, 1))
    logits[~mask] = 0
    return {"logits": logits, "labels": np.where(mask, labels, -100), "attention_mask": mask * 1}


def uncertainty_of(rows):
    return 1 - softmax(rows["logits"][rows["attention_mask"] == 1], axis=1).max(axis=1)


def unpadded(rows):
    kept = zip(rows["logits"], rows["attention_mask"].sum(axis=1))
    return pa.table({"logits": [tokens[:count].tolist() for tokens, count in kept]})


@pytest.fixture
def saved(tmp_path):
    rejector = uosr.fit({"val": sequences(0)}, "msp", keep_correct=0.8).rejector
    rejector.save(tmp_path / "r.uosr")
    return tmp_path / "r.uosr"


@pytest.mark.parametrize("marked_by", ["labels", "attention_mask", "length"])
def test_every_token_is_decided_once_and_padding_never(saved, tmp_path, marked_by):
    rows = sequences(1)
    given = unpadded(rows) if marked_by == "length" else {k: rows[k] for k in ("logits", marked_by)}
    path = write(tmp_path / "new.parquet", given)
    sequence, token = np.nonzero(rows["attention_mask"])
    cli("apply", saved, path, "-o", tmp_path / "out.parquet")
    cli("apply", saved, path, "-o", tmp_path / "parts")
    cli("score", path, "-m", "msp", "-o", tmp_path / "scores.parquet")
    for name in ("out.parquet", "parts", "scores.parquet"):
        table = pq.read_table(tmp_path / name)
        assert table["id"].to_pylist() == sequence.tolist()
        assert table["token"].to_pylist() == token.tolist()
        scores = table["uncertainty_msp" if name == "scores.parquet" else "uncertainty"]
        assert scores.to_numpy() == pytest.approx(uncertainty_of(rows))
    assert uosr.Rejector.load(saved).decide(given).uncertainty == pytest.approx(
        uncertainty_of(rows)
    )
    watched = cli_json("monitor", saved, path)["results"][0]
    assert (watched["rows"], watched["drift"]) == (len(token), False)


def test_the_tokens_of_a_sequence_are_one_unit(saved, tmp_path):
    rows = sequences(1)
    count = int(rows["attention_mask"].any(axis=1).sum())
    assert uosr.fit({"val": rows}, "msp", coverage=0.5).report.results[0].groups == count
    sequence, token = np.nonzero(rows["attention_mask"])
    flat = {name: rows[name][sequence, token] for name in ("logits", "labels")}
    uosr.apply(saved, rows, applied := tmp_path / "applied.parquet")
    by_token, by_id, stored, independent = (
        uosr.audit(saved, source).results[0].intervals["risk"]
        for source in (rows, flat | {"id": sequence}, applied, flat)
    )
    assert by_token == by_id == stored != independent


def test_sequences_in_several_files_keep_their_own_numbers(saved, tmp_path):
    (tmp_path / "new").mkdir()
    parts = [without(sequences(seed, 20), "labels") for seed in (1, 2)]
    for number, rows in enumerate(parts):
        write(tmp_path / f"new/{number}.parquet", rows)
    whole = np.concatenate([rows["attention_mask"] for rows in parts])
    assert (
        uosr.score(tmp_path / "new", "msp").table["id"].to_pylist() == whole.nonzero()[0].tolist()
    )
    ids = [row["id"] for row in cli_json("apply", saved, tmp_path / "new")]
    assert ids == [f"{n // 20}.parquet:{n % 20}" for n in whole.nonzero()[0]]


def test_padded_tokens_with_no_mask_are_refused(saved, tmp_path):
    path = write(tmp_path / "new.parquet", {"logits": sequences(1)["logits"]})
    assert "mask column" in refusal("apply", saved, path)


def test_the_mask_of_a_models_input_is_not_one_of_tokens():
    rows = sequences(1)
    whole = {"logits": rows["logits"][:, 0] + np.arange(3), "label": np.resize([0, 1, 2, 2], 300)}
    run = uosr.Run(whole | {"attention_mask": rows["attention_mask"]}, allow_chance=True)
    assert sum(uosr.evaluate(run, "msp").results[0].counts.values()) == 300
