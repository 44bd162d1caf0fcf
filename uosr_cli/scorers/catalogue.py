"""Every method by name, the default sets, and the parsing of `name:key=value,key=value`."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache

from uosr_cli.engine.graph import Node, Planner
from uosr_cli.errors import InputError
from uosr_cli.scorers import families
from uosr_cli.scorers.definition import GROUPS, REGISTRY, Method, Spec
from uosr_cli.scorers.parameters import show
from uosr_cli.vocabulary import JUDGED

ALL = "all"
DEFAULT_METHODS = ("msp", "energy", "entropy", "knn", "sirc", "fs-knns", "posterior")
# The rows of the paper's Table 7, and then ours.
FEW_SHOT_METHODS = (
    *("msp", "knn", "fs-knn", "ssd", "fs-knn-sum", "fs-knn-product", "fs-sirc", "fs-knns"),
    "posterior",
)
OPENNESS_METHODS = ("pi-svm", "w-svm", "nn-cap", "nno")
OPEN_WORLD_METHODS = ("nno", "ncm")
ADAPT_METHODS = ("w-svm",)


@cache
def catalogue() -> dict[str, Method]:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")

    def place(method: Method) -> tuple[int, str, int]:
        code = method.build.__code__
        return list(GROUPS).index(method.group), method.build.__module__, code.co_firstlineno

    return {method.name: method for method in sorted(REGISTRY.values(), key=place)}


@cache
def classifier_names() -> list[str]:
    """The methods that can classify from features and labels alone."""
    planner = Planner(lambda _: False)

    def qualifies(prediction: Node | None) -> bool:
        settled = planner.settle(prediction)
        needs = {need for need in planner.needs(settled) if need[0]} if settled else None
        return needs == {(JUDGED, "features"), ("train", "features"), ("train", "label")}

    return [
        name for name, method in catalogue().items() if qualifies(method.spec().score().prediction)
    ]


def _hint(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""


def find_method(name: str) -> Method:
    key = name.strip().lower().replace("_", "-")
    if key not in catalogue():
        listed = "," in key and all(part in catalogue() for part in key.split(","))
        hint = " Give each method its own -m." if listed else _hint(key, catalogue())
        raise InputError(f"there is no method '{name}'.{hint} `uosr methods` lists them all.")
    return catalogue()[key]


def parse_spec(text: str) -> Spec:
    name, _, settings = text.partition(":")
    method = find_method(name)
    parameters = {key.lower(): parameter for key, parameter in method.parameters.items()}
    values = {}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, value = setting.partition("=")
        parameter = parameters.get(key.strip().lower().replace("-", "_"))
        if parameter is None or not equals:
            known = ", ".join(method.parameters)
            raise InputError(
                f"{method.name} has no parameter '{key.strip()}'. "
                + (
                    f"Write {method.name}:KEY=VALUE, with KEY among {known}."
                    if known
                    else "It takes none."
                )
                if parameter is None
                else f"{method.name}: {parameter.name} has no value. Write {parameter.name}=VALUE."
            )
        if parameter.name in values:
            raise InputError(
                f"{method.name}: {parameter.name} is given twice. Use one -m for each."
            )
        values[parameter.name] = parameter.parse(method.name, value)
    return method.spec(**values)


def temperature_specs(temperatures: Iterable[float]) -> list[str]:
    """The softmax at a fitted temperature, and at each of these."""
    return ["temperature", *(f"msp:temperature={show(value)}" for value in temperatures)]
