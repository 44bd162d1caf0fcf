"""Turns whatever a caller passes as a method into a spec and a label."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from uosr_cli.errors import InputError
from uosr_cli.lists import as_list
from uosr_cli.scorers.catalogue import (
    combinations,
    name_and_settings,
    parse_settings,
    parse_spec,
    require_small_sweep,
    swept,
)
from uosr_cli.scorers.definition import Spec
from uosr_cli.scorers.parameters import show


class ScoringObject(Protocol):
    """A user's object with a `score` method, and optionally a `fit` method."""

    def score(self, *args: Any, **kwargs: Any) -> Any: ...


class OutlierDetector(Protocol):
    """A detector in the style of scikit-learn."""

    def fit(self, *args: Any, **kwargs: Any) -> Any: ...
    def score_samples(self, *args: Any, **kwargs: Any) -> Any: ...


def _setting(method: str, key: str, value: Any) -> str:
    """A parameter as it would be typed: `k=5`, or `k=1,5` for a list of values."""
    if hasattr(value, "__array__"):
        value = list(np.ravel(value))
    values = value if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"{method}: {key} lists no values. Give at least one.")
    require_small_sweep(method, len(values))
    return f"{key}={','.join(map(show, values))}"


def _extended(label: str, settings: str) -> str:
    return label + ("," if name_and_settings(label)[1] else ":") + settings


class Choice:
    """A method with its parameters, and the label that results show for it.

    If a parameter lists several values, `sweep` holds a choice for each combination, and `spec` is
    that of the first.
    """

    def __init__(self, method: "MethodLike", /, **parameters: Any) -> None:
        self.label: str
        self.spec: Spec
        self.sweep: list[Choice] = []
        if isinstance(method, Choice):
            self.label, self.spec, self.sweep = method.label, method.spec, method.sweep
        elif isinstance(method, str):
            texts = swept(method)
            self.label, self.spec = method, parse_spec(texts[0])
            self.sweep = list(map(Choice, texts)) if len(texts) > 1 else []
        else:
            from uosr_cli.scorers.own.loading import from_object

            self.spec = from_object(method).spec()
            self.label = self.spec.method.name
        if parameters:
            name = self.spec.method.name
            settings = ",".join(_setting(name, *pair) for pair in parameters.items())
            earlier = self.sweep or [self]
            added = combinations(name, settings)
            require_small_sweep(name, len(earlier) * len(added))
            members = [choice._with(chosen) for choice in earlier for chosen in added]
            self.label, self.spec = _extended(self.label, settings), members[0].spec
            self.sweep = members if len(members) > 1 else []

    def _with(self, settings: str) -> "Choice":
        choice = Choice(self)
        choice.label = _extended(self.label, settings)
        choice.spec = self.spec.with_values(parse_settings(self.spec.method, settings))
        return choice

    def single_spec(self) -> Spec:
        if self.sweep:
            raise InputError(
                f"{self.label} is a sweep of {len(self.sweep)} scorers, and one is needed here. "
                "Give each parameter one value, or let `uosr.fit` choose among them."
            )
        return self.spec

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label if self.sweep else self.spec.text()!r})"


# A text such as "knn:k=5" or "mine.py:far", a `Scorer`, or a user's function, class or object.
MethodLike: TypeAlias = str | Choice | Callable[..., Any] | ScoringObject | OutlierDetector


def sweep_members(method: MethodLike) -> Sequence[MethodLike]:
    """The methods of a sweep, or else the method alone."""
    if isinstance(method, str):
        return swept(method)
    return method.sweep if isinstance(method, Choice) and method.sweep else [method]


def _own_object(method: str | Choice) -> Any:
    code = None if isinstance(method, str) else method.spec.method.own_code
    return None if isinstance(code, str) else code


def _identity(method: str | Choice) -> tuple[str, int]:
    """What two entries of a list share if they ask for the same thing."""
    return method if isinstance(method, str) else method.label, id(_own_object(method))


def _renamed(choice: Choice, name: str) -> Choice:
    renamed = Choice(choice)
    method = choice.spec.method
    if name != method.name:
        renamed.label = name + choice.label.removeprefix(method.name)
        renamed.spec = replace(choice.spec, method=replace(method, name=name))
    return renamed


def distinct_methods(methods: Iterable[MethodLike]) -> list[Any]:
    """The methods without repeats. Users' objects that share a name are given distinct names."""
    chosen = [method if isinstance(method, str) else Choice(method) for method in methods]
    distinct: list[Any] = list({_identity(method): method for method in chosen}.values())
    objects = [code for code in map(_own_object, distinct) if code is not None]
    if len(objects) < 2:
        return distinct
    from uosr_cli.scorers.own.naming import names_apart

    names = names_apart(objects)
    return [
        method if (code := _own_object(method)) is None else _renamed(method, names[id(code)])
        for method in distinct
    ]


def files_named_by(methods: Sequence[MethodLike] | MethodLike | None) -> list[Path]:
    """The files that the methods' parameters name, such as a table of priors. Runs no code."""
    labels = (method.label if isinstance(method, Choice) else method for method in as_list(methods))
    settings = ",".join(name_and_settings(label)[1] for label in labels if isinstance(label, str))
    paths = (os.path.expanduser(pair.rpartition("=")[2].strip()) for pair in settings.split(","))
    return [Path(path) for path in paths if os.path.isfile(path)]
