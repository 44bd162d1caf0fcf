"""The risk guarantee, intervals and gates in simulation; the speed of resampling and serving."""

import timeit

from harness import DATA, race, verdict

import numpy as np  # isort: skip
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import uosr_cli
from uosr_cli.metrics.thresholds import Sweep

random = np.random.default_rng(0)


def calibrations(u, kinds, risk, share, trials=1000, rows=3000):
    """The real rows are the population; each trial calibrates on a sample of it."""
    unknown, order = kinds == 2, np.argsort(u)
    mix = unknown.mean() if share is None else share
    weights = np.where(unknown, mix / unknown.sum(), (1 - mix) / (~unknown).sum())[order]
    coverage = np.cumsum(weights)
    risks = np.cumsum(weights * (kinds[order] > 0)) / coverage
    broken, covered = 0, []
    for _ in range(trials):
        groups = [np.arange(len(u))] if share is None else map(np.flatnonzero, (unknown, ~unknown))
        chosen = np.concatenate(
            [random.choice(g, rows // (1 + (share is not None))) for g in groups]
        )
        sweep = Sweep(u[chosen], kinds[chosen], share)
        index = sweep.within_risk(risk, 0.05)
        last = index and u[order].searchsorted(sweep.at(index).threshold, "right") - 1
        broken += bool(index) and risks[last] > risk
        covered.append(coverage[last] if index else 0)
    return (
        broken / trials,
        np.mean(covered),
        coverage[risks <= risk].max(initial=0),
        np.mean(np.array(covered) > 0),
    )


for name, ood in (("cifar100", "tinyimagenet"), ("clinc150", "heldout")):
    table = uosr_cli.score(DATA / name, ["msp"]).table.to_pydict()
    keep = np.array([each in (None, ood) for each in table["ood_set"]])
    kinds = np.where(table["is_ood"], 2, np.not_equal(table["label"], table["prediction"]))[keep]
    u = np.array(table["uncertainty_msp"])[keep]
    for risk, share in ((0.35, None), (0.2, None), (0.1, None), (0.05, None), (0.2, 0.2)):
        broken, coverage, oracle, found = calibrations(u, kinds, risk, share)
        print(f"{name}, risk {risk}, unknown share {share}")
        print(f"  found in {found:.0%}; mean coverage {coverage:.3f}, oracle {oracle:.3f}")
        verdict("percent broken", 100 * broken, at_most=5)
        if (name, risk) == ("cifar100", 0.35):
            verdict("coverage over the oracle's", coverage / oracle, at_least=0.85)


def normal_rows(count):
    kinds = np.r_[random.random(count) < 0.2, np.full(count, 2)]
    return kinds, {"label": np.choose(kinds, [0, 1, -1]), "prediction": np.zeros(2 * count, int)}


kinds, columns = normal_rows(2_000_000)
huge = uosr_cli.evaluate(columns | {"uncertainty": random.normal(kinds)}).results[0].metrics
truth = {"accuracy": 0.8, "auroc_inc_ood": stats.norm.cdf(2**0.5)}
truth |= {key: huge[key] for key in ("auroc_uosr", "auroc_osr", "aurc", "fpr95_uosr")}
hits, failures = dict.fromkeys(truth, 0), 0
for seed in range(1000):
    kinds, columns = normal_rows(500)
    noise = random.normal(size=(3, len(kinds))) / 2**0.5
    first, second = (columns | {"uncertainty": kinds + noise[0] + each} for each in noise[1:])
    intervals = uosr_cli.evaluate(first, bootstrap=300, seed=seed).results[0].intervals
    for key, value in truth.items():
        hits[key] += intervals[key][0] <= value <= intervals[key][1]
    gate = {"no_regression": ["auroc_uosr"], "seed": seed}
    failures += not uosr_cli.compare(first, second, **gate).passed
for key, count in hits.items():
    verdict(
        f"distance of {key}'s coverage ({count / 10}%) from 95", abs(count / 10 - 95), at_most=2
    )
print(f"--no-regression fails {failures / 10}% of the time between equal models")

kinds, columns = normal_rows(10_000)
scores = {f"uncertainty_{i}": random.normal(kinds) for i in range(10)}


def scikit_learn_draws(draws=20):
    """Five AUROCs and an AURC, where uosr gives all its metrics."""
    for rows in random.integers(len(kinds), size=(draws, len(kinds))):
        for u in scores.values():
            u, drawn = u[rows], kinds[rows]
            roc_auc_score(drawn > 0, u), roc_auc_score(drawn == 2, u)
            for absent, positive in ((2, 1), (1, 2), (0, 2)):
                roc_auc_score(drawn[drawn != absent] == positive, u[drawn != absent])
            np.mean(np.cumsum(drawn[np.argsort(u)] > 0) / np.arange(1, len(u) + 1))


times = race(
    {
        "uosr, 1,000 draws": lambda: uosr_cli.evaluate(columns | scores, bootstrap=1000),
        "scikit-learn, 20 draws": scikit_learn_draws,
    }
)
verdict(
    "times faster", 50 * times["scikit-learn, 20 draws"] / times["uosr, 1,000 draws"], at_least=20
)

row = random.normal(size=100).astype(np.float32)
bare = min(timeit.repeat(lambda: softmax(row), number=5000)) / 5000 * 1e6
for method in ("msp", "energy", "entropy"):
    rejector = uosr_cli.fit(DATA / "cifar100", method, coverage=0.8).rejector
    ours = min(timeit.repeat(lambda r=rejector: r.decide(row), number=5000)) / 5000 * 1e6
    verdict(f"microseconds for one row, {method}", ours, at_most=round(3 * bare + 50, 1))
