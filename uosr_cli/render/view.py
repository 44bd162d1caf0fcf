"""How one kind of report is shown."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from uosr_cli.render.tables.grid import Grid

if TYPE_CHECKING:
    from uosr_cli.render.figures.style import Picture

Tone: TypeAlias = Literal["good", "bad", "neutral"]
Shown = TypeVar("Shown", contravariant=True)


class Banner(NamedTuple):
    tone: Tone
    text: str


class View(Protocol[Shown]):
    """Every view has tables. The other parts are for the HTML page, and are empty by default."""

    def tables(self, report: Shown, metrics: Sequence[str]) -> list[Grid]:
        """`metrics` are the columns that the user chose, if any."""

    def summary(self, report: Shown) -> list[str]:
        """The sentences that open the page."""
        return []

    def banner(self, report: Shown) -> Banner | None:
        """The finding to show in colour at the top of the page."""
        return None

    def glossary(self) -> str:
        """The meaning of the abbreviations that its tables use."""
        return ""

    def figures(self, report: Shown) -> "Iterator[Picture]":
        """Imports matplotlib, and so is only called when figures are wanted."""
        return iter(())

    def remedy_for_no_figures(self, report: Shown) -> str:
        return "In Python, measure with details=True. On the command line, leave --plots out."

    def failures(self, report: Shown) -> list[Grid]:
        """Lists of rows that are worth a look."""
        return []


KINDS_OF_ROW = (
    "InC rows are of a known class and classified correctly, InW rows are of a known class and "
    "misclassified, and OoD rows are of an unknown class. Only InC rows should be accepted."
)
