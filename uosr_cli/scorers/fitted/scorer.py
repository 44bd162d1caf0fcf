"""A scorer with its fitted state, which scores new rows without the training files."""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from uosr_cli.errors import InputError, Unavailable
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import Inputs, check_target
from uosr_cli.numerics import blas
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.scorers.choice import MethodLike
from uosr_cli.scorers.fitted import probes
from uosr_cli.scorers.fitted.recipe import Recipe
from uosr_cli.scorers.fitted.saved import read_saved, write_saved
from uosr_cli.scorers.fitted.serving import Answers, BatchScorer

BATCH_ROWS = 1024
_SMALL_WORK = 1 << 23  # rows times the numbers in the fitted state
# A rejector adds arrays to the file under these prefixes: a summary for `monitor`, a description of
# its model, and the identities of the rows in its bank.
REJECTOR_PREFIXES = ("summary.", "model.", "bank_rows.")


class FittedScorer(BatchScorer):
    """Score new rows with a method that has been fitted.

    Get one from `Scorer.fit` or `FittedScorer.load`, and do not construct it yourself. It holds
    everything that the method learned, so it no longer needs the training files. It can be pickled,
    and many threads may share it. It has no threshold: for decisions, see `Rejector`.

    Parameters
    ----------
    recipe : Recipe
        The method, and the classes and widths of the rows that it was fitted on.
    state : mapping of str to ndarray
        The fitted arrays, by name.

    Attributes
    ----------
    method : str
        The method with all its parameters, such as "knn:k=5".
    state : mapping of str to ndarray
        The fitted arrays, by name. The mapping is read-only.
    notes : list of str
        Remarks from the fitting. They are not saved.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> scorer = uosr.Scorer("knn", k=5).fit("sample_data")
    >>> scorer.save("knn.uosr")
    >>> loaded = uosr.FittedScorer.load("knn.uosr")
    >>> loaded
    FittedScorer('knn:k=5')
    >>> loaded.score("sample_data/test.parquet")[:3].round(2)
    array([0.03, 0.02, 0.03])
    """

    def __init__(self, recipe: Recipe, state: Mapping[str, Any]) -> None:
        super().__init__(recipe, state)
        self.state: Mapping[str, Any] = MappingProxyType(dict(state))
        self._state_size = sum(map(np.size, state.values()))
        self.probes: dict[str, Array] = {}
        self.inputs: Inputs = []  # files that `save` must not replace
        self.notes: list[str] = []

    def __repr__(self) -> str:
        return f"FittedScorer({self.method!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedScorer.from_parts, (*self.parts(), self.recipe.own_code, "the pickle")

    def parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the description and the arrays that `save` writes."""
        description = self.recipe.description() | {"probed": bool(self.probes)}
        return description, {**self.state, **self.probes}

    @classmethod
    def from_parts(
        cls,
        description: Mapping[str, Any],
        arrays: Mapping[str, Any],
        method: MethodLike | None,
        name: str,
    ) -> Self:
        """Rebuild a scorer from its `parts`, and check that it still gives the same scores.

        Parameters
        ----------
        description, arrays : mapping
            What `parts` returned.
        method : MethodLike or None
            Your own scorer, if one was fitted.
        name : str
            What to call the source in an error message.
        """
        state, stored = probes.split_from_state(
            {k: v for k, v in arrays.items() if not k.startswith(REJECTOR_PREFIXES)}
        )
        if method is None:
            cause = "this version of uosr computes them differently. Use the version"
        else:
            cause = "your scorer has changed. Supply the code"
        changed = InputError(
            f"{name} does not give the scores that it was saved with, so it is damaged or {cause} "
            "that fitted it, or fit it again."
        )
        with reading(name, "a uosr rejector"):
            recipe = Recipe.from_description(description, method, name)
            try:
                scorer = cls(recipe, state)
                rows = probes.stored_rows(stored, scorer.columns) if description["probed"] else None
            except KeyError:
                raise changed from None
            # An old file has no probes. Scoring a row of ones still catches mismatched arrays.
            results = scorer.raw_results(rows or recipe.rows_of_ones(scorer.columns))
            failures = [result for result in results if isinstance(result, Unavailable)]
            if rows and failures and method is not None:
                raise failures[0]
            if rows and (failures or not probes.agree(stored, results)):
                raise changed
        scorer.probes = stored
        return scorer

    @classmethod
    def load(cls, path: str | os.PathLike[str], method: MethodLike | None = None) -> Self:
        """Read a fitted scorer from a file.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote, or a saved rejector.
        method : MethodLike, optional
            Your own scorer, if the file was fitted with one. uosr never runs code that a file
            names, so you have to supply it.

        Returns
        -------
        FittedScorer
            The scorer as it was saved.

        Raises
        ------
        InputError
            If the file is damaged, or no longer gives the scores that it was saved with.
        """
        return cls.from_parts(*read_saved(path), method, str(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scorer to one file, which `load` reads.

        Parameters
        ----------
        path : str or path
            The file to write. By convention its name ends in ".uosr". It may not be one of the
            files that the scorer was fitted on.
        """
        check_target(path, self.inputs)
        write_saved(path, *self.parts())

    def answers(
        self, logits: Any, features: Any, probs: Any, prediction: Any, score: Any
    ) -> Answers:
        """Compute the uncertainty and the predicted class of each row, for a `Rejector`.

        Parameters
        ----------
        logits, features, probs, prediction, score : array-like or None
            As for `score`.
        """
        if self.intake.is_table(logits):
            rows = self.intake.open(logits)
            return _joined(self.answer_rows(rows))._replace(rows=rows)
        first_input = next((x for x in (logits, probs, features, score) if x is not None), 0)
        if (
            getattr(first_input, "ndim", 1)
            and hasattr(first_input, "__len__")
            and not len(first_input)
        ):
            return Answers(np.zeros(0), np.zeros(0, int))
        batch = self.intake.batch_of(logits, probs, features, prediction, score)
        if (count := len(batch[self.columns[0]])) > BATCH_ROWS:
            spans = list(blocks(count, BATCH_ROWS))
            batches = ({name: rows[span] for name, rows in batch.items()} for span in spans)
            return _joined(self.answer_batches(batches, len(spans), "row {}".format))
        if not self.state:  # with nothing fitted, there is no product for BLAS to do
            return self._finite(self._run(batch), 0, "row {}".format)
        # Waking a second thread can cost more than a small product does, above all under load.
        is_small = count * self._state_size <= _SMALL_WORK
        with blas.held_to(1) if is_small else blas.shared():
            return self._finite(self._run(batch), 0, "row {}".format)

    def score(
        self,
        logits: Any = None,
        features: Any = None,
        *,
        probs: Any = None,
        prediction: Any = None,
        score: Any = None,
    ) -> Array:
        """Compute the uncertainty of each row.

        Pass the inputs that the method reads. A single row may be given as plain vectors.

        Parameters
        ----------
        logits : array-like of shape (rows, classes), or TableLike or Run, optional
            The model's logits. A table or a run may be passed here instead, and then it supplies
            every input. Of a run, the test rows and the unknown sets are scored.
        features : array-like of shape (rows, width), optional
            The model's features, from the same layer as in fitting.
        probs : array-like of shape (rows, classes), optional
            Class probabilities in place of logits, for a method that needs only the softmax.
        prediction : array-like of shape (rows,), optional
            The predicted classes. By default, a row's prediction is its largest logit's class.
        score : array-like of shape (rows,), optional
            A ready-made score, if the scorer was fitted on a column of scores.

        Returns
        -------
        ndarray of shape (rows,)
            The uncertainties, as float64. Higher means reject.

        Raises
        ------
        InputError
            If an input that the method needs is missing, or has another width than in fitting.
        """
        return self._without_prediction.answers(
            logits, features, probs, prediction, score
        ).uncertainty


def _joined(batches: Iterable[Answers]) -> Answers:
    uncertainty, positions, extras, _ = zip(*batches)
    joined = {name: np.concatenate([batch[name] for batch in extras]) for name in extras[0]}
    return Answers(np.concatenate(uncertainty), np.concatenate(positions), joined)
