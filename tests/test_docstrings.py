"""Every public name says what it does, describes its parameters, and has an example that runs."""

import doctest
import inspect
import re
import typing
from importlib.util import find_spec

import pytest
from helpers import SAMPLE

import uosr_cli as uosr

# What an example may use, and the optional module that this needs.
EXTRAS = {"uosr.export": "ndonnx", "figures(": "matplotlib", "uosr.save_": "matplotlib"}
EXTRAS |= {"to_pandas": "pandas"}
PUBLIC = {name: getattr(uosr, name) for name in uosr.__all__}
CALLABLES = {
    name: thing for name, thing in PUBLIC.items() if name not in ("MethodLike", "TableLike")
}


def described(text):
    """The names that head an entry of a numpydoc section."""
    heads = re.findall(r"^\*{0,2}(\w+(?:, \w+)*) :", text or "", re.M)
    return {name for head in heads for name in head.split(", ")}


def with_methods(thing):
    members = vars(thing) if inspect.isclass(thing) else ()
    own = (getattr(thing, name) for name in members if not name.startswith("_"))
    return [thing, *(member for member in own if inspect.isroutine(member) and callable(member))]


@pytest.mark.parametrize("name", CALLABLES)
def test_every_parameter_is_described(name):
    thing = CALLABLES[name]
    for part in with_methods(thing):
        text = inspect.getdoc(part)
        assert text, part
        if inspect.isclass(part) and issubclass(part, Exception):
            continue
        # A subclass need not repeat the fields of its bases.
        texts = map(inspect.getdoc, part.__mro__) if inspect.isclass(part) else [text]
        parameters = inspect.signature(part).parameters
        assert parameters.keys() - {"self"} <= set().union(*map(described, texts)), part
        assert "options" not in [p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD]


@pytest.mark.parametrize("name", CALLABLES)
def test_every_example_runs(name, tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(SAMPLE)
    monkeypatch.chdir(tmp_path)
    assert ">>>" in CALLABLES[name].__doc__
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for part in with_methods(CALLABLES[name]):
        if any(use in part.__doc__ and not find_spec(module) for use, module in EXTRAS.items()):
            continue
        example = doctest.DocTestParser().get_doctest(part.__doc__, {}, name, None, 0)
        assert runner.run(example).failed == 0


def test_the_kinds_of_input_have_real_types():
    for name in ("MethodLike", "TableLike"):
        assert str in typing.get_args(PUBLIC[name])
        assert typing.Any not in typing.get_args(PUBLIC[name])
