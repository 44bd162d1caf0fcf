"""What a fitted scorer expects of new rows, whether they come as arrays or as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from uosr_cli.data.classes import OUTSIDE, Classes, with_those_seen
from uosr_cli.data.columns import is_known_column, simplified
from uosr_cli.data.conventions.class_columns import has_class_columns
from uosr_cli.data.layout import find_layout
from uosr_cli.data.open_run import OpenRun, open_run
from uosr_cli.data.options import ReadOptions
from uosr_cli.data.outputs import require_unmasked_class
from uosr_cli.data.probabilities import (
    ProbabilityForm,
    is_distribution,
    is_log_distribution,
    output_columns,
    probability_form,
)
from uosr_cli.data.run import Run, as_run
from uosr_cli.data.split import Split
from uosr_cli.data.table import Table
from uosr_cli.data.table_slice import ColumnName, Content, Stored, TableSlice, holds
from uosr_cli.errors import InputError
from uosr_cli.io import vectors
from uosr_cli.io.arrow import CellError, as_array
from uosr_cli.io.opening import TableLike, is_path
from uosr_cli.io.values import parse_value
from uosr_cli.lists import listing
from uosr_cli.numerics.arrays import Array
from uosr_cli.vocabulary import ABSTENTION, EVALUATED

Batch: TypeAlias = dict[Any, Array]
_FEW_VALUES = 10  # fewer single logits than this may all lie between 0 and 1 by chance


@dataclass(frozen=True)
class Intake:
    method: str
    columns: list[ColumnName]  # that the scorer's program reads
    classes: Classes
    shapes: Mapping[str, tuple[int, ...]]  # of one row of logits, and of features
    needs_predictions: bool  # it was fitted on predictions that are not the argmax
    reading: ReadOptions  # how the rows that it was fitted on were read
    whole: float  # what the probabilities that it was fitted on sum to
    trusts_logits: bool  # the user said that they are logits, whatever they look like

    def is_table(self, value: Any) -> bool:
        """Whether it is a table. A data frame with no known column counts as a matrix of logits."""
        if type(value) is np.ndarray:
            return False
        if isinstance(value, Run | Mapping) or is_path(value):
            return True
        names = list(map(str, getattr(value, "column_names", getattr(value, "columns", ()))))
        named = [simplified(name) for name in self.options(ReadOptions()).named_columns()]
        if any(is_known_column(name, named) for name in names):
            return True
        return has_class_columns(names, self.classes.names)

    def options(self, requested: ReadOptions) -> ReadOptions:
        """How to read new rows: as the caller says, and otherwise as the scorer expects."""
        expected = replace(
            self.reading,
            classes=tuple(self.classes.names),
            scores=tuple(column.name for column in self.columns if isinstance(column, Stored)),
        )
        return requested.over(expected)

    def open_run(self, source: Run | TableLike) -> OpenRun:
        """A run, read with the scorer's classes."""
        run = as_run(source)
        names = tuple(self.classes.names)
        if "classes" in run.layout.given and run.options.classes != names:
            raise InputError(
                f"`--classes` differs from the classes that the rejector has ({listing(names)}). "
                "Leave it out, and label the rows with the rejector's classes."
            )
        numbers = self.classes.synonyms or names
        if run.options.first_label not in (None, next(iter(numbers), None)):
            raise InputError(
                "`--first-label` differs from how the rejector numbers its classes. Leave it out, "
                "and number the labels as they were when it was fitted."
            )
        return open_run(run.with_options(self.options(run.options)), self.classes)

    def _require_shape(self, role: str, shape: tuple[int, ...], where: str) -> None:
        if shape != (expected := self.shapes.get(role, shape)):
            actual, wanted = (" x ".join(map(str, sizes)) for sizes in (shape, expected))
            remedy = "Give outputs of the same model and layer."
            if shape[1:] == expected:
                remedy = "For tokens, give a table with a mask column that is 0 for padding."
            raise InputError(
                f"{where} has width {actual}, but the rejector was fitted on width {wanted}. "
                f"{remedy}"
            )

    def _require_own_predictions(self, where: str) -> None:
        if self.needs_predictions:
            raise InputError(
                f"{where} has no prediction, but the rejector was calibrated on predictions that "
                "are not the argmax of the logits. Give the predictions too."
            )

    def split_of(self, parts: Sequence[TableSlice]) -> Split:
        """The rows of tables, checked against what the scorer was fitted on."""
        parts = [part.where(~part.padding()) if part.table.has_tokens else part for part in parts]
        if not any(map(len, parts)):
            raise InputError(f"every token of {parts[0].table.name} is padding. Check its mask.")
        classes = self.classes._replace(abstentions=parts[0].table.options.abstentions)
        if classes.origin is None:  # the classes were inferred, so there may be more of them
            classes = with_those_seen(classes, parts)
        for part in parts:
            table = part.table
            for column in self.columns:
                # An unknown split may go without predictions in a benchmark, but not here.
                if reason := Split([TableSlice(table, part.rows)], classes).why_unavailable(column):
                    raise InputError(f"{self.method} cannot run: {reason}.")
            if part.outputs.role:
                where = f"{table.name}: column '{table.columns.describe(part.outputs.role)}'"
                self._require_shape("logits", part.outputs.shape, where)
            if "features" in self.columns:
                where = f"{table.name}: column 'features'"
                self._require_shape("features", part.shape("features"), where)
            if not table.has("prediction"):
                self._require_own_predictions(table.name)
        return Split(parts, classes)

    def open(self, source: Any) -> Split:
        """Open the rows to score: a run's test rows and unknown sets, or all of a single table."""
        layout = {} if isinstance(source, Run) else find_layout(source)
        if layout.keys() - {"classes", "head"} == {"test"}:
            table = Table(layout["test"], "arrays", self.options(ReadOptions()))
            return self.split_of([TableSlice(table)])
        return self.split_of(self.open_run(source).rows(EVALUATED).slices)

    def _rows(self, name: str, role: str, values: Any) -> Array:
        try:
            if self.reading.ragged and role == "logits":
                values = _padded(values, self.shapes[role][-1], vectors.FILLERS[name])
            shape = self.shapes.get(role, (1,) if role == "score" else ())
            rows = vectors.from_values(values, shape, name == "logits")
            self._require_shape(role, rows.shape[1:], name)
            if name == "probs":
                lone = ProbabilityForm(self.whole) if rows.shape[-1] == 1 else None
                return (lone or probability_form(rows) or ProbabilityForm()).logs(rows)
            if name == "logits":
                require_unmasked_class(rows)
            return rows
        except CellError as error:
            raise InputError(f"{name}, row {error.row}: {error}") from None
        except InputError:
            raise
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise InputError(f"{name} is not an array of numbers ({error}).") from None

    def _logits(self, values: Any) -> Array:
        rows = self._rows("logits", "logits", values)
        if rows.item(0) > 1 or self.trusts_logits:
            return rows
        if rows.shape[1:] == (1,) and len(rows) < _FEW_VALUES:
            return rows
        # One row of real logits may sum to about 1 by chance, or be typed as [0, 1, 0].
        tolerance = 0.01 if len(rows) > 1 else 1e-5
        if (
            rows.item(0) >= 0
            and is_distribution(rows, tolerance)
            and (len(rows) > 1 or rows.max() < 1)
        ):
            raise InputError(
                "every row of logits sums to 1, so these look like probabilities. "
                "Pass them as probs=..., or pass the model's logits."
            )
        if rows.item(0) <= 0 and "logits" in self.columns and is_log_distribution(rows, tolerance):
            raise InputError(
                f"these are log-probabilities, and {self.method} needs true logits. Pass the "
                "model's outputs from before the softmax."
            )
        return rows

    def _class_numbers(self, prediction: Any) -> Array:
        classes = self.classes
        places = {**classes.synonyms, **{name: i for i, name in enumerate(classes.names)}}
        names = (parse_value(str(name)) for name in as_array(prediction).reshape(-1))
        try:
            return np.array([classes.abstention_position(name) or places[name] for name in names])
        except KeyError as error:
            raise InputError(
                f"the prediction {error} is not one of the rejector's classes "
                f"({listing(classes.names)}). Name the predictions as in fitting."
            ) from None

    @cached_property
    def _abstaining_outputs(self) -> Array | None:
        return self.classes.abstaining_outputs()

    def batch_of(
        self, logits: Any, probs: Any, features: Any, prediction: Any, score: Any
    ) -> Batch:
        batch: Batch = {}
        wanted = [*self.columns, "argmax"]
        if logits is not None:
            batch = output_columns(self._logits(logits), wanted, self.reading.keep_outputs)
        elif probs is not None:
            batch = output_columns(
                self._rows("probs", "logits", probs), wanted, self.reading.keep_outputs
            )
            batch.pop("logits", None)
        if features is not None and "features" in self.columns:
            batch["features"] = self._rows("features", "features", features)
        if prediction is not None:
            batch["prediction"] = positions = self._class_numbers(prediction)
            if self.classes.abstentions and len(positions) == len(batch.get("argmax", positions)):
                batch[ABSTENTION] = np.minimum(positions, 0)
                batch["prediction"] = np.where(
                    positions < 0, batch.get("argmax", OUTSIDE), positions
                )
        elif "argmax" in batch:
            self._require_own_predictions("the call")
            batch["prediction"] = batch["argmax"]
            if self._abstaining_outputs is not None:
                batch[ABSTENTION] = self._abstaining_outputs[batch["argmax"]]
        for column in self.columns:
            if column in batch:
                continue
            if holds(column, Content.NUMBER) and score is not None:
                batch[column] = self._rows("score", "score", score).reshape(-1)
            elif holds(column, Content.CLASS) and prediction is not None:
                batch[column] = batch["prediction"]
            else:
                needed = self._keyword(column)
                raise InputError(f"{self.method} needs {needed}. Pass {needed}=...")
        if len({len(rows) for rows in batch.values()}) > 1:
            raise InputError(
                "the arguments differ in their number of rows. Pass the same rows in every "
                "argument."
            )
        return batch

    def _keyword(self, column: ColumnName) -> str:
        if column == "features":
            return "features"
        if holds(column, Content.NUMBER):
            return "score"
        by_outputs = isinstance(column, str) and "logits" in self.shapes
        return "logits" if by_outputs else "prediction"


def _padded(rows: Any, width: int, filler: float) -> Array:
    """One row, or rows of unequal length, with the missing choices filled in."""
    rows = rows if np.ndim(rows[0]) else [rows]
    return vectors.padded(pa.array([as_array(row).tolist() for row in rows]), width, filler)
