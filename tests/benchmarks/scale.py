"""Start-up, ten million scores, and two million rows of logits."""

from harness import ROOT, SCRATCH, python, race, uosr, verdict

import numpy as np  # isort: skip
from sklearn.metrics import roc_auc_score

import uosr_cli

imports = python("-c", "import numpy, pyarrow.parquet, typer, rich")
small = uosr("evaluate", ROOT / "sample_data" / "test.parquet", "-m", "msp", "-m", "energy")
times = race({"imports": imports, "small evaluate": small, "--help": uosr("--help")}, 20)
verdict(
    "a small evaluate over the imports", times["small evaluate"] / times["imports"], at_most=1.6
)

random = np.random.default_rng(0)
kinds = random.choice(3, 10_000_000, p=[0.5, 0.1, 0.4])
u = random.normal(kinds)
table = {"uncertainty": u, "label": np.choose(kinds, [0, 1, -1]), "prediction": 0 * kinds}


def scikit_learn():
    roc_auc_score(kinds > 0, u), roc_auc_score(kinds == 2, u)
    for absent, positive in ((2, 1), (1, 2), (0, 2)):
        roc_auc_score(kinds[kinds != absent] == positive, u[kinds != absent])
    np.mean(np.cumsum(kinds[np.argsort(u)] > 0) / np.arange(1, len(u) + 1))


times = race({"uosr.evaluate": lambda: uosr_cli.evaluate(table), "scikit-learn": scikit_learn}, 2)
verdict(
    "times faster on 10 million scores", times["scikit-learn"] / times["uosr.evaluate"], at_least=10
)

sides = {}
for rows in (200_000, 2_000_000):
    if not (path := SCRATCH / f"logits-{rows}.parquet").exists():
        with uosr_cli.Writer(path) as out:
            for _ in range(rows // 50_000):
                labels = random.integers(-1, 100, 50_000)
                logits = random.standard_normal((50_000, 100), np.float32)
                out.append(
                    logits=logits + 3 * np.eye(101, 100, dtype=np.float32)[labels], label=labels
                )
    sides[rows] = uosr("evaluate", path, "-m", "msp", "-m", "energy")
times = race(sides)
verdict("time for 10x the rows", times[2_000_000] / times[200_000], at_most=11)
verdict("peak MiB", sides[2_000_000].peak, at_most=600)
