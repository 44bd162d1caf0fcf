"""Files in the shapes that people publish. Each is checked against values worked out here."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from helpers import SHARED, cli, cli_json, needs_shared, refusal, result, to_table, without, write
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import uosr_cli as uosr
from uosr_cli import InputError

NAMES = np.array(["oak", "ash", "red elm", "fir"])
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(4, size=240)
LOGITS = RANDOM.normal(size=(240, 4)) + 2 * np.eye(4)[LABELS]
PROBS = softmax(LOGITS, axis=1)
RANKS = np.argsort(-PROBS, axis=1)
SORTED = np.take_along_axis(PROBS, RANKS, axis=1)
BINARY = softmax(LOGITS[:, :2] + 2 * np.eye(2)[LABELS % 2], axis=1)


def truth(probs=PROBS, labels=LABELS):
    right, confidence = probs.argmax(axis=1) == labels, probs.max(axis=1)
    gaps = np.bincount(np.ceil(15 * confidence).astype(int), right - confidence)
    return [right.mean(), roc_auc_score(right, confidence), np.abs(gaps).sum() / len(right)]


def measured(path, *arguments):
    found = cli_json("evaluate", path, *arguments)["results"][0]
    assert found["counts"]["ood"] == 0
    return [found["metrics"][key] for key in ("accuracy", "auroc_uosr", "ece")]


def wide(pattern, values, names=range(4)):
    return {pattern.format(name): column for name, column in zip(names, values.T)}


CODES = np.array([-1, 1, 5, 20])
HABITS = {
    **{
        f"classes in {pattern}": {
            "label": NAMES[LABELS],
            "age": LABELS * 0.1,
            **wide(pattern, PROBS, NAMES),
        }
        for pattern in ("prob_{}", "P({})", "{}", "{}_score", "model a.{}")
    },
    "classes in logits": {
        "label": NAMES[LABELS],
        **wide("logit_{}", LOGITS, ["OAK", "ash", "red_elm", "fir"]),
    },
    "numbered labels, named columns": {"label": LABELS, **wide("prob_{}", PROBS, NAMES)},
    "codes in columns": {"label": CODES[LABELS], **wide("prob_{}", PROBS, CODES)},
    "codes in logits": {"label": CODES[LABELS] + 3, **wide("logit_{}", LOGITS, CODES + 3)},
    "bare numbers": {"label": LABELS, **wide("{}", PROBS)},
    "from one": {"label": LABELS + 1, **wide("prob_{}", PROBS, range(1, 5))},
    "percent": {"label": LABELS, "probs": 100 * PROBS},
    "percent signs": {
        "label": LABELS,
        **wide("prob_{}", np.char.add((100 * PROBS).astype(str), "%")),
    },
    "confidence": {"label": LABELS, "pred": RANKS[:, 0], "conf": SORTED[:, 0]},
    "confidence in percent": {
        "y_true": LABELS,
        "y_pred": RANKS[:, 0],
        "Confidence": 100 * SORTED[:, 0],
    },
    "pycaret": {
        "target": NAMES[LABELS],
        "prediction_label": NAMES[RANKS[:, 0]],
        "prediction_score": SORTED[:, 0],
    },
    "one probability of many classes": {
        "label": LABELS,
        "prediction": RANKS[:, 0],
        "prob": SORTED[:, 0],
    },
    "top 2, wide": {
        "label": LABELS,
        **wide("top{}_class", RANKS, [1, 2]),
        **wide("top{}_prob", SORTED, [1, 2]),
    },
    "top 3, lists": {"label": LABELS, "indices": RANKS[:, :3], "probs": SORTED[:, :3]},
    "all, sorted": {"target": NAMES[LABELS], "labels": NAMES[RANKS], "scores": SORTED},
    "records": {
        "label": NAMES[LABELS],
        "output": pa.array(
            [
                [{"label": n, "score": s} for n, s in zip(*row)]
                for row in zip(NAMES[RANKS].tolist(), SORTED)
            ]
        ),
    },
    "tokens": {
        "id": np.arange(30),
        "labels": LABELS.reshape(30, 8),
        "logits": LOGITS.reshape(30, 8, 4),
    },
    "padding": {"label": np.r_[LABELS, [-100] * 9], "logits": np.r_[LOGITS, LOGITS[:9]]},
    "masked": {"label": LABELS, "logits": np.c_[LOGITS, np.full(240, -np.inf)]},
    "votes": {"label": LABELS, "rawPrediction": 20 * PROBS, "probability": PROBS},
}


@pytest.mark.parametrize("habit", HABITS)
def test_each_habit(habit, tmp_path):
    table = pa.table(
        {k: v if isinstance(v, pa.Array) else v.tolist() for k, v in HABITS[habit].items()}
    )
    assert measured(write(tmp_path / "t.parquet", table)) == pytest.approx(truth())
    (tmp_path / "t.json").write_text(json.dumps(table.to_pylist(), indent=1))
    cli("score", tmp_path / "t.json", "-o", tmp_path / "scores.jsonl")
    assert measured(tmp_path / "scores.jsonl") == pytest.approx(truth())


@pytest.mark.parametrize(
    "chance", [BINARY[:, 1], BINARY[:, 0], BINARY.max(axis=1), 100 * BINARY[:, 1]]
)
def test_a_lone_probability(chance, tmp_path):
    table = {"label": LABELS % 2, "prediction": BINARY.argmax(axis=1), "probability": chance}
    assert measured(write(tmp_path / "t.parquet", table)) == pytest.approx(
        truth(BINARY, LABELS % 2)
    )


def test_rounding_leaves_the_top_probability_as_written():
    probs = np.c_[0.7 * PROBS, np.full((240, 100), 0.003)].round(2)
    found = uosr.score({"probs": probs}, "msp").uncertainty["msp"]
    assert 1 - found == pytest.approx(probs.max(axis=1))
    with pytest.raises(InputError, match="do not sum to 1"):
        uosr.score({"probs": 0.7 * PROBS})


def test_splits_may_order_their_named_columns_differently():
    def table(order):
        return {"label": NAMES[LABELS], **wide("prob_{}", PROBS[:, order], NAMES[order])}

    rejector = uosr.fit({"val": table([0, 1, 2, 3])}, "msp", coverage=0.5).rejector
    assert (
        rejector.decide(without(table([2, 0, 3, 1]), "label")).prediction == NAMES[RANKS[:, 0]]
    ).all()


def test_every_method_takes_masked_classes_or_says_why(run):
    before = uosr.score(run, "all").uncertainty
    for split in ("train", "val", "test", "ood", "reference"):
        run[split]["logits"] = np.c_[
            run[split]["logits"], np.full(len(run[split]["label"]), -np.inf)
        ]
    run["head"] = {
        "weight": np.r_[run["head"]["weight"], np.zeros((1, 12))],
        "bias": np.r_[run["head"]["bias"], -99],
    }
    after = uosr.score(run, "all")
    assert before.keys() - after.uncertainty.keys() == {"fdbd", "openmax", "ora"}
    for name in (
        "msp",
        "odin",
        "temperature",
        "energy",
        "entropy",
        "gen",
        "p-norm",
        "kl-matching",
        "lts",
    ):
        assert after.uncertainty[name] == pytest.approx(before[name], rel=1e-4, abs=1e-7), name
    with pytest.raises(InputError, match=r"row 1.*every logit is -inf"):
        uosr.score({"logits": [[-1, 2], [-np.inf, -np.inf]]})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"label": LABELS, "probs": SORTED}, "by rank"),
        (
            {"label": NAMES[LABELS], **wide("prob_{}", np.r_[[[np.nan] * 4], PROBS[1:]], NAMES)},
            "row 0, column 'prob_oak'",
        ),
        ({"label": ["ash.", *NAMES[LABELS[1:]]], **wide("prob_{}", PROBS, NAMES)}, "but 'ash' is"),
        ({"label": np.array([0, 1, 2, 5])[LABELS], "probs": PROBS}, "--classes"),
        ({"label": 2 * (LABELS % 2) - 1, "probs": BINARY}, "codes (-1, 1)"),
        ({"label": (LABELS + 2) % 4, "logits": LOGITS}, "no better than chance"),
        ({"label": LABELS % 2, "rawPrediction": LOGITS[:, :1] * [-1, 1]}, "margins"),
        (
            {
                "label": NAMES[LABELS],
                "pred": np.char.replace(NAMES, " ", "_")[RANKS[:, 0]],
                "logits": LOGITS,
            },
            "'red elm' is not a class",
        ),
        (
            {"label": NAMES[LABELS], **wide("a_{}", PROBS, NAMES), **wide("b_{}", PROBS, NAMES)},
            "could be the probs",
        ),
    ],
)
def test_what_is_refused(table, words, tmp_path):
    assert words in refusal("evaluate", write(tmp_path / "t.parquet", table))


def test_what_only_looks_like_a_habit():
    rare = np.c_[np.full(240, 0.9), 0.1 * SORTED[:, :2] / SORTED[:, :2].sum(axis=1, keepdims=True)]
    assert result({"probs": rare, "label": (np.arange(240) < 24) * 1}).metrics["accuracy"] == 0.9
    one_absent = np.where(LABELS == 3, -1, LABELS)
    logits = np.where(LABELS[:, None] == 3, RANDOM.normal(size=(240, 4)), LOGITS)
    assert result({"logits": logits, "label": one_absent}).counts["ood"] == (LABELS == 3).sum()
    padded = {"test": HABITS["padding"], "ood": {"logits": LOGITS, "label": np.full(240, -100)}}
    assert result(padded).counts["ood"] == 240


def test_the_options_that_settle_things(tmp_path):
    path = write(tmp_path / "t.parquet", HABITS["padding"])
    assert "left out 9 test rows" in cli("evaluate", path).stderr
    assert (
        "9 of the 249 rows are unknown: labelled -100"
        in cli("evaluate", path, "--ignore-label=").stderr
    )
    assert measured(path, "--ignore-label", 3) == pytest.approx(
        truth(PROBS[LABELS < 3], LABELS[LABELS < 3])
    )
    path = write(
        tmp_path / "val.parquet",
        {"label": LABELS, "logits": np.c_[9 * LOGITS[::-1], LOGITS[:, ::-1]]},
    )
    assert measured(path, "--allow-chance")[0] < 0.3
    (tmp_path / "keep.txt").write_text("7\n6\n5\n4\n")
    assert measured(path, "--keep-outputs", tmp_path / "keep.txt") == pytest.approx(truth())
    cli(
        "fit",
        tmp_path,
        "-mmsp",
        "--coverage",
        1,
        "--keep-outputs",
        tmp_path / "keep.txt",
        "-o",
        tmp_path / "r",
    )
    assert [row["prediction"] for row in cli_json("apply", tmp_path / "r", path)] == RANKS[
        :, 0
    ].tolist()


def test_polars_text(tmp_path):
    texts = pa.array(NAMES[LABELS].tolist(), pa.string_view())
    table = to_table({"logits": LOGITS, "is_ood": np.zeros(240, bool)}).append_column("id", texts)
    table = table.append_column(
        "label", pa.DictionaryArray.from_arrays(LABELS, pa.array(NAMES.tolist(), pa.string_view()))
    )
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    with pa.ipc.new_file(tmp_path / "test.arrow", table.schema) as file:
        file.write(table)
    assert measured(tmp_path, "--bootstrap", 10) == pytest.approx(truth())


def test_folders_with_stale_files(tmp_path):
    rows = {"label": LABELS, "logits": LOGITS}
    for name in ("test", "train"):
        (tmp_path / name).mkdir()
        for shard in ("0-of-1", "0-of-2"):
            write(tmp_path / name / f"data-{shard}.parquet", rows)
    assert "more than one export" in refusal("evaluate", tmp_path)
    (tmp_path / "test" / "state.json").write_text(
        '{"_data_files": [{"filename": "data-0-of-1.parquet"}]}'
    )
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["test"]}')
    assert [info["rows"] for info in cli_json("inspect", tmp_path)["results"]] == [240]
    (tmp_path / "train" / "data-0-of-1.parquet").unlink()
    assert "number 1 is missing" in refusal("evaluate", tmp_path / "train")
    (tmp_path / "train" / "_delta_log").mkdir()
    assert "Delta table" in refusal("evaluate", tmp_path / "train")
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "v1.metadata.json").touch()
    assert "Iceberg table" in refusal("evaluate", (tmp_path / "test").rename(tmp_path / "data"))


def test_nothing_is_dropped_in_silence(folder, tmp_path):
    assert "--val takes one value" in refusal("evaluate", folder, "--val", "a", "--val", "b")
    assert "no unknown row" in refusal("evaluate", folder, "--exclude-ood-class", 77)
    assert "path is empty" in refusal("evaluate", folder, "--reference", "")
    write(folder / "holdout.parquet", {"logits": LOGITS, "weight": LABELS})
    assert "holdout.parquet in" in cli("evaluate", folder, "-mmsp").stderr
    assert "Not used: weight." in cli("inspect", folder / "holdout.parquet").stdout
    np.save(tmp_path / "dict.npy", {"logits": LOGITS})
    assert "is a pickle" in refusal("evaluate", tmp_path / "dict.npy")
    cli("fit", folder, "-mknn", "--coverage", 0.5, "-o", tmp_path / "r.uosr")
    assert cli_json("inspect", tmp_path / "r.uosr")["rejector"]["state"] == ["bank", "k"]
    assert "About 50% of the rows" in cli("inspect", tmp_path / "r.uosr").stdout


@needs_shared
def test_the_shared_habits(monkeypatch):
    monkeypatch.chdir(SHARED / "data" / "habits")
    for entry in json.loads(Path("manifest.json").read_text())["files"]:
        arguments = ("evaluate", entry["path"], *entry["args"])
        if "refusal_mentions" in entry and entry["path"] != "a04.csv":
            assert any(word in refusal(*arguments).lower() for word in entry["refusal_mentions"])
            continue
        found, wanted = cli_json(*arguments)["results"][0], entry["expected"]
        assert found["counts"] == wanted["counts"], entry["path"]
        assert {k: found["metrics"][k] for k in wanted["metrics"]} == pytest.approx(
            wanted["metrics"], abs=1e-5
        )
