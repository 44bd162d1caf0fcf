"""How the tables of an input are read: the options that every command shares."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from uosr_cli.data.columns import ROLE_NAMES
from uosr_cli.errors import InputError
from uosr_cli.io.values import Value, parse_value
from uosr_cli.lists import as_list

PADDING = -100  # the label that PyTorch's losses ignore


def parse_labels(labels: Iterable[int | str] | int | str | None) -> tuple[Value, ...]:
    return tuple(parse_value(str(label)) for label in as_list(labels))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `Run` that say how to read a table. `columns` includes the `group` role."""

    columns: Mapping[str, str] = field(default_factory=dict)
    classes: tuple[Value, ...] | None = None
    keep_outputs: tuple[int, ...] | None = None
    ignore_labels: tuple[Value, ...] = (PADDING,)
    abstentions: tuple[Value, ...] = ()
    ragged: bool = False
    first_label: int | None = None
    exclude_ood_classes: tuple[Value, ...] = ()
    scores: tuple[str, ...] = ()
    confidences: tuple[str, ...] = ()
    allow_chance: bool = False
    allow_other_model: bool = False
    # The columns that a rejector was fitted with. Unlike `columns`, a table need not have them.
    expected_columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLE_NAMES:
                raise InputError(f"'{role}' is not a role. Choose from: {', '.join(ROLE_NAMES)}.")

    def all_columns(self) -> dict[str, str]:
        return {**self.expected_columns, **self.columns}

    def named_columns(self) -> list[str]:
        """Every column that these options mention."""
        names = (*self.all_columns().values(), *self.scores, *self.confidences)
        return [part for name in names for part in name.split(",")]

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(ReadOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def over(self, fallback: Self) -> Self:
        """These options where they were set, and those of `fallback` elsewhere."""
        return replace(fallback, **self.changed())

    def for_new_rows(self) -> "ReadOptions":
        """The options that a rejector keeps, so that it reads new rows as it read its own."""
        columns = self.all_columns()
        columns.pop("split", None)
        # `--column id=` stopped repeated ids from forming units. Outputs should still carry ids.
        if columns.get("id") == "":
            del columns["id"]
            columns.setdefault("group", "")
        return ReadOptions(
            expected_columns=columns,
            keep_outputs=self.keep_outputs,
            ignore_labels=self.ignore_labels,
            abstentions=self.abstentions,
            ragged=self.ragged,
        )

    @classmethod
    def from_description(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild the options from what `changed` gave, after it was saved as JSON."""
        lists = {name: tuple(value) for name, value in saved.items() if isinstance(value, list)}
        return cls(**{**saved, **lists})

    def settings(self) -> dict[str, Any]:
        """The options that can change a number, as a signature shows them."""
        shown = self.changed()
        shown = {name: value for name, value in shown.items() if not name.startswith("allow_")}
        if self.classes:  # there may be thousands
            shown["classes"] = f"{len(self.classes)}:{zlib.crc32(repr(self.classes).encode()):08x}"
        if not self.ignore_labels:
            shown["ignore_labels"] = "none"
        return shown
