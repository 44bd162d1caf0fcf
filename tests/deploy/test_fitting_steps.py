"""The steps of `fit` and `update`, one at a time, on a few rows."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.data.open_run import open_run
from uosr_cli.deploy.fitting import cross_fitting
from uosr_cli.deploy.fitting.calibration_rows import calibration_rows, calibration_source
from uosr_cli.deploy.fitting.fit import _summary_for_monitor
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.fitting.trials import _confidence_threshold
from uosr_cli.deploy.updating.update import _fit_settings, _previous_rule, _source
from uosr_cli.vocabulary import ABSTAINED

approx = pytest.approx


def table(seed, known=0, unknown=()):
    """Known rows are of the classes 0 and 1. `unknown` lists the labels of the others."""
    labels = np.r_[np.arange(known) % 2, unknown].astype(int)
    logits = np.random.default_rng(seed).normal(0, 1, (len(labels), 2))
    return {"logits": logits + 3 * (labels[:, None] == [0, 1]), "label": labels}


def opened(**splits):
    return open_run(uosr.Run(splits))


def rows_of(columns):
    return opened(val=columns).all_rows("val")


def test_only_a_given_threshold_may_be_shown_on_the_test_rows():
    source = calibration_source(opened(test=table(0, 6)), FitSettings(threshold=0.5))
    assert (len(source.rows), source.is_val, source.sample_teaches) == (6, False, False)
    with pytest.raises(InputError, match="has no val split"):
        calibration_source(opened(test=table(0, 6)), FitSettings(coverage=0.5))
    source = calibration_source(opened(test=table(0, 6), val=table(1, 4)), FitSettings(threshold=0))
    assert (len(source.rows), source.is_val) == (4, True)


def test_an_update_calibrates_on_val_and_the_sample():
    source = _source(opened(val=table(0, 6)), rows_of(table(1, 4, [7])), [])
    assert (len(source.rows), source.is_val, source.sample_teaches) == (6, True, False)


def test_without_references_twenty_unknown_rows_are_needed_for_a_share():
    def calibrate(unknown):
        settings = FitSettings(coverage=0.5, unknown_share=0.1, unknowns="listed")
        run = opened(val=table(0, 4, [7] * unknown))
        return calibration_rows(calibration_source(run, settings), (), settings)

    assert len(calibrate(20).rows) == 24
    with pytest.raises(InputError, match="hold 19 unknown rows, and there is no reference"):
        calibrate(19)


@pytest.mark.parametrize(
    ("labels", "fold", "of_rows", "of_references"),
    [
        ([10, 11, 12], 1, [1, 1, 2], [1, 1, 2]),
        ([10, 11], 3, [3, 0, 3], [3, 0]),
        ([11, 11], 1, [1, 1, 1], [1, 1]),
    ],
)
def test_a_class_moves_on_if_one_fold_has_every_reference(
    monkeypatch, labels, fold, of_rows, of_references
):
    monkeypatch.setattr(cross_fitting, "_deal", lambda units, seed: np.full(len(units), fold))
    rows, references = rows_of(table(0, 2, [10, 11, 12])), rows_of(table(1, 0, labels))
    dealt = cross_fitting._by_class(rows, references, 0)
    assert (dealt[0][2:].tolist(), dealt[1].tolist()) == (of_rows, of_references)


@pytest.mark.parametrize(("classes", "kinds"), [(9, ["listed"]), (10, ["new", "listed"])])
def test_a_fold_learns_from_the_references_that_it_does_not_score(classes, kinds):
    run = opened(val=table(0, 4), reference=table(1, 0, range(10, 10 + classes)))
    settings = FitSettings(coverage=0.5, unknown_share=0.1)
    calibration = calibration_rows(calibration_source(run, settings), ["reference"], settings)
    by_kind = cross_fitting.reference_folds(calibration, SimpleNamespace(node=list), 0)
    assert list(by_kind) == kinds
    for folds in by_kind.values():
        assert len(folds) == 4
        assert sum(fold.rows for fold in folds).tolist() == [0] * 4 + [1] * classes
        assert all(fold.references == np.flatnonzero(~fold.rows[4:]).tolist() for fold in folds)


def trial_of(rows, share=None, sample_rows=None, kinds=()):
    """Every fourth row is unknown, and scores 0.5 more as a row of a new class."""
    numbers = np.arange(rows)
    scores = SimpleNamespace(
        uncertainty=numbers,
        kinds=2 * (numbers % 4 == 3),
        unknown_share=share,
        sample_rows=sample_rows,
    )
    return SimpleNamespace(
        scores=scores,
        scored=SimpleNamespace(predictions=lambda: numbers % 2),
        accepted=lambda: numbers < 5,
        by_kind=dict.fromkeys(kinds, numbers + 0.5),
    )


@pytest.mark.parametrize(
    ("share", "sample_rows", "expected"),
    [(None, None, 0.25), (0.1, None, 0.1), (0, 50, 0), (0.1, 50, stats.beta.ppf(0.975, 6, 45))],
)
def test_the_summary_allows_for_the_highest_share_that_a_sample_leaves_open(
    share, sample_rows, expected
):
    assert _summary_for_monitor(trial_of(8, share, sample_rows), 0).unknown_share == approx(
        expected
    )


def test_the_summary_keeps_up_to_ten_thousand_rows_in_order():
    assert _summary_for_monitor(trial_of(8, kinds=["new"]), 0).of_new_classes.tolist() == [3.5, 7.5]
    summary = _summary_for_monitor(trial_of(10_005, kinds=["listed"]), 0)
    assert (len(summary.kinds), len(summary.of_new_classes)) == (10_000, 0)
    assert (np.diff(summary.uncertainty) > 0).all()


@pytest.mark.parametrize(("seen", "low", "high"), [([0.3, 0.6], 0, 1), ([20, 70], 20, 70)])
def test_a_least_confidence_may_lie_at_either_end_of_its_range(seen, low, high):
    trial = SimpleNamespace(
        scores=SimpleNamespace(uncertainty=np.r_[np.negative(seen), ABSTAINED]),
        scored=SimpleNamespace(precision=np.float32),
        request=SimpleNamespace(label="sure"),
    )
    assert [_confidence_threshold(trial, end) for end in (low, high)] == [-low, -high]
    for beyond in (low - 0.01, high + 0.01):
        with pytest.raises(InputError, match=f"which is {low} to {high}"):
            _confidence_threshold(trial, beyond)


def test_a_model_that_guesses_is_refused():
    guesses = {"logits": table(0, 200)["logits"], "label": np.arange(200) // 2 % 2}
    with pytest.raises(InputError, match="no better than chance"):
        uosr.fit({"val": guesses}, "msp", coverage=0.5)
    assert not uosr.fit({"val": table(0, 200)}, "msp", coverage=0.5).report.caveats


def test_an_update_keeps_the_aim_and_weighs_the_old_rule_to_the_sample():
    val, sample = table(0, 200), table(1, 6, [7, 7])
    old = uosr.fit({"val": val}, "msp", max_risk=0.2, delta=0.1, unknown_share=0).rejector
    settings = _fit_settings(old, old.promise, rows_of(sample), 3)
    assert (settings.max_risk, settings.delta, settings.unknown_share) == (0.2, 0.1, 0.25)
    assert (settings.group_risks, settings.seed) == (None, 3)
    accepted = old.decide(np.r_[val["logits"], sample["logits"]]).accept
    both = _previous_rule(old, rows_of(val), rows_of(sample))
    assert both["coverage"] == approx(0.75 * accepted[:-2].mean() + 0.25 * accepted[-2:].mean())
    assert _previous_rule(old, None, rows_of(sample))["coverage"] == approx(accepted[-8:].mean())
