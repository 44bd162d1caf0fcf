"""How often `fit --max-risk` breaks its promise on unknown classes that it never saw.

Each draw gives some of a run's unknown classes as references, and meets the others in use. Those
are themselves a small sample of classes, so a draw can look broken by their noise alone. `knn`
learns nothing from references, so for it that noise can be removed: it is also judged on all the
classes, with the references drawn from them with replacement. Usage: promise.py [DRAWS] [RUN...]
"""

import sys

from harness import DATA, verdict

import numpy as np  # isort: skip
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import stats

import uosr_cli

# The unknown set, the risk, and the shares of its classes that are given as references.
RUNS = {
    "banking77": ("ood_heldout", 0.08, (0.5, 0.75)),
    "clinc150": ("ood_heldout", 0.05, (0.5, 0.8)),
    "cifar100": ("ood_tinyimagenet", 0.25, (0.5,)),
}
DRAWS, SHARE = int(sys.argv[1]) if sys.argv[1:] else 100, 0.3


def table(name, split):
    rows = pq.read_table(DATA / name / f"{split}.parquet", columns=["logits", "features", "label"])
    # A ninth of this bank, so that 300 fits take minutes.
    return rows[::9] if (name, split) == ("cifar100", "train") else rows


def in_use(rejector, test, unknown):
    """The coverage, the risk, and its standard error from the sampling of unknown classes."""
    known, labels = rejector.decide(test), unknown["label"].to_numpy()
    accepted = rejector.decide(unknown).accept
    let_in = np.array([accepted[labels == label].mean() for label in np.unique(labels)])
    wrong = np.mean(known.accept & (known.prediction != test["label"].to_numpy()))
    coverage = (1 - SHARE) * known.accept.mean() + SHARE * let_in.mean()
    risk = ((1 - SHARE) * wrong + SHARE * let_in.mean()) / coverage
    return coverage, risk, SHARE * (1 - risk) * stats.sem(let_in) / coverage


def show(title, risk, outcomes):
    promised, coverages, risks, errors = np.reshape(outcomes, (-1, 4)).T
    broken = risks > risk
    print(
        f"{title}: a threshold in {len(outcomes)} of {DRAWS}, a probability in "
        f"{promised.sum():.0f}; mean coverage {coverages.sum() / DRAWS:.3f}; over the risk in "
        f"{broken.sum()}, and by more than the judging's own noise in "
        f"{(risks - 1.645 * errors > risk).sum()}"
    )
    by_chance = stats.binom.ppf(0.95, DRAWS, 0.05)  # What a true 5% can show in this many draws.
    verdict("draws broken with a probability", broken @ promised, at_most=by_chance)


def fitted(run, references, method, risk, seed):
    try:
        given = run | {"reference": references}
        return uosr_cli.fit(given, method, max_risk=risk, unknown_share=SHARE, seed=seed)
    except uosr_cli.AimNotMet:
        return None


def with_replacement(references, count, random):
    labels = references["label"].to_numpy()
    drawn = [
        references.filter(labels == label) for label in random.choice(np.unique(labels), count)
    ]
    renamed = (t.set_column(2, "label", pa.array([1000 + i] * len(t))) for i, t in enumerate(drawn))
    return pa.concat_tables(renamed)


def measure_listed(name, run, test, unknown):
    """With every class among the references, against the best threshold for the judged rows."""
    aim = {"max_risk": 0.05, "unknown_share": SHARE, "unknowns": "listed"}
    rejector = uosr_cli.fit(run, "posterior", **aim).rejector
    known, others = rejector.decide(test), rejector.decide(unknown)
    sizes = np.array([len(test), len(unknown)])
    order = np.argsort(np.r_[known.uncertainty, others.uncertainty])
    weights = np.repeat([1 - SHARE, SHARE] / sizes, sizes)[order]
    wrong = np.r_[known.prediction != test["label"].to_numpy(), np.ones(len(unknown))][order]
    coverages = np.cumsum(weights)
    best = coverages[np.cumsum(weights * wrong) <= aim["max_risk"] * coverages].max()
    coverage, risk, _ = in_use(rejector, test, unknown)
    print(f"{name}, listed classes: coverage {coverage:.3f} at risk {risk:.3f}; oracle {best:.3f}")


for name in sys.argv[2:] or RUNS:
    ood, risk, shares = RUNS[name]
    run = {split: table(name, split) for split in ("train", "val")}
    references, test, unknown = (table(name, split) for split in ("reference", "test", ood))
    if name == "banking77":
        measure_listed(name, run | {"reference": references}, test, unknown)
    labels = references["label"].to_numpy()
    for count in (int(share * len(set(labels))) for share in shares):
        for method in ("posterior", "fs-knns", "knn", "knn, judged on all classes"):
            outcomes = []
            for seed in range(DRAWS):
                random = np.random.default_rng(seed)
                if "all" in method:
                    given, new = with_replacement(references, count, random), unknown
                else:
                    seen = random.permutation(np.unique(labels))[:count]
                    given = references.filter(np.isin(labels, seen))
                    new = unknown.filter(~np.isin(unknown["label"].to_numpy(), seen))
                if found := fitted(run, given, method.split(",")[0], risk, seed):
                    is_promised = found.report.results[0].delta is not None
                    outcomes.append([is_promised, *in_use(found.rejector, test, new)])
            show(f"{name}, {count} classes, {method}", risk, outcomes)
