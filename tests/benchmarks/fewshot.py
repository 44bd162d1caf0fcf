"""The few-shot table, whole process, against the scikit-learn script."""

import sys

from harness import DATA, HERE, TABLE_7, python, race, uosr, verdict

RUN = DATA / "cifar100"

for shots in map(int, sys.argv[1:] or (5, 1)):
    print(f"{shots}-shot, {50 // shots} episodes")
    ours = uosr("fewshot", RUN, "--shots", shots, *TABLE_7)
    times = race({"uosr": ours, "scikit-learn": python(HERE / "sklearn_fewshot.py", RUN, shots)}, 1)
    verdict("times faster", times["scikit-learn"] / times["uosr"], at_least=5)
    verdict("peak MiB", ours.peak, at_most=1024)
