"""The view of each command's report."""

from typing import Any

from uosr_cli.errors import InputError
from uosr_cli.render.view import View
from uosr_cli.reports.report import Report


def view_of(report: Report[Any]) -> View[Any]:
    """A view imports its command, so only the one that is needed is loaded."""
    match report.command:
        case "adapt":
            from uosr_cli.render.views.adapt import AdaptView

            return AdaptView()
        case "analyze":
            from uosr_cli.render.views.analyze import AnalyzeView

            return AnalyzeView()
        case "audit":
            from uosr_cli.render.views.audit import AuditView

            return AuditView()
        case "calibrate":
            from uosr_cli.render.views.calibrate import CalibrateView

            return CalibrateView()
        case "compare":
            from uosr_cli.render.views.compare import CompareView

            return CompareView()
        case "evaluate":
            from uosr_cli.render.views.evaluate import EvaluateView

            return EvaluateView()
        case "fewshot":
            from uosr_cli.render.views.fewshot import FewShotView

            return FewShotView()
        case "fit":
            from uosr_cli.render.views.fit import FitView

            return FitView()
        case "inspect":
            from uosr_cli.render.views.inspect import InspectView

            return InspectView()
        case "methods":
            from uosr_cli.render.views.methods import MethodsView

            return MethodsView()
        case "monitor":
            from uosr_cli.render.views.monitor import MonitorView

            return MonitorView()
        case "openness":
            from uosr_cli.render.views.openness import OpennessView

            return OpennessView()
        case "openworld":
            from uosr_cli.render.views.openworld import OpenWorldView

            return OpenWorldView()
        case "table":
            from uosr_cli.render.views.table import TableView

            return TableView()
        case "update":
            from uosr_cli.render.views.update import UpdateView

            return UpdateView()
    raise InputError(f"there is no command '{report.command}', so its report cannot be shown.")
