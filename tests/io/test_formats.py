"""One table as different tools write it must always give the same numbers."""

import gzip
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import SHARED, cli, cli_json, needs_shared, refusal, to_table, write
from safetensors.numpy import save_file
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import uosr_cli as uosr

random = np.random.default_rng(0)
TRUE = random.integers(0, 12, 60)
# Eighths are exact in every float type and in short text.
LOGITS = np.round((random.normal(size=(60, 12)) + 2.5 * np.eye(12)[TRUE]) * 8) / 8
LOGITS[np.arange(60), LOGITS.argmax(axis=1)] += 0.125
LABELS = np.where(np.arange(60) % 4 == 1, -1, TRUE)
PREDICTED = LOGITS.argmax(axis=1)
NAMES = np.array([*"qwertyuiopas", "unknown"])
BASE = {"logits": LOGITS, "label": LABELS}
WRITERS = {}


def writes(name):
    return lambda function: WRITERS.setdefault(name, function)


def parquet(name, columns, **options):
    WRITERS[f"{name}.parquet"] = lambda path: write(path, columns, **options)


def text(name, lines):
    WRITERS[name] = lambda path: path.write_bytes("\n".join(lines).encode())


def typed(kind, rows=LOGITS):
    return pa.table({"logits": pa.array(rows.tolist()).cast(kind), "label": LABELS})


def wide(pattern, first=0):
    return dict(sorted((pattern.format(i + first), LOGITS[:, i]) for i in range(12)))


def csv_lines(separator=","):
    columns = wide("logit_{}") | {"label": LABELS}
    return [separator.join(map(str, row)) for row in (columns, *zip(*columns.values()))]


def cells(show):
    return ["logits,label", *(f'"{show(row)}",{label}' for row, label in zip(LOGITS, LABELS))]


def spark(row, sparse):
    kept = np.flatnonzero(row) if sparse else np.arange(12)
    shape = {"size": 12, "indices": kept.tolist()} if sparse else {"size": None, "indices": None}
    return {"type": int(not sparse), **shape, "values": row[kept].tolist()}


parquet("groups", BASE, row_group_size=7, compression="brotli")
parquet("large", typed(pa.large_list(pa.float32())))
parquet("fixed", typed(pa.list_(pa.float64(), 12)))
parquet("half", typed(pa.list_(pa.float16())))
parquet("decimal", typed(pa.list_(pa.decimal128(9, 3))))
parquet(
    "tensor",
    pa.table({"logits": pa.FixedShapeTensorArray.from_numpy_ndarray(LOGITS), "label": LABELS}),
)
parquet("spare_axes", {"logits": LOGITS[:, None, :, None], "label": LABELS[:, None, None]})
parquet("json_text", BASE | {"logits": [json.dumps(row.tolist()) for row in LOGITS]})
parquet(
    "spark",
    pa.table(
        {"rawPrediction": [spark(r, i % 2) for i, r in enumerate(LOGITS)], "label": LABELS * 1.0}
    ),
)
parquet("wide_from_1", wide("Logit {}", 1) | {"Y_True": LABELS})
parquet("wide_padded", wide("logits{:03}") | {"target": LABELS, "labels": LABELS})
parquet("probs", {"proba": softmax(LOGITS, axis=1), "y": LABELS})
parquet("nan_labels", BASE | {"label": np.where(LABELS < 0, np.nan, LABELS)})
parquet("beyond", BASE | {"label": np.where(LABELS < 0, 12 + TRUE, LABELS)})
parquet("flag", BASE | {"label": TRUE, "IS_OOD": np.where(LABELS < 0, "Yes", "no")})
parquet("one_hot", BASE | {"label": np.eye(13, 12)[LABELS]})
parquet("wide_one_hot", {"logits": LOGITS} | {f"label_{i}": i == LABELS for i in range(12)})
parquet("one_based", BASE | {"label": np.where(LABELS < 0, -1, LABELS + 1), "pred": PREDICTED + 1})
parquet("own_numbers", BASE | {"label": LABELS * 10 + 5, "pred": PREDICTED * 10 + 5})
parquet("names", BASE | {"label": NAMES[LABELS], "prediction": NAMES[PREDICTED]})
parquet(
    "names_case", BASE | {"label": np.char.upper(NAMES[LABELS]), "prediction": NAMES[PREDICTED]}
)
parquet(
    "categories",
    BASE | {"label": pa.array(NAMES[LABELS]).dictionary_encode(), "pred": NAMES[PREDICTED]},
)
parquet(
    "split_column",
    {k: np.r_[v, v[:9]] for k, v in BASE.items()} | {"split": ["Test"] * 60 + ["train"] * 9},
)
HUGGING_FACE = {
    "huggingface": json.dumps({"info": {"features": {"label": {"names": list(NAMES[:12])}}}})
}
parquet(
    "hugging_face",
    to_table(BASE | {"prediction": NAMES[PREDICTED]}).replace_schema_metadata(HUGGING_FACE),
)
text("plain.csv", csv_lines())
text("tabs.txt", csv_lines("\t"))
text("pipes.csv", [line.upper() for line in csv_lines(" | ")])
text("excel.csv", ["\ufeffsep=;\r", *(line.replace(".", ",") + "\r" for line in csv_lines(";"))])
text("titled.csv", ["Label and logit export" + "," * 12, "", "Model:,x", *csv_lines()])
text("gaps.csv", [x for line in csv_lines() for x in (line, "", "," * 12, ",,", " ")])
text("lists.csv", cells(lambda row: row.tolist()))
text("printed.csv", cells(lambda row: np.array2string(row, max_line_width=30)))
text("scalars.csv", cells(lambda row: list(row.astype(np.float32))))
text("tensors.csv", cells(lambda row: f"tensor({row.tolist()}, device='cuda:0')"))
text("lines.jsonl", [json.dumps(row) for row in to_table(BASE).to_pylist()])
WRITERS["zipped.csv.gz"] = lambda path: path.write_bytes(
    gzip.compress("\n".join(csv_lines()).encode())
)
WRITERS["file.feather"] = lambda path: pyarrow.feather.write_feather(
    to_table(BASE), path, chunksize=7
)
WRITERS["tensors.safetensors"] = lambda path: save_file(BASE, path)
WRITERS["arrays.npz"] = lambda path: np.savez_compressed(
    path, logits=np.asfortranarray(LOGITS).astype(">f4"), labels=LABELS[:, None], note=[{}]
)
WRITERS["hive"] = lambda path: pq.write_to_dataset(
    to_table(BASE | {"day": np.arange(60) % 2}), path, partition_cols=["day", "label"]
)


