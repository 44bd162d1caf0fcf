"""The exported model beside `decide`, one row at a time on one thread, and a small bank's cost.

Usage: export.py COMMIT [speed] [agreement] [quality]. `decide` is also timed as at that commit.
"""

import json
import os
import subprocess
import sys

from harness import DATA, ROOT, SCRATCH, source_at, uosr, vectors, verdict

import numpy as np  # isort: skip

import uosr_cli
from uosr_cli.numerics.runtime import inference_session

TIMING = """
import json, sys, time, numpy as np
path, rows = sys.argv[1], np.load(sys.argv[2])
logits, features = rows["logits"], rows["features"]
if path.endswith(".onnx"):
    from uosr_cli.numerics.runtime import inference_session
    session = inference_session(path)
    names = [each.name for each in session.get_inputs()]
    def decide(logits, features):
        given = {"logits": logits, "features": features}
        return session.run(None, {name: given[name] for name in names})
else:
    import uosr_cli
    decide = uosr_cli.Rejector.load(path).decide
def seconds(span):
    start = time.perf_counter()
    decide(logits[span], features[span])
    return time.perf_counter() - start
single = [seconds(slice(row, row + 1)) for row in range(1050)][50:]
print(json.dumps([*np.percentile(single, [50, 99]), min(seconds(slice(1024)) for _ in range(3))]))
"""
commit, rows_file = sys.argv[1], SCRATCH / "rows.npz"
parts = sys.argv[2:] or ["speed", "agreement", "quality"]


def timed(sides, threads="1"):
    """For each side, the median and 99th percentile of one row, and the time of 1,024."""

    def once(source, path):
        env = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": threads}
        command = [sys.executable, "-P", "-c", TIMING, path, rows_file]
        return json.loads(subprocess.check_output(command, env=env))

    rounds = [{name: once(*side) for name, side in sides.items()} for _ in range(3)]
    best = {name: 1000 * np.min([each[name] for each in rounds], axis=0) for name in sides}
    for name, (median, slow, batch) in best.items():
        print(
            f"  {name}: {median:.3f} ms, 99th percentile {slow:.3f} ms; 1,024 rows {batch:.0f} ms"
        )
    return best


def fitted(run, method, name, *options, source=ROOT):
    path = SCRATCH / f"{name}.uosr"
    command = ["-m", "uosr_cli", "fit", run, "-m", method, "--keep-correct", "0.8", *options]
    subprocess.run(
        [sys.executable, "-P", *command, "-o", path],
        env=os.environ | {"PYTHONPATH": str(source)},
        check=True,
        capture_output=True,
    )
    if source == ROOT:
        uosr("export", path, "-o", path.with_suffix(".onnx"))()
    return path


def measure_speed(run, method):
    print(f"{run.name}, {method}")
    old = fitted(run, method, "old", source=source_at(commit))
    whole, small = fitted(run, method, "whole"), fitted(run, method, "small", "--bank", "0.1")
    sides = {f"decide at {commit}": (source_at(commit), old), "decide": (ROOT, whole)}
    exports = {"export": whole, "export, --bank 0.1": small}
    then, now, exported, shrunk = timed(
        sides | {name: (ROOT, path.with_suffix(".onnx")) for name, path in exports.items()}
    ).values()
    verdict("the export over decide", exported[0] / now[0], at_most=1)
    verdict(f"decide over {commit}'s, one row", now[0] / then[0], at_most=1.03)
    verdict(f"decide over {commit}'s, 1,024 rows", now[2] / then[2], at_most=1.03)
    if (run.name, method) == ("cifar100", "posterior"):
        verdict(f"{commit}'s decide over the small export", then[0] / shrunk[0], at_least=5)
        sizes = [path.stat().st_size / 1e6 for path in (whole, small)]
        verdict(f"{sizes[0]:.0f} MB over {sizes[1]:.1f} MB", sizes[0] / sizes[1], at_least=5)
        print("  with BLAS as it comes:")
        timed(sides, threads="")


def measure_agreement(run, rows):
    names = [info.name for info in uosr_cli.methods().results if info.exports]
    differing = gap = count = 0
    for name in names:
        try:
            rejector = uosr_cli.fit(run, name, keep_correct=0.8, bank=5000).rejector
        except uosr_cli.InputError:
            continue
        taken = uosr_cli.export(rejector, SCRATCH / "rule.onnx").inputs
        session, decided = inference_session(str(SCRATCH / "rule.onnx")), rejector.decide(**rows)
        (accept,) = session.run(["accept"], {key: rows[key] for key in taken})
        odd = decided.uncertainty[accept != decided.accept]
        differing, count = differing + len(odd), count + 1
        gap = max(gap, np.abs(odd - rejector.threshold).max(initial=0) / decided.uncertainty.std())
    print(
        f"{run.name}: {differing} decisions differ, over {count} methods and {len(accept):,} rows"
    )
    verdict("their gap to the threshold, in millionths of a deviation", 1e6 * gap, at_most=100)


def measure_quality(run):
    splits = {path.stem: path for path in run.glob("*.parquet")}
    alone = {name: path for name, path in splits.items() if name != "reference"}
    for title, given in (("without references", alone), ("with references", splits)):
        whole, small = (uosr_cli.evaluate(given, "posterior", bank=bank) for bank in (None, 0.1))
        for before, after in zip(whole.results, small.results):
            ratio = after.metrics["eaurc"] / before.metrics["eaurc"]
            print(f"{run.name}/{before.ood}, {title}: {ratio:.2f} of the whole bank's excess AURC")


for run in (DATA / "cifar100", DATA / "banking77", DATA / "clinc150"):
    rows = {name: vectors(run / "test.parquet", name) for name in ("logits", "features")}
    np.savez(rows_file, **rows)
    if "speed" in parts and run.name != "clinc150":
        for method in ("posterior", "knn", "msp"):
            measure_speed(run, method)
    if "agreement" in parts:
        measure_agreement(run, rows)
    if "quality" in parts:
        measure_quality(run)
