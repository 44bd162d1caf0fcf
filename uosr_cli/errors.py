"""The errors that uosr raises on purpose. Any other exception is a fault in uosr."""

import re
from dataclasses import dataclass
from numbers import Integral

_MARKED_OPTION = re.compile(r"`(--[a-z-]+|-m)(?: ([^`]*))?`")
_PLACEHOLDER_OR_NUMBER = re.compile(r"[A-Z]+|[-+\d.e]+")
# The options whose keyword in Python is not just the same words.
_KEYWORDS = {
    "-m": "methods=",
    "--abstention": "abstentions=",
    "--allow-chance": "allow_chance=True",
    "--allow-other-model": "allow_other_model=True",
    "--allow-overlap": "allow_overlap=True",
    "--confidence": "confidences=",
    "--exclude-ood-class": "exclude_ood_classes=",
    "--group-risk": "group_risks=",
    "--ignore-label": "ignore_labels=",
    "--latex-name": "latex_names=",
    "--name": "names=",
    "--no-references": "references=False",
    "--no-shuffle": "shuffle=False",
    "--ood-group": "ood_groups=",
    "--probs": "probs=True",
    "--ragged": "ragged=True",
    "--score": "scores=",
}


def with_flags(message: str) -> str:
    """A message as the command line shows it."""
    return _MARKED_OPTION.sub(lambda option: option[0].strip("`"), message)


def _as_keyword(option: re.Match[str]) -> str:
    flag, value = option[1], option[2] or ""
    if flag == "--column":
        role, _, name = value.partition("=")
        return f"columns={{{role!r}: {name!r}}}"
    keyword = _KEYWORDS.get(flag, f"{flag[2:].replace('-', '_')}=")
    is_text = value and not _PLACEHOLDER_OR_NUMBER.fullmatch(value)
    return keyword + (repr(value) if is_text else value)


class _Explained(ValueError):
    """An error whose message marks each option with backticks, as in "Pass `--classes FILE`."

    The command line shows a marked option as a flag, and Python shows it as a keyword. Nothing
    else in the message is touched, so a path that looks like a flag stays as it is.
    """

    @property
    def marked(self) -> str:
        """The message as it was written, for use within another message."""
        return super().__str__()

    @property
    def message(self) -> str:
        return with_flags(self.marked)

    def __str__(self) -> str:
        return _MARKED_OPTION.sub(_as_keyword, self.marked)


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


def require_within(option: str, value: float | None, low: float, high: float | None = None) -> None:
    if value is not None and not (low <= value and (high is None or value <= high)):
        bounds = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"`--{option}` must be {bounds}, not {value}.")


def require_seed(seed: object) -> None:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"`--seed` must be a whole number, 0 or more, not {seed!r}.")


@dataclass(frozen=True)
class Skipped:
    """A method that was left out of a default set or of `all`, and why."""

    method: str
    reason: str


def out_of_memory() -> Unavailable:
    return Unavailable("it ran out of memory. Use fewer rows, classes or features.")


def require_unknown_share(share: float | None) -> None:
    if not 0 <= (share or 0) < 1:
        raise InputError(f"`--unknown-share` must be a fraction from 0 to below 1, not {share:g}.")
