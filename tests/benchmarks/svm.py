"""PI-SVM and W-SVM on a LETTER split, against a serial loop of scikit-learn machines."""

from harness import DATA, SCRATCH, race, uosr, vectors, verdict

import numpy as np  # isort: skip
import pyarrow.parquet as pq
from sklearn.svm import SVC, OneClassSVM

import uosr_cli

PATH, KNOWN, RUN = DATA / "letter" / "letter.parquet", list("BCFKLNOQRSTUWYZ"), SCRATCH / "letter"
features = vectors(PATH, "features").astype(float) / 7.5 - 1
letters = np.array(pq.read_table(PATH)["label"].to_pylist())
is_train = np.isin(letters, KNOWN) & (np.arange(20_000) < 16_000)
train, labels, test = features[is_train], letters[is_train], features[16_000:]
for name, rows in (("train", is_train), ("test", slice(16_000, None))):
    with uosr_cli.Writer(RUN / f"{name}.parquet") as out:
        out.append(features=features[rows], label=letters[rows])


def serial_loop(one_class):
    """The tails need each machine's values on its training rows. Their fits are left out."""
    for letter in KNOWN:
        machine = SVC(C=2, gamma=2, cache_size=1000).fit(train, labels == letter)
        machine.decision_function(train if one_class else train[labels == letter])
        machine.decision_function(test)
        if one_class:
            machine = OneClassSVM(gamma=2, nu=0.5).fit(train[labels == letter])
            machine.decision_function(np.r_[train[labels == letter], test])


SPECS = {name: f"{name}:C=2,gamma=2" for name in ("pi-svm", "w-svm")}
for name, spec in SPECS.items():
    print(name)
    times = race(
        {
            "serial loop": lambda name=name: serial_loop(name == "w-svm"),
            "uosr API": lambda spec=spec: uosr_cli.score(RUN, [spec]),
            "uosr command": uosr("evaluate", RUN, "-m", spec),
        }
    )
    verdict("times faster", times["serial loop"] / times["uosr API"], at_least=3)
race({"both, API": lambda: uosr_cli.score(RUN, list(SPECS.values()))})
