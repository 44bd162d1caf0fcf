"""The quality of `posterior` against FS-KNNS and the catalogue, and its cost in the 5-shot table.

Run other_runs.py first, to include the runs on which nothing was tuned.
"""

from statistics import geometric_mean

from harness import DATA, ROOT, SCRATCH, TABLE_7, race, uosr, verdict

import uosr_cli

RUNS = [DATA / "cifar100", DATA / "clinc150", ROOT / "sample_data"]
OTHERS = [SCRATCH / name for name in ("fashion-mnist", "digits", "landsat")]
ratios = {}
print("run, shots, E-AURC ratio, then UOSR and InC/InW AUROC of FS-KNNS and posterior")
for run in [*RUNS, *(run for run in OTHERS if run.exists())]:
    results = uosr_cli.fewshot(run, ["msp", "fs-knns", "posterior"], shots=[1, 5]).results
    for msp, theirs, ours in zip(*(results[start::3] for start in range(3))):
        if ours.ood == "oos":
            gain = 100 * (ours.metrics["auroc_uosr"] - msp.metrics["auroc_uosr"])
            verdict(f"{ours.shots}-shot gain over msp on ood_oos", gain, at_least=0)
            continue
        ratios[run, ours.shots] = ratio = ours.metrics["eaurc"] / theirs.metrics["eaurc"]
        keys = ("auroc_uosr", "auroc_inc_inw")
        aurocs = (f"{100 * each.metrics[key]:.1f}" for key in keys for each in (theirs, ours))
        print(" ", run.name, ours.shots, f"{ratio:.3f}", *aurocs)
main = [ratio for (run, _), ratio in ratios.items() if run in RUNS]
verdict("geometric mean, three runs", geometric_mean(main), at_most=0.5)
verdict("geometric mean, all runs", geometric_mean(ratios.values()), at_most=0.5)
verdict("worst case", max(ratios.values()), at_most=1)
for shots in (1, 5):
    verdict(f"cifar100, {shots}-shot", ratios[RUNS[0], shots], at_most=0.75)

for run in RUNS[:2]:
    splits = {path.stem: path for path in run.glob("*.parquet")}
    del splits["reference"]
    results = uosr_cli.evaluate(splits | {"head": run / "head.npz"}, ["all"]).results
    for ood in dict.fromkeys(each.ood for each in results):
        found = {r.method: 100 * r.metrics["auroc_uosr"] for r in results if r.ood == ood}
        ours, best = found.pop("posterior"), max(found, key=found.get)
        verdict(f"no references, {ood}, against {best}", ours, at_least=round(found[best], 2))

times = race({"Table 7": uosr("fewshot", RUNS[0], *TABLE_7), "default": uosr("fewshot", RUNS[0])})
verdict("time with posterior over without", times["default"] / times["Table 7"], at_most=1.5)
