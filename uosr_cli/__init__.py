"""Unified open-set recognition on cached model outputs.

    import uosr_cli as uosr

    report = uosr.evaluate({"logits": logits, "label": labels}, ["msp", "energy"])
    report.results[0].metrics["auroc_uosr"]

Names load on first use, so that the command line starts without NumPy or Arrow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uosr_cli.errors import AimNotMet as AimNotMet
from uosr_cli.errors import InputError as InputError
from uosr_cli.version import VERSION

if TYPE_CHECKING:
    from uosr_cli.data.run import Run as Run
    from uosr_cli.data.writer import Writer as Writer
    from uosr_cli.numerics.parallel import working as working
    from uosr_cli.render.files import save_plots as save_plots
    from uosr_cli.render.files import save_report as save_report
    from uosr_cli.render.formats import as_text as as_text
    from uosr_cli.workflows.adapt import adapt as adapt
    from uosr_cli.workflows.apply import apply as apply
    from uosr_cli.workflows.calibrate import calibrate as calibrate
    from uosr_cli.workflows.compare import compare as compare
    from uosr_cli.workflows.evaluate import evaluate as evaluate
    from uosr_cli.workflows.fewshot import fewshot as fewshot
    from uosr_cli.workflows.fit import fit as fit
    from uosr_cli.workflows.inspect import inspect as inspect
    from uosr_cli.workflows.methods import methods as methods
    from uosr_cli.workflows.openness import openness as openness
    from uosr_cli.workflows.openworld import openworld as openworld
    from uosr_cli.workflows.rejector import Decisions as Decisions
    from uosr_cli.workflows.rejector import Rejector as Rejector
    from uosr_cli.workflows.report import Report as Report
    from uosr_cli.workflows.report import Result as Result
    from uosr_cli.workflows.score import Scores as Scores
    from uosr_cli.workflows.score import score as score

__version__ = VERSION
_WORKFLOWS = (
    *("score", "evaluate", "fewshot", "calibrate", "inspect", "methods"),
    *("compare", "fit", "apply"),
    *("openness", "openworld", "adapt"),
)
_HOMES = {
    "Run": "data.run",
    "Writer": "data.writer",
    "working": "numerics.parallel",
    "as_text": "render.formats",
    "save_plots": "render.files",
    "save_report": "render.files",
    "Rejector": "workflows.rejector",
    "Decisions": "workflows.rejector",
    "Report": "workflows.report",
    "Result": "workflows.report",
    "Scores": "workflows.score",
    **{name: f"workflows.{name}" for name in _WORKFLOWS},
}

if not TYPE_CHECKING:
    __all__ = ["AimNotMet", "InputError", *_HOMES]

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
