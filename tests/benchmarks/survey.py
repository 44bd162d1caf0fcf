"""Times every method and command on runs of several shapes, to show where the time goes."""

from harness import SCRATCH, seconds, synthetic_run, uosr

import uosr_cli

SHAPES = {  # classes, features, sparse, training rows
    "2 x 16, dense": (2, 16, False, 8000),
    "10 x 2048, sparse": (10, 2048, True, 8000),
    "1000 x 256, dense": (1000, 256, False, 20_000),
}
for title, (classes, width, sparse, train) in SHAPES.items():
    rows = {
        "train": train,
        "val": 3000,
        "test": 5000,
        "ood": 5000,
        "reference": 1000,
        "outliers": 1000,
    }
    run, times = synthetic_run(f"survey-{classes}", classes, width, rows, sparse), {}
    for info in uosr_cli.methods().results:
        if "SVM" not in (info.named_only or "") or classes <= 10:
            try:
                times[info.name] = seconds(lambda n=info.name, r=run: uosr_cli.evaluate(r, [n]))
            except uosr_cli.InputError:
                continue
    ranked = sorted(times.items(), key=lambda item: -item[1])
    print(
        title, "by the API:", ", ".join(f"{name} {taken:.2f}" for name, taken in ranked), flush=True
    )
    rejector = SCRATCH / "survey.uosr"
    commands = {
        "score": [run],
        "evaluate": [run],
        "fewshot": [run],
        "calibrate": [run],
        "inspect": [run],
        "compare": [run, "-mmsp", "-mknn"],
        "fit": [run, "-mposterior", "--coverage", 0.8, "-o", rejector],
        "apply": [rejector, run],
    }
    if classes > 2:
        commands |= {
            name: [run, "-mnno", "--trials", 1] for name in ("openness", "openworld", "adapt")
        }
        commands["adapt"] += ["--live", 0]
    timed = (f"{name} {seconds(uosr(name, *words)):.2f}" for name, words in commands.items())
    print(title, "by command:", ", ".join(timed), flush=True)
