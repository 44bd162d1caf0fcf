"""`--config FILE`: a TOML table for each command, which gives typer its defaults."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from uosr_cli.cli.option import Option
from uosr_cli.errors import InputError
from uosr_cli.lists import as_list, did_you_mean


def _text(value: Any) -> str:
    """A value as it would be typed."""
    return ",".join(map(_text, value)) if isinstance(value, list) else str(value)


def _default(place: str, option: Option, value: Any) -> Any:
    if option.is_flag:
        if not isinstance(value, bool):
            raise InputError(f"{place} is a switch. Write true or false, without quotes.")
        return value
    is_repeatable = get_origin(option.kind) is list
    if is_repeatable and isinstance(value, dict):
        return [f"{name}={_text(item)}" for name, item in value.items()]
    if isinstance(value, list) and not is_repeatable:
        raise InputError(f"{place} takes one value, but has a list. Keep one.")
    kind = get_args(option.kind)[0] if is_repeatable else option.kind
    items = as_list(value)
    for item in items:
        try:
            if isinstance(item, bool | list | dict):
                raise ValueError
            kind(_text(item).lower())
        except ValueError:
            raise InputError(
                f"{place} cannot be {item!r}. Give it a value for {option.usage}, as --help "
                "explains."
            ) from None
    return list(map(_text, items)) if is_repeatable else _text(value)


def _defaults(place: str, table: Mapping[str, Any], options: Sequence[Option]) -> dict[str, Any]:
    by_key = {
        option.name.replace("_", "-"): option for option in options if option.name != "config"
    }
    defaults = {}
    for key, value in table.items():
        if (option := by_key.get(key.lower().replace("_", "-"))) is None:
            raise InputError(
                f"{place} has the unknown key '{key}'.{did_you_mean(key, by_key)} The keys are the "
                "command's long options, without their dashes."
            )
        if option.name in defaults:
            raise InputError(f"{place} has the key '{key}' twice. Keep one.")
        defaults[option.name] = _default(f"{place} {key}", option, value)
    return defaults


def read_config(path: str, commands: Mapping[str, Sequence[Option]]) -> dict[str, dict[str, Any]]:
    """The defaults of each command. All tables are checked, whichever command runs."""
    try:
        tables = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
    defaults: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(
                f"{path}: '{name}' stands outside any table. Put it under a command's name, such "
                "as [table]."
            )
        if (command := name.lower()) not in commands:
            raise InputError(
                f"{path}: there is no command [{name}].{did_you_mean(name, commands)} uosr --help "
                "lists them."
            )
        if command in defaults:
            raise InputError(f"{path} has the table [{command}] twice. Keep one.")
        defaults[command] = _defaults(f"{path}: [{name}]", table, commands[command])
    return defaults
