"""Unified open-set recognition on cached model outputs.

    import uosr_cli as uosr

    report = uosr.evaluate({"logits": logits, "label": labels}, ["msp", "energy"])
    report.results[0].metrics["auroc_uosr"]

Names load on first use, so that the command line starts without NumPy or Arrow. They are listed
once, in `__init__.pyi`, which type checkers and editors read too.
"""

import os
from importlib import import_module
from typing import Any

from uosr_cli.version import VERSION

__version__ = VERSION

with open(os.path.join(os.path.dirname(__file__), "__init__.pyi")) as _stub:
    # Each is a line of the form: from MODULE import NAME as NAME
    _HOMES = {line.split()[3]: line.split()[1] for line in _stub if line.startswith("from ")}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