@writes("stream.arrow")
def _(path):
    with pa.ipc.new_stream(path, to_table(BASE).schema) as writer:
        writer.write_table(to_table(BASE), 11)


@writes("npy")
def _(path):
    path.mkdir()
    for name, values in BASE.items():
        np.save(path / f"{name}.npy", values)


@writes("shards")
def _(path):
    path.mkdir()
    (path / "README.md").write_text("outputs")
    (path / "_SUCCESS").touch()
    for number, rows in enumerate((slice(0), slice(25), slice(25, 60))):
        pq.write_table(to_table(BASE)[rows], path / f"part-{number}.parquet")


@writes("hub")
def _(path):
    (path / "data").mkdir(parents=True)
    for name, rows in (("test-0", slice(25)), ("test-1", slice(25, 60)), ("train-0", slice(9))):
        pq.write_table(to_table(BASE)[rows], path / "data" / f"{name}-of-2.parquet")


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (found,) = uosr.evaluate(tmp_path / name, ["msp"]).results
    correct = LABELS == PREDICTED
    assert found.counts == {"inc": correct.sum(), "inw": 45 - correct.sum(), "ood": 15}
    u = 1 - softmax(LOGITS, axis=1).max(axis=1)
    assert found.metrics["auroc_uosr"] == pytest.approx(roc_auc_score(~correct, u))
    truth = softmax(LOGITS, axis=1)[np.arange(60), LABELS][LABELS >= 0]
    assert found.metrics["nll"] == pytest.approx(-np.log(truth).mean())


@pytest.mark.parametrize("name", ["groups.parquet", "stream.arrow", "arrays.npz", "lines.jsonl"])
def test_any_format_through_a_pipe(tmp_path, name):
    WRITERS[name](tmp_path / name)
    report = cli_json("evaluate", "-", "-m", "msp", stdin=(tmp_path / name).read_bytes())
    assert report["results"][0]["counts"]["ood"] == 15


def test_bfloat16(tmp_path):
    data = (LOGITS.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [60, 12], "data_offsets": [0, len(data)]}
    header = json.dumps({"logits": entry}).encode()
    path = tmp_path / "t.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    assert (uosr.score(path, ["max-logit"]).uncertainty["max-logit"] == -LOGITS.max(axis=1)).all()


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    save_file(BASE, tmp_path / "t.safetensors")
    monkeypatch.setitem(sys.modules, "safetensors", None)
    assert 'pip install ".[safetensors]"' in refusal("evaluate", tmp_path / "t.safetensors")


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name])
def test_damaged_files_give_a_result_or_a_clear_error(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    whole, random, refused = path.read_bytes(), np.random.default_rng(len(name)), 0
    for trial in range(30):
        data = np.frombuffer(whole, np.uint8).copy()
        places = random.integers(len(data), size=random.integers(1, 4))
        data[places] = random.integers(256, size=len(places))
        path.write_bytes(data[: places[0]] if trial % 5 == 0 else data)
        try:
            counts = uosr.evaluate(path, ["msp"]).results[0].counts
            assert sum(counts.values()) > 0
        except uosr.InputError as error:
            assert name in str(error)
            refused += 1
    assert refused


@needs_shared
def test_real_exports():
    folder = SHARED / "data" / "exports"
    for entry in json.loads((folder / "manifest.json").read_text())["files"]:
        arguments = ("evaluate", folder / entry["path"], "-m", "msp")
        if "expected" in entry:
            metrics = cli_json(*arguments)["results"][0]["metrics"]
            found = {key: metrics[key] for key in entry["expected"]}
            assert found == pytest.approx(entry["expected"], abs=1e-6), entry["path"]
            continue
        message = cli(*arguments, status=2).stderr.lower()
        assert any(word in message for word in entry["must_mention"]), message
        assert entry.get("column", "") in message
        assert "row" not in entry or f"row {entry['row']}," in message
