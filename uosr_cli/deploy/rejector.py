"""A fitted scorer and its threshold, which decide on new rows without the training files."""

import hashlib
import json
import os
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from uosr_cli.data.model_sketch import ModelSketch
from uosr_cli.data.strata import BY_PREDICTION, stratum_values
from uosr_cli.deploy.decider import Decider
from uosr_cli.deploy.explanations import (
    BankRows,
    Explanation,
)
from uosr_cli.deploy.promise import Promise
from uosr_cli.deploy.rule import AcceptRule
from uosr_cli.deploy.shortlists import SHORTLIST, Shortlist
from uosr_cli.errors import InputError
from uosr_cli.io import arrow, values
from uosr_cli.io.arrow import as_array, from_numpy
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import check_target
from uosr_cli.io.values import Values
from uosr_cli.metrics.traffic import Baseline
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted.saved import read_saved, write_saved
from uosr_cli.scorers.fitted.scorer import REJECTOR_PREFIXES, FittedScorer
from uosr_cli.scorers.fitted.serving import Answers


class Decisions(NamedTuple):
    """A rejector's decisions, with one entry for each row.

    Attributes
    ----------
    prediction : ndarray of shape (rows,)
        The predicted class, as the labels name it.
    uncertainty : ndarray of shape (rows,)
        The row's score. A higher one means that the prediction is less to be trusted.
    accept : ndarray of bool, shape (rows,)
        Whether the uncertainty is within the threshold.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> prediction, uncertainty, accept = rejector.decide(logits=[9] + [0] * 14)
    >>> prediction.tolist(), accept.tolist()
    (['A'], [True])
    """

    prediction: Array
    uncertainty: Array
    accept: Array


