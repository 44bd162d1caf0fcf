"""How often `monitor` alarms on real runs, with and without a shift; and the cost of the commands.

Each rejector keeps 80% of the correct rows, at an unknown share of 0 or 0.2. Batches are drawn from
the test rows and the unknown set, which set no threshold. Usage: monitoring.py [alarms] [costs]
"""

import sys

from harness import DATA, SCRATCH, race, synthetic_run, uosr, vectors, verdict

import numpy as np  # isort: skip
import pyarrow.parquet as pq

import uosr_cli
from uosr_cli.deploy.monitoring.report import drift_reasons
from uosr_cli.metrics.drift import DriftCheck
from uosr_cli.metrics.traffic import Decided

RUNS = {"banking77": "ood_heldout", "clinc150": "ood_heldout", "cifar100": "ood_tinyimagenet"}
DRAWS, SEEDS = 50, 2
random = np.random.default_rng(0)


def stuck(logits, features):
    """A fifth of the answers are one class, as sure as the answers that they replace."""
    logits, rows = logits.copy(), np.flatnonzero(random.random(len(logits)) < 0.2)
    tops, answer = logits[rows].argmax(axis=1), random.integers(logits.shape[1])
    logits[rows, tops], logits[rows, answer] = logits[rows, answer], logits[rows, tops]
    return logits, features


# Changes to the model's outputs, and then the share of unknown rows that is added.
SHIFTS = {
    "unchanged": (lambda logits, features: (logits, features), 0),
    "doubled logits": (lambda logits, features: (2 * logits, features), 0),
    "a fifth stuck": (stuck, 0),
    "0.2 more unknown": (lambda logits, features: (logits, features), 0.2),
    "halved logits": (lambda logits, features: (logits / 2, features), 0),
    "0.1 more unknown": (lambda logits, features: (logits, features), 0.1),
}
SMALL_SHIFTS = ["0.1 more unknown"]  # These show where the alarm's power ends.


def alarms(rejector, known, unknown, share, size):
    """The share of batches that alarm by their scores, and the error of the estimated share."""
    pools = [rejector.decide(*side) for side in (known, unknown)]
    rows = Decided.joined(Decided(d.uncertainty, d.prediction, d.accept) for d in pools)
    check, found = DriftCheck(rejector.baseline, known[0].shape[1], 1), []
    counts, starts = np.round(size * np.array([1 - share, share])).astype(int), (0, len(known[0]))
    for _ in range(DRAWS):
        drawn = [
            start + random.choice(len(side[0]), count, replace=count > len(side[0]))
            for start, side, count in zip(starts, (known, unknown), counts)
        ]
        drift = check.check(rows.take(np.concatenate(drawn)), 1, 0.05)
        estimate = drift.estimates["unknown_share"]
        reasons = list(drift_reasons(drift, 0, range(known[0].shape[1])))
        found.append([bool(reasons), abs(estimate[0] - share) if estimate else np.nan])
    return np.mean(found, axis=0)


def is_refused(rejector, outputs):
    try:
        uosr_cli.monitor(rejector, dict(zip(("logits", "features"), outputs)))
    except uosr_cli.InputError:
        return True
    return False


def measure_alarms(name, ood):
    known, unknown = (
        [vectors(DATA / name / f"{split}.parquet", column) for column in ("logits", "features")]
        for split in ("test", ood)
    )
    run = {s: pq.read_table(DATA / name / f"{s}.parquet") for s in ("train", "val", "reference")}
    run["train"] = run["train"][:: 9 if name == "cifar100" else 1]
    for method in ("msp", "energy", "knn", "posterior"):
        for share in (0, 0.2):
            found = {}
            for seed in range(SEEDS):
                aim = {"keep_correct": 0.8, "unknown_share": share, "unknowns": "listed"}
                rejector = uosr_cli.fit(run, method, seed=seed, **aim).rejector
                for shift, (change, more) in SHIFTS.items():
                    sides = change(*known), change(*unknown)
                    refused = is_refused(rejector, sides[0])
                    for size in (2000, 50_000) if shift == "unchanged" else (2000,):
                        rate, error = alarms(rejector, *sides, share + more, size)
                        found.setdefault((shift, size), []).append(
                            [max(rate, refused), rate, error]
                        )
            print(f"{name}, {method}, share {share}")
            for (shift, size), rows in found.items():
                rate, by_scores, error = 100 * np.mean(rows, axis=0)
                what = (
                    f"{shift}, {size:,} rows ({by_scores:.0f}% by scores; share off by {error:.1f})"
                )
                if shift in SMALL_SHIFTS:
                    print(f"     {what}: {rate:.2f}")
                elif shift == "unchanged":
                    verdict(what, rate, at_most=5)
                else:
                    verdict(what, rate, at_least=95)


def measure_costs():
    large = synthetic_run("serving", 100, 64, {"train": 5000, "val": 5000, "test": 1_000_000})
    for run, method in ((DATA / "banking77", "posterior"), (large, "msp")):
        uosr("fit", run, "-m", method, "--keep-correct", 0.9, "-o", SCRATCH / "r.uosr")()
        sides = {name: uosr(name, SCRATCH / "r.uosr", run) for name in ("audit", "monitor")}
        times = race(
            sides | {"apply": uosr("apply", SCRATCH / "r.uosr", run, "-o", SCRATCH / "out.parquet")}
        )
        for name in sides:
            verdict(f"{run.name}: {name} over apply", times[name] / times["apply"], at_most=1.3)


if "alarms" in sys.argv or not sys.argv[1:]:
    for name, ood in RUNS.items():
        measure_alarms(name, ood)
if "costs" in sys.argv or not sys.argv[1:]:
    measure_costs()
