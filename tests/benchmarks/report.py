"""The size and cost of the HTML report for a million rows and ten methods."""

from harness import SCRATCH, race, uosr, verdict

import numpy as np  # isort: skip

from uosr_cli import Writer

ROWS, SCORES, PAGE = 1_000_000, SCRATCH / "million.parquet", SCRATCH / "million.html"
random = np.random.default_rng(0)
kinds = random.choice(3, ROWS, p=[0.5, 0.1, 0.4])
with Writer(SCORES) as out:
    out.append(
        id=np.char.add("row-", np.arange(ROWS).astype(str)),
        label=np.where(kinds == 2, random.integers(100, size=ROWS), kinds),
        prediction=0 * kinds,
        is_ood=kinds == 2,
        **{f"uncertainty_{i}": np.exp(i * random.normal(kinds * i / 8)) for i in range(1, 11)},
    )
times = race(
    {"table": uosr("evaluate", SCORES), "page": uosr("evaluate", SCORES, "--report", PAGE)}
)
verdict("seconds added", times["page"] - times["table"], at_most=5)
verdict("megabytes", PAGE.stat().st_size / 1e6, at_most=3)
