"""The value that every command builds and every renderer shows."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from importlib.util import find_spec
from typing import Any, Generic, Self, TypeVar

import pyarrow as pa

import uosr_cli as uosr
from uosr_cli.errors import Skipped, missing_extra
from uosr_cli.lists import unique
from uosr_cli.metrics.names import METRICS, ON_REQUEST
from uosr_cli.reports.naming import check_names

SCHEMA = 1
Row = TypeVar("Row")


def optional(place: int = 0) -> Any:
    """A field that JSON leaves out where it does not apply."""
    return field(default=None, metadata={"json": "if set", "place": place})


def placed(place: int) -> Any:
    """A field that JSON and CSV show before (below 0) or after the ordinary ones."""
    return field(metadata={"place": place})


def for_figures() -> Any:
    """A field that only figures and the page use."""
    return field(default=None, repr=False, compare=False, metadata={"json": "never"})


def plain(value: Any) -> Any:
    """Dataclasses as the dictionaries and lists of the JSON report."""
    if is_dataclass(value):
        in_order = sorted(fields(value), key=lambda f: f.metadata.get("place", 0))
        shown = ((f.name, getattr(value, f.name), f.metadata.get("json")) for f in in_order)
        return {
            name: plain(item)
            for name, item, rule in shown
            if rule is None or (rule == "if set" and item not in (None, {}, []))
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


_UNPREFIXED = ("metrics", "counts")


def _flat(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the CSV columns of one result, with its nested dictionaries spread out."""
    for name, value in record.items():
        if name == "undefined":
            continue
        if name == "interval":
            yield from zip(("low", "high"), value or (None, None))
            continue
        if not isinstance(value, Mapping):
            yield name, "; ".join(map(str, value)) if isinstance(value, list) else value
            continue
        for key, item in value.items():
            if name == "intervals":
                yield f"{key}_low", item and item[0]
                yield f"{key}_high", item and item[1]
            elif name in _UNPREFIXED:
                yield f"n_{key}" if name == "counts" else key, item
            else:
                yield f"{key}_{name}", json.dumps(item) if isinstance(item, dict | list) else item


@dataclass(frozen=True)
class Verdict:
    """Whether one gate holds for one result.

    Attributes
    ----------
    gate : str
        The requirement.
    subject : str
        What it was checked on, such as a method or a group of rows.
    value : float or None
        The value that was measured, if there is one.
    passed : bool
        Whether the requirement holds. It never does for an undefined metric.
    measured : str
        What was measured, in words.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp"], require=["auroc_uosr>=0.99"])
    >>> verdict = report.gates[0]
    >>> verdict.subject, round(verdict.value, 2), verdict.passed
    ('msp', 0.74, False)
    """

    gate: str
    subject: str
    value: float | None
    passed: bool
    measured: str


@dataclass(frozen=True)
class Report(Generic[Row]):
    """The results of one command, with its notes and the verdicts of its gates.

    Show it with `as_text`, `figures` or `save_report`. In a notebook, it shows itself as a table.

    Attributes
    ----------
    command : str
        The name of the function that made it.
    signature : str
        The version, inputs and settings behind the numbers, on one line.
    results : list
        The results. Their type depends on the command.
    skipped : list of Skipped
        The methods that could not run, with the reasons.
    notes : list of str
        Remarks on the input and on how it was handled.
    gates : list of Verdict
        The verdicts of the gates, if any were given.
    caveats : list of str
        The notes that limit how far the results can be trusted. Every output format shows them.
    names : dict
        Other names under which tables and figures show methods, unknown sets or blocks. The results
        in JSON and CSV keep the original names.
    latex_names : dict
        The same for LaTeX output only.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> report = uosr.evaluate("sample_data", ["msp"])
    >>> report.command, len(report.results), report.passed
    ('evaluate', 1, True)
    >>> report.to_arrow().select(["method", "n_ood"]).to_pylist()
    [{'method': 'msp', 'n_ood': 1520}]
    """

    command: str
    signature: str
    results: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gates: list[Verdict] = field(default_factory=list, metadata={"json": "if set"})
    caveats: list[str] = field(default_factory=list, metadata={"json": "if set"})
    names: dict[str, str] = field(default_factory=dict, kw_only=True, metadata={"json": "if set"})
    latex_names: dict[str, str] = field(
        default_factory=dict, kw_only=True, metadata={"json": "if set"}
    )

    @property
    def passed(self) -> bool:
        """Whether every gate holds. It is true if there are no gates."""
        return all(verdict.passed for verdict in self.gates)

    def renamed(
        self, names: Mapping[str, str] | None = None, latex_names: Mapping[str, str] | None = None
    ) -> Self:
        """Return a copy that shows methods, unknown sets or blocks under other names.

        Parameters
        ----------
        names : mapping of str to str, optional
            The name to show for each original name, as in {"msp": "SoftMax"}.
        latex_names : mapping of str to str, optional
            The same for LaTeX output only. These names are not escaped.
        """
        report = replace(
            self,
            names={**self.names, **(names or {})},
            latex_names={**self.latex_names, **(latex_names or {})},
        )
        if names or latex_names:
            check_names(self.results, report.names, report.latex_names, self._hidden_names())
        return report

    def _hidden_names(self) -> list[str]:
        """What may be renamed though no result shows it."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Return the whole report as the dictionaries and lists of its JSON form."""
        return {"schema": SCHEMA, **plain(self)}

    def records(self) -> list[dict[str, Any]]:
        """Return one flat dictionary for each result, with the columns of the CSV form."""
        caveats = {"caveats": " ".join(self.caveats)} if self.caveats else {}
        flat = [dict(_flat(plain(result))) | caveats for result in self.results]
        names = unique(name for record in flat for name in record)
        return [{name: record.get(name) for name in names} for record in flat]

    def to_arrow(self) -> pa.Table:
        """Return the `records` as a `pyarrow.Table`."""
        records = self.records()
        columns = {}
        for name in records[0] if records else ():
            values = [record[name] for record in records]
            if any(isinstance(value, str) for value in values):
                values = [None if value is None else str(value) for value in values]
            columns[name] = pa.array(
                values, pa.float64() if name in METRICS | ON_REQUEST or "@" in name else None
            )
        return pa.table(columns)

    def to_pandas(self) -> Any:
        """Return the `records` as a `pandas.DataFrame`. This needs pandas."""
        if find_spec("pandas") is None:
            raise missing_extra("a data frame", "pandas")
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """So that `polars.DataFrame(report)` and the like work."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str:
        """Show the report in Jupyter. `as_text` is in a higher layer, so use its public name."""
        return uosr.as_text(self, "html")
