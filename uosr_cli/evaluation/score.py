"""One uncertainty per row and method, and the score file that holds them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from uosr_cli.data.carried import token_column
from uosr_cli.data.classes import OUTSIDE
from uosr_cli.data.columns import BLANK_LABEL_COLUMN, FORMAT_COLUMN, SCORE_PREFIX
from uosr_cli.data.layout import SHIFTED
from uosr_cli.data.open_run import open_run
from uosr_cli.data.run import Run
from uosr_cli.data.split import Split
from uosr_cli.data.table import SCORE_FORMAT
from uosr_cli.data.truth import class_column, truth_columns
from uosr_cli.errors import Skipped, require_seed
from uosr_cli.io import arrow
from uosr_cli.io.opening import TableLike
from uosr_cli.io.saving import save_tables
from uosr_cli.io.targets import Inputs, check_target
from uosr_cli.io.values import Values, repeated
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.catalogue import DEFAULT_METHODS
from uosr_cli.scorers.choice import MethodLike, files_named_by
from uosr_cli.scorers.running.cache import ScoreCache
from uosr_cli.scorers.running.leaks import LeakCheck
from uosr_cli.scorers.running.requests import (
    PROBABILITY_COLUMNS,
    TUNING_PREFIX,
    USES_PREFIX,
    requests_for,
)
from uosr_cli.scorers.running.scoring import MethodScores, ScoringPlan
from uosr_cli.vocabulary import EVALUATED


@dataclass(frozen=True)
class Scores:
    """The uncertainty of each row by each method, as `score` returns it.

    Attributes
    ----------
    uncertainty : dict of str to ndarray of shape (n_rows,)
        Each method's scores, in the order of the rows of `table`.
    table : pyarrow.Table
        The score file: each row's id, label and prediction, and an `uncertainty_<method>` column
        for each method. `evaluate` and `compare` can read it.
    skipped : list of Skipped
        The methods that could not run, with the reasons.
    notes : list of str
        Remarks on the input and on how it was handled.
    inputs : sequence
        The paths that were read, which `save` refuses to overwrite.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> scores = uosr.score("sample_data", ["msp"])
    >>> scores.uncertainty["msp"].shape
    (3597,)
    >>> scores.save("scores.parquet")
    """

    uncertainty: dict[str, Array]
    table: pa.Table = field(repr=False)
    skipped: list[Skipped]
    notes: list[str]
    inputs: Inputs = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the score file.

        Parameters
        ----------
        path : path
            Its extension sets the format: .parquet, .csv, .tsv, .jsonl, .arrow or .npz.
        """
        check_target(path, self.inputs)
        save_tables([self.table], path)


def _table(rows: Split, model: Array | None, scored: Mapping[str, MethodScores]) -> pa.Table:
    truth = truth_columns(rows, rows.unknown)
    truth_name = next(iter(truth))  # the label, or the verdict
    columns = {"id": rows.ids(), **token_column(rows), truth_name: truth.pop(truth_name)}
    if model is not None:
        columns["prediction"] = class_column(rows, model)
    if not rows.blank_labels().any():
        del truth[BLANK_LABEL_COLUMN]
    columns |= truth
    for name, scores in scored.items():
        columns[f"{SCORE_PREFIX}_{name}"] = arrow.from_numpy(scores.uncertainty)
    for name, scores in scored.items():
        if scores.prediction is not None and scores.prediction is not model:
            columns[f"prediction_{name}"] = class_column(rows, scores.prediction)
        if scores.probability is not None and rows.classes.aligned:
            no_label = rows.labels == OUTSIDE  # such a row has a confidence, but no losses
            gaps = (np.zeros(len(rows), bool), no_label, no_label)
            for term, numbers, missing in zip(PROBABILITY_COLUMNS, scores.probability.T, gaps):
                columns[f"{term}_{name}"] = arrow.from_numpy(
                    numbers, missing | ~np.isfinite(numbers)
                )
        if scores.uses:
            columns[f"{USES_PREFIX}_{name}"] = repeated(" ".join(scores.uses), len(rows)).to_arrow()
        if scores.tuning:
            text = f"{scores.tuning.metric} {scores.tuning.choice}"
            columns[f"{TUNING_PREFIX}_{name}"] = repeated(text, len(rows)).to_arrow()
    columns[FORMAT_COLUMN] = arrow.from_numpy(np.full(len(rows), SCORE_FORMAT, np.int8))
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def score(
    run: Run | TableLike = ".",
    methods: Sequence[MethodLike] = (),
    *,
    tune: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    bank: float | None = None,
    seed: int = 0,
) -> Scores:
    """Give each row an uncertainty by each method.

    It scores the test rows, the unknown sets and the shifted test sets, in that order. Those rows
    need no labels. A higher uncertainty means that the row should be rejected sooner.

    Parameters
    ----------
    run : Run, path or table, default "."
        The model's outputs: a run folder, a file, a table in memory, or a `Run`.
    methods : sequence of methods, optional
        Each is a name such as "knn:k=5", a `Scorer`, or your own function or object. The default is
        a small set of common methods.
    tune : str, optional
        Choose each method's parameters by this metric, such as "aurc", on validation rows.
    cache : path, optional
        A folder in which to keep scores for later calls. The default is $UOSR_CACHE, if set.
    bank : float, optional
        Let neighbour methods search k-means centres instead of all the training rows. Give a
        fraction of those rows, or a number of centres.
    seed : int, default 0
        The seed of every random draw.

    Returns
    -------
    Scores
        The uncertainties, and a table that can be saved as a score file.

    Raises
    ------
    InputError
        If an input or an option is invalid, or a method that was named cannot run.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> scores = uosr.score({"logits": [[4.0, 0.0], [0.1, 0.0]]}, ["msp"])
    >>> scores.uncertainty["msp"].round(2).tolist()
    [0.02, 0.48]
    """
    require_seed(seed)
    opened = open_run(run, bank=bank).with_shifted_sets()
    requests = requests_for(opened, methods, DEFAULT_METHODS)
    fitted = None
    if tune is not None:  # plain scoring has no need of the modules that measure
        from uosr_cli.evaluation.settings import JudgingSettings
        from uosr_cli.evaluation.tuning import tuned_requests

        settings = JudgingSettings(tune=tune, cache=cache, seed=seed)
        requests, fitted = tuned_requests(opened, requests, settings)
    rows = opened.rows(EVALUATED)
    plan = ScoringPlan(opened, fitted, seed, ScoreCache.at(cache))
    jobs = [plan.plan(request, needs_prediction=False) for request in requests]
    model = plan.plan_model_prediction()
    leaks = LeakCheck(plan, opened)
    plan.compute()
    scored = {r.label: scores for r, job in zip(requests, jobs) if (scores := plan.scored(job))}
    table = _table(rows, plan.value(model), scored)
    if opened.shifted:
        codes = np.zeros(len(rows), np.int32)
        for code, span in enumerate(opened.shifted.values(), 1):
            codes[span] = code
        splits = Values(codes, ["test", *(SHIFTED + name for name in opened.shifted)])
        table = table.append_column("split", splits.to_arrow())
    uncertainty = {name: scores.uncertainty for name, scores in scored.items()}
    notes = [*plan.notes(), *leaks.notes(allowed=True)]
    notes += [f"{name} is tuned to {s.tuning.choice}." for name, s in scored.items() if s.tuning]
    inputs = [*opened.source.paths, *files_named_by(methods)]
    return Scores(uncertainty, table, plan.skipped, notes, inputs)
