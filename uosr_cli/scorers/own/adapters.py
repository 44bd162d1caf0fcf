"""A function, a class with `fit` and `score`, or a scikit-learn detector, as a method."""

import copy
import inspect
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter as Argument
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uosr_cli.engine.graph import Node, named, step
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.io.vectors import MASKED
from uosr_cli.numerics.arrays import Array
from uosr_cli.scorers.blocks.bank import TRAIN_FEATURES
from uosr_cli.scorers.blocks.terms import CLASS_COUNT, FEATURES, SEED, softmax_of
from uosr_cli.scorers.definition import Formula, Method
from uosr_cli.scorers.own.arguments import PLAIN_TYPES, Arguments, arguments_of
from uosr_cli.scorers.own.calling import (
    class_probabilities,
    one_per_row,
    protected,
    require_rows_apart,
    their_code,
)
from uosr_cli.scorers.parameters import Between, Parameter

# Names and values as pairs, since the arguments of a node must be hashable.
ParameterValues: TypeAlias = tuple[tuple[str, Any], ...]


class _State(dict[str, Any]):
    """What is saved of a fitted object. In the process that fitted it, `live` is that object."""

    live: "_Fitted | None" = None


class _Fitted(NamedTuple):
    instance: Any
    lock: AbstractContextManager[Any]


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    return type(value) in PLAIN_TYPES


class Adapter:
    """`fitting` and `scoring` are the arguments of the user's two calls."""

    def __init__(self, code: Any, title: str) -> None:
        self.code, self.title = code, title
        self.fitting = self.scoring = Arguments({}, {})
        self.optional: dict[str, Arguments] = {}  # of `classify` and `probabilities`
        self.parameters: dict[str, Parameter] = {}
        self._checked: set[ParameterValues] = set()

    def call(self, fitted: Any, name: str, values: ParameterValues, data: dict[str, Any]) -> Any:
        raise NotImplementedError

    def fitted(self, values: ParameterValues) -> Node | None:
        return None

    def _answer(
        self,
        name: str,
        values: ParameterValues,
        fitted: Any,
        of_batch: tuple[bool, ...],
        *arrays: Any,
    ) -> Array:
        arguments = self.optional.get(name, self.scoring)
        inputs = list(zip(arguments.data, arrays, of_batch))
        sizes = [len(array) for _, array, is_batch in inputs if is_batch and array is not None]
        if not sizes:
            raise Unavailable(f"the input has none of the columns that {self.title} takes.")

        def of_first(count: int) -> Array:
            data = {
                key: protected(array[:count] if is_batch and array is not None else array, is_batch)
                for key, array, is_batch in inputs
            }
            with their_code(self.title):
                returned = self.call(fitted, name, values, data)
            check = class_probabilities if name == "probabilities" else one_per_row
            return check(returned, count, self.title)

        answers = of_first(sizes[0])
        if name == "score":
            answers = answers.astype(np.float64)
            if values not in self._checked and len(answers) > 1:
                require_rows_apart(answers, of_first, self.title)
                self._checked.add(values)
        return answers

    def _rows(
        self, name: str, arguments: Arguments, values: ParameterValues, fitted: Node | None
    ) -> Node:
        nodes = [n if n.per_row else named(key, n) for key, n in arguments.data.items()]
        of_batch = tuple(node.per_row for node in nodes)
        return step(self._answer)(name, values, fitted, of_batch, *nodes)

    def formula(self, **chosen: Any) -> Formula:
        if absent := [name for name, value in chosen.items() if value is Argument.empty]:
            raise InputError(
                f"{self.title} has an argument '{absent[0]}' that uosr cannot fill. Give it as a "
                f"parameter ({absent[0]}=VALUE), or name it logits, probs, features, prediction, "
                "train_features, val_labels or the like."
            )
        values = tuple(sorted(chosen.items()))
        fitted = self.fitted(values)
        answers = {n: self._rows(n, args, values, fitted) for n, args in self.optional.items()}
        classes = named("class_count", CLASS_COUNT)
        prediction = softmax = None
        if "classify" in answers:
            prediction = _positions(answers["classify"], classes, self.title)
        if "probabilities" in answers:
            softmax = softmax_of(_as_logits(answers["probabilities"], classes, self.title))
        return Formula(self._rows("score", self.scoring, values, fitted), prediction, softmax)


