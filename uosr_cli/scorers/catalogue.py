"""Every method by name, the default sets, and the parsing of `name:key=value,key=value`."""

import importlib
import math
import pkgutil
import re
from collections.abc import Iterable
from functools import cache
from itertools import chain, product
from typing import Any

from uosr_cli.engine.graph import Planner
from uosr_cli.engine.program import is_portable
from uosr_cli.errors import InputError
from uosr_cli.lists import did_you_mean
from uosr_cli.scorers import families
from uosr_cli.scorers.definition import GROUPS, REGISTRY, Formula, Method, Spec
from uosr_cli.scorers.parameters import Parameter, show
from uosr_cli.vocabulary import EVALUATED

ALL = "all"
_MOST_SWEPT = 1000
_IN_A_FILE = re.compile(r"[^=]+?\.py:\w+(?=:|$)", re.IGNORECASE)
DEFAULT_METHODS = ("msp", "energy", "entropy", "knn", "sirc", "fs-knns", "posterior")
# The rows of the paper's Table 7, and then ours.
FEW_SHOT_METHODS = (
    *("msp", "knn", "fs-knn", "ssd", "fs-knn-sum", "fs-knn-product", "fs-sirc", "fs-knns"),
    "posterior",
)
ANALYSIS_METHODS = ("knn", "max-logit", "msp")
OPENNESS_METHODS = ("pi-svm", "w-svm", "nn-cap", "nno")
OPEN_WORLD_METHODS = ("nno", "ncm")
ADAPT_METHODS = ("w-svm",)
# The settings that OpenOOD starts from, where they are not our defaults.
OPENOOD_SETTINGS = {
    "knn": "k=50",
    "vim": "dim=256",
    "ash": "variant=b",
    "nnguide": "k=100",
    "vra": "below=clip,low=10,percentile=90,pooled=true",
}


_USUAL_FAMILIES = ("logits", "neighbours", "joint", "fewshot", "posterior")


@cache
def _import_families(until: str | None = None) -> None:
    """Importing every family would slow a small run, so stop once the wanted method is there."""
    for name in chain(_USUAL_FAMILIES, (m.name for m in pkgutil.iter_modules(families.__path__))):
        if until in REGISTRY:
            return
        importlib.import_module(f"{families.__name__}.{name}")


def catalogue() -> dict[str, Method]:
    """The methods that come with uosr, in the order of listings."""
    _import_families()

    def place(method: Method) -> tuple[int, str, int]:
        code = method.build.__code__
        return list(GROUPS).index(method.group), method.build.__module__, code.co_firstlineno

    return {method.name: method for method in sorted(REGISTRY.values(), key=place)}


def installed_names() -> list[str]:
    """The methods that other packages offer. They cannot replace one of the catalogue."""
    from uosr_cli.scorers.own.loading import entry_points

    return [name for name in entry_points() if name not in catalogue()]


def classifies_alone(formula: Formula) -> bool:
    """Whether a method predicts a class from features and training labels, with no model."""
    planner = Planner(lambda _: False)
    settled = planner.settle(formula.prediction)
    needs = {need for need in planner.needs(settled) if need[0]} if settled else None
    return needs == {(EVALUATED, "features"), ("train", "features"), ("train", "label")}


def classifier_names() -> list[str]:
    return [
        name for name, method in catalogue().items() if classifies_alone(method.spec().formula())
    ]


def find_method(name: str) -> Method:
    key = name.strip().lower().replace("_", "-")
    _import_families(until=key)
    if key in REGISTRY:
        return REGISTRY[key]
    from uosr_cli.scorers.own import loading

    if name.strip().lower().endswith(".py") or _IN_A_FILE.match(name):
        return loading.from_file(name.strip())
    if key in installed_names():
        return loading.from_entry_point(key)
    listed = "," in key and all(part in REGISTRY for part in key.split(","))
    hint = " Give each method its own `-m`." if listed else did_you_mean(key, REGISTRY)
    raise InputError(f"there is no method '{name}'.{hint} `uosr methods` lists them all.")


def name_and_settings(text: str) -> tuple[str, str]:
    """Split a method's text in two. In `mine.py:far:power=1`, the first colon is in the name."""
    if in_a_file := _IN_A_FILE.match(text):
        return in_a_file[0], text[in_a_file.end() + 1 :]
    name, _, settings = text.partition(":")
    return name, settings


def _parameter(method: Method, key: str) -> Parameter:
    wanted = key.strip().replace("-", "_")
    folded = {name.lower(): parameter for name, parameter in method.parameters.items()}
    if parameter := method.parameters.get(wanted) or folded.get(wanted.lower()):
        return parameter
    known = ", ".join(method.parameters)
    usage = f"Write {method.name}:KEY=VALUE, with KEY among {known}." if known else "It takes none."
    raise InputError(f"{method.name} has no parameter '{key.strip()}'. {usage}")


def parse_settings(method: Method, settings: str) -> dict[str, Any]:
    values = {}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, value = setting.partition("=")
        parameter = _parameter(method, key)
        name = parameter.name
        if not equals:
            raise InputError(f"{method.name}: {name} has no value. Write {name}=VALUE.")
        if name in values:
            raise InputError(f"{method.name}: {name} is given twice. Give each value its own `-m`.")
        values[name] = parameter.parse(method.name, value)
    return values


def parse_spec(text: str) -> Spec:
    name, settings = name_and_settings(text)
    method = find_method(name)
    return method.spec(**parse_settings(method, settings))


def temperature_specs(temperatures: Iterable[float]) -> list[str]:
    """The methods that score by the softmax at a fitted temperature, and at each of these."""
    return ["temperature", *(f"msp:temperature={show(value)}" for value in temperatures)]


def with_class_prediction(formula: Formula) -> Formula:
    """Let a score predict the class with the nearest mean, for use where there is no model."""
    return formula._replace(prediction=parse_spec("ncm").formula().prediction)


def require_small_sweep(name: str, count: int) -> None:
    if count > _MOST_SWEPT:
        raise InputError(
            f"{name}: the listed values make {count:,} combinations, and the limit is "
            f"{_MOST_SWEPT:,}. List fewer values."
        )


def combinations(name: str, settings: str) -> list[str]:
    """The settings of each combination of listed values: `k=1,5` is `k=1` and `k=5`."""
    choices: list[list[str]] = []
    for word in filter(None, map(str.strip, settings.split(","))):
        if "=" in word or not choices:
            choices.append([word])
        else:
            choices[-1].append(f"{choices[-1][0].partition('=')[0]}={word}")
    require_small_sweep(name, math.prod(map(len, choices)))
    return [",".join(chosen) for chosen in product(*choices)]


def swept(text: str) -> list[str]:
    """One text for each combination of listed values: `knn:k=1,5` is `knn:k=1` and `knn:k=5`."""
    name, settings = name_and_settings(text)
    listed = combinations(name, settings)
    return [f"{name}:{chosen}" for chosen in listed] if len(listed) > 1 else [text]


def exports(formula: Formula) -> bool:
    """Whether a rejector of this method can become an ONNX model."""
    planner = Planner(lambda need: need != (EVALUATED, "label"), fitted=True)
    settled = map(planner.settle, (formula.uncertainty, formula.prediction))
    return is_portable([node for node in settled if node])
