"""The peer: the paper's Table 7 as a plain scikit-learn script that searches `train` once."""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from harness import vectors
from scipy.special import expit, softmax
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

run, shots = Path(sys.argv[1]), int(sys.argv[2])
judged = [run / "test.parquet", next(run.glob("ood*.parquet"))]
train = normalize(vectors(run / "train.parquet", "features"))
pool = normalize(vectors(run / "reference.parquet", "features"))
rows = normalize(np.concatenate([vectors(path, "features") for path in judged]))
logits = np.concatenate([vectors(path, "logits") for path in judged]).astype(float)
labels, pool_labels = (
    pq.read_table(run / f"{name}.parquet", columns=["label"])["label"].to_numpy()
    for name in ("test", "reference")
)
kinds = np.full(len(rows), 2)
kinds[: len(labels)] = logits[: len(labels)].argmax(axis=1) != labels


def cosines(bank, queries):
    # On unit rows, the Euclidean search is scikit-learn's fastest.
    distances = NearestNeighbors(n_neighbors=5, algorithm="brute").fit(bank).kneighbors(queries)[0]
    return 1 - distances.astype(float) ** 2 / 2


def mahalanobis(fitted_rows):
    model = LedoitWolf().fit(fitted_rows)
    centred = rows - model.location_
    return ((centred @ model.precision_) * centred).sum(axis=1)


def metrics(u):
    errors = kinds[np.argsort(u)] > 0
    found = [np.mean(np.cumsum(errors) / np.arange(1, len(u) + 1))]
    found += [roc_auc_score(kinds > 0, u), roc_auc_score(kinds == 2, u)]
    return found + [roc_auc_score(kinds[kinds != k] > 0, u[kinds != k]) for k in (1, 2)]


u0 = 1 - softmax(logits, axis=1).max(axis=1)
to_train = cosines(train, np.concatenate([rows, pool]))
to_train, pool_to_train = to_train[: len(rows)], to_train[len(rows) :]
known = mahalanobis(train)
table = {"msp": [metrics(u0)], "knn": [metrics(1 - to_train[:, 0])]}
classes = [np.flatnonzero(pool_labels == label) for label in np.unique(pool_labels)]
for episode in range(min(map(len, classes)) // shots):
    chosen = np.concatenate([each[episode * shots : (episode + 1) * shots] for each in classes])
    references = pool[chosen]
    u1 = 1 - to_train[:, 4] + cosines(references, rows)[:, 4]
    own = 1 - pool_to_train[chosen, 4] + cosines(references, references)[:, 4]
    of_train = cosines(references, train)[:, 4]
    for name, u in {
        "fs-knn": u1,
        "ssd": known - mahalanobis(references),
        "fs-knn-sum": u0 + u1,
        "fs-knn-product": u0 * u1,
        "fs-sirc": np.log(u0) + np.logaddexp(0, (u1 - of_train.mean()) / of_train.std() - 3),
        "fs-knns": u0 + u1 * expit(50 * (u1 - own.mean() + own.std())),
    }.items():
        table.setdefault(name, []).append(metrics(u))
for name, values in table.items():
    print(name, np.mean(values, axis=0).round(5))
