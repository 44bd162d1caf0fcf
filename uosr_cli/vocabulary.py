"""The few names that the engine and the data layer must agree on."""

from typing import Any, TypeAlias

JUDGED = "judged"  # the split of rows being scored: the test rows and every unknown set
UNKNOWN_CLASS = "unknown class"  # a column that numbers the labels of unknown rows
Need: TypeAlias = tuple[str | None, Any]  # (split, column), or (None, name) for a given value
