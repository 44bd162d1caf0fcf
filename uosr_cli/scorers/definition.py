"""What a method is: a function from its parameters to a node, registered by `@method`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from uosr_cli.engine.graph import Node
from uosr_cli.scorers.parameters import AUTO, Parameter, show

# The families, in the order of listings.
GROUPS = {
    "logits": "Logits",
    "features": "Features",
    "reshaped": "Reshaped features",
    "joint": "Joint",
    "few-shot": "Few-shot",
    "special": "Special models",
    "heads": "Heads on frozen features",
    "classifiers": "Classifiers",
    "own": "Your own",
}


class Rule(Enum):
    """When a classifier's own paper accepts a row."""

    PROBABILITY = auto()  # when 1 - uncertainty exceeds a chosen probability
    NEGATIVE = auto()  # when the uncertainty is below 0
    NEVER = auto()  # it never rejects


class Causes(NamedTuple):
    """The two ways for an answer to be wrong, as probabilities."""

    unknown: Node  # the row is of an unknown class
    wrong: Node  # the row is misclassified, given that it is of a known class


class Formula(NamedTuple):
    """What a method returns when it has more to give than an uncertainty."""

    uncertainty: Node
    prediction: Node | None = None  # the method's own, in place of the model's
    softmax: Node | None = None  # its class probabilities, for ECE, NLL and Brier
    shown: Mapping[str, Node] = {}  # fitted values to report
    parts: Mapping[str, Node] = {}  # the u0 and u1 of a fused score, for its plot
    rule: Rule | None = None
    causes: Causes | None = None  # used to explain a rejection


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    group: str
    citation: str
    build: Callable[..., Node | Formula]
    named_only: str | None = None  # why `all` leaves it out
    own_code: Any = None  # what a user gave for it: a text such as "mine.py:far", or an object
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict, kw_only=True)  # for --tune

    @property
    def description(self) -> str:
        """The docstring, whose first paragraph is the formula."""
        return inspect.getdoc(self.build) or ""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        signature = inspect.signature(self.build).parameters.values()
        return {p.name: Parameter.of(p.name, p.default, p.annotation) for p in signature}

    def spec(self, **values: Any) -> "Spec":
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        return Spec(self, defaults | values, frozenset(values))


@dataclass(frozen=True)
class Spec:
    """A method with a value for every parameter. Its text parses back to it."""

    method: Method
    values: Mapping[str, Any]
    typed: frozenset[str] = field(default=frozenset(), compare=False)  # set by the user

    def with_values(self, values: Mapping[str, Any]) -> "Spec":
        return Spec(self.method, {**self.values, **values}, self.typed | set(values))

    def suggesting(self, **values: Any) -> "Spec":
        """Apply these values, but only to parameters that exist and that the user did not set."""
        return self.with_values(
            {k: v for k, v in values.items() if k in self.values.keys() - self.typed}
        )

    def formula(self) -> Formula:
        built = self.method.build(**self.values)
        return built if isinstance(built, Formula) else Formula(built)

    def text(self, fitted: Mapping[str, Any] | None = None) -> str:
        """`fitted` supplies the values of parameters that were left to the data."""
        numbers = {k: v for k, v in (fitted or {}).items() if not isinstance(v, str)}
        values = {k: numbers.get(k) if v is None else v for k, v in self.values.items()}
        values |= {k: None for k, v in (fitted or {}).items() if k in values and v == AUTO}
        pairs = ",".join(f"{name}={show(values[name])}" for name in sorted(values, key=str.lower))
        return f"{self.method.name}:{pairs}" if pairs else self.method.name


REGISTRY: dict[str, Method] = {}
Builder = TypeVar("Builder", bound=Callable[..., Node | Formula])


def method(
    name: str, group: str, citation: str, named_only: str | None = None, **grid: Sequence[Any]
) -> Callable[[Builder], Builder]:
    """Register a method. Each further keyword lists the values that `--tune` tries by default."""

    def register(build: Builder) -> Builder:
        assert name not in REGISTRY and group in GROUPS
        REGISTRY[name] = Method(name, group, citation, build, named_only, grid=grid)
        return build

    return register
