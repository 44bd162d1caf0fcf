"""Running a user's source file, with the files that it imports, and noticing edits to them."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from uosr_cli.io.reader import reading, sources_digest
from uosr_cli.lists import unique
from uosr_cli.scorers.own.calling import their_code
from uosr_cli.version import STARTED

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _Loaded(NamedTuple):
    module: ModuleType
    files: list[Path]  # the file, and the user's other files that it may depend on
    fingerprint: str


_loaded: dict[Path, _Loaded] = {}
_helpers: dict[str, ModuleType] = {}  # modules that scorers have imported from their own folders


def _source_files(module: ModuleType) -> list[Path]:
    """A package may import any of its files later on, so they all count."""
    attributes = getattr(module, "__dict__", {})
    if folders := attributes.get("__path__"):
        return [file for folder in folders for file in Path(folder).rglob("*.py")]
    return [Path(attributes["__file__"])] if attributes.get("__file__") else []


def _is_library(module: ModuleType) -> bool:
    attributes = getattr(module, "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
    return not place or place.startswith(_LIBRARY_FOLDERS) or module.__name__.startswith("uosr_cli")


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Within the block, the folder's modules are imported afresh, and ahead of any of that name."""

    def is_local(name: str) -> bool:
        top = name.partition(".")[0]
        return top != "__main__" and (top in names or f"{top}.py" in names)

    names = set(os.listdir(folder))
    set_aside = {n: m for n, m in sys.modules.copy().items() if is_local(n) and not _is_library(m)}
    for name in set_aside:
        del sys.modules[name]
    # Python checks bytecode by its source's size and time in seconds, and so can miss a quick edit.
    wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_no_bytecode
        of_the_host = {n: m for n, m in set_aside.items() if _helpers.get(n) is not m}
        _helpers.update({n: m for n, m in sys.modules.copy().items() if is_local(n)})
        sys.modules.update(of_the_host)


def run_source_file(path: Path) -> tuple[ModuleType, str]:
    """The file as a module, and a fingerprint of its code. An edit makes it run again."""
    if (known := _loaded.get(path)) and sources_digest(known.files) == known.fingerprint:
        return known.module, known.fingerprint
    with reading(str(path), "Python source"):
        source = path.read_bytes()
    module = ModuleType(f"uosr_own_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _importing_from(path.parent), their_code(path.name):
        before = set(sys.modules)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        imported = [m for name, m in sys.modules.copy().items() if name not in before]
    of_imports = (file for m in imported if not _is_library(m) for file in _source_files(m))
    files = unique([path, *path.parent.glob("*.py"), *of_imports])
    _loaded[path] = _Loaded(module, files, sources_digest(files))
    return module, _loaded[path].fingerprint


def installed_fingerprint(code: Any) -> str | None:
    """A fingerprint of the package that defines a scorer, or None if it cannot be trusted."""
    package = sys.modules.get(str(getattr(code, "__module__", "")).partition(".")[0])
    files = _source_files(package) if package else []
    # After an edit in a running process, the files need not be the code that was imported.
    if not files or any(file.stat().st_mtime > STARTED for file in files):
        return None
    return sources_digest(files)
