"""The options of `fit`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.strata import BY_LABEL
from uosr_cli.data.truth import BlankLabels, require_blank_label_rule
from uosr_cli.deploy.aims import AIMS, Aim
from uosr_cli.deploy.promise import Unknowns
from uosr_cli.errors import InputError, require_unknown_share
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import as_list
from uosr_cli.reports.settings import Settings, always_signed, unsigned
from uosr_cli.scorers.choice import MethodLike


@dataclass(frozen=True, kw_only=True)
class FitSettings(Settings):
    seed: int = always_signed(0)
    method: tuple[MethodLike, ...] = ()
    score: str | None = unsigned(None)  # these two join the run's options, and are signed there
    confidence: str | None = unsigned(None)
    max_risk: float | None = None
    delta: float = 0.05
    keep_correct: float | None = None
    coverage: float | None = None
    error_cost: float | None = None
    threshold: float | None = None
    calibration: TableLike | None = None
    unknown_share: float | None = None
    unknowns: Unknowns = "new"
    by: str | None = None
    group_risks: Mapping[Any, float] | None = None
    bank: float | None = None
    shortlist: float | None = None
    blank_labels: BlankLabels | None = None
    show: tuple[str, ...] = unsigned(())

    def __post_init__(self) -> None:
        aim = self.aim
        require_unknown_share(self.unknown_share)
        require_blank_label_rule(self.blank_labels)
        if self.shortlist is not None and not 0 < self.shortlist < 1:
            raise InputError(
                f"`--shortlist` must be a fraction between 0 and 1, not {self.shortlist:g}."
            )
        if self.unknowns not in ("new", "listed"):
            raise InputError(f"`--unknowns` must be new or listed, not '{self.unknowns}'.")
        if self.group_risks and not (self.by and aim.promises_risk):
            raise InputError(
                "`--group-risk` needs `--by` and `--max-risk`. Add them, or leave it out."
            )
        if self.by == BY_LABEL or (self.by and self.threshold is not None):
            raise InputError(
                "`--by` takes prediction or a column that new rows have too, and an aim other "
                "than `--threshold`."
            )

    @cached_property
    def aim(self) -> Aim:
        targets = {aim: getattr(self, name.replace("-", "_")) for name, aim in AIMS.items()}
        aims = [aim(target, self.delta) for aim, target in targets.items() if target is not None]
        if len(aims) != 1:
            raise InputError(f"give exactly one aim: {', '.join(f'`--{name}`' for name in AIMS)}.")
        return aims[0]

    def open(self, source: Run | TableLike) -> OpenRun:
        run = as_run(source)
        options = replace(
            run.options,
            scores=(*run.options.scores, *as_list(self.score)),
            confidences=(*run.options.confidences, *as_list(self.confidence)),
        )
        return open_run(run.with_options(options), bank=self.bank)
