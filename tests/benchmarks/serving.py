"""Eight threads that decide on single rows, with BLAS as it comes and held to one thread."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import DATA, vectors, verdict

from threadpoolctl import threadpool_info, threadpool_limits  # isort: skip

import uosr_cli

rows = [
    vectors(DATA / "banking77" / "test.parquet", name)[:1600] for name in ("logits", "features")
]


def rate(rejector):
    with ThreadPoolExecutor(8) as pool:
        start = time.perf_counter()
        list(pool.map(rejector.decide, *rows))
        return len(rows[0]) / (time.perf_counter() - start)


for method in ("knn", "mahalanobis", "posterior"):
    rejector = uosr_cli.fit(DATA / "banking77", method, coverage=0.8).rejector
    before, default, held = threadpool_info(), [], []
    for _ in range(5):
        default.append(rate(rejector))
        with threadpool_limits(1):
            held.append(rate(rejector))
    assert threadpool_info() == before
    print(f"{method}: {max(default):,.0f} rows a second; {max(held):,.0f} with BLAS on one thread")
    verdict("share of that rate", max(default) / max(held), at_least=0.9)
