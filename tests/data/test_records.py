"""Nested records, rows of unequal length, class names, manifests, and splits of another model."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, make_run, refusal, result, to_table, without, write, write_run
from scipy.special import softmax

import uosr_cli as uosr

TREES = np.array(["ash", "elm", "fir", "oak"])


def outputs(classes=4, rows=400, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    return random.normal(size=(rows, classes)) + 3 * np.eye(classes)[labels], labels


def plain(logits, labels):
    return result({"logits": logits, "label": labels}).metrics


def metrics(*arguments):
    return cli_json("evaluate", *arguments, "-m", "msp")["results"][0]["metrics"]


def count(path):
    return sum(result(path).counts.values())


@pytest.mark.parametrize("container", ["json folder", "parquet"])
def test_nested_records_go_by_dotted_names(tmp_path, container):
    logits, labels = outputs()
    records = [
        {"gold": {"intent": {"id": int(label)}}, "out": {"z": row.tolist(), "site": "ab"[i % 2]}}
        for i, (row, label) in enumerate(zip(logits, labels))
    ]
    if container == "parquet":
        write(tmp_path / "all.parquet", pa.Table.from_pylist(records))
        (tmp_path / "config.json").write_text("{}")
    else:
        (tmp_path / "first.json").write_text(json.dumps(records[0], indent=2))
        (tmp_path / "rest.json").write_text(json.dumps(records[1:], indent=2))
    roles = ["--column", "label=gold.intent.id", "--column", "logits=out.z"]
    assert metrics(tmp_path, *roles) == pytest.approx(plain(logits, labels))
    by_site = cli_json("evaluate", tmp_path, *roles, "-m", "msp", "--by", "out.site")["results"]
    assert [sum(each["counts"].values()) for each in by_site] == [400, 200, 200]
    assert "gold.intent.id" in refusal("evaluate", tmp_path, "--column", "logits=out.z")


@pytest.mark.parametrize("sparse_rows", [0, 3])
def test_spark_vectors_in_json(tmp_path, sparse_rows):
    logits, labels = outputs()
    logits[:sparse_rows, 1] = 0
    vectors = [{"type": 1, "values": row} for row in logits.tolist()]
    for row in range(sparse_rows):
        kept = logits[row, [0, 2, 3]].tolist()
        vectors[row] = {"type": 0, "size": 4, "indices": [0, 2, 3], "values": kept}
    lines = (json.dumps({"logits": z, "label": int(y)}) for z, y in zip(vectors, labels))
    (tmp_path / "part-00000.json").write_text("\n".join(lines))
    assert metrics(tmp_path) == pytest.approx(plain(logits, labels))


def questions(seed, most):
    logits, labels = outputs(most, seed=seed)
    lengths = np.maximum(np.random.default_rng(seed).integers(2, most + 1, 400), labels + 1)
    masked = np.where(np.arange(most) < lengths[:, None], logits, -np.inf)
    return [row[:length].tolist() for row, length in zip(logits, lengths)], masked, labels


@pytest.mark.parametrize("form", ["logits", "probs", "printed"])
def test_missing_choices_are_masked_only_on_request(tmp_path, form):
    rows, masked, labels = questions(0, 5)
    column = {
        "logits": {"logits": rows},
        "probs": {"probs": [softmax(row).tolist() for row in rows]},
        "printed": {"logits": list(map(str, rows))},
    }[form]
    path = write(tmp_path / "rows.parquet", pa.table(column | {"label": labels}))
    assert "--ragged" in refusal("evaluate", path)
    assert metrics(path, "--ragged") == pytest.approx(plain(masked, labels))


def test_a_rejector_keeps_ragged_and_splits_may_differ_in_their_longest_row(tmp_path):
    (val, _, val_labels), (test, masked, labels) = questions(0, 5), questions(1, 4)
    write(tmp_path / "val.parquet", pa.table({"logits": val, "label": val_labels}))
    write(tmp_path / "test.parquet", pa.table({"logits": test, "label": labels}))
    run = uosr.Run(tmp_path, ragged=True)
    assert uosr.evaluate(run, "temperature").results[0].counts["ood"] == 0
    uosr.fit(run, "msp", coverage=0.8).rejector.save(saved := tmp_path / "r.uosr")
    rejector, wanted = uosr.Rejector.load(saved), 1 - softmax(masked, axis=1).max(axis=1)
    assert rejector.decide(tmp_path / "test.parquet").uncertainty == pytest.approx(wanted)
    assert rejector.decide(test).uncertainty == pytest.approx(wanted)
    assert rejector.decide(test[3]).uncertainty == pytest.approx(wanted[3:4])
    with pytest.raises(uosr.InputError, match="row 1: it has more choices than the 5"):
        rejector.decide([[1, 2], [1, 2, 3, 4, 5, 6]])


def ranked(logits, labels, names):
    probs = softmax(logits, axis=1)
    records = [[{"label": names[c], "score": p[c]} for c in np.argsort(-p)] for p in probs]
    return pa.table({"output": records, "label": labels})


def test_numbered_names_stand_for_their_numbers():
    logits, labels = outputs(12)
    names, wanted = [f"LABEL_{number}" for number in range(12)], plain(logits, labels)
    assert result(ranked(logits, labels, names)).metrics == pytest.approx(wanted)
    assert uosr.inspect(ranked(logits, labels, names)).classes == names
    as_text = {f"logit_{name}": logits[:, names.index(name)] for name in sorted(names)}
    assert result(as_text | {"label": labels}).metrics == pytest.approx(wanted)


def test_an_alphabetical_order_must_be_borne_out_by_numbered_labels():
    logits, labels = outputs()
    wanted, swapped = plain(logits, labels), ["ash", "elm", "oak", "fir"]
    assert result(ranked(logits, labels, TREES)).metrics == pytest.approx(wanted)
    with pytest.raises(uosr.InputError, match="alphabetical order"):
        result(ranked(logits, labels, swapped))
    assert result(ranked(logits, labels, swapped), classes=swapped).metrics == pytest.approx(wanted)


@pytest.mark.parametrize("extra", ["margin", "Min", "top2_gap", "l2_norm"])
def test_a_statistic_of_the_logits_is_no_class(extra):
    logits, labels = outputs()
    rows = {f"logit_{name}": logits[:, i] for i, name in enumerate(TREES)}
    rows |= {f"logit_{extra}": logits.min(axis=1), "label": TREES[labels]}
    report = uosr.evaluate(rows, "msp")
    assert report.results[0].metrics == pytest.approx(plain(logits, labels))
    assert any(f"'logit_{extra}' is not read as a class" in note for note in report.notes)


def test_a_column_that_wins_often_and_is_never_a_label_needs_a_word():
    logits, labels = outputs()
    rows = {f"logit_{name}": logits[:, i] for i, name in enumerate(TREES)}
    named = ",".join(rows)
    rows["label"] = TREES[labels]
    assert len(uosr.inspect(rows | {"logit_yew": logits[:, 0] - 9}).classes) == 5
    rows["logit_spread"] = np.ptp(logits, axis=1)
    with pytest.raises(uosr.InputError, match="'logit_spread' often holds the largest logit"):
        result(rows)
    assert result(rows, columns={"logits": named}).metrics == pytest.approx(plain(logits, labels))


@pytest.fixture
def partitioned(tmp_path):
    logits, labels = outputs()
    (tmp_path / "day=1").mkdir()
    names = [f"day=1/part-{number}.parquet" for number in range(4)]
    for number, name in enumerate(names):
        write(tmp_path / name, {"logits": logits[number::4], "label": labels[number::4]})
    return names


def test_a_file_that_the_summary_leaves_out_is_refused(tmp_path, partitioned):
    footers = [pq.read_metadata(tmp_path / name) for name in partitioned]
    for footer, name in zip(footers, partitioned):
        footer.set_file_path(name)
    schema = pq.read_schema(tmp_path / partitioned[0])
    pq.write_metadata(schema, tmp_path / "_metadata", metadata_collector=footers)
    assert count(tmp_path) == 400
    pq.write_metadata(schema, tmp_path / "_metadata", metadata_collector=footers[:3])
    for folder in (tmp_path, tmp_path / "day=1"):
        assert "part-3.parquet is not listed in" in refusal("evaluate", folder)


def test_only_the_files_that_spark_committed_are_read(tmp_path, partitioned):
    (log := tmp_path / "_spark_metadata").mkdir()
    for batch, names in (("9.compact", partitioned[:2]), ("10", partitioned[2:3])):
        entries = (json.dumps({"path": f"s3a://old/{name}", "action": "add"}) for name in names)
        (log / batch).write_text("\n".join(["v1", *entries]))
    (log / ".10.crc").write_bytes(b"\xff")
    assert count(tmp_path) == count(tmp_path / "day=1") == 300


def test_a_dataset_saved_over_a_dictionary_of_splits_is_the_live_one(tmp_path):
    logits, labels = outputs()
    table = to_table({"logits": logits, "label": labels})
    (tmp_path / "test").mkdir()
    pyarrow.feather.write_feather(table[:100], tmp_path / "test/data.arrow")
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["test"]}')
    assert count(tmp_path) == 100
    pyarrow.feather.write_feather(table, tmp_path / "data.arrow")
    (tmp_path / "state.json").write_text('{"_data_files": [{"filename": "data.arrow"}]}')
    assert count(tmp_path) == 400


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("split", ["test", "ood", "reference"])
def test_a_split_of_another_model_is_refused(tmp_path, split, has_head):
    run = make_run(train=100) if has_head else without(make_run(train=100), "head")
    run[split]["features"] = run[split]["features"][:, ::-1]
    folder = write_run(tmp_path / "run", run)
    for command in (["evaluate", "-m", "knn", "-m", "fs-knn"], ["inspect"]):
        assert f"{split}.parquet are" in refusal(command[0], folder, *command[1:])
    report = cli_json("evaluate", folder, "-m", "knn", "-m", "fs-knn", "--allow-other-model")
    assert "another model" in report["caveats"][0]


def test_the_given_layer_shows_that_train_is_the_stray_split(tmp_path):
    run = make_run(train=100)
    run["train"]["features"] = run["train"]["features"][:, ::-1]
    assert "train.parquet are" in refusal("evaluate", write_run(tmp_path, run), "-m", "knn")


def test_a_stray_split_is_found_in_a_small_run_with_no_layer(tmp_path):
    run = without(make_run(train=20), "head")
    run["ood"]["features"] = run["ood"]["features"][:, ::-1]
    run["test"] = {name: column[:40] for name, column in run["test"].items()}
    assert "ood.parquet are" in refusal("evaluate", write_run(tmp_path, run), "-m", "knn")


def test_tokens_without_a_mask_are_not_taken_for_passes(tmp_path):
    logits, labels = outputs()
    tokens = {"logits": logits.reshape(50, 8, 4), "label": labels.reshape(50, 8)}
    write_run(tmp_path, {"test": tokens, "ood": without(tokens, "label")})
    assert "mask column" in refusal("evaluate", tmp_path, "-m", "msp")
    write(tmp_path / "ood.parquet", {"logits": tokens["logits"], "mask": np.ones((50, 8), int)})
    assert cli_json("evaluate", tmp_path, "-m", "msp")["results"][0]["counts"]["ood"] == 400


def test_json_parts_are_not_dropped_beside_json_lines(tmp_path):
    record = json.dumps({"logits": [3, 0], "label": 0})
    (tmp_path / "day1.jsonl").write_text(f"{record}\n{record}\n")
    (tmp_path / "config.json").write_text("{}")
    assert metrics(tmp_path)["accuracy"] == 1
    (tmp_path / "day2.json").write_text(f"[{record}]")
    assert "mixes formats" in refusal("evaluate", tmp_path)


def test_digits_of_another_script_are_classes_of_their_own():
    one, other, wide = "1", "\N{DEVANAGARI DIGIT ONE}", "\N{FULLWIDTH DIGIT ONE}"
    rows = {"label": [one, other, wide, other], "prediction": [one, one, one, other]}
    found = uosr.evaluate(rows | {"confidence": [0.9, 0.8, 0.7, 0.6]}).results[0]
    assert found.metrics["accuracy"] == 0.75


def test_features_that_are_not_the_last_layers_input_are_not_held_to_it():
    run = without(make_run(train=100), "head")
    for rows in run.values():
        rows["features"] = np.sin(3 * rows["features"])
    assert not uosr.evaluate(run, "knn").caveats


def test_inspect_takes_a_run_that_is_made_for_fit(run):
    report = uosr.inspect({split: run[split] for split in ("train", "val")})
    assert [(each.split, each.rows) for each in report.results] == [("train", 240), ("val", 200)]
    assert "knn" in report.methods and not report.warnings


def test_fit_with_only_calibration_rows_ignores_the_working_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("rows.parquet", run["val"])
    write_run(tmp_path / "old", run)
    (tmp_path / "train.csv").write_text("text,label\nhello,greeting\n")
    (tmp_path / "test.csv").write_text("text\nhello\n")
    fit = ["fit", "--calibration", tmp_path / "rows.parquet", "--coverage", 0.5, "-o", "r.uosr"]
    assert sum(cli_json(*fit, "-m", "msp")["results"][0]["counts"].values()) == 200
    monkeypatch.chdir("old")
    cli(*fit, "-m", "knn")
