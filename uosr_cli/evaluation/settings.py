"""The options of the commands that measure scores."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.run import Run
from uosr_cli.errors import InputError, require_unknown_share, require_within
from uosr_cli.io.opening import TableLike
from uosr_cli.lists import as_list
from uosr_cli.metrics.bootstrap import LEAST_DRAWS, MOST_DRAWS
from uosr_cli.metrics.names import with_usual
from uosr_cli.reports.gates import (
    Gate,
    check_gates,
    parse_gates,
    require_gated_methods,
    result_subjects,
)
from uosr_cli.reports.report import Verdict
from uosr_cli.reports.result import Result
from uosr_cli.reports.settings import Settings, always_signed, unsigned
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.running.cache import ScoreCache
from uosr_cli.scorers.running.requests import Request

Ties: TypeAlias = Literal["expected", "file-order"]


@dataclass(frozen=True, kw_only=True)
class JudgingSettings(Settings):
    """The keywords of `evaluate`. The other measuring commands take some of them, or add more."""

    seed: int = always_signed(0)
    methods: tuple[MethodLike, ...] = ()
    bootstrap: int = 0
    tune: str | None = None
    unknown_share: float | None = None
    balanced: bool = False
    weight: str | None = None
    by: str | None = None
    preset: str | None = None
    full_spectrum: bool = False
    ties: Ties = "expected"
    references: bool = True
    bank: float | None = None
    metrics: tuple[str, ...] = unsigned(())
    require: tuple[str, ...] = unsigned(())
    details: bool = unsigned(False)
    allow_overlap: bool = unsigned(False)
    cache: str | os.PathLike[str] | None = unsigned(None)

    def __post_init__(self) -> None:
        require_within("bootstrap", self.bootstrap or None, LEAST_DRAWS, MOST_DRAWS)
        require_unknown_share(self.unknown_share)
        if self.ties not in ("expected", "file-order"):
            raise InputError(f"`--ties` must be expected or file-order, not '{self.ties}'.")
        if self.ties == "file-order" and (self.bootstrap or self.is_weighted):
            raise InputError(
                "`--ties file-order` cannot go with resampled or weighted rows. Drop one."
            )
        with_usual([*self.keys, *as_list(self.tune)])  # refuses a name that is no metric

    @property
    def is_weighted(self) -> bool:
        return self.balanced or self.weight is not None or self.unknown_share is not None

    @property
    def wants_model_accuracy(self) -> bool:
        """OpenOOD prints the classifier's accuracy, even beside a method with its own answers."""
        return self.preset is not None

    @cached_property
    def gates(self) -> list[Gate]:
        return parse_gates(self.require)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The metrics to measure: the usual ones, and any others that were named."""
        return with_usual([*self.metrics, *(gate.metric for gate in self.gates)])

    @cached_property
    def score_cache(self) -> ScoreCache | None:
        return ScoreCache.at(self.cache)

    def for_validation(self) -> "JudgingSettings":
        """Only the settings that say how rows are weighted and tied."""
        return JudgingSettings(
            unknown_share=self.unknown_share,
            balanced=self.balanced,
            weight=self.weight,
            ties=self.ties,
        )

    def open(self, source: Run | TableLike) -> OpenRun:
        run = open_run(source, bank=self.bank)
        return run if self.references else run.without("reference")

    def check_gated_methods(self, requests: Sequence[Request]) -> None:
        if self.by is None:  # otherwise a gate may name a group, and those are not yet known
            # A gate that names parameters must wait until tuning has chosen them.
            gates = [g for g in self.gates if self.tune is None or ":" not in (g.scope or "")]
            require_gated_methods(gates, requests)

    def verdicts(self, results: Sequence[Result]) -> list[Verdict]:
        return check_gates(self.gates, result_subjects(results)) if self.gates else []
