"""Many methods at once on cifar100, whole process, against the product that they share."""

from harness import DATA, bare_product, race, uosr, vectors, verdict

RUN = DATA / "cifar100"
PEER_METHODS = """msp max-logit energy entropy kl-matching knn:k=10 mahalanobis rmd vim:dim=128
nnguide:k=10 she fdbd dice:percentile=90 react:percentile=90 scale:percentile=65"""

import numpy as np  # noqa: E402

judged = [vectors(RUN / f"{name}.parquet", "features") for name in ("test", "ood_tinyimagenet")]
times = race(
    {
        "product": bare_product(np.concatenate(judged), vectors(RUN / "train.parquet", "features")),
        "15 methods": uosr("evaluate", RUN, *(f"-m{name}" for name in PEER_METHODS.split())),
        "all": uosr("evaluate", RUN, "-m", "all"),
    }
)
verdict("15 methods over the product", times["15 methods"] / times["product"], at_most=2.6)
verdict("all over the product", times["all"] / times["product"], at_most=7)