class Rejector(Decider):
    """Accept or reject a model's answers, with a fitted scorer and a threshold.

    Make one with `fit`, or read one with `Rejector.load`. It does not need the training files.
    One rejector can serve many threads, and can be pickled.

    Parameters
    ----------
    scorer : FittedScorer
        The scorer that gives each row its uncertainty.
    threshold : float or AcceptRule
        The highest uncertainty to accept, or a rule with one threshold for each group.
    promise : Promise, optional
        The aim that the threshold meets. `fit` supplies this and the parameters below.
    baseline : Baseline, optional
        The summary of the calibration rows that `monitor` compares new rows with.
    model : ModelSketch, optional
        How the model's logits follow from its features, to recognise rows of another model.
    bank_rows : BankRows, optional
        The labels and ids of the training rows, for `explain`.
    shortlist : Shortlist, optional
        The rule that lists the likely classes of a rejected row.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> rejector, report = uosr.fit("sample_data", "msp", max_risk=0.05, unknown_share=0)
    >>> rejector.save("model.uosr")
    >>> logits = [[9] + [0] * 14, [1] + [0] * 14]
    >>> uosr.Rejector.load("model.uosr").decide(logits=logits).accept.tolist()
    [True, False]
    """

    @property
    def method(self) -> str:
        """The scorer's method, with the values of its parameters."""
        return self.scorer.method

    @property
    def threshold(self) -> float:
        """The highest uncertainty accepted, in every group that has no threshold of its own."""
        return self.rule.threshold

    @cached_property
    def identity(self) -> str:
        """A short name that differs between rejectors, with which their outputs are marked."""
        probes = [self.scorer.probes[name].tobytes() for name in sorted(self.scorer.probes)]
        described = json.dumps([self.method, self.rule.description()]).encode()
        return f"r{hashlib.sha256(b''.join([described, *probes])).hexdigest()[:10]}"

    def __repr__(self) -> str:
        return f"Rejector({self.method!r}, threshold={self.threshold:.6g})"

    @classmethod
    def load(cls, path: str | os.PathLike[str], method: MethodLike | None = None) -> Self:
        """Read a rejector from a file.

        Parameters
        ----------
        path : path
            A file from `save`, `uosr fit` or `uosr update`.
        method : method, optional
            Your own scorer's code, if the rejector was fitted with it. Loading a file never
            imports code by itself.

        Returns
        -------
        Rejector

        Raises
        ------
        InputError
            If the file is damaged or is not a rejector.
        """
        description, arrays = read_saved(path)
        summary, model, bank_rows = (
            {
                name.removeprefix(prefix): array
                for name, array in arrays.items()
                if name.startswith(prefix)
            }
            for prefix in REJECTOR_PREFIXES
        )
        scorer = FittedScorer.from_parts(description, arrays, method, str(path))
        if "threshold" not in description:
            raise InputError(
                f"{path} is a scorer with no threshold. Make a rejector with `uosr fit`."
            )
        with reading(str(path), "a uosr rejector"):
            baseline = Baseline(**summary) if summary else None
            if baseline and len({len(rows) for rows in baseline[:4]}) > 1:
                raise ValueError("the columns of its summary differ in length")
            if any(len(rows) != len(scorer.state["bank"]) for rows in bank_rows.values()):
                raise ValueError("it does not name every row of its bank")
            return cls(
                scorer,
                AcceptRule.from_description(description),
                Promise(**description["calibration"]) if description["calibration"] else None,
                baseline,
                ModelSketch(**model) if model else None,
                BankRows(**bank_rows) if bank_rows else None,
                Shortlist(**description["shortlist"]) if description.get("shortlist") else None,
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rejector to one file.

        Parameters
        ----------
        path : path
            The file to write, such as "model.uosr". It may not be one of the inputs of `fit`.
        """
        check_target(path, self.scorer.inputs)
        description, arrays = self.scorer.parts()
        for prefix, record in zip(REJECTOR_PREFIXES, (self.baseline, self.model, self.bank_rows)):
            arrays |= {
                prefix + name: array for name, array in (record._asdict() if record else {}).items()
            }
        description |= self.rule.description()
        description["calibration"] = self.promise.description() if self.promise else {}
        description["shortlist"] = self.shortlist._asdict() if self.shortlist else None
        write_saved(path, description, arrays)

    def _groups(self, answers: Answers, group: Any) -> Values | None:
        if (by := self.rule.by) is None:
            return None
        if answers.rows is not None and group is None:
            return stratum_values(by, answers.rows, answers.positions, strict=True)
        if by == BY_PREDICTION:
            return Values(answers.positions, self.scorer.recipe.classes.answers)
        if group is None or np.size(group) not in (1, len(answers.uncertainty)):
            raise InputError(
                f"the rejector has a threshold for each '{by}'. Pass group=..., one for each row."
            )
        return values.decode(from_numpy(as_array(group).reshape(-1))) if np.size(group) else None

    def decide(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
        group: Any = None,
    ) -> Decisions:
        """Accept or reject each row of a batch.

        Give the inputs that the method reads. A single row may be given as plain vectors.

        Parameters
        ----------
        logits : array of shape (rows, classes), Run, path or table, optional
            The model's logits. A table or run here supplies all the columns.
        features : array of shape (rows, dimensions), optional
            The model's features, if the method reads them.
        probs : array of shape (rows, classes), optional
            The model's probabilities, in place of `logits`.
        prediction : array of shape (rows,), optional
            The predicted classes, if they do not follow from the logits.
        score : array of shape (rows,), optional
            The ready-made score or confidence, if the rejector was fitted on such a column.
        group : array of shape (rows,), optional
            Each row's group, or one for all, if the rejector was fitted `by` a column.

        Returns
        -------
        Decisions
        """
        answers = self.scorer.answers(logits, features, probs, prediction, score)
        accept = self.rule.accepts(answers.uncertainty, self._groups(answers, group))
        return Decisions(self.scorer.class_names(answers), answers.uncertainty, accept)

    def explain(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
        group: Any = None,
    ) -> Explanation:
        """Decide as `decide` does, and say why each rejected row was rejected.

        Parameters
        ----------
        logits : array of shape (rows, classes), Run, path or table, optional
            The model's logits. A table or run here supplies all the columns.
        features : array of shape (rows, dimensions), optional
            The model's features, if the method reads them.
        probs : array of shape (rows, classes), optional
            The model's probabilities, in place of `logits`.
        prediction : array of shape (rows,), optional
            The predicted classes, if they do not follow from the logits.
        score : array of shape (rows,), optional
            The ready-made score or confidence, if the rejector was fitted on such a column.
        group : array of shape (rows,), optional
            Each row's group, or one for all, if the rejector was fitted `by` a column.

        Returns
        -------
        Explanation
        """
        answers = self.describer(True).answers(logits, features, probs, prediction, score)
        accept = self.rule.accepts(answers.uncertainty, self._groups(answers, group))
        fields: dict[str, Any] = {}
        for name, column in self._described(answers, accept, explain=True).items():
            if name == SHORTLIST:
                fields[name] = column.to_pylist()
            elif arrow.is_number(column.type) and not column.null_count:
                fields[name] = arrow.to_numpy(column)
            else:
                fields[name] = np.array(column.to_pylist(), object)
        return Explanation(self.scorer.class_names(answers), answers.uncertainty, accept, **fields)


RejectorLike: TypeAlias = Rejector | str | os.PathLike[str]


def as_rejector(rejector: RejectorLike, method: MethodLike | None) -> Rejector:
    return rejector if isinstance(rejector, Rejector) else Rejector.load(rejector, method)
