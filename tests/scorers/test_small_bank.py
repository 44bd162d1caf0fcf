"""`--bank`: k-means centres in place of the training rows."""

import tempfile

import numpy as np
import pytest
from helpers import judged, make_run, scores, unit, without

import uosr_cli as uosr
from uosr_cli.numerics.centres import centres_of_each_class

SEARCHING = [
    "knn",
    "nnguide",
    "relation",
    "trust",
    "scod",
    "posterior",
    "fs-knns",
    "fs-sirc",
    "nn-cap",
]


@pytest.mark.parametrize(
    ("size", "wanted"),
    [(0.1, [10, 4, 1]), (1, [100, 45, 2]), (30, [20, 9, 1]), (2, [1, 1, 1]), (999, [100, 45, 2])],
)
def test_the_classes_share_the_centres_by_their_size(size, wanted):
    assert centres_of_each_class(np.array([100, 45, 2]), size).tolist() == wanted


def test_one_centre_for_each_class_is_its_mean_direction():
    run = make_run()
    order = np.random.default_rng(0).permutation(240)
    train = run["train"] = {name: column[order] for name, column in run["train"].items()}
    directions = unit(train["features"])
    means = unit([directions[train["label"] == label].mean(axis=0) for label in range(4)])
    cosines = unit(judged(run, "features")) @ means.T
    assert uosr.score(run, "knn", bank=4).uncertainty["knn"] == pytest.approx(
        1 - cosines.max(axis=1), abs=1e-6
    )
    said = uosr.fit(run, "knn", bank=4, coverage=0.5).rejector.explain(run)
    typical = [np.where(train["label"] == c, directions @ means[c], -1).argmax() for c in range(4)]
    assert list(said.nearest_class) == list(cosines.argmax(axis=1))
    assert list(said.nearest_id) == [typical[c] for c in said.nearest_class]


@pytest.mark.parametrize("method", SEARCHING)
def test_every_neighbour_method_uses_it_and_saves_it(method, tmp_path):
    run = make_run(noise=1.2)
    whole, small = scores(run, method), uosr.score(run, method, bank=0.25).uncertainty[method]
    assert not np.allclose(small, whole) and np.corrcoef(small, whole)[0, 1] > 0.7
    assert uosr.score(run, method, bank=1).uncertainty[method] == pytest.approx(
        whole, rel=1e-3, abs=1e-4
    )
    uosr.Scorer(method).fit(run, bank=0.25).save(tmp_path / "s.uosr")
    loaded = uosr.Scorer.load(tmp_path / "s.uosr")
    assert loaded.score(run) == pytest.approx(small, rel=1e-4, abs=1e-5)
    assert len(loaded.state.get("bank", loaded.state.get("class_bank.rows"))) == 60


def test_the_threshold_is_set_with_the_small_bank_and_update_keeps_it():
    run = make_run()
    rejector = uosr.fit(run, "knn", bank=0.1, coverage=0.5).rejector
    assert rejector.decide(run["val"]).accept.mean() == pytest.approx(0.5, abs=0.01)
    traffic = without(run["test"], "label")
    sheet = uosr.monitor(rejector, traffic, sample=160).sample
    sheet = sheet.drop_columns("label").append_column("label", [run["test"]["label"][sheet["id"]]])
    updated = uosr.update(rejector, run, labels=sheet, traffic=traffic).rejector
    assert len(updated.scorer.state["bank"]) == 24


def test_the_cache_keeps_banks_apart(folder, tmp_path):
    for bank in (None, 0.1, 0.2, 0.1):
        cached = uosr.score(folder, "knn", bank=bank, cache=tmp_path / "cache")
        assert cached.uncertainty["knn"] == pytest.approx(
            uosr.score(folder, "knn", bank=bank).uncertainty["knn"]
        )


def test_what_it_cannot_do_is_said(run, monkeypatch):
    assert "--bank changes nothing" in uosr.score(run, "msp", bank=0.1).notes[0]
    for bank in (0, 1.5, float("nan")):
        with pytest.raises(uosr.InputError, match="a share such as"):
            uosr.score(run, "knn", bank=bank)
    with pytest.raises(uosr.InputError, match="no 'label' column"):
        uosr.score(run | {"train": without(run["train"], "label")}, "knn", bank=0.1)
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    with pytest.raises(uosr.InputError, match="Set TMPDIR"):
        uosr.score(run, "knn", bank=0.1)


def test_a_seed_may_be_larger_than_scikit_learn_takes(run):
    assert len(uosr.Scorer("knn").fit(run, bank=20, seed=2**40).state["bank"]) == 20


def test_a_small_bank_is_refused_without_training_labels(run):
    del run["train"]["label"]
    with pytest.raises(uosr.InputError, match="training rows have no labels"):
        uosr.evaluate(run, "posterior", bank=0.5)
