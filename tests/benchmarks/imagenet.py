"""The default methods at the size of ImageNet, on synthetic rows. Writes 9 GB on its first run.

Usage: imagenet.py [evaluate] [bank]
"""

import sys

from harness import SCRATCH, bare_product, race, seconds, synthetic_run, uosr, verdict

import numpy as np  # isort: skip

ROWS = {"train": 1_280_000, "val": 5000, "test": 25_000, "ood": 25_000, "reference": 1000}
RUN, WIDTH = synthetic_run("imagenet", 1000, 768, ROWS), 768


def measure_small_bank():
    for method in ("knn", "posterior"):
        aim = ("--keep-correct", 0.9, "-o", SCRATCH / "imagenet.uosr")
        ours = uosr("fit", RUN, "-m", method, "--bank", 0.1, *aim)
        race({f"fit -m {method} --bank 0.1": ours}, 1)
        verdict("peak MiB", ours.peak, at_most=2048)


def measure_evaluate():
    ours = uosr("evaluate", RUN)
    taken = race({"evaluate": ours}, 1)["evaluate"]
    # Every other row is searched for in the bank. A slice of that product is scaled up.
    queries, bank = (np.ones((rows, WIDTH), np.float32) for rows in (10_000, 128_000))
    part = min(seconds(bare_product(queries, bank)) for _ in range(3))
    products = part * 10 * (sum(ROWS.values()) - ROWS["train"]) / len(queries)
    print(f"  products: {products:.0f} s")
    verdict("over the products", taken / products, at_most=0.7)
    verdict("peak MiB", ours.peak, at_most=round(1.3 * ROWS["train"] * WIDTH * 4 / 2**20 + 1024))


if __name__ == "__main__":
    for name, measure in (("evaluate", measure_evaluate), ("bank", measure_small_bank)):
        if name in sys.argv or not sys.argv[1:]:
            measure()
