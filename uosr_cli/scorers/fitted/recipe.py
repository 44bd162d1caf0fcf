"""Everything about a fitted scorer except its arrays: the method, and the rows it expects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from uosr_cli.data.classes import Classes
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.probabilities import output_columns
from uosr_cli.data.table_slice import ColumnName, Stored
from uosr_cli.errors import InputError
from uosr_cli.io.vectors import MAX_WIDTH
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.catalogue import catalogue, parse_settings
from uosr_cli.scorers.choice import Choice, MethodLike
from uosr_cli.scorers.definition import Spec
from uosr_cli.scorers.parameters import show
from uosr_cli.scorers.running.requests import ScoreColumn
from uosr_cli.version import VERSION
from uosr_cli.vocabulary import Need


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(what)


def _own_spec(saved: Mapping[str, Any], method: MethodLike | None, name: str) -> Spec:
    if method is None:
        raise InputError(
            f"{name} was fitted with your own scorer, {str(saved['name'])[:200]}, and uosr never "
            "runs code that a file names. Supply the scorer with `--method`."
        )
    supplied = Choice(method).single_spec()
    if supplied.method.own_code is None or saved["parameters"].keys() - supplied.values.keys():
        raise InputError(f"{name} was not fitted with {supplied.method.name}. Supply that scorer.")
    for key, value in saved["parameters"].items():
        if supplied.values[key] not in (value, supplied.method.parameters[key].default):
            raise InputError(f"{name} was fitted with {key}={show(value)}. Leave {key} out.")
    return supplied.with_values(saved["parameters"])


def _origin(
    description: Mapping[str, Any], method: MethodLike | None, name: str
) -> Spec | ScoreColumn:
    if saved := description.get("own_code"):
        return _own_spec(saved, method, name)
    if method is not None:
        raise InputError(
            f"{name} uses {description['method']}, which needs no code of your own. Drop "
            "`--method`."
        )
    if saved := description.get("column"):
        return ScoreColumn(**saved)
    # Only the catalogue is searched: any other name would have a file choose code to run.
    known, _, settings = description["method"].partition(":")
    _require(known in catalogue(), f"there is no method '{known}'")
    return catalogue()[known].spec(**parse_settings(catalogue()[known], settings))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: str
    origin: Spec | ScoreColumn
    classes: Classes
    shapes: Mapping[str, tuple[int, ...]]
    available: frozenset[Need]  # what the run had, which settles the method's choices
    needs_predictions: bool
    trusts_logits: bool
    reading: ReadOptions
    whole: float  # 100 if it was fitted on probabilities in percent
    rounding: float | None = None  # the step that those were rounded to; None if it had logits

    @property
    def own_code(self) -> Any:
        return self.origin.method.own_code if isinstance(self.origin, Spec) else None

    def has(self, need: Need) -> bool:
        return need in self.available or isinstance(need[1], Stored)

    def description(self) -> dict[str, Any]:
        origin: dict[str, Any] = {}
        if isinstance(self.origin, ScoreColumn):
            origin["column"] = self.origin._asdict()
        elif self.own_code is not None:
            origin["own_code"] = {
                "name": self.origin.method.name,
                "parameters": dict(self.origin.values),
            }
        return {
            "uosr_version": VERSION,
            "method": self.method,
            **origin,
            "classes": list(self.classes.names),
            "class_synonyms": list(self.classes.synonyms.items()),
            "classes_are_certain": self.classes.origin is not None,
            "shapes": dict(self.shapes),
            "available": sorted((n for n in self.available if isinstance(n[1], str)), key=str),
            "needs_predictions": self.needs_predictions,
            "trusts_logits": self.trusts_logits,
            "reading": self.reading.changed(),
            "whole": self.whole,
            "rounding": self.rounding,
        }

    @classmethod
    def from_description(
        cls, saved: Mapping[str, Any], method: MethodLike | None, name: str
    ) -> Self:
        """Read a saved description. A damaged one raises ValueError, KeyError or TypeError."""
        names = saved["classes"]
        synonyms = dict(saved["class_synonyms"])
        reading = ReadOptions.from_description(saved["reading"])
        kept = reading.keep_outputs
        _require(saved["whole"] in (1, 100), "its probabilities sum to neither 1 nor 100")
        shapes = {role: tuple(shape) for role, shape in saved["shapes"].items()}
        _require(isinstance(names, list), "its classes are not a list")
        _require(all(isinstance(label, int | str) for label in names), "a class has no name")
        _require(len(set(names)) == len(names), "a class is listed twice")
        are_listed = all(place in range(len(names)) for place in synonyms.values())
        _require(are_listed, "a label stands for a class that is not listed")
        for shape in shapes.values():
            _require(
                len(shape) in (1, 2) and 0 < min(shape) <= math.prod(shape) <= MAX_WIDTH,
                "the width of its logits or features is out of range",
            )
        if "logits" in shapes:
            outputs = max(shapes["logits"][-1], 2)
            _require(
                all(place in range(outputs) for place in kept or ()),
                "it keeps an output that does not exist",
            )
            outputs = len(kept) if kept else outputs
            _require(len(names) == outputs, f"it lists {len(names)} classes for {outputs} outputs")
        flags = {key: saved[key] for key in ("needs_predictions", "trusts_logits")}
        _require(
            all(isinstance(flag, bool) for flag in flags.values()),
            "a flag is neither true nor false",
        )
        certain = "the rejector's classes" if saved["classes_are_certain"] else None
        return cls(
            method=saved["method"],
            origin=_origin(saved, method, name),
            classes=Classes(names, certain, synonyms, abstentions=reading.abstentions),
            shapes=shapes,
            reading=reading,
            whole=saved["whole"],
            rounding=None if saved.get("rounding") is None else float(saved["rounding"]),
            available=frozenset((split, column) for split, column in saved["available"]),
            **flags,
        )

    def rows_of_ones(self, columns: Sequence[ColumnName]) -> dict[Any, Array]:
        ones = {role: np.ones((1, *shape), np.float32) for role, shape in self.shapes.items()}
        batch: dict[Any, Any] = {"features": ones.get("features"), "prediction": np.zeros(1, int)}
        return batch | (output_columns(ones["logits"], columns) if "logits" in ones else {})
