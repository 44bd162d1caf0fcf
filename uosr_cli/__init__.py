"""Unified open-set recognition on cached model outputs.

    import uosr_cli as uosr

    report = uosr.evaluate({"logits": logits, "label": labels}, ["msp", "energy"])
    report.results[0].metrics["auroc_uosr"]

Names load on first use, so that the command line starts without NumPy or Arrow. They are listed
once, in `__init__.pyi`, which type checkers and editors read too.
"""

import ast
import os
from importlib import import_module
from typing import Any

from uosr_cli.version import VERSION

__version__ = VERSION


def _modules_by_name() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "__init__.pyi")) as stub:
        imports = [node for node in ast.parse(stub.read()).body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


_MODULES = _modules_by_name()
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
