"""Finding a user's scorer: in a file, in an installed package, or as an object."""

import hashlib
import inspect
import sys
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from uosr_cli.errors import InputError
from uosr_cli.io.opening import existing
from uosr_cli.io.reader import reading
from uosr_cli.lists import listing
from uosr_cli.scorers.own.adapters import OwnMethod, own_method
from uosr_cli.scorers.own.calling import their_code

GROUP = "uosr.methods"


@lru_cache(maxsize=32)
def _module(path: Path, source: bytes) -> ModuleType:
    """Run as `import` would, with its own folder first on the path. An edit makes it run again."""
    module = ModuleType(f"uosr_own_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        with their_code(path.name):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module


def from_file(text: str) -> OwnMethod:
    """`text` is FILE.py:NAME."""
    file, name = (text, "") if text.lower().endswith(".py") else text.rsplit(":", 1)
    path = existing(file).resolve()
    with reading(file, "Python source"):
        source = path.read_bytes()
    found = vars(module := _module(path, source))
    if name not in found:
        own = [k for k, v in found.items() if getattr(v, "__module__", None) == module.__name__]
        problem = f"has no '{name}'" if name else "needs the name of a scorer in it"
        raise InputError(f"{file} {problem} (it defines {listing(own)}). Write {file}:NAME.")
    return own_method(found[name], text, f"{path}:{name}", hashlib.sha256(source).hexdigest())


def entry_points() -> dict[str, Any]:
    from importlib import metadata

    return {e.name.lower().replace("_", "-"): e for e in metadata.entry_points(group=GROUP)}


def _fingerprint(code: Any) -> str | None:
    with suppress(TypeError, OSError):
        return hashlib.sha256(Path(inspect.getfile(code)).read_bytes()).hexdigest()
    return None


def from_entry_point(name: str) -> OwnMethod:
    with their_code(name):
        code = entry_points()[name].load()
    return own_method(code, name, name, _fingerprint(code))


def from_object(code: Any) -> OwnMethod:
    """An object may read variables that no source shows, so it has no fingerprint."""
    named = code.func if isinstance(code, partial) else code
    name = getattr(named, "__name__", type(named).__name__).strip("<>")
    return own_method(code, name, code)
