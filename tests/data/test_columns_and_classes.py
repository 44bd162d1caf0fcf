"""How columns, classes and splits are understood, and what is refused."""

import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import SAMPLE, cli, cli_json, refusal, result, scores, without, write, write_run
from scipy.special import expit

import uosr_cli as uosr
from uosr_cli import InputError

LOGITS = [[3.0, 0, 0], [0, 3, 0], [0, 0, 3], [2, 0, 0]]


def counts(more, **options):
    return tuple(result({"logits": LOGITS} | more, **options).counts.values())


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (
            {"logits": [[1, 2, 3]] * 2 + [[1, 2], [1, 2, 3, 4]]},
            "row 2, column 'logits': the vector has 2",
        ),
        ({"logits": [[1, 2, 3], None] * 2}, "row 1, column 'logits': the value is missing"),
        (
            {"logits": [[1, 2, 3]] * 3 + [[1, None, 3]]},
            "row 3, column 'logits': the value is missing",
        ),
        (
            {"logits": ["[1 2 3]"] * 3 + ["[1 ... 3]"]},
            "row 3, column 'logits': the vector was truncated",
        ),
        ({"logits": ["[1 2 3]", "[1 x 3]"] * 2}, "row 1, column 'logits': 'x' is not a number"),
        ({"logits": [[[[1, 2]] * 2] * 2] * 4}, "passes x classes"),
        ({"label": [0, 1, 1.5, 2]}, "row 2, column 'label': 1.5 is neither"),
        (
            {"label": [[1, 0, 0], [0.5, 0.5, 0]] * 2},
            "row 1, column 'label': the vector is not one-hot",
        ),
        ({"target": [0, 1, 0, 0]}, "row 2, column 'target': both this and 'label'"),
        ({"logit": [[3.0, 0, 0]] * 4}, "row 1, column 'logit': both this and 'logits'"),
        ({"label": [1, 2, 3, 1]}, "--first-label 1"),
        ({"label": ["a", "b", "c", "a"]}, "--classes FILE"),
        ({"label": list("abAa"), "prediction": list("abca")}, "row 2, column 'label': 'A' differs"),
        ({"prediction": [1, 2, 3, 1]}, "holds 0, but the predictions are one-based"),
        ({"prediction": [0, 1, 2, -1]}, "row 3, column 'prediction': -1 is not one"),
        ({"is_ood": [0, 0, 2, 1]}, "row 2, column 'is_ood': 2 is not a flag"),
        ({"is_ood": [False] * 4, "label": [0, 1, 2, -1]}, "row 3, column 'label': -1 is not one"),
        ({"split": ["test", "tset"] * 2}, "row 1, column 'split': 'tset' is not a split"),
        ({"feature_0": [1] * 4, "feature_2": [1] * 4}, "number 1 is missing"),
        ({"uosr_format": [2] * 4}, "format version 2"),
    ],
)
def test_refusals_name_the_place(tmp_path, columns, words):
    path = write(
        tmp_path / "t.parquet", pa.table({"logits": LOGITS, "label": [0, 1, 2, 0]} | columns)
    )
    message = refusal("evaluate", path, "-m", "msp")
    assert str(path) in message
    assert words in message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.pt", pickle.dumps([1]), "uosr_cli.Writer"),
        ("t.parquet", b"", "empty"),
        ("t.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("t.csv", b"logit_0,logit_1,label\n", "no rows"),
        ("t.csv", b"logit_0,logit_1,label\n1,2,0\n1,2\n", "row 1 ('1,2') has 2 cells"),
        ("t.csv", b"logit_0,logit_1,label,label\n1,2,0,1\n", "two columns named 'label'"),
        ("t.csv", b'logit_0,logit_1,label\n1.5,2,0\n"1,200",2,0\n', "'1,200' is not a number"),
        ("t.csv", "logit_0,logit_1,label\n1,2,0\n".encode("utf-16"), "UTF-8"),
        ("t.jsonl", b'{"logits": [1, 2]} {', "one object per line"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in refusal("evaluate", tmp_path / name)


def test_object_arrays_are_never_unpickled(tmp_path):
    class Bomb:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez(tmp_path / "t.npz", logits=np.array([Bomb()]), label=[0])
    assert "pickle" in refusal("evaluate", tmp_path / "t.npz")
    assert not (tmp_path / "ran").exists()


def test_options_settle_what_is_ambiguous(tmp_path):
    assert counts({"label": [1, 2, 3, 2]}, first_label=1) == (3, 1, 0)
    assert counts({"label": [1, 1, 3, 2]}, first_label=0) == (1, 2, 1)
    assert counts({"label": [1, 1, 3, 2], "prediction": [0, 1, 2, 0]}) == (1, 2, 1)
    assert counts({"label": [0] * 4, "truth": [0, 1, 2, 0]}, columns={"label": "truth"}) == (
        4,
        0,
        0,
    )
    assert counts({"label": [0, 1, 2, 0], "pred": [9] * 4}, columns={"prediction": ""}) == (4, 0, 0)
    (tmp_path / "names.txt").write_text("z\r\ny\r\n\r\nx\r\n")
    assert counts({"label": ["z", "y", "w", "x"]}, classes=tmp_path / "names.txt") == (2, 1, 1)
    with pytest.raises(InputError, match="lists 2 classes, but the model has 3"):
        counts({"label": ["z"] * 4}, classes=["z", "y"])
    with pytest.raises(InputError, match="no such column"):
        counts({"label": [0] * 4}, columns={"label": "nope"})


def test_a_class_that_is_never_predicted_is_still_known():
    table = {"uncertainty": [1, 2, 3], "label": ["a", "b", "unknown"], "prediction": ["a"] * 3}
    assert result(table, "uncertainty").counts == {"inc": 1, "inw": 1, "ood": 1}
    found = result({"logits": [[3.0, 0, 0]] * 3, "label": list("abc"), "prediction": ["a"] * 3})
    assert found.counts == {"inc": 1, "inw": 2, "ood": 0}
    assert found.metrics["nll"] is None


def test_train_settles_what_test_leaves_open():
    test = {"logits": LOGITS, "label": [1, 1, 2, 3]}
    run = {"test": test, "train": {"logits": LOGITS, "label": [0, 1, 2, 0]}}
    assert result(run).counts == {"inc": 2, "inw": 1, "ood": 1}


def test_decisions_hold_for_the_whole_input():
    """The first batches alone would pass for probabilities with one-based labels."""
    logits, labels = np.tile([0.25, 0.75], (70_000, 1)), np.tile([1, 2], 35_000)
    logits[-1], labels[-1] = [5, 0], 0
    assert result({"logits": logits, "label": labels}).counts == {
        "inc": 35_001,
        "inw": 0,
        "ood": 34_999,
    }


def test_a_binary_model_with_one_output():
    z = np.array([-3, 0.5, 2, -0.1])
    for table in ({"logit": z}, {"prob": expit(z)}):
        assert scores(table, "msp") == pytest.approx(expit(-abs(z)))
        assert result(table | {"label": [False, True, False, False]}).metrics["accuracy"] == 0.75


def test_a_split_column_makes_a_run(run):
    names = ("train", "test", "ood", "reference")
    table = {key: np.concatenate([run[name][key] for name in names]) for key in run["test"]}
    table["split"] = np.repeat(names, [len(run[name]["label"]) for name in names])
    order = np.random.default_rng(0).permutation(len(table["split"]))
    found = result({key: values[order] for key, values in table.items()}, "fs-knns")
    assert found.metrics == pytest.approx(result(run, "fs-knns").metrics)


def test_parts_are_read_in_numeric_order(tmp_path):
    for number in (1, 10, 2):
        write(
            tmp_path / f"part-{number}.parquet", {"logits": [[number, -1.0]], "id": [f"00{number}"]}
        )
    assert uosr.score(tmp_path, ["msp"]).table["id"].to_pylist() == ["001", "002", "0010"]
    write(tmp_path / "part-3.parquet", {"logits": [[1.0, 2, 3]], "id": ["x"]})
    assert "part-3.parquet, row 0" in refusal("score", tmp_path)


def test_a_folder_above_a_run_is_not_one_table(folder):
    assert f"but {folder} is" in refusal("evaluate", folder.parent)


def test_inspect_describes_a_clean_run():
    report = cli_json("inspect", SAMPLE)
    test = next(each for each in report["results"] if each["split"] == "test")
    assert test["shapes"] == {"logits": [15], "features": [32]}
    assert test["counts"] == cli_json("evaluate", SAMPLE / "test.parquet")["results"][0]["counts"]
    assert ("".join(report["classes"]), report["warnings"]) == ("ABDEHIKMOPRSUYZ", [])
    assert "fs-knns" in report["methods"]
    assert max(map(len, cli("inspect", SAMPLE).stdout.splitlines())) <= 80


def test_inspect_finds_what_spoils_a_benchmark(run):
    for column in ("features", "logits"):
        run["test"][column][:7] = run["train"][column][20:27]
    run["ood"]["id"], run["reference"]["id"] = np.arange(500, 590), np.arange(587, 617)
    run["test"]["id"], run["val"]["id"] = np.arange(160), np.arange(200)
    run["test"]["prediction"] = run["test"]["logits"].argmax(axis=1)
    run["test"]["prediction"][5:8] ^= 1
    run["val"]["label"] = run["val"]["label"] + 1
    warnings = uosr.inspect(run).warnings
    wanted = ["the labels look shifted", "on 3 of 160 rows", "7 evaluated rows are also in train"]
    for words, warning in zip(
        [*wanted, "3 evaluated rows are also in reference"], warnings, strict=True
    ):
        assert words in warning
    assert "fs-knn" in [skip.method for skip in uosr.inspect(without(run, "reference")).skipped]


def test_the_writer_appends_batches(tmp_path, run):
    path, buffer = tmp_path / "new" / "test.parquet", np.zeros((40, 4))
    with uosr.Writer(path) as out:
        for rows in np.split(np.arange(160), 4):
            buffer[:] = run["test"]["logits"][rows]
            out.append(
                logits=buffer,
                labels=run["test"]["label"][rows].tolist(),
                id=[f"r{r}" for r in rows],
            )
    assert result(path).metrics == result(run["test"]).metrics
    assert pq.read_table(path)["id"][159].as_py() == "r159"


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"logits": [[1.0, 2, 3]]}, "same columns, widths"),
        ({"logits": [[1.0, np.nan]]}, "row 1, column 'logits'"),
        ({"logits": [[1.0, 2]], "label": [0, 1]}, "label has 2, logits has 1"),
    ],
)
def test_the_writer_leaves_nothing_after_an_error(tmp_path, second, words):
    with pytest.raises(InputError, match=words), uosr.Writer(tmp_path / "t.parquet") as out:
        out.append(logits=[[1.0, 2]])
        out.append(**second)
    assert not list(tmp_path.iterdir())


def test_the_width_limit():
    with pytest.raises(InputError, match="262,145 values, and the limit"):
        scores({"features": np.ones((1, 2**18 + 1), np.float32)}, "l1-norm")


@pytest.mark.skipif(sys.platform != "linux", reason="memory limits are read on Linux")
def test_a_request_beyond_a_memory_cap_is_refused(tmp_path):
    """A sparse file makes a 6 GiB bank that costs no disk."""
    write_run(tmp_path, {"test": {"features": np.ones((2, 4096))}})
    (tmp_path / "train").mkdir()
    np.lib.format.open_memmap(
        tmp_path / "train" / "features.npy", "w+", np.float32, (400_000, 4096)
    )
    line = (
        f"ulimit -d 3000000; '{sys.executable}' -m uosr_cli score '{tmp_path}' -m knn --threads 2"
    )
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert done.returncode == 2
    assert "400,000 train rows needs 6.1 GiB of memory" in done.stderr


def test_features_too_large_to_square():
    with pytest.raises(InputError, match="row 1, column 'features': a value is beyond"):
        scores({"features": [[1.0, 2], [1e200, 0]]}, "l1-norm")
