"""The errors that uosr raises on purpose. Any other exception is a fault in uosr."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


class Unavailable(InputError):
    """A method does not apply to this input. The others still run."""


class AimNotMet(ValueError):
    """No threshold meets the aim. The message says what could be met."""


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In a clone of uosr, run: pip install \".[{extra}]\""
    )


def require_within(name: str, value: float | None, low: float, high: float | None = None) -> None:
    if value is not None and not (low <= value and (high is None or value <= high)):
        bounds = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {bounds}, not {value}.")
