"""Exact neighbour search against faiss, scikit-learn and the bare product. Needs faiss-cpu.

The peers search a fifth of the queries, and their time is scaled up.
"""

import os
import subprocess
import sys

from harness import DATA, bare_product, race, synthetic_run, uosr, vectors, verdict

import numpy as np  # isort: skip
from sklearn.neighbors import NearestNeighbors

from uosr_cli.numerics.arrays import unit_rows
from uosr_cli.numerics.neighbours import nearest

WIDE = synthetic_run("wide", 100, 2048, {"train": 50_000, "test": 10_000, "ood": 10_000})
RUNS, KS, SHARE = {"cifar100": DATA / "cifar100", "wide": WIDE}, (1, 5, 50), 5


def load(run):
    judged = [vectors(path, "features") for path in (run / "test.parquet", *run.glob("ood*"))]
    return unit_rows(np.concatenate(judged)), unit_rows(vectors(run / "train.parquet", "features"))


def time_faiss(name):
    import faiss

    queries, bank = load(RUNS[name])
    index = faiss.IndexFlatIP(bank.shape[1])
    index.add(bank)
    race({k: lambda k=k: index.search(queries[::SHARE].copy(), k) for k in KS}, 2)


def faiss_seconds(name):
    """Its own OpenBLAS may not recognise a new processor, so it gets the best of two settings."""
    best = dict.fromkeys(KS, np.inf)
    for setting in ({}, {"OPENBLAS_CORETYPE": "SkylakeX"}):
        code = f"import harness, os; os.environ.update({setting}); import search"
        command = [sys.executable, "-c", f"{code}; search.time_faiss('{name}')"]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=os.path.dirname(__file__)
        )
        for k, line in zip(KS, done.stdout.splitlines()):
            best[k] = min(best[k], SHARE * float(line.split()[1]))
    return best


def main():
    for name, run in RUNS.items():
        queries, bank = load(run)
        print(f"{name}: {len(queries):,} x {len(bank):,} x {bank.shape[1]}")
        sides = {"product": bare_product(queries, bank)}
        sides |= {f"uosr, k={k}": lambda k=k, q=queries, b=bank: nearest(q, b, k) for k in KS}
        sides |= {"score": uosr("score", run, "-m", "knn:k=5")} if name == "wide" else {}
        times, theirs = race(sides, 3), faiss_seconds(name)
        model = NearestNeighbors(algorithm="brute").fit(bank)
        part = queries[::SHARE].copy()
        scikit = race({k: lambda k=k, m=model, p=part: m.kneighbors(p, k) for k in KS}, 2)
        for k in KS:
            print(f"  k={k}: faiss {theirs[k]:.1f} s, scikit-learn {SHARE * scikit[k]:.1f} s")
            ours = times[f"uosr, k={k}"]
            verdict("times faster", min(theirs[k], SHARE * scikit[k]) / ours, at_least=2)
            verdict("over the product", ours / times["product"], at_most=1.1)
    verdict("score, over the product", times["score"] / times["product"], at_most=1.3)
    verdict("score, peak MiB", sides["score"].peak, at_most=1000)


if __name__ == "__main__":
    main()
