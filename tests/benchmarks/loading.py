"""Loading against a bare streaming read, and how each format's time grows with its size.

Give the path of a Python that has uosr and pandas, to measure with pandas installed as well.
"""

import json
import sys

from harness import SCRATCH, Process, race, seconds, synthetic_run, verdict

BARE = """
import sys, numpy as np, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1] + "/train.parquet", pre_buffer=False, buffer_size=1 << 20)
out, start = np.empty((file.metadata.num_rows, 2048), np.float32), 0
for batch in file.iter_batches(256, columns=["features"]):
    values = np.from_dlpack(batch.column(0).values).reshape(-1, 2048)
    out[start : start + len(values)] = values
    start += len(values)
"""
OURS = """
import sys
from uosr_cli.data.open_run import open_run
from uosr_cli.engine.graph import collect, column
from uosr_cli.engine.session import Session
Session(open_run(sys.argv[1])).compute([collect("train", column("features"))])
assert "pandas" not in sys.modules
"""


def write_formats(rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.feather
    import pyarrow.parquet as pq
    from safetensors.numpy import save_file

    folder = SCRATCH / f"formats-{rows}"
    (folder / "npy").mkdir(parents=True, exist_ok=True)
    logits = np.random.default_rng(0).standard_normal((rows, 50), np.float32)
    arrays = {"logits": logits, "label": np.arange(rows) % 51}
    lists = pa.FixedSizeListArray.from_arrays(logits.ravel(), 50)
    table = pa.table(arrays | {"logits": lists})
    wide = pa.table({f"logit_{i}": logits[:, i] for i in range(50)} | {"label": arrays["label"]})
    texts = pa.table(arrays | {"logits": [str(row) for row in logits.tolist()]})
    pq.write_table(table, folder / "lists.parquet")
    pq.write_table(wide, folder / "wide.parquet")
    pyarrow.feather.write_feather(table, folder / "lists.feather")
    pyarrow.csv.write_csv(wide, folder / "wide.csv")
    pyarrow.csv.write_csv(texts, folder / "lists.csv")
    (folder / "lists.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    np.savez(folder / "arrays.npz", **arrays)
    save_file(arrays, folder / "arrays.safetensors")
    for name, values in arrays.items():
        np.save(folder / "npy" / f"{name}.npy", values)
    return sorted(folder.iterdir())


run = synthetic_run("wide", 100, 2048, {"train": 50_000, "test": 10_000, "ood": 10_000})
for interpreter in (sys.executable, *sys.argv[1:]):
    print(f"50,000 x 2048 float32, {interpreter}")
    bare, ours = (Process(interpreter, "-c", script, run) for script in (BARE, OURS))
    times = race({"bare read": bare, "uosr": ours}, 5)
    verdict("time over the bare read", times["uosr"] / times["bare read"], at_most=1.3)
    verdict("memory over the bare read", ours.peak / bare.peak, at_most=1.3)

import uosr_cli  # noqa: E402

for paths in zip(write_formats(150_000), write_formats(600_000)):
    small, large = (
        min(seconds(lambda path=path: uosr_cli.evaluate(path, ["msp"])) for _ in range(3))
        for path in paths
    )
    print(f"  {paths[1].name}: {large:.2f} s, {large / small:.1f}x the time for 4x the rows")