@step
def _positions(predictions: Array, classes: int, title: str) -> Array:
    if not np.isin(predictions, np.arange(classes)).all():
        raise Unavailable(
            f"your code ({title}) must classify with numbers from 0 to {classes - 1}, "
            "as train_labels has them."
        )
    return predictions.astype(np.int32)


@step
def _as_logits(probs: Array, classes: int, title: str) -> Array:
    if probs.shape[1] != classes:
        raise Unavailable(
            f"your code ({title}) gave {probs.shape[1]:,} probabilities for each row, and there "
            f"are {classes:,} classes. Return a column for each class, in the order in which "
            "train_labels numbers them."
        )
    return np.asarray(np.maximum(np.log(probs), MASKED))


def _among(values: ParameterValues, arguments: Arguments) -> dict[str, Any]:
    return {name: value for name, value in values if name in arguments.parameters}


class _Function(Adapter):
    def __init__(self, code: Any, title: str) -> None:
        super().__init__(code, title)
        self.scoring = arguments_of(code, title)
        self.parameters = self.scoring.parameters

    def call(self, fitted: Any, name: str, values: ParameterValues, data: dict[str, Any]) -> Any:
        return self.code(**data, **dict(values))


class _Stateful(Adapter):
    """A scorer that is fitted.

    If its attributes are all arrays and simple values, they are saved. Otherwise the inputs of its
    `fit` are saved, and loading fits it again.
    """

    def fresh(self, values: ParameterValues, seed: int) -> Any:
        raise NotImplementedError

    def lock(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _trained(self, values: ParameterValues, seed: int, data: dict[str, Any]) -> _Fitted:
        copies = {key: protected(array, is_batch=True) for key, array in data.items()}
        with their_code(self.title):
            fitted = _Fitted(self.fresh(values, seed), self.lock())
            self.call(fitted, "fit", values, copies)
        return fitted

    def _fit(self, values: ParameterValues, seed: int, *arrays: Any) -> _State:
        data = dict(zip(self.fitting.data, arrays))
        fitted = self._trained(values, seed, data)
        attributes = getattr(fitted.instance, "__dict__", {})
        plain = attributes and all(map(_is_plain, attributes.values()))
        kept = attributes if plain else data | {"seed": seed}
        state = _State({f"{'attribute' if plain else 'input'}.{k}": v for k, v in kept.items()})
        state.live = fitted
        return state

    def _revived(self, values: ParameterValues, state: dict[str, Any]) -> _Fitted:
        if isinstance(state, _State) and state.live:
            return state.live
        kept = {key.partition(".")[2]: value for key, value in state.items()}
        if "input.seed" in state:
            return self._trained(values, kept["seed"], {k: kept[k] for k in self.fitting.data})
        with their_code(self.title):
            instance = self.fresh(values, 0)
            vars(instance).update(kept)
        return _Fitted(instance, self.lock())

    def fitted(self, values: ParameterValues) -> Node:
        state = step(self._fit)(values, SEED, *self.fitting.data.values())
        return step(self._revived)(values, named("fitted", state))


class _Class(_Stateful):
    """A class, whose constructor takes the parameters, or an instance, which is copied."""

    def __init__(self, code: Any, title: str) -> None:
        super().__init__(code, title)
        is_class = inspect.isclass(code)

        def arguments(name: str) -> Arguments:
            member = getattr(code, name)
            unbound = is_class and inspect.isfunction(inspect.getattr_static(code, name))
            return arguments_of(partial(member, None) if unbound else member, title)

        self._making = arguments_of(code, title) if is_class else Arguments({}, {})
        optional = [n for n in ("classify", "probabilities") if callable(getattr(code, n, None))]
        self._calls = {n: arguments(n) for n in ("fit", "score", *optional) if hasattr(code, n)}
        self.fitting = self._calls.get("fit", self.fitting)
        self.scoring = self._calls["score"]
        self.optional = {name: self._calls[name] for name in optional}
        for call in (self._making, *self._calls.values()):
            self.parameters |= call.parameters
        if self.fitting.per_row() or self._making.data.keys() - {"seed"}:
            raise InputError(
                f"{title} must take its data in fit, in arguments that name the split, such as "
                "train_features or val_logits. Only score gets a batch of rows."
            )

    def lock(self) -> AbstractContextManager[Any]:
        return threading.Lock()  # batches run on several threads, and `score` may change the object

    def fresh(self, values: ParameterValues, seed: int) -> Any:
        if not inspect.isclass(self.code):
            return copy.deepcopy(self.code)
        return self.code(**_among(values, self._making), **dict.fromkeys(self._making.data, seed))

    def call(self, fitted: Any, name: str, values: ParameterValues, data: dict[str, Any]) -> Any:
        if name not in self._calls:
            return None
        with fitted.lock:
            return getattr(fitted.instance, name)(**data, **_among(values, self._calls[name]))


class _Detector(_Stateful):
    """Fitted on the training features. Its `score_samples` is higher for usual rows."""

    def __init__(self, code: Any, title: str) -> None:
        with their_code(title):
            super().__init__(code() if inspect.isclass(code) else code, title)
            settings = self.code.get_params() if hasattr(self.code, "get_params") else {}
        self.fitting = Arguments({"train_features": TRAIN_FEATURES}, {})
        self.scoring = Arguments({"features": FEATURES}, {})
        self.parameters = {
            name: Parameter(name, value, None, Between())
            for name, value in settings.items()
            if type(value) in PLAIN_TYPES
        }
        self._unseeded = [
            n for n, v in settings.items() if n.endswith("random_state") and v is None
        ]

    def fresh(self, values: ParameterValues, seed: int) -> Any:
        detector = copy.deepcopy(self.code)
        settings = {k: seed if v is None and k in self._unseeded else v for k, v in values}
        return detector.set_params(**settings) if settings else detector

    def call(self, fitted: Any, name: str, values: ParameterValues, data: dict[str, Any]) -> Any:
        if name == "fit":
            return fitted.instance.fit(data["train_features"])
        return -fitted.instance.score_samples(data["features"])


@dataclass(frozen=True, eq=False)
class OwnMethod(Method):
    adapter: Adapter | None = None
    fingerprint: str | None = None  # of its source, where that is known

    @property
    def description(self) -> str:
        assert self.adapter
        return inspect.getdoc(self.adapter.code) or "your own code"

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        assert self.adapter
        return self.adapter.parameters


def own_method(code: Any, name: str, source: Any, fingerprint: str | None = None) -> OwnMethod:
    """Wrap a user's code. `source` is what the user passed, from which it can be made again."""
    adapter: Adapter
    if hasattr(code, "score_samples"):
        adapter = _Detector(code, name)
    elif hasattr(code, "score"):
        adapter = _Class(code, name)
    elif callable(code) and not inspect.isclass(code):
        adapter = _Function(code, name)
    else:
        raise InputError(
            f"{name} is not a scorer. Give a function, a class with fit and score, or a "
            "scikit-learn detector with score_samples (LocalOutlierFactor needs novelty=True)."
        )
    if not adapter.scoring.per_row():
        raise InputError(
            f"{name} has no argument for the rows to score. Name an argument logits, probs, "
            "features or prediction."
        )
    return OwnMethod(name, "own", "", adapter.formula, None, source, adapter, fingerprint)
