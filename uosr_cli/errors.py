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
        """The message as the command line shows it, with options as flags."""
        return with_flags(self.marked)

    def __str__(self) -> str:
        return _MARKED_OPTION.sub(_as_keyword, self.marked)


class InputError(_Explained):
    """Report bad input or usage, with a message that names the cause and the remedy.

    It is a `ValueError`. Where the command line would print such a message and exit with status 2,
    the Python functions raise this error.

    Attributes
    ----------
    message : str
        The text with options written as command-line flags. `str(error)` has them as keywords.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> try:
    ...     uosr.evaluate("no_such_run")
    ... except uosr.InputError as error:
    ...     print(error)
    no_such_run does not exist. Check the path.
    """


class Unavailable(InputError):
    """A method does not apply to this input. The others still run."""


class AimNotMet(_Explained):
    """Report that no threshold meets the aim that was given to `fit` or `update`.

    The input is valid, but the model is not good enough or the labelled rows are too few. The
    message says what could be met. It is a `ValueError`, but not an `InputError`.

    Attributes
    ----------
    message : str
        The text with options written as command-line flags. `str(error)` has them as keywords.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> try:
    ...     uosr.fit("sample_data", "msp", max_risk=0.0001, unknown_share=0)
    ... except uosr.AimNotMet:
    ...     print("no threshold is safe enough")
    no threshold is safe enough
    """


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. "
        f'In a clone of uosr, run: pip install ".[{extra}]". '
        f'From a wheel or git URL: pip install "uosr[{extra}] @ URL".'
    )


def require_within(option: str, value: float | None, low: float, high: float | None = None) -> None:
    if value is not None and not (low <= value and (high is None or value <= high)):
        bounds = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"`--{option}` must be {bounds}, not {value}.")


def require_seed(seed: object) -> None:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"`--seed` must be a whole number, at least 0, not {seed!r}.")


@dataclass(frozen=True)
class Skipped:
    """Record a method that was left out of a default set or of `all`, and why.

    A report lists these in `skipped`.

    Attributes
    ----------
    method : str
        The name of the method.
    reason : str
        Why it could not run, which is usually a column or split that the input lacks.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate({"probs": [[0.9, 0.1], [0.4, 0.6]], "label": [0, 0]})
    >>> report.skipped[0].method
    'energy'
    >>> print(report.skipped[0].reason)
    test holds probabilities, from which true logits cannot be recovered; export logits
    """

    method: str
    reason: str


def out_of_memory() -> Unavailable:
    return Unavailable("it ran out of memory. Use fewer rows, classes or features.")


def require_unknown_share(share: float | None) -> None:
    if not 0 <= (share or 0) < 1:
        raise InputError(f"`--unknown-share` must be a fraction from 0 to below 1, not {share:g}.")
