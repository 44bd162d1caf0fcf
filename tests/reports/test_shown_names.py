"""The user's names for methods, unknown sets and blocks, and the layout of a table."""

import pytest

from uosr_cli import InputError
from uosr_cli.reports.naming import check_names, parse_names, under_names
from uosr_cli.reports.table import Layout, TableReport, TableResult


def result(method, **fields):
    usual = {"source": "runs", "block": {"net": "vit"}, "ood": "far", "uses": [], "inputs": []}
    return TableResult(
        method=method, spec=method, runs=2, metrics={}, std={"aurc": 0.5}, **usual | fields
    )


RESULTS = [result("knn"), result("knn:k=5", sets=["svhn", "places"])]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("knn =Near", {"knn": "Near"}),
        ("knn=k=1", {"knn": "k=1"}),
        ("knn:k=5=k=5", {"knn:k=5": "k=5"}),
        ("vit=a=b", {"vit": "a=b"}),
        ("other:k=5=Five", {"other:k=5": "Five"}),
    ],
)
def test_a_renaming_is_cut_after_a_known_name_or_else_at_the_last_sign(text, names):
    assert parse_names("--name", [text], RESULTS) == names


@pytest.mark.parametrize(("texts", "words"), [(["knn"], "two names"), (["a=b", "a=c"], "twice")])
def test_a_renaming_needs_two_names_and_comes_once(texts, words):
    with pytest.raises(InputError, match=words):
        parse_names("--name", texts, RESULTS)


@pytest.mark.parametrize(
    ("names", "latex", "words"),
    [
        ({"a": "A", "b": "B"}, {}, "^names='a': there is no such"),
        ({}, {"net": "A"}, "^latex_names='net': there is no such"),
        ({"svhn": "places"}, {}, "^names= would show two things as 'places'"),
        ({"knn": "A"}, {"knn:k=5": "A"}, "^latex_names= would show two things as 'A'"),
    ],
)
def test_names_must_exist_and_stay_distinct(names, latex, words):
    with pytest.raises(InputError, match=words):
        check_names(RESULTS, names, latex)


def test_things_of_different_kinds_may_share_a_name():
    names = {"knn": "A", "vit": "A", "far": "A", "svhn": "A"}
    check_names(RESULTS, names, {"knn": "B", "knn:k=5": "A"})
    report = TableReport("table", "", RESULTS, against="knn")
    shown = under_names(report, names)
    first, second = shown.results
    assert (shown.against, first.method, first.ood, first.block) == ("A", "A", "A", {"net": "A"})
    assert (first.spec, second.method, second.sets) == ("knn", "knn:k=5", ["A", "places"])
    assert first.spread("aurc") == 0.5
    assert under_names(report, {}) is report


def test_a_layout_is_plain_by_default_and_has_up_to_ten_digits():
    assert Layout() == Layout(None, None, second_best=False, wide=False)
    assert [Layout("apart", digits).digits for digits in (0, 10)] == [0, 10]
    for options in ({"digits": -1}, {"digits": 11}, {"blocks": "under"}):
        with pytest.raises(InputError, match=next(iter(options))):
            Layout(**options)
