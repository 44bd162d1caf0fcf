"""Makes three more real runs, on which nothing in uosr was tuned. Each is a scikit-learn MLP.

apt-get download dataset-fashion-mnist r-cran-mlbench; unpack both with `dpkg -x FILE debs`
pip install rdata
python tests/benchmarks/other_runs.py debs

Fashion-MNIST is by Xiao, Rasul and Vollgraf (Zalando Research); the digits are by Alpaydin and
Kaynak, and Statlog Landsat by Srinivasan (both from the UCI Machine Learning Repository).
"""

import gzip
import sys
import warnings
from pathlib import Path

from harness import SCRATCH

import numpy as np  # isort: skip
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from uosr_cli import Writer


def make(name, inputs, labels, unknown_classes, layers, epochs, references=50):
    """Seeded unknown classes; 55% of the known rows train, 15% are val and 30% are test."""
    random = np.random.default_rng(0)
    classes = random.permutation(np.unique(labels))
    labels = np.argmax(labels[:, None] == classes, axis=1)
    order, known_count = random.permutation(len(labels)), len(classes) - unknown_classes
    known = order[labels[order] < known_count]
    cuts = [int(share * len(known)) for share in (0.55, 0.7)]
    splits = dict(zip(("train", "val", "test"), np.split(known, cuts)))
    unknown = [order[labels[order] == label] for label in range(known_count, len(classes))]
    splits["reference"] = np.concatenate([rows[:references] for rows in unknown])
    each = len(splits["test"]) // unknown_classes
    splits["ood"] = np.concatenate([rows[references : references + each] for rows in unknown])
    warnings.simplefilter("ignore")
    model = MLPClassifier(layers, max_iter=epochs, random_state=0)
    model.fit(inputs[splits["train"]], labels[splits["train"]])
    for split, rows in splits.items():
        features = inputs[rows]
        for weight, bias in zip(model.coefs_[:-1], model.intercepts_):
            features = np.maximum(features @ weight + bias, 0)
        logits = features @ model.coefs_[-1] + model.intercepts_[-1]
        with Writer(SCRATCH / name / f"{split}.parquet") as out:
            out.append(logits=logits, features=features, label=labels[rows])


def main(debs):
    import rdata

    def idx(name, header):
        path = debs / "usr/share/datasets/fashion-mnist" / name
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    images = idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
    make("fashion-mnist", images, idx("train-labels-idx1-ubyte.gz", 8), 4, (256, 128), 12)
    digits = load_digits()
    make("digits", digits.data.astype(np.float32) / 16, digits.target, 4, (64,), 100)
    path = debs / "usr/lib/R/site-library/mlbench/data/Satellite.rda"
    table = rdata.read_rda(path, default_encoding="ascii")["Satellite"]
    labels, inputs = table.pop("classes").to_numpy().astype(str), table.to_numpy(np.float32)
    make("landsat", (inputs - inputs.mean(axis=0)) / inputs.std(axis=0), labels, 2, (128, 64), 60)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
