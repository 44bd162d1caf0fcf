"""Train the sample model on UCI LETTER and write its run into this folder.

apt-get download r-cran-mlbench && dpkg -x r-cran-mlbench_*.deb mlbench
pip install rdata
python sample_data/make.py mlbench/usr/lib/R/site-library/mlbench/data/LetterRecognition.rda
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import rdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import uosr_cli as uosr

FOLDER = Path(__file__).parent
KNOWN_CLASSES, VAL_ROWS, REFERENCES_PER_CLASS, OUTLIERS = 15, 2000, 50, 1000


def main(path):
    table = rdata.read_rda(path, default_encoding="ascii")["LetterRecognition"]
    letters = table.pop("lettr").to_numpy().astype(str)
    inputs = table.to_numpy(np.float32) / 7.5 - 1
    # LETTER repeats some rows. Keeping the first of each keeps the splits disjoint.
    rows = np.sort(np.unique(inputs, axis=0, return_index=True)[1])
    random = np.random.default_rng(0)
    known = np.sort(random.choice(np.unique(letters), KNOWN_CLASSES, replace=False))
    is_known, is_test = np.isin(letters[rows], known), rows >= 16_000
    fitting, spare = random.permutation(rows[is_known & ~is_test]), rows[~is_known & ~is_test]
    references = [spare[letters[spare] == each] for each in np.unique(letters[spare])]
    splits = {
        "train": np.sort(fitting[VAL_ROWS:]),
        "val": np.sort(fitting[:VAL_ROWS]),
        "test": rows[is_known & is_test],
        "ood_letters": rows[~is_known & is_test],
        "reference": np.concatenate([each[:REFERENCES_PER_CLASS] for each in references]),
    }

    warnings.simplefilter("ignore", ConvergenceWarning)  # stopped early, so that it errs
    model = MLPClassifier((32,), max_iter=200, random_state=0)
    model.fit(inputs[splits["train"]], letters[splits["train"]])
    (first, weight), (first_bias, bias) = model.coefs_, model.intercepts_
    np.savez(FOLDER / "head.npz", weight=weight.T, bias=bias)

    def export(name, x, **columns):
        features = np.maximum(x @ first + first_bias, 0)
        logits = features @ weight + bias
        with uosr.Writer(FOLDER / f"{name}.parquet") as out:
            out.append(logits=logits, features=features, prediction=model.predict(x), **columns)

    for name, chosen in splits.items():
        export(name, inputs[chosen], id=chosen, label=letters[chosen])
    # Background rows: each attribute comes from a different training row, so they are no letter.
    export("outliers", random.permuted(inputs[splits["train"]], axis=0)[:OUTLIERS])
    print("known letters:", "".join(known))


if __name__ == "__main__":
    main(sys.argv[1])
