"""What a user may change about the figures."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from uosr_cli.errors import InputError
from uosr_cli.lists import as_list, listing, unique
from uosr_cli.reports.report import Report

_LEAST_INCHES, _MOST_INCHES = 2, 30


def checked_size(size: Sequence[Any] | None) -> tuple[float, float] | None:
    if size is None:
        return None
    with suppress(ValueError):
        width, height = map(float, size)
        if all(_LEAST_INCHES <= side <= _MOST_INCHES for side in (width, height)):
            return width, height
    raise InputError(
        f"a figure's size is a width and a height from {_LEAST_INCHES} to {_MOST_INCHES} "
        f"inches, as in 3.5x3."
    )


class Look(NamedTuple):
    highlight: Sequence[str]
    size: tuple[float, float] | None  # inches
    sections: int | None = None  # the most groups of results to draw

    @classmethod
    def of(
        cls, report: Report[Any], highlight: Sequence[str], size: Sequence[Any] | None
    ) -> "Look":
        methods = unique(getattr(result, "method", "") for result in report.results)
        if unmatched := [name for name in as_list(highlight) if name not in methods]:
            raise InputError(
                f"`--highlight {unmatched[0]}`: there is no such result. Choose from "
                f"{listing(methods)}."
            )
        shown = [report.names.get(name, name) for name in as_list(highlight)]
        return cls(shown, checked_size(size))
