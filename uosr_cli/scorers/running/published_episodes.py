"""The paper's few-shot files, which hold u0 and each episode's u1 in place of features."""

import re
from collections.abc import Sequence

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.table_slice import Stored
from uosr_cli.engine.graph import Node, column, step
from uosr_cli.errors import InputError
from uosr_cli.io.published import NEIGHBOUR_SCORE, REFERENCE_TERMS, TRAIN_TERMS, episode_column
from uosr_cli.scorers.blocks.references import Terms, few_shot_terms
from uosr_cli.scorers.catalogue import FEW_SHOT_METHODS, name_and_settings
from uosr_cli.scorers.choice import Choice, MethodLike, sweep_members
from uosr_cli.scorers.definition import Formula
from uosr_cli.scorers.running.requests import Request, ScoreColumn, requests_for
from uosr_cli.scorers.running.scoring import GivenValues
from uosr_cli.vocabulary import EVALUATED


class PublishedFile:
    def __init__(self, run: OpenRun) -> None:
        self._run = run
        table = run.rows(EVALUATED).slices[0].table
        self._stored = table.readers[0].episode_terms
        self._is_knn = NEIGHBOUR_SCORE in table.columns.names

    def __bool__(self) -> bool:
        return bool(self._stored)

    def holds(self, method: MethodLike) -> bool:
        label = method.label if isinstance(method, Choice) else str(method)
        name = name_and_settings(label)[0].strip().lower()
        if TRAIN_TERMS in self._stored:
            return name not in ("knn", "ssd", "posterior")
        return name in ("msp", "knn" if self._is_knn else "ssd")

    def requests(self, methods: Sequence[MethodLike]) -> list[Request]:
        stored_ssd = Request("ssd", True, Formula(few_shot_terms(1).u1), ScoreColumn("ssd"))
        requests = (
            stored_ssd
            if method == "ssd" and self.holds(method)
            else requests_for(self._run, [method], ())[0]
            for listed in methods or filter(self.holds, FEW_SHOT_METHODS)
            for method in sweep_members(listed)
        )
        return [
            request._replace(also_uses=[] if request.label in ("msp", "knn") else ["reference"])
            for request in requests
        ]

    def episodes(self, shots: Sequence[int], values: GivenValues) -> list[Terms]:
        named = re.search(r"(\d+)shot\.npz$", self._run.name)
        stored_shots = shots[0] if self._is_knn else int(named[1]) if named else 5
        if list(shots) != [stored_shots]:
            raise InputError(
                f"{self._run.name} holds finished episodes of {stored_shots} shots. Use "
                f"`--shots {stored_shots}`."
            )

        def exact(name: str) -> Node:
            return step(np.float64)(column(Stored(name)))

        references = self._stored[REFERENCE_TERMS]
        return [
            Terms(
                exact("uncertainty_msp"),
                exact(NEIGHBOUR_SCORE if self._is_knn else episode_column(episode)),
                *map(values.node, terms),
            )
            for episode, terms in enumerate(
                zip(references, self._stored.get(TRAIN_TERMS, references))
            )
        ]
