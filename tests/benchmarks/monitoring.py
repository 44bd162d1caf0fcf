"""`monitor`'s alarms and estimates on real runs; `--error-cost`; and the cost of both commands.

A rejector is fitted for half of a run's unknown classes, at a share of 0.2. Batches of 2,000 test
rows then stay so, gain 0.2 of new classes, or have the listed classes replaced by new ones.
"""

import sys

from harness import DATA, SCRATCH, race, synthetic_run, uosr, verdict

import numpy as np  # isort: skip
import pyarrow.parquet as pq

import uosr_cli
from uosr_cli.metrics.drift import Tally

RUNS = {
    "banking77": ("ood_heldout", 0.05),
    "clinc150": ("ood_heldout", 0.03),
    "cifar100": ("ood_tinyimagenet", 0.2),
}
MIXES = {"unchanged": (0.2, 0), "more new": (0.2, 0.2), "turned new": (0, 0.2)}
random = np.random.default_rng(0)

for name, (ood, risk) in () if "--timing-only" in sys.argv else RUNS.items():
    run = {
        s: pq.read_table(DATA / name / f"{s}.parquet")
        for s in ("train", "val", "reference", "test", ood)
    }
    test, unknown = run.pop("test"), run.pop(ood)
    run["train"] = run["train"][:: 9 if name == "cifar100" else 1]
    labels = run["reference"]["label"].to_numpy()
    for method in ("posterior", "knn", "msp"):
        found = {mix: [] for mix in MIXES}
        for seed in range(4):
            seen = np.random.default_rng(seed).permutation(np.unique(labels))[
                : len(set(labels)) // 2
            ]
            given = run | {"reference": run["reference"].filter(np.isin(labels, seen))}
            aim = {"max_risk": risk} if method == "posterior" else {"keep_correct": 0.8}
            rejector = uosr_cli.fit(
                given, method, unknown_share=0.2, unknowns="listed", seed=seed, **aim
            ).rejector
            listed = np.isin(unknown["label"].to_numpy(), seen)
            pools = [
                rejector.decide(rows)
                for rows in (test, unknown.filter(listed), unknown.filter(~listed))
            ]
            wrong = np.r_[
                pools[0].prediction != test["label"].to_numpy(), np.ones(len(unknown), bool)
            ]
            prediction, uncertainty, accept = map(np.concatenate, zip(*pools))
            starts = np.cumsum([0, *(len(pool.accept) for pool in pools)])
            for mix, shares in MIXES.items():
                counts = np.round(2000 * np.r_[1 - sum(shares), shares]).astype(int)
                for _ in range(50):
                    rows = np.concatenate(
                        [
                            a + random.choice(b - a, n, replace=False)
                            for a, b, n in zip(starts, starts[1:], counts)
                        ]
                    )
                    tally = Tally(rejector.baseline, len(rejector.scorer.recipe.classes.names))
                    tally.add(uncertainty[rows], prediction[rows], accept[rows])
                    drift, truth = tally.drift(labelled=True), wrong[rows][accept[rows]].mean()
                    signs = [drift.share_rose, bool(drift.border_excess), bool(drift.classes)]
                    off = abs(drift.values["unknown_share"] - sum(shares))
                    found[mix].append([any(signs), off, truth, drift.values["risk"], *signs])
        print(f"{name}, {method}")
        for mix, rows in found.items():
            rows = np.array(rows)
            print(
                f"  {mix}: risk {rows[:, 2].mean():.3f}, estimated {rows[:, 3].mean():.3f}; "
                f"signs {rows[:, 4:].mean(axis=0).round(2)}"
            )
            if mix == "unchanged":
                verdict("percent of alarms", 100 * rows[:, 0].mean(), at_most=5)
            elif len(rows := rows[rows[:, 2] > risk] if mix == "turned new" else rows) and (
                mix == "more new" or method == "posterior"
            ):
                verdict(f"percent of alarms in {len(rows)}", 100 * rows[:, 0].mean(), at_least=95)
        verdict(
            "percent error of the share",
            100 * np.mean([r[1] for rows in found.values() for r in rows]),
            at_most=5,
        )

bank = DATA / "banking77"
for method in ("msp", "knn", "posterior"):
    rejector = uosr_cli.fit(
        bank, method, error_cost=10, unknown_share=0.2, unknowns="listed"
    ).rejector
    found, table = rejector.decide(bank), uosr_cli.score(bank, "msp").table.to_pydict()
    unknown = np.array(table["is_ood"])
    wrong = unknown | (found.prediction != np.array(table["label"]))
    gains = np.where(unknown, 0.2 / unknown.sum(), 0.8 / (~unknown).sum()) * (10 * wrong - 1)
    best = 1 + np.cumsum(gains[np.argsort(found.uncertainty)]).min()
    verdict(
        f"{method}: percent over the best cost",
        100 * ((1 + gains[found.accept].sum()) / best - 1),
        at_most=3,
    )

if "--no-timing" not in sys.argv:
    large = synthetic_run("serving", 100, 64, {"train": 5000, "val": 5000, "test": 1_000_000})
    for run, method in ((bank, "posterior"), (large, "msp")):
        uosr("fit", run, "-m", method, "--keep-correct", 0.9, "-o", SCRATCH / "r.uosr")()
        sides = {name: uosr(name, SCRATCH / "r.uosr", run) for name in ("audit", "monitor")}
        times = race(
            sides | {"apply": uosr("apply", SCRATCH / "r.uosr", run, "-o", SCRATCH / "out.parquet")}
        )
        for name in sides:
            verdict(f"{run.name}: {name} over apply", times[name] / times["apply"], at_most=1.3)
