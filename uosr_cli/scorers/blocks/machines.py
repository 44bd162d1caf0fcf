"""The support vector machines that several classifiers share."""

from typing import Any

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import Unavailable
from uosr_cli.numerics import svm
from uosr_cli.numerics.arrays import members
from uosr_cli.numerics.weibull import fit_tail
from uosr_cli.scorers.blocks.classifying import tail_state
from uosr_cli.scorers.blocks.terms import FEATURES


@step
def kernel_gamma(train: dict[str, Any], gamma: float | None) -> float:
    if gamma is None and not train["variance"] > 0:
        raise Unavailable("every training feature has the same value. Give more varied rows.")
    return gamma or float(1 / (train["rows"].shape[1] * train["variance"]))


@step
def binary_machines(train: dict[str, Any], cost: float, gamma: float) -> dict[str, Any]:
    machines, values = svm.one_against_rest(train["rows"], members(train["labels"]), cost, gamma)
    return {"machines": machines, "values": values}


@step
def one_class_machines(train: dict[str, Any], nu: float, gamma: float) -> dict[str, Any]:
    machines, values = svm.one_class(train["rows"], members(train["labels"]), nu, gamma)
    return {"machines": machines, "values": values}


@step
def _packed(train: dict[str, Any], machines: list[svm.Machine], gamma: float) -> dict[str, Any]:
    return svm.packed(machines, train["rows"], train["mean"], gamma)


def machine_values(train: Node, fit: Node, gamma: Node, name: str = "machines") -> Node:
    return step(svm.decision_values)(FEATURES, named(name, _packed(train, fit["machines"], gamma)))


@step
def rest_tails(train: dict[str, Any], fit: dict[str, Any], tail: float, shift: float) -> Any:
    tails = []
    rivals = len(fit["machines"]) - 1
    for column, (group, machine) in enumerate(zip(members(train["labels"]), fit["machines"])):
        values = np.delete(fit["values"][:, column], group)
        supports = int((machine.weights < 0).sum())
        size = int(tail * supports / rivals)
        size = size if size < len(values) else supports // rivals
        tails.append(fit_tail(values, size if size > 3 else supports, 1, shift))
    return tail_state(tails, train["names"])
