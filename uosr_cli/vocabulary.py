"""The few names that every layer uses."""

from typing import Any, TypeAlias

EVALUATED = "evaluated"  # the split of rows being scored: the test rows and every unknown set
LEARNING_SPLITS = ("val", "reference", "outliers")  # what a method may use beyond `train`

VERDICT = "correct"  # the role of a column that says whether the model's answer was right
UNKNOWN_CLASS = "unknown class"  # a column that numbers the labels of unknown rows
NAMES_A_CLASS = "names a class"  # a column that is false where a label is blank or "unknown"
ABSTENTION = "abstention"  # a column that marks the rows on which the model gave no answer
ABSTAINED = 1e30  # the uncertainty of such a row, which no rule accepts

# An input of a method: (split, column), or (None, name) for a value of the whole run, such as its
# last layer.
Need: TypeAlias = tuple[str | None, Any]
SMALL_BANK = "small bank"  # one such value: the training rows, and the size to shrink them to
