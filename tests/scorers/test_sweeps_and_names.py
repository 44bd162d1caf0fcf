"""Lists of values in a `Scorer`, and the names of a user's objects."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from sklearn.neighbors import KernelDensity

import uosr_cli as uosr
from uosr_cli import InputError, Scorer


@dataclass
class Column:
    place: int = 0
    unit: str = "cm"

    def score(self, features, sign=1):
        return sign * features[:, self.place]


def labels(run, *methods, **options):
    return list(uosr.score(run, methods, **options).uncertainty)


@pytest.mark.parametrize("values", [[1, 5], (1, 5, 1), range(1, 6, 4), np.array([1.0, 5.0])])
def test_any_list_of_values_is_a_sweep(run, values):
    assert labels(run, "knn:k=1", Scorer("knn", k=values)) == ["knn:k=1", "knn:k=5"]


@pytest.mark.parametrize(
    "call",
    [
        uosr.evaluate,
        partial(uosr.evaluate, tune="aurc"),
        lambda run, method: uosr.fit(run, method, keep_correct=0.8).report,
    ],
)
def test_it_sweeps_as_the_text_does(run, call):
    assert call(run, Scorer("knn", k=[1, 5])).to_dict() == call(run, "knn:k=1,5").to_dict()


def test_the_protocols_sweep_too(run):
    report = uosr.openness(run, Scorer(Column(), sign=[1, -1]), trials=1)
    assert {result.method for result in report.results} == {"Column:sign=1", "Column:sign=-1"}


def test_lists_multiply(run):
    assert labels(run, Scorer("gen:top=2,3", gamma=[0.1, 1])) == labels(
        run, "gen:top=2,3,gamma=0.1,1"
    )


def test_what_cannot_be_swept_is_refused(run):
    assert Scorer("knn", k=[5]).fit(run).method == Scorer("knn:k=5").fit(run).method
    with pytest.raises(InputError, match=r"sweep of 2 scorers.*one value"):
        Scorer("knn", k=[1, 5]).fit(run)
    for values, words in (
        ([], "no values"),
        ([1, 0], "at least 1"),
        (range(10**9), "the limit is 1,000"),
    ):
        with pytest.raises(InputError, match=words):
            Scorer("knn", k=values)


def test_names_say_how_objects_differ(run):
    def scaled(logits, by):
        return by * logits[:, 0]

    one = Column(1)
    assert labels(run, one, one, Scorer(one, sign=-1)) == ["Column", "Column:sign=-1"]
    assert labels(run, Column(), one, Column(1)) == [
        "Column(place=0)",
        "Column(place=1)",
        "Column(place=1)-2",
    ]
    assert labels(run, KernelDensity(), KernelDensity(bandwidth=0.5)) == [
        "KernelDensity(bandwidth=1)",
        "KernelDensity(bandwidth=0.5)",
    ]
    assert labels(run, partial(scaled, by=1), partial(scaled, by=2)) == [
        "scaled(by=1)",
        "scaled(by=2)",
    ]


def test_two_instances_are_never_mistaken(run, folder, tmp_path):
    for places in ((0, 1), (1, 0)):
        scored = uosr.score(folder, list(map(Column, places)), cache=tmp_path / "cache")
        for place in places:
            uncertainty = scored.uncertainty[f"Column(place={place})"]
            assert (uncertainty[:160] == run["test"]["features"][:, place]).all()
    sweeps = [Scorer(Column(place), sign=[1, -1]) for place in (0, 11)]
    gates = ["Column.aurc<=1", "Column(place=11).aurc<=1"]
    report = uosr.evaluate(run, sweeps, tune="auroc_osr", require=gates)
    assert [result.spec for result in report.results] == [
        "Column(place=0):sign=-1",
        "Column(place=11):sign=-1",
    ]
    assert len(report.gates) == 3
    assert "Column(place=0):sign=1,-1,Column(place=11):sign=1,-1" in report.signature
    rejector = uosr.fit(run, [Column(0), Column(11)], keep_correct=0.8).rejector
    assert rejector.method.startswith("Column(place=")
