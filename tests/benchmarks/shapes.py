"""Shapes that are easy to be slow on: wide features, many classes, tiny parts, many sets."""

import shutil
import sys

from harness import DATA, SCRATCH, TABLE_7, race, synthetic_run, uosr, verdict

import pyarrow.parquet as pq  # isort: skip


def wide():
    rows = {"train": 1000, "val": 1000, "test": 2000, "ood": 2000, "reference": 250}
    run = synthetic_run("wide-8192", 10, 8192, rows)
    default = uosr("evaluate", run)
    times = race({"default": default, "knn": uosr("evaluate", run, "-mknn")}, 2)
    verdict("8,192 features, over knn", times["default"] / times["knn"], at_most=5)
    verdict("peak MiB", default.peak, at_most=1024)


def classes():
    rows = {"train": 1000, "val": 1000, "test": 500, "ood": 500, "reference": 100}
    every = uosr("evaluate", synthetic_run("classes", 21_000, 64, rows), "-mall", "--allow-chance")
    race({"21,000 classes": every}, 1)
    verdict("peak MiB", every.peak, at_most=3072)


def parts():
    run, folder = synthetic_run("tiny", 10, 16, {"val": 2000, "test": 100_000}), SCRATCH / "parts"
    if not folder.exists():
        folder.mkdir()
        table = pq.read_table(run / "test.parquet")
        for part in range(5000):
            pq.write_table(table.slice(20 * part, 20), folder / f"part-{part}.parquet")
    uosr("fit", run, "-mmsp", "--coverage", 0.8, "-o", rejector := SCRATCH / "tiny.uosr")()

    def into_folder():
        shutil.rmtree(SCRATCH / "decided", ignore_errors=True)
        uosr("apply", rejector, folder, "-o", SCRATCH / "decided")()

    sides = {
        "one file": uosr("apply", rejector, folder, "-o", SCRATCH / "tiny.parquet"),
        "a folder": into_folder,
    }
    times = race(sides | {"evaluate": uosr("evaluate", folder, "-mmsp")}, 1)
    for name in sides:
        verdict(f"apply into {name}, over evaluate", times[name] / times["evaluate"], at_most=3)


def middling():
    rows = {"train": 20_000, "val": 3000, "test": 5000, "ood": 5000, "reference": 500}
    run = synthetic_run("middling", 20, 128, rows)
    race(
        {
            "openness": uosr("openness", run / "train.parquet", "--trials", 1),
            "-m all": uosr("evaluate", run, "-mall"),
        },
        1,
    )


def sets():
    compared = {}
    for count in (2, 20):
        run = synthetic_run(f"sets-{count}", 10, 16, {"test": 5000, "ood": 2000})
        named = [f"--ood=set{number}={run}/ood.parquet" for number in range(count)]
        both = [run, "-mmsp", "-menergy", *named]
        print(count, "unknown sets")
        race({"report": uosr("evaluate", *both, "--report", SCRATCH / "sets.html")}, 1)
        compared |= race({count: uosr("compare", *both)})
    verdict("compare on 20 sets, over 2", compared[20] / compared[2], at_most=3)


def shots():
    run = [DATA / "cifar100", *TABLE_7]
    race(
        {
            "5 shots": uosr("fewshot", *run),
            "5, 10 and 25": uosr("fewshot", *run, "--shots=5", "--shots=10", "--shots=25"),
        },
        1,
    )


for name in sys.argv[1:] or ("wide", "classes", "parts", "middling", "sets", "shots"):
    globals()[name]()
