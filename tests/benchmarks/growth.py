"""Every command at a usual size, and with ten times the rows, classes, groups or unknown sets.

Each is timed as a whole process and through Python. Usage: growth.py [SHAPE...]
"""

import sys

from harness import SCRATCH, seconds, synthetic_run, uosr

import numpy as np  # isort: skip
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import uosr_cli

USUAL = {"rows": 5000, "classes": 20, "groups": 10, "sets": 2}
AIM = {"max_risk": 0.5, "unknown_share": 0.2}


def make_run(name, rows, classes, groups, sets):
    """`rows` are the known test rows, and each unknown set has half as many."""
    sizes = {"train": 5000, "val": 3000, "test": rows, "ood": rows // 2, "reference": 500}
    plain, run = synthetic_run(f"growth-{name}", classes, 96, sizes), SCRATCH / f"grown-{name}"
    run.mkdir(exist_ok=True)
    for split in sizes:
        table = pq.read_table(plain / f"{split}.parquet")
        sites = np.random.default_rng(0).integers(groups, size=len(table))
        table = table.append_column("site", pa.array(sites))
        for copy in [f"ood_{number}" for number in range(sets)] if split == "ood" else [split]:
            pq.write_table(table, run / f"{copy}.parquet")
    return run


def label_a_sample(rejector, traffic, sheet):
    drawn = uosr_cli.monitor(rejector, traffic, sample=300, show="site").sample
    labels = pq.read_table(traffic)["label"].take(drawn["id"])
    pyarrow.csv.write_csv(drawn.drop_columns("label").append_column("label", labels), sheet)


def calls(run):
    """For each command: its words, and the same call in Python."""
    rule, sheet, traffic = (
        SCRATCH / "grown.uosr",
        SCRATCH / "grown.csv",
        SCRATCH / "traffic.parquet",
    )
    out, model, two = SCRATCH / "grown.parquet", SCRATCH / "grown.onnx", ["msp", "knn"]
    pq.write_table(pq.read_table([run / "test.parquet", run / "ood_0.parquet"]), traffic)
    uosr_cli.fit(run, "posterior", **AIM).rejector.save(rule)
    sheet.unlink(missing_ok=True)
    label_a_sample(rule, traffic, sheet)
    u, aim = uosr_cli, "--max-risk 0.5 --unknown-share 0.2"
    return {
        f"score {run} -o {out}": lambda: u.score(run),
        f"evaluate {run}": lambda: u.evaluate(run),
        f"evaluate {run} -mmsp -mknn --by site": lambda: u.evaluate(run, two, by="site"),
        f"table {run} -mmsp -mknn --tune aurc": lambda: u.table(run, two, tune="aurc"),
        f"fewshot {run}": lambda: u.fewshot(run),
        f"calibrate {run}": lambda: u.calibrate(run),
        f"compare {run} -mmsp -mknn --by label": lambda: u.compare(run, None, two, by="label"),
        f"analyze {run}": lambda: u.analyze(run),
        f"inspect {run}": lambda: u.inspect(run),
        f"fit {run} -mposterior {aim} -o {rule}": lambda: u.fit(run, "posterior", **AIM),
        f"apply {rule} {run} --explain -o {out}": lambda: u.apply(rule, run, out, explain=True),
        f"audit {rule} {run} --by site": lambda: u.audit(rule, run, by="site"),
        f"monitor {rule} {run} --by site": lambda: u.monitor(rule, run, by="site"),
        f"update {rule} {run} --labels {sheet} --traffic {traffic} -o {rule}2": lambda: u.update(
            rule, run, labels=sheet, traffic=traffic
        ),
        f"export {rule} -o {model}": lambda: u.export(rule, model),
        f"openness {run} -mnno --trials 1": lambda: u.openness(run, "nno", trials=1),
        f"openworld {run} -mnno --trials 1": lambda: u.openworld(run, "nno", trials=1),
        f"adapt {run} -mnno --trials 1 --live 0": lambda: u.adapt(run, "nno", trials=1, live=0),
    }


for name in sys.argv[1:] or ("usual", *USUAL):
    print(name, flush=True)
    sizes = {key: 10 * size if key == name else size for key, size in USUAL.items()}
    for words, call in calls(make_run(name, **sizes)).items():
        command, *rest = words.split()
        if name in ("groups", "sets") and command in ("openness", "openworld", "adapt"):
            continue  # they read neither
        if name != "groups" or "site" in rest:
            title = f"{command} --by" if command == "evaluate" and "--by" in rest else command
            print(
                f"  {title}: {seconds(uosr(command, *rest)):.2f} s, in Python {seconds(call):.2f} "
                "s",
                flush=True,
            )
