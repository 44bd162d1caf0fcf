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
    """Open one with `Run(path)` or `Run({"test": {"logits": ..., "label": ...}, ...})`.

    The keywords are those of the command line: a table or path for each split and for `head`;
    `ood` by set name; `columns` from role to column name; `classes` as names or a file of them;
    `scores` and `confidences` as columns to evaluate as they are; `group` as the column that
    joins rows which are not independent. A run never changes, so calls may share one.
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
        given: dict[str, object] = {
            "train": train,
            "val": val,
            "test": test,
            "reference": reference,
        }
        given |= {f"ood_{name}": table for name, table in (ood or {}).items()}
        given |= {"outliers": outliers, "head": head}
        given |= {"classes": classes, "keep_outputs": keep_outputs}
        layout = Layout.of(source, given, partial(_is_an_output, ReadOptions(columns=columns)))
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
        vars(self).update(layout=layout, options=options)

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def paths(self) -> Inputs:
        """The files that no output may replace."""
        return list(self.layout.paths)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The table of each split. None is opened before it is needed."""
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
        """The same files, read in another way."""
        if options == self.options:
            return self
        other = Run.__new__(Run)
        vars(other).update(layout=self.layout, options=options)
        return other

    def settings(self) -> dict[str, Any]:
        """What can change the numbers beyond the input's name, for a signature."""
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
        found = find_layout(folder, need_test=False)
        tables = (Table(found[s], s, options) for s in ("train", *LEARNING_SPLITS) if s in found)
        return any(t.has(role) for t in tables for role in ("logits", "probs", "features"))
    return False
