"""The options of one call. They check themselves, and they write the report's signature."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from uosr_cli.data.run import Run
from uosr_cli.errors import require_seed
from uosr_cli.lists import as_list, unique
from uosr_cli.scorers.choice import Choice, distinct_methods
from uosr_cli.version import VERSION

_UNSIGNED, _ALWAYS = {"signature": "never"}, {"signature": "always"}


def unsigned(default: Any) -> Any:
    """A setting that changes no number, so the signature leaves it out."""
    return field(default=default, metadata=_UNSIGNED)


def always_signed(default: Any) -> Any:
    """A setting that the signature shows even when it has its default value."""
    return field(default=default, metadata=_ALWAYS)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is a keyword of a public function. Subclasses check theirs in `__post_init__`."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], *inputs: str) -> Self:
        """Make the settings from all the arguments of a call, except those named in `inputs`.

        Callers pass `locals()`, so that no keyword can be forgotten. A field whose default is a
        tuple takes a list or a single item.
        """
        values = {name: value for name, value in arguments.items() if name not in inputs}
        require_seed(values.get("seed", 0))
        lists = [f.name for f in fields(cls) if isinstance(f.default, tuple) and f.name in values]
        return cls(**values | {name: tuple(as_list(values[name])) for name in lists})

    def signed(self) -> dict[str, Any]:
        """Return the settings that the signature shows, by name."""
        shown = {}
        for setting in fields(self):
            value = getattr(self, setting.name)
            is_default = value is None or (
                isinstance(value, str | float | int | tuple) and value == setting.default
            )
            if setting.metadata == _ALWAYS or not (is_default or setting.metadata == _UNSIGNED):
                is_methods = setting.name in ("method", "methods")
                shown[setting.name] = distinct_methods(as_list(value)) if is_methods else value
        return shown


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    if isinstance(value, str | int | float | os.PathLike | np.generic):
        return str(value)
    # A scorer, a user's code, or a table in memory.
    return (
        value.label
        if isinstance(value, Choice)
        else getattr(value, "__name__", type(value).__name__)
    )


def signature(
    command: str,
    runs: Sequence[Run | str] = (),
    settings: Settings | None = None,
    more: Mapping[str, Any] | None = None,
) -> str:
    """The version, the inputs, and every setting behind a report's numbers."""
    shown = [*(settings.signed() if settings else {}).items(), *(more or {}).items()]
    shown += [pair for run in runs if isinstance(run, Run) for pair in run.settings().items()]
    names = " ".join(run.name if isinstance(run, Run) else run for run in runs)
    pairs = unique(
        f"{name.replace('_', '-')}={text}"
        for name, value in shown
        if value is not None and (text := _text(value))
    )
    return " | ".join(filter(None, [f"uosr {VERSION} {command}", names, *pairs]))
