"""Scores kept on disk, under a key made from everything that they depend on.

An entry holds one method's values for one table of evaluated rows, so a new unknown set costs only
its own rows. Entries are written atomically and never changed, so processes may share a folder.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uosr_cli.data.open_run import OpenRun
from uosr_cli.data.split import Split
from uosr_cli.engine.graph import Node, Planner, walk
from uosr_cli.engine.session import Session
from uosr_cli.errors import InputError, Unavailable
from uosr_cli.io.opening import existing, is_path
from uosr_cli.io.reader import file_digest, reading, sources_digest
from uosr_cli.io.saving import atomic
from uosr_cli.lists import unique
from uosr_cli.numerics.parallel import parallel_map
from uosr_cli.scorers.blocks.terms import GIVEN_SEED
from uosr_cli.scorers.running.requests import Request
from uosr_cli.version import VERSION
from uosr_cli.vocabulary import EVALUATED, SMALL_BANK

VARIABLE = "UOSR_CACHE"
_ABOUT = "about"


def _digest(*parts: Any) -> str:
    texts = (
        hashlib.sha256(part.tobytes()).hexdigest() if isinstance(part, np.ndarray) else part
        for part in parts
    )
    return hashlib.sha256(repr(list(texts)).encode(errors="replace")).hexdigest()


@cache
def _program_digest() -> str:
    """A digest of uosr's own source, since two checkouts may share a version number."""
    return _digest(VERSION, sources_digest(Path(__file__).parents[2].rglob("*.py")))


def cache_name(request: Request) -> str | None:
    """A request's name in the cache. Stored columns and users' objects are not cached."""
    if request.spec is None:
        return None
    method = request.spec.method
    values = request.spec.values
    files = (Path(v).expanduser() for v in values.values() if isinstance(v, str) and v)
    read = sources_digest(filter(os.path.isfile, files))  # a parameter may name a file
    name = repr((method.name, [(k, v, type(v).__name__) for k, v in values.items()], read))
    if not request.is_own_code:
        return name
    fingerprint = getattr(method, "fingerprint", None)
    return fingerprint and _digest(name, fingerprint)


def _stamp(file: Path) -> tuple[int, int]:
    with reading(str(file), "a file"):
        status = file.stat()
    return status.st_size, status.st_mtime_ns


def _is_per_row(root: Node) -> bool:
    return root.is_pass and root.head == EVALUATED


class _Entries(NamedTuple):
    """One method's key for each table of evaluated rows, and the entry loaded for each key."""

    roots: Sequence[Node]
    keys: list[str]
    loaded: list[dict[str, Any] | None]


