"""A fitted scorer and its threshold, which decide on new rows without the training files."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from uosr_cli.errors import InputError
from uosr_cli.io.reader import reading
from uosr_cli.io.saving import check_target
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted import FittedScorer
from uosr_cli.scorers.saved import read_saved, write_saved


class Decisions(NamedTuple):
    """One entry per row. `prediction` holds classes as the labels named them."""

    prediction: Array
    uncertainty: Array
    accept: Array


class Rejector:
    """Made by `fit`, or read with `Rejector.load`. One may serve many threads, and can be pickled.

    rejector = Rejector.load("model.uosr")
    prediction, uncertainty, accept = rejector.decide(logits=logits, features=features)
    """

    def __init__(
        self, scorer: FittedScorer, threshold: float, calibration: Mapping[str, Any] | None = None
    ) -> None:
        if isinstance(threshold, bool) or not math.isfinite(threshold):
            raise InputError(f"the threshold must be a finite number, not {threshold}.")
        self.scorer, self.threshold = scorer, float(threshold)
        self.calibration = dict(calibration or {})  # the result that `fit` reported

    @property
    def method(self) -> str:
        return self.scorer.method

    def __repr__(self) -> str:
        return f"Rejector({self.method!r}, threshold={self.threshold:.6g})"

    @classmethod
    def load(cls, path: str | os.PathLike[str], method: MethodLike = None) -> Self:
        """A file of your own scorer never has its code imported: supply it as `method`."""
        description, arrays = read_saved(path)
        scorer = FittedScorer.from_parts(description, arrays, method, str(path))
        if "threshold" not in description:
            raise InputError(
                f"{path} is a scorer with no threshold. Make a rejector with `uosr fit`."
            )
        with reading(str(path), "a uosr rejector"):
            if not math.isfinite(threshold := description["threshold"]):
                raise ValueError(f"its threshold is {threshold}")
            return cls(scorer, threshold, description["calibration"])

    def save(self, path: str | os.PathLike[str]) -> None:
        check_target(path, self.scorer.inputs)
        description, arrays = self.scorer.parts()
        rule = {"threshold": self.threshold, "calibration": self.calibration}
        write_saved(path, description | rule, arrays)

    def decide(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
    ) -> Decisions:
        """Accept or reject a batch of arrays, one row as plain vectors, or first a table or run.

        `score` is for a rejector that was fitted on a ready-made column.
        """
        found = self.scorer.answers(logits, features, probs, prediction, score)
        return Decisions(
            self.scorer.class_names(found), found.uncertainty, found.uncertainty <= self.threshold
        )
