"""What the arguments of a user's function ask for, going by their names."""

import inspect
import re
from collections.abc import Callable
from inspect import Parameter as Argument
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.engine.graph import Node, collect, either, step
from uosr_cli.errors import InputError
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.last_layer import HEAD
from uosr_cli.scorers.blocks.references import REFERENCE_CLASSES, of_references
from uosr_cli.scorers.blocks.terms import (
    FEATURES,
    LABEL,
    PREDICTION,
    PROBS,
    SEED,
    TRUE_LOGITS,
)
from uosr_cli.scorers.parameters import Between, Parameter

PLAIN_TYPES = (bool, int, float, str, type(None))
_KINDS = {"bool": bool, "int": int, "float": float, "str": str}
OF_A_BATCH = {"logits": TRUE_LOGITS, "probs": PROBS, "features": FEATURES, "prediction": PREDICTION}
_FORBIDDEN = re.compile(r"(labels?|is_ood|(test|ood)_(logits|probs|features|labels?|predictions?))")


@step
def _numbered(classes: Array) -> Any:
    return np.unique(classes, return_inverse=True)[1]


def _fitting_inputs() -> dict[str, Node]:
    inputs = {"seed": SEED, "head_weight": HEAD["weight"], "head_bias": HEAD["bias"]}
    for name, rows in OF_A_BATCH.items():
        inputs |= {
            f"{split}_{name}": collect(split, rows) for split in ("train", "val", "outliers")
        }
        inputs[f"reference_{name}"] = of_references(rows)
    inputs |= {f"{split}_labels": collect(split, LABEL) for split in ("train", "val")}
    return inputs | {"reference_labels": _numbered(REFERENCE_CLASSES)}


_OF_A_SPLIT = _fitting_inputs()


def _source(name: str) -> Node | None:
    """The node that fills an argument of this name, whether it is singular or plural."""
    for spelling in (name, f"{name}s", name.removesuffix("s")):
        if spelling in OF_A_BATCH:
            return OF_A_BATCH[spelling]
        if spelling in _OF_A_SPLIT:
            return _OF_A_SPLIT[spelling]
    return None


class Arguments(NamedTuple):
    """`data` holds the node that fills each argument; the other arguments are `parameters`."""

    data: dict[str, Node]
    parameters: dict[str, Parameter]

    def per_row(self) -> bool:
        return any(node.per_row for node in self.data.values())


def _parameter(argument: Argument) -> Parameter:
    """An integer default does not fix the type, so `power=2` also accepts 1.5."""
    stated = _KINDS.get(str(getattr(argument.annotation, "__name__", argument.annotation)))
    by_default = (
        type(argument.default) if isinstance(argument.default, bool | str | float) else None
    )
    return Parameter(argument.name, argument.default, stated or by_default, Between())


def arguments_of(function: Callable[..., Any], title: str) -> Arguments:
    arguments = Arguments({}, {})
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code need not have one
        return arguments
    for name, argument in signature.parameters.items():
        required = argument.default is Argument.empty
        if argument.kind in (Argument.VAR_KEYWORD, Argument.VAR_POSITIONAL):
            continue
        if required and _FORBIDDEN.fullmatch(name):
            raise InputError(
                f"{title} asks for '{name}', but a scorer may not see the labels or the other "
                "rows that it is evaluated on. Use train_labels, val_labels or the like."
            )
        if (node := _source(name)) and (required or argument.default is None):
            arguments.data[name] = node if required else either(node, None)
        elif required or isinstance(argument.default, PLAIN_TYPES):
            arguments.parameters[name] = _parameter(argument)
    return arguments
