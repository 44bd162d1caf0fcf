"""Which file, folder or value holds each split of a run."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

from uosr_cli.errors import InputError
from uosr_cli.io.manifests import live_entries, refuse_within_versioned_table
from uosr_cli.io.opening import (
    HEAD_FILE,
    STANDARD_INPUT,
    TableLike,
    TableSource,
    data_files,
    existing,
    format_of,
    input_path,
    is_path,
    natural_order,
)
from uosr_cli.io.reader import reading
from uosr_cli.io.targets import Inputs, Reserved
from uosr_cli.io.text import text_suffix

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("val_ood", "val-ood"), "val_ood"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("reference", "references"), "reference"),
    **dict.fromkeys(("outliers", "outlier"), "outliers"),
}
CLASSES_FILE = "classes.txt"
SPLIT_HELP = "train, val, val_ood, test, test_<name>, ood, ood_<name>, reference or outliers"
SHIFTED = "test_"  # the prefix of a split of known rows under a shift, such as test_blur
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+(-\w+)?$")
_PART_NUMBER = re.compile(r"[-_.](part[-_]?)?\d+$")


def split_name(text: str) -> str | None:
    """The split that a name stands for. Unknown sets are `ood` and `ood_<name>`."""
    text = text.strip()
    if unknown := re.fullmatch(r"ood(?:[-_ ](.+))?", text, re.IGNORECASE):
        return f"ood_{unknown[1]}" if unknown[1] else "ood"
    if shifted := re.fullmatch(r"test_(?!(?:part[-_]?)?\d+$)(.+)", text, re.IGNORECASE):
        return SHIFTED + shifted[1]
    return SPLIT_NAMES.get(text.lower())


def set_name(split: str) -> str:
    return split.removeprefix("ood_")


def file_stem(path: Path) -> str:
    stem = path.name
    while format_of(Path(stem)) or text_suffix(Path(stem)) == ".json":
        stem = Path(stem).stem
    return stem


def _split_of(path: Path) -> tuple[str, bool] | None:
    """The split that a folder's entry holds, and whether it is one shard of several."""
    is_json = text_suffix(path) == ".json"
    if path.suffix and not path.is_dir() and format_of(path) in (None, "npy") and not is_json:
        return None
    if not path.suffix and path.is_file():
        return None
    stem = re.sub(r"\.(snappy|zstd|gz|gzip|lz4)$", "", file_stem(path))
    for name in (_SHARD_NUMBER.sub("", stem), _PART_NUMBER.sub("", stem)):
        if split := split_name(name):
            return split, name != stem
    return None


def _named_entries(folder: Path) -> dict[str, Any]:
    by_split: dict[str, list[tuple[Path, bool]]] = {}
    with reading(str(folder), "a folder"):
        refuse_within_versioned_table(folder)
        live = live_entries(folder, os.listdir(folder))
        for path in sorted((folder / name for name in live), key=natural_order):
            if named := _split_of(path):
                by_split.setdefault(named[0], []).append((path, named[1]))
    tables: dict[str, Any] = {}
    for split, entries in by_split.items():
        if split.startswith(SHIFTED) and "test" not in by_split:  # then they are parts of one table
            continue
        entries = [entry for entry in entries if format_of(entry[0]) != "pickle"] or entries
        entries = [entry for entry in entries if entry[0].suffix != ".json"] or entries
        paths = tuple(path for path, _ in entries)
        if len(paths) > 1 and not all(is_shard for _, is_shard in entries):
            raise InputError(
                f"both {paths[0]} and {paths[1]} could be the {split} split. Move one away."
            )
        tables[split] = paths if len(paths) > 1 or "-of-" in paths[0].name else paths[0]
    return tables


def _folders_within(folder: Path) -> Iterator[Path]:
    """Direct subfolders come first, so that a run is found before a deeper file is refused."""
    yield from sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    yield from dict.fromkeys(path.parent for path in data_files(folder))


def _folder_layout(folder: Path, need_test: bool) -> dict[str, Any]:
    tables = _named_entries(folder)
    if not tables and (folder / "data").is_dir():  # as on the Hugging Face Hub
        tables = _named_entries(folder / "data")
    if not tables and need_test:
        # If a folder above a run were read as one table, its training rows would be evaluated.
        with reading(str(folder), "a folder"):
            for inner in _folders_within(folder):
                if inner != folder and _named_entries(inner):
                    raise InputError(f"{folder} is not a run, but {inner} is. Name that folder.")
        tables = {"test": folder}
    if (folder / HEAD_FILE).is_file():
        tables["head"] = folder / HEAD_FILE
    if (folder / CLASSES_FILE).is_file():
        tables["classes"] = folder / CLASSES_FILE
    return tables


