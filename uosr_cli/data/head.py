"""The model's last layer, as the user gives it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uosr_cli.data.split import Split
from uosr_cli.errors import InputError
from uosr_cli.io import vectors
from uosr_cli.io.arrow import CellError
from uosr_cli.io.opening import TableLike, is_path, open_readers
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.arrays import Array
from uosr_cli.numerics.linear import LINEAR_TOLERANCE, misfit


def _arrays(table: TableLike, name: str) -> Mapping[str, Array]:
    reader = open_readers(table, name, lambda _: False)[0]
    arrays = {}
    for key in ("weight", "bias"):
        matches = [column for column in reader.columns if column.lower().split(".")[-1] == key]
        if len(matches) != 1:
            raise InputError(
                f"{name} needs one array named '{key}'. Save the last layer with "
                "np.savez('head.npz', weight=W, bias=b); a layer with no bias has b = zeros."
            )
        try:
            rows = [vectors.decode(batch[matches[0]]) for batch in reader.read(matches, 1 << 20)]
        except CellError as error:
            raise InputError(f"{name}, row {error.row}, column '{key}': {error}") from None
        arrays[key] = np.concatenate(rows).astype(np.float64) if rows else np.zeros((0, 0))
    return arrays


def load_head(table: TableLike, rows: Split, kept: Sequence[int] | None) -> dict[str, Any]:
    """`weight` and `bias`, checked against the features and logits of `rows`."""
    name = str(table) if is_path(table) else "head"
    arrays = _arrays(table, name)
    weight, bias = arrays["weight"], arrays["bias"].reshape(-1)
    classes = len(rows.classes.names)
    if len(weight) == len(bias) == 1 and classes == 2:  # one logit z is read as (-z/2, z/2)
        weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    if kept is not None and len(weight) == len(bias) > max(kept):
        weight, bias = weight[list(kept)], bias[list(kept)]
    width = weight.shape[-1] if rows.why_unavailable("features") else rows.width("features")
    if rows.classes.origin is None:
        classes = len(weight)
    if weight.shape != (classes, width) or bias.shape != (classes,):
        raise InputError(
            f"{name}: 'weight' has shape {weight.shape} and 'bias' {bias.shape}, but {classes} "
            f"classes and {width} features need ({classes}, {width}) and ({classes},). Save the "
            "last layer of the model that made this run, and transpose 'weight' if necessary."
        )
    head: dict[str, Any] = {"weight": weight, "bias": bias}
    if not rows.why_unavailable("features") and not rows.why_unavailable("logits"):
        sample = next(rows.batches(["features", "logits"], 256))
        logits = sample["logits"].astype(np.float64)
        errors = sample["features"] @ weight.T + bias - logits
        is_unmasked = sample["logits"] > MASKED
        share = misfit(
            float((errors[is_unmasked] ** 2).sum()), float((logits[is_unmasked] ** 2).sum())
        )
        if share > LINEAR_TOLERANCE:
            head["note"] = (
                f"{name} does not reproduce the logits from the features (off by {share:.0%}); "
                "check that it is the last layer of this model."
            )
    return head
