"""The loop on real runs: label 300 random rows of traffic, update, and judge on other traffic.

Each draw takes its labelled rows from the test rows and the unknown set, and the updated rule is
judged on the rest of those. The run's own references are withheld. Then shortlists, and the cost
of explanations. Usage: loop.py [DRAWS] [RUN...] [updates] [shortlists] [costs]
"""

import sys

from harness import DATA, SCRATCH, race, uosr, verdict

import numpy as np  # isort: skip
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import stats

import uosr_cli

# The unknown set, the risk, and the coverage to reach with a fifth of the traffic unknown.
RUNS = {
    "banking77": ("ood_heldout", 0.08, 0.66),
    "clinc150": ("ood_heldout", 0.05, 0.70),
    "cifar100": ("ood_tinyimagenet", 0.25, None),
}
DRAWS, LABELS = int(sys.argv[1]) if sys.argv[1:] else 100, 300
PARTS = ("updates", "shortlists", "costs")


def table(name, split):
    rows = pq.read_table(DATA / name / f"{split}.parquet", columns=["logits", "features", "label"])
    # A ninth of this bank, so that 200 updates take minutes.
    return rows[::9] if (name, split) == ("cifar100", "train") else rows


def traffic_of(known, unknown, share, random):
    """As many rows as there are labels, each unknown with the chance `share`."""
    count = random.binomial(LABELS, share)
    known, unknown = known[: LABELS - count], unknown[:count]
    names = [
        *map(str, known["label"].to_pylist()),
        *(f"new {n}" for n in unknown["label"].to_pylist()),
    ]
    rows = pa.concat_tables([known, unknown]).drop_columns("label")
    return rows, np.array(names)


def in_use(rejector, known, unknown, share):
    """The coverage, the risk, and the standard error of that risk."""
    decided, let_in = rejector.decide(known), rejector.decide(unknown).accept
    wrong = decided.accept & (decided.prediction != known["label"].to_numpy())
    coverage = (1 - share) * decided.accept.mean() + share * let_in.mean()
    risk = ((1 - share) * wrong.mean() + share * let_in.mean()) / coverage
    noise = np.hypot((1 - share) * stats.sem(wrong), share * stats.sem(let_in)) / coverage
    return coverage, risk, noise


def measure_updates(name, run, test, unknown):
    _, risk, least_coverage = RUNS[name]
    first = uosr_cli.fit(run, "posterior", max_risk=risk, unknown_share=0).rejector
    for share in (0.2, 0.02):
        outcomes, alone = [], 0
        for seed in range(DRAWS):
            random = np.random.default_rng(seed)
            known, new = (rows.take(random.permutation(len(rows))) for rows in (test, unknown))
            traffic, names = traffic_of(known, new, share, random)
            sheet = uosr_cli.monitor(first, traffic, sample=LABELS, seed=seed).sample
            sheet = sheet.drop_columns("label").append_column(
                "label", pa.array(names[sheet["id"].to_numpy()])
            )
            try:
                updated, report = uosr_cli.update(
                    first, run, labels=sheet, traffic=traffic, seed=seed
                )
            except uosr_cli.AimNotMet:
                continue
            alone += bool(report.caveats)
            used = int(np.char.startswith(names, "new").sum())
            outcomes.append(in_use(updated, known[LABELS - used :], new[used:], share))
        coverages, risks, noise = np.reshape(outcomes, (-1, 3)).T
        print(
            f"{name}, risk {risk}, share {share}: a threshold in {len(outcomes)} of {DRAWS}, by "
            f"the sample alone in {alone}; mean coverage {coverages.sum() / DRAWS:.3f}; over the "
            f"risk by more than the judging's noise in {(risks - 1.645 * noise > risk).sum()}"
        )
        verdict("draws broken", (risks > risk).sum(), at_most=stats.binom.ppf(0.95, DRAWS, 0.05))
        if least_coverage and share == 0.2:
            verdict("mean coverage", coverages.sum() / DRAWS, at_least=least_coverage)


def measure_shortlists(name, run, test):
    """On the run's own val and test, which is one draw, and on 20 fresh splits of those rows."""
    both, size = pa.concat_tables([run["val"], test]), len(run["val"])
    shuffled = (both.take(np.random.default_rng(seed).permutation(len(both))) for seed in range(20))
    splits = [(run["val"], test), *((rows[:size], rows[size:]) for rows in shuffled)]
    for aim in (0.9, 0.95):
        found = []
        for val, judged in splits:
            fitted = uosr_cli.fit(run | {"val": val}, "posterior", keep_correct=0.8, shortlist=aim)
            metrics = uosr_cli.audit(fitted.rejector, judged).results[0].metrics
            found.append([metrics["shortlist_coverage"], metrics["shortlist_size"]])
        held, classes = np.mean(found[1:], axis=0)
        print(
            f"{name}, --shortlist {aim}: holds {held:.3f} with {classes:.1f} classes, and "
            f"{found[0][0]:.3f} on the run's own split"
        )
        verdict("points from the aim", 100 * abs(held - aim), at_most=2)


def measure_explaining(name):
    saved, out = SCRATCH / "r.uosr", SCRATCH / "out.parquet"
    for method in ("posterior", "knn"):
        uosr("fit", DATA / name, "-m", method, "--keep-correct", 0.8, "-o", saved)()
        plain = ("apply", saved, DATA / name, "-o", out)
        times = race({"apply": uosr(*plain), "--explain": uosr(*plain, "--explain")}, 5)
        verdict(f"{name}, {method}: --explain", times["--explain"] / times["apply"], at_most=1.2)


parts = [word for word in sys.argv[2:] if word in PARTS] or PARTS
for name in [word for word in sys.argv[2:] if word not in PARTS] or RUNS:
    run = {split: table(name, split) for split in ("train", "val")}
    test = table(name, "test")
    if "updates" in parts:
        measure_updates(name, run, test, table(name, RUNS[name][0]))
    if "shortlists" in parts:
        measure_shortlists(name, run, test)
    if "costs" in parts:
        measure_explaining(name)
