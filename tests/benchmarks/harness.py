"""Shared by the benchmarks, which are run by hand: python tests/benchmarks/NAME.py

Each compares uosr with a peer or a limit in one run. Sides take turns, and the best time counts.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

# The first two would hold a current BLAS to a slower kernel, so import this module before NumPy.
# The last would have a checkout compile its source at every start, which no installation does.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(variable, None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DATA = Path(os.environ.get("UOSR_BENCHMARK_DATA", ROOT.parent / "shared" / "data"))
SCRATCH = Path(tempfile.gettempdir()) / "uosr-benchmarks"
SCRATCH.mkdir(exist_ok=True)
TABLE_7 = [
    f"-m{name}"
    for name in (
        "msp",
        "knn",
        "fs-knn",
        "ssd",
        "fs-knn-sum",
        "fs-knn-product",
        "fs-sirc",
        "fs-knns",
    )
]
# A child's peak starts at its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); "
    "sys.exit(done.returncode)"
)


class Process:
    """A whole command. Calling it gives its seconds, and records its peak memory in MiB."""

    def __init__(self, *command, env=None):
        self.command, self.env, self.peak = [str(word) for word in command], env or {}, 0

    def __call__(self):
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, *self.command],
            capture_output=True,
            text=True,
            env=os.environ | self.env,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, kibibytes = done.stdout.split()
        self.peak = max(self.peak, int(kibibytes) / 1024)
        return float(seconds)


def uosr(*arguments):
    return Process(Path(sys.executable).with_name("uosr"), *arguments)


def python(*arguments, env=None):
    return Process(sys.executable, *arguments, env=env)


def source_at(commit):
    """A folder with the package as it was at a commit, to put on PYTHONPATH."""
    folder = SCRATCH / f"source-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "uosr_cli"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def seconds(work):
    if isinstance(work, Process):
        return work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(sides, rounds=3):
    """The best time of each side, printed as well."""
    times = [{name: seconds(work) for name, work in sides.items()} for _ in range(rounds)]
    best = {name: min(each[name] for each in times) for name in sides}
    for name, work in sides.items():
        peak = f", peak {work.peak:,.0f} MiB" if isinstance(work, Process) else ""
        print(f"  {name}: {best[name]:.3f} s{peak}", flush=True)
    return best


def verdict(what, value, *, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{'met ' if met else 'MISS'} {what}: {value:,.2f} (target {target})", flush=True)


def vectors(path, column):
    import numpy as np
    import pyarrow.parquet as pq

    array = pq.read_table(path, columns=[column])[column].combine_chunks()
    return array.flatten().to_numpy().reshape(len(array), -1).astype(np.float32)


def bare_product(queries, bank):
    """The float32 product and nothing else, in the fastest blocking found, on every core."""
    import numpy as np

    out = np.empty((min(len(queries), 10_000), 2048), np.float32)

    def multiply():
        for first in range(0, len(queries), len(out)):
            block = queries[first : first + len(out)]
            for start in range(0, len(bank), 2048):
                tile = bank[start : start + 2048]
                np.matmul(block, tile.T, out=out[: len(block), : len(tile)])

    return multiply


def synthetic_run(name, classes, width, rows, sparse=True):
    """A seeded run of class clusters under a linear head, written once. `rows` is per split."""
    import numpy as np

    from uosr_cli import Writer

    folder = SCRATCH / name
    if (folder / "head.npz").exists():
        return folder
    random = np.random.default_rng(len(name) + width)
    centres = random.standard_normal((classes + 50, width), np.float32) * (3 / width**0.5)
    weight = centres[:classes] * (2 if sparse else 1)
    bias = -weight.sum(axis=1) * (0.4 if sparse else 0) - (centres[:classes] ** 2).sum(axis=1) / 2
    for split, count in rows.items():
        unknown = split in ("ood", "reference", "outliers")
        with Writer(folder / f"{split}.parquet") as out:
            for start in range(0, count, 10_000):
                numbers = np.arange(start, min(start + 10_000, count))
                labels = classes + numbers % 50 if unknown else numbers % classes
                features = random.standard_normal((len(labels), width), np.float32)
                features += centres[labels]
                if sparse:
                    np.maximum(features, 0, out=features)
                out.append(logits=features @ weight.T + bias, features=features, label=labels)
    np.savez(folder / "head.npz", weight=weight, bias=bias)
    return folder
