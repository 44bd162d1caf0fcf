"""Running a user's source file, with the files that it imports, and noticing edits to them."""

import builtins
import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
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
_imported_with: dict[str, list[ModuleType]] = {}  # for each module, those that came in with it
_import_lock = threading.RLock()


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


def _is_among(entries: Collection[str], name: str) -> bool:
    """Whether a folder with these entries holds the module."""
    top = name.partition(".")[0]
    return top != "__main__" and (top in entries or f"{top}.py" in entries)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Within the block, the folder's modules are imported afresh, and ahead of any of that name."""
    is_local = partial(_is_among, set(os.listdir(folder)))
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


class _Importer:
    """One file's `__import__`. An import inside a function still gets that file's own helpers."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, set(os.listdir(folder))
        self._own: dict[str, ModuleType] | None = None  # None while the file itself is being run
        self.names: set[str] = set()

    def keep_helpers(self) -> None:
        local = {n: m for n, m in sys.modules.copy().items() if _is_among(self._entries, n)}
        self._own = local | (self._own or {})

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        self.names.add(top)
        if level or self._own is None or not _is_among(self._entries, name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with _import_lock:
            known = self._own.get(name)
            if known is None or not all(hasattr(known, item) for item in fromlist or ()):
                with _importing_from(self._folder):
                    sys.modules.update(self._own)
                    builtins.__import__(name, globals, locals, fromlist, level)
                    self.keep_helpers()
            return self._own[name if fromlist else top]


def run_source_file(path: Path) -> tuple[ModuleType, str]:
    """The file as a module, and a fingerprint of its code. An edit makes it run again."""
    if (known := _loaded.get(path)) and sources_digest(known.files) == known.fingerprint:
        return known.module, known.fingerprint
    with reading(str(path), "Python source"):
        source = path.read_bytes()
    module = ModuleType(f"uosr_own_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    importer = _Importer(path.parent)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer}
    sys.modules[module.__name__] = module
    with _importing_from(path.parent), their_code(path.name):
        before = set(sys.modules)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        importer.keep_helpers()
        new = {name: m for name, m in sys.modules.copy().items() if name not in before}
    imported = [m for m in new.values() if not _is_library(m)]
    _imported_with.update(dict.fromkeys((n for n, m in new.items() if m in imported), imported[:]))
    for name in (importer.names & before) - new.keys():  # Python had loaded these already
        imported += _imported_with.get(name) or filter(None, [sys.modules.get(name)])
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
