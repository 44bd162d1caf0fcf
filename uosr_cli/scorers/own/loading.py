"""Finding a user's scorer: in a file, in an installed package, or as an object."""

from typing import Any

from uosr_cli.errors import InputError
from uosr_cli.io.opening import existing
from uosr_cli.lists import listing
from uosr_cli.scorers.own.adapters import OwnMethod, own_method
from uosr_cli.scorers.own.calling import their_code
from uosr_cli.scorers.own.naming import name_of
from uosr_cli.scorers.own.source_files import installed_fingerprint, run_source_file

GROUP = "uosr.methods"


def from_file(text: str) -> OwnMethod:
    """`text` is FILE.py:NAME."""
    file, name = (text, "") if text.lower().endswith(".py") else text.rsplit(":", 1)
    path = existing(file).resolve()
    module, fingerprint = run_source_file(path)
    members = vars(module)
    if name not in members:
        defined = [
            k for k, v in members.items() if getattr(v, "__module__", None) == module.__name__
        ]
        problem = f"has no '{name}'" if name else "needs the name of a scorer in it"
        raise InputError(f"{file} {problem} (it defines {listing(defined)}). Write {file}:NAME.")
    return own_method(members[name], text, f"{path}:{name}", fingerprint)


def entry_points() -> dict[str, Any]:
    from importlib import metadata

    return {e.name.lower().replace("_", "-"): e for e in metadata.entry_points(group=GROUP)}


def from_entry_point(name: str) -> OwnMethod:
    with their_code(name):
        code = entry_points()[name].load()
    return own_method(code, name, name, installed_fingerprint(code))


def from_object(code: Any) -> OwnMethod:
    """An object may read variables that no source shows, so it has no fingerprint."""
    return own_method(code, name_of(code), code)
