"""Dividing rows keeps each unit on one side, in every command that divides them."""

import numpy as np
import pytest

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.data.sampling import folds, holdout, holdout_by_class
from uosr_cli.numerics.arrays import members


def subjects(seed, count, rows_each, first=0, classes=2):
    """Near copies of one random point for each subject: the features say nothing but who it is."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(count), rows_each)
    features = random.normal(size=(count, 16))[who] + random.normal(0, 0.02, (len(who), 16))
    labels = who % classes
    return {"features": features, "label": labels, "prediction": labels, "subject": who + first}


@pytest.mark.parametrize("seed", range(20))
def test_no_unit_is_on_two_sides(seed):
    random = np.random.default_rng(seed)
    units, labels = random.integers(40, size=300) * 7, random.integers(4, size=300)
    by_class = holdout_by_class(units, members(labels), lambda rows: rows // 4, random)
    for sides in (folds(units, 4, random), holdout(units, 0.25, random), by_class):
        assert len(set(zip(units, sides))) == len(set(units))
    assert len(set(units[holdout(units, 0.25, random)])) == round(len(set(units)) / 4)
    assert 0.15 < by_class.mean() < 0.45


def test_independent_rows_are_drawn_by_a_plain_permutation():
    classes = members(np.arange(30) % 3)
    held = holdout_by_class(np.arange(30), classes, lambda _: 4, np.random.default_rng(0))
    random = np.random.default_rng(0)
    assert set(np.flatnonzero(held)) == {row for c in classes for row in random.permutation(c)[:4]}


def test_a_class_keeps_one_of_its_units():
    held = holdout_by_class(
        np.array([0, 0, 1, 2]), [np.arange(3), [3]], lambda n: n, np.random.default_rng(0)
    )
    assert held.tolist() in ([True, True, False, False], [False, False, True, False])


def test_fewshot_sets_whole_subjects_aside():
    unknown = subjects(0, 40, 10, 2000)
    splits = {"train": subjects(1, 400, 1), "test": subjects(2, 200, 1, 1000), "ood": unknown}

    def auroc(group):
        report = uosr.fewshot(uosr.Run(splits, group=group), "fs-knn:k=1", shots=40)
        return report.results[0].metrics["auroc_osr"]

    assert auroc("subject") < 0.7 < auroc(None)


@pytest.mark.parametrize("train_rows", [None, 405])
def test_openness_holds_whole_subjects_out(train_rows):
    rows = subjects(0, 60, 10, classes=6)
    if train_rows:  # the last subjects come after the cut, and the others lie on both sides
        order = np.argsort((np.arange(600) % 10 > 7) | (rows["subject"] > 47), kind="stable")
        rows = {name: column[order] for name, column in rows.items()}

    def auroc(group):
        run = uosr.Run(rows, group=group)
        report = uosr.openness(run, "nn-cap", known=3, unknown=3, train_rows=train_rows)
        return report.results[0].metrics["auroc"]

    assert auroc("subject") < 0.7 < auroc(None)


def test_subjects_of_train_are_neither_judged_nor_calibrated_on():
    train, seen, new = subjects(0, 50, 4), subjects(1, 50, 2), subjects(2, 30, 2, 100)
    with pytest.raises(InputError, match="'subject' that is also in train"):
        uosr.evaluate(uosr.Run({"train": train, "test": seen}, group="subject"), "knn")
    with pytest.raises(InputError, match="independent of the training rows"):
        uosr.openness(uosr.Run({"train": train, "test": seen}, group="subject"), "nno")
    with pytest.raises(InputError, match="all 100 calibration rows"):
        uosr.fit(uosr.Run({"train": train, "val": seen}, group="subject"), "knn", coverage=0.5)
    val = {name: np.concatenate([seen[name], new[name]]) for name in seen}
    fitted = uosr.fit(uosr.Run({"train": train, "val": val}, group="subject"), "knn", coverage=0.5)
    assert (fitted.report.results[0].counts["inc"], fitted.report.results[0].groups) == (60, 30)
