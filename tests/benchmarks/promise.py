"""How often `fit --max-risk` breaks its promise on unknown classes that it never saw.

Each draw gives half of a run's unknown classes as references, and meets the other half in use.
Usage: promise.py [DRAWS] [RUN...]
"""

import sys

from harness import DATA, verdict

import numpy as np  # isort: skip
import pyarrow.parquet as pq

import uosr_cli

# The unknown set, the risk, and the least mean coverage of `posterior`.
RUNS = {
    "banking77": ("ood_heldout", 0.08, 0.30),
    "clinc150": ("ood_heldout", 0.05, 0.52),
    "cifar100": ("ood_tinyimagenet", 0.25, 0),
}
DRAWS = int(sys.argv[1]) if sys.argv[1:] else 100


def table(name, split):
    rows = pq.read_table(DATA / name / f"{split}.parquet", columns=["logits", "features", "label"])
    # A ninth of this bank, so that 300 fits take minutes.
    return rows[::9] if (name, split) == ("cifar100", "train") else rows


def curves(rejector, test, unknown, share):
    """The coverage and risk in use at the rejector's threshold, and the best coverage's inputs."""
    known, other = rejector.decide(test), rejector.decide(unknown)
    wrong = np.r_[known.prediction != test["label"].to_numpy(), np.ones(len(unknown))]
    weights = np.repeat([(1 - share) / len(test), share / len(unknown)], [len(test), len(unknown)])
    order = np.argsort(np.r_[known.uncertainty, other.uncertainty])
    coverage = np.cumsum(weights[order])
    last = max(known.accept.sum() + other.accept.sum() - 1, 0)
    return coverage, np.cumsum((weights * wrong)[order]) / coverage, last


for name in sys.argv[2:] or RUNS:
    ood, risk, least = RUNS[name]
    run = {split: table(name, split) for split in ("train", "val", "reference")}
    test, unknown = table(name, "test"), table(name, ood)
    labels = run["reference"]["label"].to_numpy()
    if name == "banking77":
        aim, found = {"max_risk": 0.05, "unknown_share": 0.2, "unknowns": "listed"}, []
        for seed in range(10):
            rejector = uosr_cli.fit(run, "posterior", seed=seed, **aim).rejector
            coverage, risks, last = curves(rejector, test, unknown, 0.2)
            found.append((coverage[last], risks[last]))
        whole = uosr_cli.Scorer("posterior:unknown_share=0.2,novel_share=0.02").fit(run)
        coverage, risks, _ = curves(uosr_cli.Rejector(whole, 1), test, unknown, 0.2)
        (ours, risked), oracle = np.mean(found, axis=0), coverage[risks <= 0.05].max()
        print(f"listed unknowns: coverage {ours:.3f}, risk {risked:.3f}; oracle {oracle:.3f}")
        verdict("share of the oracle's coverage", ours / oracle, at_least=0.9)
    for method in ("posterior", "fs-knns", "knn"):
        found = []
        for seed in range(DRAWS):
            classes = np.random.default_rng(seed).permutation(np.unique(labels))
            seen = classes[: len(classes) // 2]
            given = run | {"reference": run["reference"].filter(np.isin(labels, seen))}
            try:
                fitted = uosr_cli.fit(given, method, max_risk=risk, unknown_share=0.3, seed=seed)
            except uosr_cli.AimNotMet:
                continue
            new = unknown.filter(~np.isin(unknown["label"].to_numpy(), seen))
            coverage, risks, last = curves(fitted.rejector, test, new, 0.3)
            found.append((coverage[last], risks[last]))
        coverages, risks = np.reshape(found, (-1, 2)).T
        print(
            f"{name}, {method}: a threshold in {len(found)} of {DRAWS}, mean coverage "
            f"{coverages.sum() / DRAWS:.3f}, mean risk {risks.sum() / max(len(found), 1):.3f}"
        )
        verdict("percent broken", 100 * (risks > risk).sum() / DRAWS, at_most=10)
        if method == "posterior" and least:
            verdict("mean coverage", coverages.sum() / DRAWS, at_least=least)
