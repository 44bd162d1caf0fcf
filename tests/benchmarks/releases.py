"""Whole commands beside an earlier commit's. Usage: releases.py COMMIT [WORD...]

With words, only the commands whose title has one of them are run.
"""

import sys

from harness import DATA, ROOT, SCRATCH, python, race, source_at, synthetic_run, verdict

commit, *words = sys.argv[1:]
sample, text, images = ROOT / "sample_data", DATA / "clinc150", DATA / "cifar100"
wide = synthetic_run("wide", 100, 2048, {"train": 50_000, "test": 10_000, "ood": 10_000})
long = synthetic_run("serving", 100, 64, {"train": 5000, "val": 5000, "test": 1_000_000})
aim = ["--max-risk", 0.1, "--unknown-share", 0.2]
# The title, the command and the number of rounds. {} is a path of each side's own.
COMMANDS = [
    ("small help", ["--help"], 15),
    ("small evaluate", ["evaluate", sample], 15),
    ("small evaluate, msp", ["evaluate", sample, "-m", "msp"], 15),
    ("small fewshot", ["fewshot", sample, "--shots", 5], 9),
    ("evaluate clinc150", ["evaluate", text], 7),
    ("evaluate cifar100", ["evaluate", images], 3),
    ("fewshot clinc150", ["fewshot", text, "--shots", 5], 5),
    ("bootstrap clinc150", ["evaluate", text, "-m", "msp", "--bootstrap", 1000], 5),
    ("compare clinc150", ["compare", text, "-m", "msp", "-m", "knn"], 5),
    ("fit clinc150", ["fit", text, "-m", "posterior", *aim, "-o", "{}.uosr"], 5),
    ("apply clinc150", ["apply", "{}.uosr", text, "-o", "{}.parquet"], 7),
    ("audit clinc150", ["audit", "{}.uosr", text], 7),
    ("monitor clinc150", ["monitor", "{}.uosr", text], 7),
    ("loading 2,048 features", ["score", wide, "-m", "mahalanobis", "-o", "{}.parquet"], 5),
    ("loading a million rows", ["evaluate", long, "-m", "msp"], 7),
]

for title, command, rounds in COMMANDS:
    if words and not any(word in title for word in words):
        continue
    print(title)
    sides = {
        name: python(
            *("-P", "-m", "uosr_cli"),
            *(str(word).format(SCRATCH / name) for word in command),
            env={"PYTHONPATH": str(source)},
        )
        for name, source in ((commit, source_at(commit)), ("today", ROOT))
    }
    times = race(sides, rounds)
    verdict(f"time over {commit}'s", times["today"] / times[commit], at_most=1.03)
