"""A small bank: each class's rows, replaced by the centres that k-means finds among them."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from uosr_cli.numerics.arrays import Array, content_order, members, row_norms, unit_rows
from uosr_cli.numerics.parallel import in_turn

_ROUNDS = 20


def centres_of_each_class(counts: Array, size: float) -> Array:
    """`size` is a share of the rows if it is at most 1, and otherwise their number in all.

    The classes share the centres in proportion to their rows, and each has at least one.
    """
    exact = counts * min(size if size <= 1 else size / counts.sum(), 1)
    chosen = np.maximum(np.floor(exact + 1e-9), 1).astype(int)
    spare = max(round(exact.sum()) - chosen.sum(), 0)
    chosen[np.argsort(chosen - exact, kind="stable")[:spare]] += 1
    return np.asarray(np.minimum(chosen, counts))


def _by_class(batches: Iterable[Array], classes: list[Array], file: IO[bytes]) -> Iterator[Array]:
    """Each class's rows in turn. They pass through a file, since all may not fit in memory."""
    places = np.argsort(np.concatenate(classes))
    start = width = 0
    for batch in batches:
        batch = np.ascontiguousarray(batch, np.float32)
        width = batch.shape[1]
        wanted = places[start : start + len(batch)]
        start += len(batch)
        order = np.argsort(wanted)
        for run in np.split(order, np.flatnonzero(np.diff(wanted[order]) > 1) + 1):
            file.seek(int(wanted[run[0]]) * width * 4)
            file.write(batch[run].data)
    file.seek(0)
    for rows in classes:
        yield np.frombuffer(file.read(len(rows) * width * 4), np.float32).reshape(-1, width)


def _k_means(directions: Array, count: int, seed: int) -> tuple[Array, Array]:
    """The centres, and the row that is nearest to each."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if count == len(directions):
        return directions, np.arange(count)
    order = content_order(directions)
    seed %= 2**32  # scikit-learn takes none larger
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated rows give repeated centres
        model = KMeans(count, init="random", n_init=1, max_iter=_ROUNDS, tol=0, random_state=seed)
        centres = unit_rows(model.fit(directions[order]).cluster_centers_)
    return centres, order[(directions[order] @ centres.T).argmax(axis=0)]


def small_bank(batches: Iterable[Array], labels: Array, size: float, seed: int) -> dict[str, Any]:
    """The centres (`rows`), the training row nearest to each (`sources`), and its `lengths`."""
    classes = members(labels)
    counts = centres_of_each_class(np.array([len(rows) for rows in classes]), size)
    ends = np.cumsum(counts)
    rows = np.zeros((0, 0), np.float32)
    sources, lengths = np.empty(ends[-1], int), np.empty(ends[-1], np.float32)
    with tempfile.TemporaryFile() as file:
        features = _by_class(batches, classes, file)
        for place in in_turn(range(len(classes)), "Shrinking the bank"):
            of_class = next(features)
            span = slice(ends[place] - counts[place], ends[place])
            if place == 0:
                rows = np.empty((ends[-1], of_class.shape[1]), np.float32)
            rows[span], nearest = _k_means(unit_rows(of_class), counts[place], seed)
            sources[span], lengths[span] = classes[place][nearest], row_norms(of_class[nearest])
    return {"rows": rows, "sources": sources, "lengths": lengths[:, None]}
