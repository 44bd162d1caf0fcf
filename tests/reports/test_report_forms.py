"""A report as JSON, as records and as an Arrow table, and the verdicts of a comparison."""

from dataclasses import dataclass

import pyarrow as pa
import pytest

from uosr_cli import InputError
from uosr_cli.reports.comparison import Comparison, comparison_verdicts, corrected, parse_margins
from uosr_cli.reports.report import Report, for_figures, optional, placed, plain


@dataclass(kw_only=True)
class Row:
    last: int = placed(1)
    method: str = "msp"
    extra: object = optional()
    after: int = 0
    first: int = placed(-1)
    drawn: object = for_figures()


def compared(**given):
    sides = {"baseline_source": "a", "baseline_method": "msp", "source": "b", "method": "msp"}
    usual = {"ood": "far", "paired": True, "metric": "aurc", "baseline": 0.1, "candidate": 0.2}
    return Comparison(**sides | usual | {"difference": 0.1, "stderr": 0.01} | given)


def test_fields_come_in_their_places_and_empty_ones_stay_out():
    assert list(plain(Row(last=1, first=2, extra=0))) == [
        "first",
        "method",
        "extra",
        "after",
        "last",
    ]
    for empty in (None, {}, []):
        assert list(plain(Row(last=1, first=2, extra=empty, drawn=3)))[2:] == ["after", "last"]
    assert Row(last=1, first=2, drawn=3) == Row(last=1, first=2, drawn=4)
    assert "drawn" not in repr(Row(last=1, first=2))


def test_a_table_has_one_type_for_each_column():
    row = {"group": 1, "rows": 2, "metrics": {"aurc": None, "ace": None, "risk@0.8": None}}
    table = Report("evaluate", "", [row, row | {"group": "b"}, row | {"group": None}]).to_arrow()
    assert table.schema.types == [pa.string(), pa.int64(), *[pa.float64()] * 3]
    assert table["group"].to_pylist() == ["1", "b", None]
    assert [Report("evaluate", "", rows).to_arrow().shape for rows in ([], [row])] == [
        (0, 0),
        (1, 5),
    ]


def test_records_spread_intervals_and_repeat_the_caveats():
    rows = [{"interval": [1, 2], "uses": ["a", 3]}, {"interval": None, "undefined": {"eer": "no"}}]
    assert Report("compare", "", rows, caveats=["One.", "Two."]).records() == [
        {"low": 1, "high": 2, "uses": "a; 3", "caveats": "One. Two."},
        {"low": None, "high": None, "uses": None, "caveats": "One. Two."},
    ]


def test_names_add_up_and_either_kind_is_checked():
    report = Report("compare", "", [compared()])
    renamed = report.renamed({"msp": "A"}, {"far": "F"}).renamed({"far": "B"})
    assert (renamed.names, renamed.latex_names) == ({"msp": "A", "far": "B"}, {"far": "F"})
    for keyword in ("names", "latex_names"):
        with pytest.raises(InputError, match="no such method"):
            report.renamed(**{keyword: {"knn": "A"}})


def test_a_difference_without_noise_is_certain_beyond_rounding():
    gaps = (0, 1e-12, 2e-12)
    assert [corrected(compared(difference=gap, stderr=0), 1).p_value for gap in gaps] == [1, 1, 0]
    assert corrected(compared(stderr=None), 1).interval is None
    assert [compared(difference=None).tested(), compared(centre=0).tested()] == [0, 0]


@pytest.mark.parametrize(
    ("others", "subjects"),
    [
        ([{"ood": "near"}], ["msp against far", "msp against near"]),
        ([{"ood": "near", "metric": "eer"}], ["msp"]),
        ([{"ood": None, "group": 3}], ["msp", "msp on class 3"]),
    ],
)
def test_a_verdict_names_its_unknown_set_only_if_several_are_gated(others, subjects):
    results = [compared(), *(compared(**other) for other in others)]
    verdicts = comparison_verdicts(results, {"aurc": 0}, False)
    assert [verdict.subject for verdict in verdicts] == subjects


def test_a_margin_is_zero_unless_it_is_given():
    assert parse_margins(["AURC", "accuracy:2%"], "--no-regression") == {
        "aurc": 0,
        "accuracy": 0.02,
    }
