"""The catalogue as a report, read from the definitions."""

from dataclasses import dataclass

from uosr_cli.engine.graph import Planner
from uosr_cli.errors import InputError, Skipped
from uosr_cli.lists import unique
from uosr_cli.reports.report import Report
from uosr_cli.reports.settings import signature
from uosr_cli.scorers.catalogue import (
    catalogue,
    exports,
    find_method,
    installed_names,
    name_and_settings,
)
from uosr_cli.scorers.choice import Choice, MethodLike
from uosr_cli.scorers.definition import GROUPS, Method
from uosr_cli.scorers.parameters import show
from uosr_cli.vocabulary import EVALUATED, NAMES_A_CLASS, SMALL_BANK, UNKNOWN_CLASS, Need

_COLUMN_WORDS = {"log_probs": "logits or probs", "passes": "multi-pass logits", "label": "labels"}


@dataclass(frozen=True)
class MethodInfo:
    """The description of one method: a result of `methods`.

    Attributes
    ----------
    name : str
        The name by which to request it.
    group : str
        The title of its family in the catalogue.
    spec : str
        The name with the default value of every parameter.
    formula : str
        Its uncertainty, as a short formula.
    remarks : str
        Further explanation, which may be empty.
    needs : list of str
        The columns and splits without which it cannot run.
    also_uses : list of str
        The columns and splits that it uses if they are present.
    parameters : dict
        For each parameter, as text: its "default", the "allowed" values, and any "grid" that tuning
        tries.
    own_prediction : bool
        Whether it predicts a class itself, instead of keeping the model's prediction.
    exports : bool
        Whether `export` can turn it into an ONNX model.
    named_only : str or None
        Why "all" leaves it out, if it does.
    citation : str
        Where the method comes from.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> info = uosr.methods("knn").results[0]
    >>> info.needs
    ['features', 'train (features)']
    >>> info.parameters["k"]["default"]
    '1'
    """

    name: str
    group: str
    spec: str
    formula: str
    remarks: str
    needs: list[str]
    also_uses: list[str]
    parameters: dict[str, dict[str, str]]
    own_prediction: bool
    exports: bool
    named_only: str | None
    citation: str


def _in_words(needs: list[Need]) -> list[str]:
    columns: dict[str | None, list[str]] = {EVALUATED: []}
    for split, name in needs:
        has_outputs = any((split, role) in needs for role in ("logits", "log_probs"))
        implied = name in ("classes", "seed", UNKNOWN_CLASS, NAMES_A_CLASS) or (
            name == "prediction" and has_outputs
        )
        if not implied and not (name == "log_probs" and (split, "logits") in needs):
            columns.setdefault(split, []).append(str(_COLUMN_WORDS.get(name, name)))
    return [
        *columns.pop(EVALUATED),
        *(f"{name}.npz" for name in columns.pop(None, [])),
        *(f"{split} ({', '.join(names)})" for split, names in columns.items()),
    ]


def _grid(method: Method, name: str) -> dict[str, str]:
    return {"grid": ", ".join(map(show, method.grid[name]))} if name in method.grid else {}


def _describe(method: Method) -> MethodInfo:
    spec = method.spec()
    score = spec.formula()

    def needs(with_everything: bool) -> list[Need]:
        planner = Planner(lambda need: with_everything and need != (None, SMALL_BANK))
        nodes = [planner.settle(node) for node in (score.uncertainty, score.prediction)]
        return unique(need for node in nodes if node for need in planner.needs(node))

    required = needs(with_everything=False)
    extra = [
        (split, name)
        for split, name in needs(with_everything=True)
        if (split, name) not in required
        and not (name == "logits" and (split, "log_probs") in required)
    ]
    formula, *remarks = (" ".join(text.split()) for text in method.description.split("\n\n"))
    return MethodInfo(
        name=method.name,
        group=GROUPS[method.group],
        spec=spec.text(),
        formula=formula,
        remarks=" ".join(remarks),
        needs=_in_words(required),
        also_uses=_in_words(extra),
        parameters={
            name: {"default": show(parameter.default), "allowed": parameter.allowed()}
            | _grid(method, name)
            for name, parameter in method.parameters.items()
        },
        own_prediction=score.prediction is not None,
        exports=exports(score),
        named_only=method.named_only,
        citation=method.citation,
    )


def methods(name: MethodLike | None = None) -> Report[MethodInfo]:
    """List the methods, with their formulas, their parameters and what they need.

    The list has the built-in methods, and those that installed packages provide.

    Parameters
    ----------
    name : str or Scorer, optional
        Describe only this method.

    Returns
    -------
    Report of MethodInfo
        One result for each method.

    Raises
    ------
    InputError
        If there is no method of that name.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> uosr.methods("msp").results[0].formula
    '1 - max softmax(z / temperature)'
    """
    if name is not None:
        chosen = (
            find_method(name_and_settings(name)[0])
            if isinstance(name, str)
            else Choice(name).spec.method
        )
        return Report("methods", signature("methods"), [_describe(chosen)])
    infos = [_describe(method) for method in catalogue().values()]
    skipped = []
    for installed in installed_names():
        try:
            infos.append(_describe(find_method(installed)))
        except InputError as error:
            skipped.append(Skipped(installed, error.message.rstrip(".")))
    return Report("methods", signature("methods"), infos, skipped)
