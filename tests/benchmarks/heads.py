"""UOSR AUROC and time of the methods that are trained or slow, beside msp, on the shared runs."""

import time

from harness import DATA

import uosr_cli as uosr

METHODS = (
    "msp vos-head opengan crl-head oltr-head corp weiper vra:below=clip neco "
    "logistic:per_class=100 platt-svm:per_class=100 mas:per_class=100"
)
for method in METHODS.split():
    cells = []
    for name in ("cifar100", "clinc150", "banking77"):
        start = time.perf_counter()
        found = uosr.evaluate(DATA / name, method).results[0]
        cells.append(
            f"{name}/{found.ood} {100 * found.metrics['auroc_uosr']:.1f} in "
            f"{time.perf_counter() - start:.1f} s"
        )
    print(method, *cells, sep=" | ", flush=True)
