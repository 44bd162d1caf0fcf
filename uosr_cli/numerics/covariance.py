"""Gaussian models of features: whitening, shrinkage and squared distances."""

from typing import Any

import numpy as np

from uosr_cli.errors import Unavailable
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.parallel import thread_count
from uosr_cli.numerics.portable import Tensor, as_float64, matmul, namespace, portable, row_dots
from uosr_cli.numerics.resources import require_memory

RIDGE = 1e-6


def scatter(rows: Array) -> Array:
    """The float64 sum of outer products."""
    width = rows.shape[1]
    require_memory(
        8 * width * width * (2 * thread_count() + 2),
        f"a covariance of {width:,} features",
        "Reduce the features first, or choose a neighbour or logit method.",
    )
    rows = rows.astype(np.float64, copy=False)
    return rows.T @ rows


def deviations(mean: Array, variance: Array) -> Array:
    """Standard deviations to divide by: 1 for a column that is constant but for rounding."""
    scale = np.sqrt(variance)
    return np.where(scale > 1e-7 * np.abs(mean), scale, 1.0)


def standardiser(rows: Array) -> dict[str, Array]:
    mean = rows.mean(axis=0, dtype=np.float64)
    return {"mean": mean, "scale": deviations(mean, rows.var(axis=0, dtype=np.float64))}


def spectrum(covariance: Array) -> tuple[Array, Array]:
    """Eigenvalues, largest first and never negative, and the axes as columns."""
    if not np.isfinite(covariance).all():
        raise Unavailable(
            "the features are too large to square, so their covariance overflows. Rescale them."
        )
    values, axes = np.linalg.eigh(covariance)
    return np.maximum(values[::-1], 0), axes[:, ::-1]


def rank(values: Array) -> int:
    """How many of the sorted eigenvalues stand clear of float32 rounding in the features."""
    return int((values > values[0] * 1e-12).sum())


def covariance_root(moments: dict[str, Any], offset: Array | None = None) -> Array:
    """R with R'R equal to the covariance of `batches`, plus the outer product of `offset`."""
    root = np.vstack([*moments["batches"], *([] if offset is None else [offset])], dtype=np.float64)
    root[: moments["count"]] -= moments["mean"]
    root[: moments["count"]] /= np.sqrt(moments["count"])
    return root


def spectrum_of(moments: dict[str, Any], offset: Array | None = None) -> tuple[Array, Array]:
    """`spectrum` of the second moment about the mean minus `offset`.

    From `batches`, it works in the span of the rows, and gives only the axes of that span.
    """
    if "batches" not in moments:
        return spectrum(moments["covariance"] + (0 if offset is None else np.outer(offset, offset)))
    root = covariance_root(moments, offset)
    values, mixes = spectrum(root @ root.T)
    used = rank(values)
    return values, root.T @ (mixes[:, :used] / np.sqrt(values[:used]))


def _mean_variance(trace: float, width: int) -> float:
    if not 0 < trace < np.inf:
        raise Unavailable("the rows have no spread to fit a covariance to. Give more varied rows.")
    return trace / width


def inverse_root(matrix: Array) -> Array:
    """An upper triangle W with W W' equal to the inverse of a positive definite matrix.

    It is the inverse of the Cholesky factor, built by halves so that most of the work is in
    products. That is faster than NumPy's own functions, and SciPy's cost 0.2 s to import.
    """
    half = len(matrix) // 2
    if half < 48:
        return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(matrix)).T)
    root = np.zeros_like(matrix)
    first = root[:half, :half] = inverse_root(matrix[:half, :half])
    below = matrix[half:, :half] @ first
    last = root[half:, half:] = inverse_root(matrix[half:, half:] - below @ below.T)
    root[:half, half:] = -(first @ below.T) @ last
    return root


def whitener(covariance: Array, shrinkage: float = 0.0) -> Array:
    """W such that |x W|^2 is the Mahalanobis distance. A ridge keeps unseen directions visible."""
    return span_whitener(covariance, shrinkage, len(covariance))[0]


def span_whitener(
    covariance: Array, shrinkage: float, width: int, floor: float = 0
) -> tuple[Array, float]:
    """`whitener` within a subspace of `width` features, and the factor for all other directions.

    `floor` is a variance that every direction has besides.
    """
    level = _mean_variance(np.trace(covariance) + floor * width, width)
    outside = floor * (1 - shrinkage) + level * max(shrinkage, RIDGE)
    shrunk = covariance * (1 - shrinkage)
    shrunk[np.diag_indices_from(shrunk)] += outside
    return inverse_root(shrunk), float(outside**-0.5)


def ledoit_wolf(gram: Array, fourth_moment: float, count: int, width: int) -> float:
    """The Ledoit-Wolf shrinkage, from X'X / n or XX' / n of centred rows and the mean of |x|^4."""
    squares = float(np.vdot(gram, gram))
    spread = squares - np.trace(gram) ** 2 / width
    return float(np.clip((fourth_moment - squares) / count / spread, 0, 1)) if spread > 0 else 0.0


def oracle_shrinkage(covariance: Array, count: int) -> float:
    """The OAS shrinkage of Chen et al. 2010, which needs only the covariance."""
    squares, level = np.mean(covariance**2), np.trace(covariance) / len(covariance)
    spread = (count + 1) * (squares - level**2 / len(covariance))
    return float(min((squares + level**2) / spread, 1)) if spread > 0 else 1.0


def shrunk_gaussian(rows: Array) -> dict[str, Any]:
    """One Ledoit-Wolf Gaussian, for `gaussian_distances`.

    Few rows give a multiple of the identity minus a term of low rank (Woodbury), so that the
    state and the work follow the number of rows and not the square of the width.
    """
    count, width = rows.shape
    mean = rows.mean(axis=0, dtype=np.float64)
    centred = rows - mean
    gram = scatter(centred if count >= width else centred.T) / count
    shrinkage = ledoit_wolf(gram, np.mean(row_dots(centred, centred) ** 2), count, width)
    if count >= width:
        return full_gaussian(mean, gram, shrinkage)
    floor = _mean_variance(np.trace(gram), width) * max(shrinkage, RIDGE)
    inner = gram * (1 - shrinkage) + floor * np.eye(count)
    axes = centred.T @ inverse_root(inner) * np.sqrt((1 - shrinkage) / (count * floor))
    return {"mean": mean, "axes": axes.astype(np.float32), "identity": 1 / floor}


def full_gaussian(mean: Array, covariance: Array, shrinkage: float) -> dict[str, Any]:
    axes = whitener(covariance, shrinkage).astype(np.float32)
    return {"mean": mean, "axes": axes, "identity": 0.0}


@portable
def gaussian_distances(rows: Tensor, gaussian: dict[str, Any]) -> Tensor:
    """`rows` are float32."""
    xp, centred = namespace(rows), rows - gaussian["mean"].astype(np.float32)
    projected = matmul(centred, gaussian["axes"])
    along = as_float64(xp.vecdot(projected, projected))
    if not gaussian["identity"]:
        return along
    lengths = as_float64(xp.vecdot(centred, centred))
    return xp.maximum(gaussian["identity"] * lengths - along, 0.0)


def squared_distances(rows: Tensor, centres: Array) -> Tensor:
    """[rows, centres], never negative. Centre both first, or the subtraction loses digits."""
    distances = matmul(rows, -2 * centres.T)
    distances += row_dots(rows, rows).astype(distances.dtype)[:, None]
    distances += row_dots(centres, centres).astype(centres.dtype)
    return namespace(rows).maximum(distances, 0.0)
