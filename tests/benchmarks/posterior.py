"""The quality of `posterior` on referenced and new classes and with few training rows; its cost.

Usage: posterior.py [RUN...] [costs]
"""

import sys
from statistics import geometric_mean

from harness import DATA, ROOT, TABLE_7, race, uosr, verdict

import numpy as np  # isort: skip
import pyarrow.parquet as pq

import uosr_cli
from uosr_cli.numerics.arrays import members

RUNS = [DATA / "cifar100", DATA / "clinc150", DATA / "banking77", ROOT / "sample_data"]
DRAWS = 5
ratios = {"referenced": {}, "new": {}}  # by run and number of shots


def measure_quality(run):
    pool = pq.read_table(run / "reference.parquet")
    labels = np.array(pool["label"].to_pylist())
    ood = next(path for path in sorted(run.glob("ood_*")))
    splits = {name: run / f"{name}.parquet" for name in ("train", "val", "test")} | {"ood": ood}
    plain = uosr_cli.score(splits, "posterior").table.to_pydict()
    unknown = np.array(plain["is_ood"])
    correct = np.equal(plain["label"], plain["prediction"]) & ~unknown
    results = uosr_cli.fewshot(
        splits | {"reference": pool}, ["fs-knns", "posterior"], shots=[1, 5]
    ).results
    for theirs, ours in zip(results[::2], results[1::2]):
        ratio = ours.metrics["eaurc"] / theirs.metrics["eaurc"]
        ratios["referenced"][run, ours.shots] = ratio
        print(f"{run.name}, {ours.shots}-shot, referenced classes: {ratio:.3f} of FS-KNNS")
    for shots in (1, 5, len(labels)):
        found = []
        for seed in range(DRAWS):
            random = np.random.default_rng(seed)
            seen = random.permutation(np.unique(labels))[: len(np.unique(labels)) // 2]
            rows = np.concatenate(
                [random.permutation(np.flatnonzero(labels == c))[:shots] for c in seen]
            )
            scored = uosr_cli.score(
                splits | {"reference": pool.take(rows)}, ["fs-knns", "posterior"]
            )
            new = ~unknown | ~np.isin(plain["label"], seen)
            every = (*scored.uncertainty.values(), np.array(plain["uncertainty_posterior"]))
            excess = [uosr_cli.measure(u[new], correct[new], unknown[new])["eaurc"] for u in every]
            chance, weights = (
                every[1],
                np.where(unknown, 0.5 / unknown.sum(), 0.5 / (~unknown).sum()),
            )
            bins = np.minimum(15 * chance, 14).astype(int)
            found.append([*excess, np.abs(np.bincount(bins, weights * (chance - ~correct))).sum()])
        theirs, ours, alone, ece = np.mean(found, axis=0)
        title = f"{run.name}, {shots if shots <= 5 else 'every'}-shot, new classes"
        if shots <= 5:
            ratios["new"][run, shots] = ours / theirs
        print(f"{title}: {ours / theirs:.3f} of FS-KNNS")
        verdict(f"  {ours / alone:.3f} of its E-AURC without references", ours / alone, at_most=1)
        verdict(f"  ECE {ece:.3f} on an even mix", ece, at_most=0.05)
    train = pq.read_table(splits["train"])
    classes = members(np.unique(train["label"].to_pylist(), return_inverse=True)[1])
    for each in (2, 20, 50, len(train)):
        random = np.random.default_rng(0)
        thin = train.take(np.concatenate([random.permutation(rows)[:each] for rows in classes]))
        others = {f"ood_{i}": path for i, path in enumerate(sorted(run.glob("ood_*")))}
        given = {"train": thin, "val": splits["val"], "test": splits["test"], **others}
        found = uosr_cli.evaluate(given, ["msp", "posterior"]).results
        for theirs, ours in zip(found[::2], found[1::2]):
            title = f"{run.name}, set {ours.ood}, {len(thin) // len(classes)} rows a class"
            excess = ours.metrics["eaurc"]
            verdict(
                f"{title}: {excess:.5f}, over msp", excess / theirs.metrics["eaurc"], at_most=1.1
            )


for run in RUNS:
    if run.name in sys.argv or not sys.argv[1:]:
        measure_quality(run)
for kind, found in ratios.items():
    if of_neural_models := [ratio for (run, _), ratio in found.items() if run.parent == DATA]:
        print(f"neural models, {kind} classes: {geometric_mean(of_neural_models):.3f} on average")
if "costs" in sys.argv or not sys.argv[1:]:
    sides = {"Table 7": uosr("fewshot", RUNS[0], *TABLE_7), "default": uosr("fewshot", RUNS[0])}
    times = race(sides, 2)
    verdict("time with posterior over without", times["default"] / times["Table 7"], at_most=1.5)
