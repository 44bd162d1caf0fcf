"""The inputs that a pattern such as `runs/{model}/seed{seed}` stands for."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from uosr_cli.errors import InputError
from uosr_cli.io.opening import format_of, is_path, natural_order
from uosr_cli.lists import listing, unique

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_MOST_INPUTS = 10_000
_MOST_NAMED = 8
SPLIT_KEYWORDS = ("train", "val", "test", "ood", "reference", "outliers", "head")
Matches: TypeAlias = dict[str, dict[str, str]]  # each path, with its value of each placeholder


def _all_matches(pattern: str) -> Matches:
    wildcard = expression = ""
    seen: set[str] = set()
    pieces = _PLACEHOLDER.split(os.path.normpath(os.path.expanduser(pattern)))
    for place, piece in enumerate(pieces):
        if place % 2 == 0:  # literal text alternates with the names of placeholders
            wildcard += glob.escape(piece)
            expression += re.escape(piece)
        elif piece.isidentifier():
            wildcard += "*"
            expression += (
                f"(?P={piece})" if piece in seen else f"(?P<{piece}>[^{re.escape(os.sep)}]+?)"
            )
            seen.add(piece)
        else:
            raise InputError(f"{pattern}: give {{{piece}}} a name that starts with a letter.")
    paths = sorted(glob.glob(wildcard), key=lambda path: natural_order(Path(path)))
    matches = {
        path: match.groupdict() for path in paths if (match := re.fullmatch(expression, path))
    }
    if not matches:
        raise InputError(
            f"nothing matches {pattern}. Write it as in 'runs/{{model}}/seed{{seed}}'."
        )
    return matches


def _matches(pattern: str) -> Matches:
    """Leave out the files beside run folders, unless the pattern ends as a table's name does."""
    matches = _all_matches(pattern)
    folders = {path: values for path, values in matches.items() if os.path.isdir(path)}
    return folders if folders and not format_of(Path(pattern)) else matches


def left_out_notes(patterns: Sequence[str]) -> list[str]:
    """Name the files that match but are not read, with those that look like tables first."""
    read = {path for pattern in patterns for path in _matches(pattern)}
    files = unique(path for each in patterns for path in _all_matches(each) if path not in read)
    files.sort(key=lambda path: format_of(Path(path)) is None)
    more = f" and {len(files) - _MOST_NAMED:,} more" if len(files) > _MOST_NAMED else ""
    note = (
        f"the files beside the run folders are left out: {', '.join(files[:_MOST_NAMED])}{more}. "
        "To include such files, add a pattern that ends in their extension."
    )
    return [note] if files else []


def placeholder_values(patterns: Sequence[str]) -> list[str]:
    matches = (values for pattern in patterns for values in _matches(pattern).values())
    return unique(value for values in matches for value in values.values())


def matching_inputs(patterns: Sequence[str], only: Sequence[str] = ()) -> Matches:
    """Find the paths that match. With several patterns, a placeholder `input` holds the pattern.

    Where `only` names values of a placeholder, the paths with its other values are left out.
    """
    inputs = {
        path: {"input": pattern} | values if len(patterns) > 1 else values
        for pattern in patterns
        for path, values in _matches(pattern).items()
    }
    for name in {name for values in inputs.values() for name in values if values[name] in only}:
        inputs = {
            path: values
            for kept in only
            for path, values in inputs.items()
            if values.get(name) == kept
        }
    if not 0 < len(inputs) <= _MOST_INPUTS:
        raise InputError(
            f"the patterns match {len(inputs):,} inputs. Give from 1 to {_MOST_INPUTS:,}."
        )
    return inputs


def _paths_by_input(flag: str, pattern: Any, inputs: Matches) -> dict[str, Any]:
    if not is_path(pattern):
        raise InputError(f"`{flag}` takes a path with placeholders here. Save those rows to files.")
    text = os.fspath(pattern)
    names = unique(name for values in inputs.values() for name in values)
    for name in _PLACEHOLDER.findall(text):
        if not all(name in values for values in inputs.values()):
            raise InputError(
                f"`{flag} {text}`: the runs' pattern has no {{{name}}}. Use {listing(names)}."
            )

    def filled(values: Mapping[str, str]) -> str:
        return _PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], text)

    paths = {path: filled(values) for path, values in inputs.items()}
    if len(set(paths.values())) < len(paths):
        example = "/".join(f"{{{name}}}" for name in names)
        raise InputError(
            f"`{flag} {text}` would give several runs the same file, but each model has outputs "
            f"of its own. Write the placeholders in it, as in '{example}/FILE'."
        )
    return paths


def splits_by_input(splits: Mapping[str, Any], inputs: Matches) -> dict[str, dict[str, Any]]:
    """For each input, the keywords of `Run` that name its splits, with the placeholders filled."""
    keywords: dict[str, dict[str, Any]] = {path: {} for path in inputs}
    for split, patterns in splits.items():
        if split not in SPLIT_KEYWORDS or isinstance(patterns, Mapping) != (split == "ood"):
            raise InputError(
                f"the splits are {listing(SPLIT_KEYWORDS)}. Give ood as names and paths, and the "
                "others as paths."
            )
        for name, pattern in patterns.items() if split == "ood" else [(split, patterns)]:
            if _PLACEHOLDER.search(name):
                raise InputError(
                    f"the unknown set {name} needs one name in all runs. Write `--ood NAME=PATH`."
                )
            for path, filled in _paths_by_input(f"--{split}", pattern, inputs).items():
                place = keywords[path].setdefault("ood", {}) if split == "ood" else keywords[path]
                place[name] = filled
    return keywords
