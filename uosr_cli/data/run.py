"""A run: where the splits of one model's outputs are, and how to read them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from uosr_cli.data.layout import Layout, find_layout
from uosr_cli.data.list_files import Listed, class_names, output_numbers
from uosr_cli.data.options import PADDING, ReadOptions, parse_labels
from uosr_cli.data.table import Table
from uosr_cli.errors import InputError
from uosr_cli.io.opening import STANDARD_INPUT, TableLike, TableSource, is_path
from uosr_cli.io.targets import Inputs
from uosr_cli.lists import as_list
from uosr_cli.vocabulary import LEARNING_SPLITS, VERDICT


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Run:
    """Say where the saved outputs of one model are, and how to read them.

    A function that takes a run also takes a plain path or table, so you need a `Run` only to set
    these options. Rows are read when a function needs them. A run never changes, so several calls
    may share one.

    A table (`TableLike`) is a path, a pandas, Polars or Arrow frame, or a mapping from column names
    to arrays. For N rows, C classes and D features, the usual columns are `logits` or `probs`
    [N, C], `features` [N, D], `label` [N] and `is_ood` [N].

    Parameters
    ----------
    source : TableLike or None, default "."
        A run folder, a mapping from split names to tables, or one table, which is then the test
        split. With None, the run has only the splits that are given by keyword. A split that is
        given by keyword replaces the one in `source`.
    train : TableLike, optional
        The rows that the model was trained on.
    val : TableLike, optional
        Labelled rows that the model was not trained on.
    test : TableLike, optional
        The rows to evaluate. They may mix known and unknown classes.
    ood : mapping of str to TableLike, optional
        Sets of rows of unknown classes, by name. They replace all such sets in `source`.
    reference : TableLike, optional
        Labelled examples of unknown classes, for few-shot methods.
    outliers : TableLike, optional
        Unlabelled background rows, for outlier exposure.
    head : TableLike, optional
        The model's last layer, as `weight` [C, D] and `bias` [C].
    columns : mapping of str to str, optional
        The column that plays each role, as in `{"label": "truth"}`, where it does not have a usual
        name. An empty name means that no column plays the role.
    classes : path or sequence of int or str, optional
        The class names in the order of the logits, or a file that lists them.
    keep_outputs : path or sequence of int, optional
        The numbers of the outputs to keep, from 0 and in the order of the labels. Use it when the
        labels cover only some of the model's classes.
    ignore_labels : iterable of int or str, optional
        Labels that mark padding, in addition to -100. Such rows are left out. An empty list keeps
        every row, even those labelled -100.
    abstentions : iterable of int or str, default ()
        Predictions by which the model declines to answer. Such rows are always rejected.
    ragged : bool, default False
        Allow rows to have different numbers of choices, and mask those that a row lacks.
    allow_chance : bool, default False
        Go on even if the accuracy is no better than chance, which usually means that the labels
        do not match the outputs.
    allow_other_model : bool, default False
        Go on even if a split seems to come from another model.
    first_label : {0, 1}, optional
        The number of the first class. By default, it is worked out from the data.
    group : str, optional
        A column, such as a subject, whose equal values mark rows that are not independent. Such
        rows count as one unit in bounds and intervals.
    exclude_ood_classes : iterable of int or str, default ()
        The labels of unknown classes to leave out.
    scores : sequence of str, default ()
        Columns of ready-made scores to evaluate, in which larger means more uncertain.
    confidences : sequence of str, default ()
        Columns of ready-made scores to evaluate, in which larger means more confident.

    Raises
    ------
    InputError
        If a path does not exist, or two files could be the same split.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> run = uosr.Run("sample_data", exclude_ood_classes=["Q"])
    >>> sorted(run.tables)
    ['ood_letters', 'outliers', 'reference', 'test', 'train', 'val']
    >>> rows = {"logits": [[2.0, 0.0], [0.0, 1.0], [0.1, 0.0]], "truth": [0, 1, -1]}
    >>> run = uosr.Run(rows, columns={"label": "truth"})
    >>> uosr.evaluate(run, ["msp"]).results[0].counts
    {'inc': 2, 'inw': 0, 'ood': 1}
    """

    layout: Layout
    options: ReadOptions

    def __init__(
        self,
        source: TableLike | None = ".",
        *,
        train: TableLike | None = None,
        val: TableLike | None = None,
        test: TableLike | None = None,
        ood: Mapping[str, TableLike] | None = None,
        reference: TableLike | None = None,
        outliers: TableLike | None = None,
        head: TableLike | None = None,
        columns: Mapping[str, str] | None = None,
        classes: Listed | None = None,
        keep_outputs: Listed | None = None,
        ignore_labels: Iterable[int | str] | None = None,
        abstentions: Iterable[int | str] = (),
        ragged: bool = False,
        allow_chance: bool = False,
        allow_other_model: bool = False,
        first_label: int | None = None,
        group: str | None = None,
        exclude_ood_classes: Iterable[int | str] = (),
        scores: Sequence[str] = (),
        confidences: Sequence[str] = (),
    ) -> None:
        if ood is not None and not isinstance(ood, Mapping):
            raise InputError("`--ood` maps names to tables. Write it as ood={'near': PATH}.")
        columns = dict(columns or {}) | ({} if group is None else {"group": group})
        parts: dict[str, object] = {
            "train": train,
            "val": val,
            "test": test,
            "reference": reference,
        }
        parts |= {f"ood_{name}": table for name, table in (ood or {}).items()}
        parts |= {"outliers": outliers, "head": head}
        parts |= {"classes": classes, "keep_outputs": keep_outputs}
        layout = Layout.of(source, parts, partial(_is_an_output, ReadOptions(columns=columns)))
        ignored = parse_labels(ignore_labels)
        options = ReadOptions(
            columns=columns,
            classes=None if layout.classes is None else class_names(layout.classes),
            keep_outputs=None if keep_outputs is None else output_numbers(keep_outputs),
            ignore_labels=(PADDING, *ignored) if ignored or ignore_labels is None else (),
            first_label=first_label,
            exclude_ood_classes=parse_labels(exclude_ood_classes),
            scores=tuple(as_list(scores)),
            confidences=tuple(as_list(confidences)),
            abstentions=parse_labels(abstentions),
            ragged=ragged,
            allow_chance=allow_chance,
            allow_other_model=allow_other_model,
        )
        vars(self).update(layout=layout, options=options)  # the class is frozen

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    @property
    def name(self) -> str:
        """The name that reports show: the path, or "arrays" for data in memory."""
        return self.layout.name

    @property
    def paths(self) -> Inputs:
        """The run's files and folders, which uosr refuses to overwrite with an output."""
        return list(self.layout.paths)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The table of each split, by split name. A table is opened only when it is needed."""
        tables = {
            split: Table(source, _table_name(source, split), self.options)
            for split, source in self.layout.sources.items()
        }
        if not self.options.ragged or self.options.classes:
            return tables
        # Rows of unequal length are padded to the longest in any split.
        choices = max((table.interpretation.choices for table in tables.values()), default=0)
        return {split: table.with_choices(choices) for split, table in tables.items()}

    def with_options(self, options: ReadOptions) -> "Run":
        """Return a run of the same files that is read with other options.

        Parameters
        ----------
        options : ReadOptions
            The options to use, such as the `options` of another run.

        Returns
        -------
        Run
            A new run, or this one if the options are the same.
        """
        if options == self.options:
            return self
        run = Run.__new__(Run)
        vars(run).update(layout=self.layout, options=options)
        return run

    def settings(self) -> dict[str, Any]:
        """Return the options that can change a result, as a report's signature shows them.

        Returns
        -------
        dict of str to object
            The value of each such option that is not at its default.
        """
        shown = self.options.settings()
        if "classes" not in self.layout.given:  # the folder's own list is part of the input
            shown.pop("classes", None)
        for name, source in self.layout.given.items():
            shown[name] = source if is_path(source) else shown.get(name, "arrays")
        return shown


def as_run(source: Run | TableLike) -> Run:
    return source if isinstance(source, Run) else Run(source)


def _is_an_output(options: ReadOptions, path: Path) -> bool:
    """Results often lie in a run folder under a name such as test_scores.csv."""
    try:
        table = Table(path, path.name, options)
        return table.is_score_file or not (table.has("label") or table.has(VERDICT))
    except InputError:
        return path.suffix != ".parquet"


def _table_name(source: TableSource, split: str) -> str:
    if isinstance(source, tuple):
        return f"{source[0]} and its sibling shards" if len(source) > 1 else str(source[0])
    return "standard input" if is_path(source) and source == STANDARD_INPUT else split


def holds_model_outputs(folder: str, columns: Mapping[str, str]) -> bool:
    """Whether a folder is a run that a method could learn from, and not just any folder."""
    options = ReadOptions(columns=columns)
    with suppress(InputError):
        layout = find_layout(folder, need_test=False)
        tables = (Table(layout[s], s, options) for s in ("train", *LEARNING_SPLITS) if s in layout)
        return any(t.has(role) for t in tables for role in ("logits", "probs", "features"))
    return False
