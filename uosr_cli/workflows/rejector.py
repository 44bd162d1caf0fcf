"""A fitted scorer and its threshold, which decide on new rows without the training files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from uosr_cli.data.arrow import CellError, as_array
from uosr_cli.data.classes import Classes
from uosr_cli.data.containers.part import reading
from uosr_cli.data.outputs import log_of_probs, output_columns
from uosr_cli.data.rejector_file import read_rejector, write_rejector
from uosr_cli.data.saving import check_target
from uosr_cli.data.values import parse_value
from uosr_cli.engine.graph import Node, Planner, states_under
from uosr_cli.engine.program import Program
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.numerics.arrays import Array, blocks
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.scorers.catalogue import parse_spec
from uosr_cli.scorers.definition import Score
from uosr_cli.scorers.terms import PREDICTION
from uosr_cli.vocabulary import JUDGED, Need

BATCH_ROWS = 1024


class Decisions(NamedTuple):
    """One entry per row. `prediction` holds classes as the labels named them."""

    prediction: Array
    uncertainty: Array
    accept: Array


def serving_nodes(score: Score, has: Callable[[Need], bool]) -> list[Node]:
    """The uncertainty and prediction of new rows, which have no labels.

    If it changes nothing else, they read the softmax's input, so probabilities will do too.
    """

    def settled(*absent: str) -> tuple[list[Node], list[Need]]:
        planner = Planner(lambda need: not (need[0] == JUDGED and need[1] in absent) and has(need))
        nodes = [
            n for n in map(planner.settle, (score.uncertainty, score.prediction or PREDICTION)) if n
        ]
        return nodes, [need for node in nodes for need in planner.needs(node)]

    (usual, _), (lenient, needs) = settled("label"), settled("label", "logits")
    same = (JUDGED, "logits") not in needs and states_under(lenient) == states_under(usual)
    return lenient if same else usual


def named_states(nodes: Iterable[Node]) -> dict[str, Node]:
    """The names under which the file keeps the fitted state. They are part of its format."""
    return {
        f"{index}-{getattr(node.head, '__name__', node.head).strip('_').replace(' ', '_')}": node
        for index, node in enumerate(states_under(nodes))
    }


class Rejector:
    """Made by `fit`, or read with `Rejector.load`. One rejector may serve many threads.

    rejector = Rejector.load("model.uosr")
    prediction, uncertainty, accept = rejector.decide(logits=logits, features=features)
    """

    def __init__(self, description: dict[str, Any], state: Mapping[str, Any]) -> None:
        self.description, self._state = description, state
        self.method: str = description["method"]
        self.threshold = float(description["threshold"])
        synonyms = {value: int(place) for value, place in description["class_synonyms"]}
        self.classes = Classes(description["classes"], "the rejector's classes", synonyms)
        self._names = np.array(description["classes"])
        self._shapes = {role: tuple(shape) for role, shape in description["shapes"].items()}
        available = {tuple(need) for need in description["available"]}
        nodes = serving_nodes(parse_spec(self.method).score(), available.__contains__)
        values = {node: state[name] for name, node in named_states(nodes).items()}
        self._program = Program(nodes, values)
        self.columns: list[str] = [node.head for node in self._program.inputs]
        self.inputs: list[Any] = []  # files that `save` must not replace

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        description, state = read_rejector(path)
        with reading(str(path), "a uosr rejector"):
            rejector = cls(description, state)
            # State that does not fit together fails now, and not on a caller's rows.
            trial = {
                role: np.ones((1, *shape), np.float32) for role, shape in rejector._shapes.items()
            }
            batch = {"features": trial.get("features"), "prediction": np.zeros(1, int)}
            batch |= output_columns(trial["logits"], rejector.columns) if "logits" in trial else {}
            rejector._program([batch[column] for column in rejector.columns])
        return rejector

    def save(self, path: str | os.PathLike[str]) -> None:
        check_target(path, self.inputs)
        write_rejector(path, self.description, self._state)

    def require_shape(self, role: str, shape: tuple[int, ...], where: str) -> None:
        if shape != (expected := self._shapes.get(role, shape)):
            found, wanted = (" x ".join(map(str, sizes)) for sizes in (shape, expected))
            raise InputError(
                f"{where} has width {found}, but the rejector was fitted on width {wanted}. "
                "Give outputs of the same model and layer."
            )

    def require_own_predictions(self, where: str) -> None:
        if self.description["needs_predictions"]:
            raise InputError(
                f"{where} has no prediction, but the rejector was calibrated on predictions that "
                "are not the argmax of the logits. Give them too."
            )

    def _run(self, batch: Mapping[str, Array]) -> tuple[Array, Array]:
        results = self._program([batch[column] for column in self.columns])
        for result in results:
            if isinstance(result, Unavailable):
                raise InputError(f"{self.method} cannot score these rows: {result}")
        return results[0].astype(np.float64, copy=False), results[1]

    def score_batches(
        self, batches: Iterable[Mapping[str, Array]], count: int, locate: Callable[[int], str]
    ) -> Iterator[tuple[Array, Array]]:
        """Each batch's uncertainties and predicted class numbers."""
        done = 0
        scored = (
            map(self._run, batches)
            if count == 1
            else parallel_map(self._run, batches, count, "Deciding")
        )
        for uncertainty, predictions in scored:
            if not (finite := np.isfinite(uncertainty)).all():
                where = locate(done + int(finite.argmin()))
                raise InputError(f"{where}: the score is not finite. Check it for huge values.")
            done += len(uncertainty)
            yield uncertainty, predictions

    def _rows(self, name: str, role: str, values: Any) -> Array:
        try:
            rows = as_array(values)
            if rows.dtype != np.float32:
                rows = rows.astype(
                    np.float32 if rows.dtype == np.float16 else np.float64, copy=False
                )
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} is not an array of numbers ({error}).") from None
        shape = self._shapes.get(role, rows.shape[-1:])
        if rows.shape == shape or (shape == (1,) and rows.ndim < 2):
            rows = rows.reshape(-1, *shape)
        self.require_shape(role, rows.shape[1:] or rows.shape, name)
        if not np.isfinite(rows).all():
            row = np.isfinite(rows).reshape(len(rows), -1).all(axis=1).argmin()
            raise InputError(f"{name}, row {row}: it holds NaN or infinity. Values must be finite.")
        return rows

    def _class_numbers(self, prediction: Any) -> Array:
        places = {**self.classes.synonyms, **{n: i for i, n in enumerate(self.classes.names)}}
        try:
            return np.array([places[parse_value(str(p))] for p in as_array(prediction).reshape(-1)])
        except KeyError as error:
            raise InputError(
                f"the prediction {error} is not one of the rejector's classes."
            ) from None

    def _batch(self, logits: Any, probs: Any, features: Any, prediction: Any) -> dict[str, Array]:
        batch = {}
        if logits is not None:
            batch = output_columns(
                self._rows("logits", "logits", logits), [*self.columns, "argmax"]
            )
        elif probs is not None:
            try:
                logs = log_of_probs(self._rows("probs", "logits", probs))
            except CellError as error:
                raise InputError(f"probs, row {error.row}: {error}") from None
            batch = output_columns(logs, {*self.columns, "argmax"} - {"logits"})
        if features is not None and "features" in self.columns:
            batch["features"] = self._rows("features", "features", features)
        if prediction is not None:
            batch["prediction"] = self._class_numbers(prediction)
        elif batch.get("argmax") is not None:
            self.require_own_predictions("the call")
            batch["prediction"] = batch["argmax"]
        if absent := [column for column in self.columns if column not in batch]:
            needed = absent[0] if absent[0] in ("features", "logits") else "logits"
            raise InputError(f"{self.method} needs {needed}. Pass {needed}=...")
        if len({len(rows) for rows in batch.values()}) > 1:
            raise InputError("the arguments differ in their number of rows. Give each row in all.")
        return batch

    def decide(
        self, logits: Any = None, features: Any = None, *, probs: Any = None, prediction: Any = None
    ) -> Decisions:
        """Accept or reject a batch of rows, or one row given as a plain vector."""
        if not np.size(next((x for x in (logits, probs, features) if x is not None), 0)):
            return Decisions(self._names[:0], np.zeros(0), np.zeros(0, bool))
        batch = self._batch(logits, probs, features, prediction)
        count = len(batch[self.columns[0]])
        if count <= BATCH_ROWS:
            ((uncertainty, classes),) = self.score_batches([batch], 1, "row {}".format)
        else:
            spans = list(blocks(count, BATCH_ROWS))
            batches = ({name: rows[span] for name, rows in batch.items()} for span in spans)
            scored = self.score_batches(batches, len(spans), "row {}".format)
            uncertainty, classes = map(np.concatenate, zip(*scored))
        return Decisions(self._names[classes], uncertainty, uncertainty <= self.threshold)
