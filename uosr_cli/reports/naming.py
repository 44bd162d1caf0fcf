"""Showing methods, unknown sets and blocks under names that the user chose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from uosr_cli.errors import InputError
from uosr_cli.lists import as_list, listing, unique

# The fields of reports and results that hold a name, a list of names, or a mapping to names.
_FIELDS = ("method", "baseline_method", "against", "ood", "sets", "block")
Named = TypeVar("Named")


def _names_in(results: Sequence[Any], field: str) -> list[str]:
    values = (getattr(result, field, None) for result in results)
    return unique(
        name
        for value in values
        for name in (value.values() if isinstance(value, dict) else as_list(value))
    )


def parse_names(flag: str, texts: Sequence[str], results: Sequence[Any]) -> dict[str, str]:
    """Parse OURS=YOURS. Either side may contain "=", so prefer a cut that leaves a known name."""
    known = {name for field in _FIELDS for name in _names_in(results, field)}
    names: dict[str, str] = {}
    for text in texts:
        cuts = [(text[:at].strip(), text[at + 1 :]) for at, c in enumerate(text) if c == "="]
        if not cuts:
            raise InputError(f"{flag} {text}: write two names, as in {flag} msp=SoftMax.")
        original, shown = max(cuts, key=lambda cut: (cut[0] in known, len(cut[0])))
        if original in names:
            raise InputError(f"{flag} has the name '{original}' twice. Give each once.")
        names[original] = shown
    return names


def check_names(
    results: Sequence[Any],
    names: Mapping[str, str],
    latex_names: Mapping[str, str],
    hidden: Sequence[str] = (),
) -> None:
    originals = {field: _names_in(results, field) for field in _FIELDS}
    known = unique(name for of_field in originals.values() for name in of_field)
    for flag, renames in (("--name", names), ("--latex-name", {**names, **latex_names})):
        if unmatched := [name for name in renames if name not in (*known, *hidden)]:
            raise InputError(
                f"`{flag} {unmatched[0]}`: there is no such method, unknown set or block. Choose "
                f"from {listing(known)}."
            )
        for of_field in originals.values():
            shown = [renames.get(name, name) for name in of_field]
            if repeated := [name for name in shown if shown.count(name) > 1]:
                raise InputError(
                    f"`{flag}` would show two things as '{repeated[0]}'. Give each its own name."
                )


def under_names(item: Named, names: Mapping[str, str]) -> Named:
    """Copy a report or a result, with the user's names in place of the original ones."""

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shown(name) for key, name in value.items()}
        return list(map(shown, value)) if isinstance(value, list) else names.get(value, value)

    if not names:
        return item
    changes = {field: shown(getattr(item, field)) for field in _FIELDS if hasattr(item, field)}
    if hasattr(item, "original_method") and hasattr(item, "method"):
        changes["original_method"] = item.original_method or item.method
    if hasattr(item, "results"):
        changes["results"] = [under_names(result, names) for result in item.results]
    return replace(item, **changes)  # type: ignore[type-var]
