"""The inputs that a pattern such as `runs/{model}/seed{seed}` stands for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from uosr_cli.errors import InputError
from uosr_cli.io.opening import natural_order

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_MOST_INPUTS = 10_000


def _matches(pattern: str) -> dict[str, dict[str, str]]:
    wildcard, expression, seen = "", "", set[str]()
    for place, piece in enumerate(
        _PLACEHOLDER.split(os.path.normpath(os.path.expanduser(pattern)))
    ):
        if place % 2 == 0:
            wildcard, expression = wildcard + glob.escape(piece), expression + re.escape(piece)
        elif piece.isidentifier():
            wildcard += "*"
            expression += (
                f"(?P={piece})" if piece in seen else f"(?P<{piece}>[^{re.escape(os.sep)}]+?)"
            )
            seen.add(piece)
        else:
            raise InputError(f"{pattern}: give {{{piece}}} a name that starts with a letter.")
    paths = sorted(glob.glob(wildcard), key=lambda path: natural_order(Path(path)))
    found = {path: match.groupdict() for path in paths if (match := re.fullmatch(expression, path))}
    if any(map(os.path.isdir, found)):  # logs and notes lie beside run folders
        found = {path: values for path, values in found.items() if os.path.isdir(path)}
    if not found:
        raise InputError(
            f"nothing matches {pattern}. Write it as in 'runs/{{model}}/seed{{seed}}'."
        )
    return found


def matching_inputs(patterns: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each path, with its value of each placeholder. Several patterns are told apart by `input`."""
    found = {
        path: {"input": pattern} | values if len(patterns) > 1 else values
        for pattern in patterns
        for path, values in _matches(pattern).items()
    }
    if not 0 < len(found) <= _MOST_INPUTS:
        raise InputError(f"that is {len(found):,} inputs. Give from 1 to {_MOST_INPUTS:,}.")
    return found
