"""Exact neighbour search against faiss and the bare product. Needs faiss-cpu and the fast extra.

The wide run is cifar100 through a random ReLU layer. Every side searches for all the queries.
"""

import subprocess
import sys

from harness import DATA, HERE, SCRATCH, bare_product, race, uosr, vectors, verdict

import numpy as np  # isort: skip

from uosr_cli import Writer
from uosr_cli.numerics import screen
from uosr_cli.numerics.arrays import unit_rows
from uosr_cli.numerics.neighbours import nearest

RUNS, K = {"cifar100": DATA / "cifar100", "wide": SCRATCH / "widened"}, 5


def widen():
    layer = np.random.default_rng(0).standard_normal((512, 2048), np.float32) / 512**0.5
    for name in ("train", "test", "ood_tinyimagenet"):
        if not (path := RUNS["wide"] / f"{name}.parquet").exists():
            with Writer(path) as out:
                out.append(
                    features=np.maximum(
                        vectors(RUNS["cifar100"] / path.name, "features") @ layer, 0
                    )
                )


def load(run):
    judged = [vectors(path, "features") for path in (run / "test.parquet", *run.glob("ood*"))]
    return unit_rows(np.concatenate(judged)), unit_rows(vectors(run / "train.parquet", "features"))


def time_faiss(name):
    import faiss

    queries, bank = load(RUNS[name])
    index = faiss.IndexFlatIP(bank.shape[1])
    index.add(bank)
    race({"faiss": lambda: index.search(queries, K)}, 1)


def faiss_seconds(name):
    """Its own OpenBLAS may not recognise a new processor, so it is also told the best kernel."""
    features = np._core._multiarray_umath.__cpu_features__
    times = []
    for setting in ({}, {"OPENBLAS_CORETYPE": "SkylakeX" if features["AVX512F"] else "Haswell"}):
        code = f"import harness, os; os.environ.update({setting}); import search"
        command = [sys.executable, "-c", f"{code}; search.time_faiss('{name}')"]
        times.append(float(subprocess.check_output(command, text=True, cwd=HERE).split()[1]))
    return min(times)


def unscreened(queries, bank):
    real, screen.multiplier = screen.multiplier, lambda: None
    nearest(queries, bank, K)
    screen.multiplier = real


def main():
    widen()
    for (name, run), wanted in zip(RUNS.items(), (2, 3)):
        queries, bank = load(run)
        print(f"{name}: {len(queries):,} x {len(bank):,} x {bank.shape[1]}")
        sides = {
            "product": bare_product(queries, bank),
            "float32": lambda q=queries, b=bank: unscreened(q, b),
            "screened": lambda q=queries, b=bank: nearest(q, b[:], K),  # a new view: no kept screen
            "score": uosr("score", run, "-m", f"knn:k={K}"),
        }
        times, theirs = race(sides, 1), faiss_seconds(name)
        print(f"  faiss: {theirs:.1f} s")
        verdict("times faster than faiss", theirs / times["screened"], at_least=wanted)
    has_vnni = screen.multiplier().limit == 127
    ratio = times["score"] / times["product"]
    verdict("score, over the product", ratio, at_most=0.6 if has_vnni else 0.7)


if __name__ == "__main__":
    main()
