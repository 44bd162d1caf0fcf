"""From whatever a caller gives for a method to its spec."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from uosr_cli.lists import as_list
from uosr_cli.scorers.catalogue import name_and_settings, parse_settings, parse_spec
from uosr_cli.scorers.definition import Spec
from uosr_cli.scorers.parameters import show

# A text such as "knn:k=5" or "mine.py:far", a `Scorer`, or a user's function, class or object.
MethodLike: TypeAlias = Any


class Choice:
    """A method with its parameters, and the label that results show for it."""

    def __init__(self, method: MethodLike, /, **parameters: Any) -> None:
        self.label: str
        self.spec: Spec
        if isinstance(method, Choice):
            self.label, self.spec = method.label, method.spec
        elif isinstance(method, str):
            self.label, self.spec = method, parse_spec(method)
        else:
            from uosr_cli.scorers.own.loading import from_object

            self.spec = from_object(method).spec()
            self.label = self.spec.method.name
        if parameters:
            settings = ",".join(f"{key}={show(value)}" for key, value in parameters.items())
            self.spec = self.spec.with_values(parse_settings(self.spec.method, settings))
            self.label += ("," if name_and_settings(self.label)[1] else ":") + settings

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.spec.text()!r})"


def files_named_by(methods: Sequence[MethodLike] | MethodLike) -> list[Path]:
    """The files that the methods' parameters name, such as a table of priors. Runs no code."""
    labels = (method.label if isinstance(method, Choice) else method for method in as_list(methods))
    settings = ",".join(name_and_settings(label)[1] for label in labels if isinstance(label, str))
    paths = (os.path.expanduser(pair.rpartition("=")[2].strip()) for pair in settings.split(","))
    return [Path(path) for path in paths if os.path.isfile(path)]
