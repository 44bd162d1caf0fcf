"""What the cache saves, and what tuning costs, on cifar100."""

import shutil

from harness import DATA, SCRATCH, race, uosr, verdict

run, cache = DATA / "cifar100", SCRATCH / "cache"
methods = [word for name in ("msp", "knn", "vim", "rmd", "posterior") for word in ("-m", name)]
again = uosr("evaluate", run, *methods, "--cache", cache)


def first():
    shutil.rmtree(cache, ignore_errors=True)
    return again()


times = race({"first": first, "again": again})
verdict("first over again", times["first"] / times["again"], at_least=10)
tuned = ["--tune", "auroc_uosr"]
times = race(
    {
        "one value": uosr("evaluate", run, "-m", "knn:k=5"),
        "two values": uosr("evaluate", run, "-m", "knn:k=1,200", *tuned),
        "ten values": uosr("evaluate", run, "-m", "knn:k=1,2,3,5,10,20,30,50,100,200", *tuned),
    }
)
verdict("ten values over one", times["ten values"] / times["one value"], at_most=1.6)