class ScoreCache:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self._files: dict[Path, str] = {}
        self._stamps: dict[Path, tuple[int, int]] = {}  # of each file, as it was hashed
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot keep a cache in {folder}: {error.strerror}. Name a folder that you can "
                "write to."
            ) from None

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None) -> "ScoreCache | None":
        folder = folder or os.environ.get(VARIABLE)
        return cls(folder) if folder else None

    def _file_digests(self, files: Sequence[Path]) -> list[str]:
        def read(file: Path) -> str:
            self._stamps[file] = _stamp(file)
            return file_digest(file)

        new = [file for file in files if file not in self._files]
        self._files.update(zip(new, parallel_map(read, new, len(new), uses_blas=False)))
        return [self._files[file] for file in files]

    def _slice_digests(self, rows: Split) -> list[str] | None:
        """A digest of each slice, or None if some rows are in memory or come from a stream."""
        digests = []
        for part, labels in zip(rows.slices, rows.by_slice(rows.labels)):
            if (files := part.table.files()) is None:
                return None
            # Within a folder, a file's name can give a column's name or value, so it counts.
            names = [file.parts[-2:] for file in files] if len(files) > 1 else files[0].suffixes
            content = self._file_digests(files), names, part.table.how_read()
            digests.append(_digest(content, part.row_numbers(), labels, part.unknown_set))
        return digests

    def _keys(
        self, run: OpenRun, name: str, roots: Sequence[Node], digests: Any
    ) -> list[str] | None:
        planner = Planner(lambda _: True)
        needs = unique(need for root in roots for need in planner.needs(root))
        head = None
        if (None, "head") in needs:
            if not is_path(head_file := run.source.layout.head):
                return None
            head = self._file_digests([existing(head_file)])
        learned = [digests(split) for split in unique(s for s, _ in needs if s and s != EVALUATED)]
        if None in learned or digests(EVALUATED) is None:
            return None
        # State that is fitted on the evaluated rows ties each row's value to all of them.
        below = walk(
            node for root in roots for node in (root.inputs if _is_per_row(root) else [root])
        )
        whole = digests(EVALUATED) if any(map(_is_per_row, below)) else None
        head_and_bank = head, run.bank if (None, SMALL_BANK) in needs else None
        shared = _digest(
            _program_digest(), name, needs, run.classes.names, head_and_bank, learned, whole
        )
        return [_digest(shared, digest) for digest in digests(EVALUATED)]

    def _load(self, key: str) -> dict[str, Any] | None:
        """Read an entry. The zip's checksums and the key in it reveal a damaged or renamed file."""
        with suppress(Exception), zipfile.ZipFile(self.folder / f"{key}.npz") as archive:
            entry: dict[str, Any] = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
            about: dict[str, Any] = json.loads(str(entry.pop(_ABOUT)))
            if about["key"] == key and about["names"] == list(entry):
                return entry | about
        return None

    def _store(
        self, rows: Split, session: Session, roots: Sequence[Node], keys: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Write and return new entries, unless the method failed or an input has changed."""
        if any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
            return []
        values = [session.values.get(root) for root in roots]
        if any(value is None or isinstance(value, Unavailable) for value in values):
            return []
        columns = [
            rows.by_slice(np.asarray(value))
            if _is_per_row(root)
            else [np.asarray(value)] * len(keys)
            for root, value in zip(roots, values)
        ]
        entries = []
        for key, arrays in zip(keys, zip(*columns)):
            entry: dict[str, Any] = {str(place): array for place, array in enumerate(arrays)}
            about = {"key": key, "names": list(entry), "remarks": session.remarks(roots)}
            with suppress(InputError), atomic(self.folder / f"{key}.npz", sweep=False) as file:
                np.savez(file, **entry, **{_ABOUT: json.dumps(about)})  # type: ignore[arg-type]
            entries.append(entry | about)
        return entries

    def _complete(
        self, run: OpenRun, partial: Sequence[_Entries], missing: Sequence[int], seed: int
    ) -> None:
        """Score only the missing tables, for methods whose other tables are in the cache."""
        rows = Split([run.rows(EVALUATED).slices[place] for place in missing], run.classes)
        session = Session(run.judging(rows), {GIVEN_SEED: seed})
        session.compute([root for method in partial for root in method.roots])
        for roots, keys, loaded in partial:
            for place, entry in zip(
                missing, self._store(rows, session, roots, [keys[i] for i in missing])
            ):
                loaded[place] = entry

    @contextmanager
    def serving(
        self, run: OpenRun, session: Session, named: Mapping[str, Sequence[Node]], seed: int
    ) -> Iterator[None]:
        """Put cached scores into the session, and afterwards cache what it has computed."""
        digests = cache(lambda split: self._slice_digests(run.rows(split)))
        by_missing: dict[tuple[int, ...], list[_Entries]] = {}
        for name, roots in named.items():
            if keys := self._keys(run, f"{name} {seed}", roots, digests):
                loaded = list(map(self._load, keys))
                missing = tuple(place for place, entry in enumerate(loaded) if entry is None)
                by_missing.setdefault(missing, []).append(_Entries(roots, keys, loaded))
        new = by_missing.pop(tuple(range(len(run.rows(EVALUATED).slices))), [])
        for missing, group in by_missing.items():
            if missing:
                self._complete(run, group, missing, seed)
            for roots, _, loaded in group:
                if len(entries := [entry for entry in loaded if entry]) == len(loaded):
                    session.recalled[roots[0]] = entries[0]["remarks"]
                    for place, root in enumerate(roots):
                        arrays = [entry[str(place)] for entry in entries]
                        session.values[root] = (
                            np.concatenate(arrays) if _is_per_row(root) else arrays[0][()]
                        )
        yield
        for roots, keys, _ in new:
            self._store(run.rows(EVALUATED), session, roots, keys)
