"""The value that every command builds and every renderer shows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from uosr_cli.version import VERSION

if TYPE_CHECKING:
    from uosr_cli.workflows.details import Detail

SCHEMA = 1
Row = TypeVar("Row")


def optional() -> Any:
    """A field that JSON leaves out where it does not apply."""
    return field(default=None, metadata={"json": "if set"})


def for_figures() -> Any:
    """A field that only figures and the page use."""
    return field(default=None, repr=False, compare=False, metadata={"json": "never"})


def plain(value: Any) -> Any:
    """Dataclasses as the dictionaries and lists of the JSON report."""
    if is_dataclass(value):
        shown = ((f.name, getattr(value, f.name), f.metadata.get("json")) for f in fields(value))
        return {
            name: plain(item)
            for name, item, rule in shown
            if rule is None or (rule == "if set" and item not in (None, {}, []))
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True, kw_only=True)
class Result:
    """One method on the known test rows plus one unknown set. Metrics are plain fractions."""

    source: str
    ood: str | None
    method: str
    spec: str
    shots: int | None = optional()
    episodes: int | None = optional()
    temperature: float | None = optional()
    counts: dict[str, int]
    metrics: dict[str, float | None]
    std: dict[str, float | None] | None = optional()
    intervals: dict[str, list[float] | None] | None = optional()
    fitted: dict[str, Any] | None = optional()
    undefined: dict[str, str] | None = optional()
    detail: "Detail | None" = for_figures()


@dataclass(frozen=True)
class Skipped:
    method: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    """One gate, on one result."""

    gate: str
    subject: str
    value: float | None
    passed: bool
    measured: str


@dataclass(frozen=True)
class Report(Generic[Row]):
    command: str
    signature: str
    results: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gates: list[Verdict] = field(default_factory=list, metadata={"json": "if set"})

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.gates)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **plain(self)}


def signature(command: str, inputs: Iterable[str], **settings: Any) -> str:
    """The version, inputs and settings behind a report's numbers."""

    def text(value: Any) -> str:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    shown = (
        f"{k.replace('_', '-')}={text(v)}" for k, v in settings.items() if v not in (None, [], ())
    )
    return " | ".join(filter(None, [f"uosr {VERSION} {command}", " ".join(inputs), *shown]))


def unique(items: Iterable[Row]) -> list[Row]:
    return list(dict.fromkeys(items))
