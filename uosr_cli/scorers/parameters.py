"""Parameters of methods: their types and bounds, as annotations, and how their text is read."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args, get_origin

from uosr_cli.errors import InputError

AUTO = "auto"
_KIND_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    None: "a number or text",
}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Between(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def holds(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        return above and (value < self.high if self.open_high else value <= self.high)

    def __str__(self) -> str:
        low = f"{'above' if self.open_low else 'at least'} {self.low:g}"
        high = f"{'below' if self.open_high else 'at most'} {self.high:g}"
        sides = [text for text, end in ((low, self.low), (high, self.high)) if math.isfinite(end)]
        return f", {' and '.join(sides)}" if sides else ""


Count: TypeAlias = Annotated[int, Between(1)]
Positive: TypeAlias = Annotated[float, Between(0, open_low=True)]
NonNegative: TypeAlias = Annotated[float, Between(0)]
Percentile: TypeAlias = Annotated[float, Between(0, 100)]
Chance: TypeAlias = Annotated[float, Between(0, 1, open_high=True)]
Share: TypeAlias = Annotated[float, Between(0, 1, open_low=True, open_high=True)]


class Default(int):
    """A count that was left at its default. Unlike a typed one, it may shrink to fit the data."""


def show(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if value is None:
        return AUTO
    return str(value).lower() if isinstance(value, bool) else str(value)


def _untyped(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


class Parameter(NamedTuple):
    name: str
    default: Any  # None means that the value is chosen from the data
    kind: Any  # int, float, bool, str, a tuple of words, or None if the text decides
    bounds: Between

    @classmethod
    def of(cls, name: str, default: Any, annotation: Any) -> "Parameter":
        if default is None:
            annotation = get_args(annotation)[0]
        if get_origin(annotation) is Literal:
            return cls(name, default, get_args(annotation), Between())
        kind, bounds = get_args(annotation) or (annotation, Between())
        if kind is float and default is not None:
            default = float(default)
        return cls(name, default, kind, bounds)

    def allowed(self) -> str:
        if isinstance(self.kind, tuple):
            return " or ".join(self.kind)
        words = _KIND_WORDS[self.kind]
        return f"{words}{self.bounds}" + (f", or {AUTO}" if self.default is None else "")

    def parse(self, method: str, text: str) -> Any:
        word = text.strip().lower()
        if word == AUTO and (self.default is None or isinstance(self.default, Default)):
            return self.default
        if self.kind in (str, None):
            return text.strip() if self.kind else _untyped(text.strip())
        if isinstance(self.kind, tuple):
            if (word := word.replace("_", "-")) in self.kind:
                return word
        elif self.kind is bool:
            if word in BOOLEANS:
                return BOOLEANS[word]
        else:
            try:
                value = self.kind(word)
                if math.isfinite(value) and self.bounds.holds(value):
                    return value
            except (ValueError, OverflowError):
                pass
        raise InputError(f"{method}: {self.name} must be {self.allowed()}, not '{text}'.")
