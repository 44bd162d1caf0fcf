"""The errors that uosr raises on purpose. Any other exception is a fault in uosr."""

import re
from dataclasses import dataclass

_FLAG = re.compile(r"(?<![\w/'=-])--([a-z]+(?:-[a-z]+)*)(?![\w/=-])")
_COLUMN_FLAG = re.compile(r"--column (\w+)=((?:[\w,]*\w)?)")
# The flags whose keyword is not just the same words.
_KEYWORDS = {
    "exclude-ood-class": "exclude_ood_classes=",
    "ignore-label": "ignore_labels=",
    "no-shuffle": "shuffle=False",
    "no-references": "references=False",
    "ood-group": "ood_groups=",
    "name": "names=",
    "group-risk": "group_risks=",
    "score": "scores=",
    "confidence": "confidences=",
}


class _Explained(ValueError):
    """Messages are written with the command line's flags. In Python they show the keywords."""

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        text = _COLUMN_FLAG.sub(r"columns={'\1': '\2'}", self.message)
        text = _FLAG.sub(lambda m: _KEYWORDS.get(m[1], f"{m[1].replace('-', '_')}="), text)
        text = re.sub(r"(?<=[a-z]=) (?=\d|[A-Z]+\b)", "", text)  # a flag's value joins it
        return re.sub(r"(?<= )-m (?=\S)", "method ", text)


class InputError(_Explained):
    """Bad input or usage. The message names the cause and the remedy."""


class Unavailable(InputError):
    """A method does not apply to this input. The others still run."""


class AimNotMet(_Explained):
    """No threshold meets the aim. The message says what could be met."""


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In a clone of uosr, run: pip install "
        f'".[{extra}]". '
        f'From a wheel or git URL: pip install "uosr[{extra}] @ URL".'
    )


def require_within(name: str, value: float | None, low: float, high: float | None = None) -> None:
    if value is not None and not (low <= value and (high is None or value <= high)):
        bounds = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {bounds}, not {value}.")


@dataclass(frozen=True)
class Skipped:
    """A method that was left out of a default set or of `all`, and why."""

    method: str
    reason: str


def out_of_memory() -> Unavailable:
    return Unavailable("it ran out of memory. Use fewer rows, classes or features.")


def require_unknown_share(share: float | None) -> None:
    if not 0 <= (share or 0) < 1:
        raise InputError(f"--unknown-share must be a fraction from 0 to below 1, not {share:g}.")
