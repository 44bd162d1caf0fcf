"""The errors that uosr raises on purpose. Any other exception is a fault in uosr."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


class Unavailable(InputError):
    """A method does not apply to this input. The others still run."""


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In a clone of uosr, run: pip install \".[{extra}]\""
    )