def find_layout(run: TableLike | None, need_test: bool = True) -> dict[str, Any]:
    """Splits, `head` and `classes`, by name. Whatever is not a run is its own `test` split."""
    if run is None:
        return {}
    if isinstance(run, Mapping):
        tables = {key if key == "head" else split_name(str(key)): v for key, v in run.items()}
        if {"train", "val", "test"} & set(tables):
            if None in tables:
                odd = next(key for key in run if key != "head" and not split_name(str(key)))
                raise InputError(f"'{odd}' is not a split. Use {SPLIT_HELP}, or head.")
            return {str(split): table for split, table in tables.items() if table is not None}
    elif is_path(run) and run != STANDARD_INPUT and existing(run).is_dir():
        return _folder_layout(existing(run), need_test)
    return {"test": run}


def split_family(split: str) -> str:
    """All the unknown sets are one family, `ood`. Every other split is a family of its own."""
    return "ood" if split.startswith("ood") else split


def _is_part_of_a_run(path: Path) -> bool:
    """Whether a run would read this name. `test_<name>` is allowed, as outputs are so named."""
    split = (_split_of(path) or ("",))[0]
    return path.name in (HEAD_FILE, CLASSES_FILE) or bool(split and not split.startswith(SHIFTED))


def protected_paths(source: object) -> Inputs:
    """What an output must leave alone: an input, and every split of the run that it belongs to."""
    if isinstance(source, tuple):
        return [path for shard in source for path in protected_paths(shard)]
    if not is_path(source):
        return []
    path = input_path(source)
    if not _is_part_of_a_run(path):
        return [path]
    return [path, Reserved(path.parent, lambda other: other.exists() and _is_part_of_a_run(other))]


def _files_not_taken(folder: Path, layout: Mapping[str, Any]) -> list[str]:
    """The data in a run folder that no split reads."""
    taken = {
        path for part in layout.values() for path in (part if isinstance(part, tuple) else (part,))
    }
    if folder in taken:
        return []

    def holds_data(path: Path) -> bool:
        with suppress(OSError):
            return any(map(format_of, islice(path.iterdir(), 20) if path.is_dir() else [path]))
        return False

    others = (p for p in folder.iterdir() if p not in taken and not p.name.startswith((".", "_")))
    parents = {path.parent for path in taken}
    return sorted(path.name for path in others if holds_data(path) and path not in parents)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the parts of a run are: those in its folder, and those given in their place."""

    name: str
    sources: Mapping[str, TableSource]  # by split
    head: TableLike | None
    classes: Any  # a list of class names, or its file
    given: Mapping[str, Any]  # the parts that the caller named one by one
    unread: Sequence[str]  # data files in the folder that belong to no split
    paths: Sequence[Path | Reserved]

    @classmethod
    def of(
        cls,
        source: TableLike | None,
        given: Mapping[str, Any],
        is_an_output: Callable[[Path], bool],
    ) -> Self:
        given = {name: part for name, part in given.items() if part is not None}
        in_source = {
            name: part
            for name, part in find_layout(source, need_test="test" not in given).items()
            if not (name.startswith(SHIFTED) and is_path(part) and is_an_output(Path(part)))
        }
        paths = [
            p for part in (*in_source.values(), *given.values()) for p in protected_paths(part)
        ]
        unread = []
        if is_path(source) and (folder := input_path(source)).is_dir():
            paths.append(Reserved(folder, _is_part_of_a_run))
            unread = _files_not_taken(folder, in_source) if in_source else []
        replaced = set(map(split_family, given))
        parts = {
            name: part for name, part in in_source.items() if split_family(name) not in replaced
        }
        parts |= given
        parts.pop("keep_outputs", None)
        head, classes = parts.pop("head", None), parts.pop("classes", None)
        is_default = source is None or (is_path(source) and source == ".")
        shown = given.get("test", ".") if is_default else source
        return cls(
            name=str(shown) if is_path(shown) else "arrays",
            sources=parts,
            head=head,
            classes=classes,
            given=given,
            unread=unread,
            paths=paths,
        )
