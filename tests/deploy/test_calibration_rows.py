"""Which labelled rows set a threshold, which teach the scorer, and which are refused."""

from contextlib import nullcontext

import numpy as np
import pytest

import uosr_cli as uosr
from uosr_cli import AimNotMet, InputError
from uosr_cli.data.open_run import open_run
from uosr_cli.deploy.fitting.calibration_rows import Source, calibration_rows, calibration_source
from uosr_cli.deploy.fitting.cross_fitting import _by_class, _by_unit
from uosr_cli.deploy.fitting.fit import _shares_in
from uosr_cli.deploy.fitting.settings import FitSettings
from uosr_cli.deploy.fitting.soundness import (
    is_selected,
    require_placed_unknown_rows,
    require_unknown_references,
)
from uosr_cli.deploy.shortlists import Shortlist
from uosr_cli.deploy.updating.periods import Period
from uosr_cli.deploy.updating.update import _new_classes, _source
from uosr_cli.io.values import Values

approx = pytest.approx


def table(seed, known=0, unknown=(), **columns):
    """Known rows are of the classes 0 and 1. `unknown` lists the labels of the others."""
    labels = np.r_[np.arange(known) % 2, unknown].astype(int)
    logits = np.random.default_rng(seed).normal(0, 1, (len(labels), 2))
    return {"logits": logits + 3 * (labels[:, None] == [0, 1]), "label": labels} | columns


def opened(**splits):
    return open_run(uosr.Run(splits))


def rows_of(columns):
    return opened(val=columns).all_rows("val")


def calibrated(run, fitted_on=(), **options):
    settings = FitSettings(coverage=0.5, **options)
    return calibration_rows(calibration_source(run, settings), fitted_on, settings)


def test_a_third_of_val_teaches_a_scorer_that_needs_it():
    found = calibrated(opened(val=table(0, 90), train=table(1, 30)), ["val", "train"])
    assert [len(rows) for rows in (found.rows, *map(found.run.rows, ("val", "train")))] == [
        60,
        30,
        30,
    ]
    assert len(calibrated(opened(val=table(0, 90), train=table(1, 30)), ["train"]).rows) == 90


@pytest.mark.parametrize(("repeats", "kept"), [(2, 98), (30, 67)])
def test_a_few_rows_that_the_scorer_learned_from_are_left_out(repeats, kept):
    rows = table(0, 100)
    run = opened(val={name: column[:repeats] for name, column in rows.items()})
    assert len(calibrated(run, ["val"], calibration=rows).rows) == kept


@pytest.mark.parametrize(("own", "unknown", "joined"), [(20, 20, 0), (19, 5, 5)])
def test_references_stand_in_for_too_few_unknown_rows(own, unknown, joined):
    run = opened(val=table(0, 30, [7] * own), reference=table(1, 0, [8] * 5))
    found = calibrated(run, unknown_share=0.1, unknowns="listed")
    assert (found.rows.unknown.sum(), found.unknowns) == (unknown, "listed")
    assert found.reference_rows.tolist() == [-1] * (30 + unknown - joined) + [*range(joined)]
    of_rows, of_references = _by_unit(found, run.rows("reference"), 0)
    assert (of_rows >= 0).sum() == (of_references >= 0).sum() == joined


def test_only_unknown_rows_that_name_their_class_speak_for_new_classes():
    run = opened(val=table(0, 30, [*range(10, 19), -1, -1]), reference=table(1, 0, [30, 31, -1]))
    found = calibrated(run, unknown_share=0.1)
    assert (found.unknowns, found.reference_rows.tolist()) == ("new", [-1] * 39 + [0, 1])
    assert "3 unknown rows have no class label, so they are left out." in run.notes
    run = opened(val=table(0, 30, range(10, 20)), reference=table(1, 0, [10, 10]))
    assert calibrated(run, unknown_share=0.1).rows.unknown.sum() == 9
    run = opened(val=table(0, 30, [*range(10, 19), *[-1] * 11]))
    assert calibrated(run, unknown_share=0.1).unknowns == "listed"
    assert any("have 9 (11 unknown rows have no class label)" in note for note in run.notes)


@pytest.mark.parametrize(("unknown", "references", "taught"), [(3, 0, 0), (4, 0, 4), (1, 1, 2)])
def test_a_samples_unknown_rows_teach_if_there_are_enough(unknown, references, taught):
    run = opened(val=table(0, 30), **{"reference": table(1, 0, [8])} if references else {})
    source = _source(run, rows_of(table(2, 10, [7] * unknown)), [])
    found = calibration_rows(source, ["val"], FitSettings(coverage=0.5))
    numbers = list(range(references, taught)) or [-1] * unknown
    assert found.reference_rows.tolist() == [-1] * 30 + numbers
    assert (found.sample_rows(), found.run.has("reference")) == (10 + unknown, taught > 0)


def test_earlier_periods_teach_but_only_random_ones_with_known_rows():
    earlier = [Period(rows_of(table(s, 5 * s, [7] * s)), s == 1) for s in (1, 2)]
    source = _source(opened(val=table(0, 30)), sample := rows_of(table(3, 10, [8, 8, 9])), earlier)
    assert (len(source.more_val), len(source.run.rows("reference"))) == (5, 6)
    found = calibration_rows(source, [], FitSettings(coverage=0.5))
    assert (len(found.run.rows("val")), len(found.rows)) == (35, 43)
    assert [tuple(c.values()) for c in _new_classes([*earlier, Period(sample, True)], sample)] == [
        (8, 2 / 13, 2),
        (9, 1 / 13, 1),
        (7, 0, 3),
    ]
    alone = Source(source.run, sample.where(np.zeros(13, bool)), sample=sample)
    assert calibration_rows(alone, [], FitSettings(coverage=0.5)).sample_rows() is None


@pytest.mark.parametrize(
    ("unknown", "novel"), [([7, 7, 8, 9, -1], 0.429), ([7, 8, 9], 0.6), ([7] * 60, 0.02)]
)
def test_the_share_of_novel_rows_is_good_and_turings(unknown, novel):
    share = round((len(unknown) + 0.5) / (len(unknown) + 11), 6)
    assert _shares_in(rows_of(table(0, 10, unknown))) == (share, novel)


@pytest.mark.parametrize(
    ("blank_known", "code", "strays", "refused"),
    [(0, 1, 2, False), (0, 1, 3, True), (0, 2, 1, True), (5, 2, 11, False), (5, 2, 13, True)],
)
def test_a_few_unknown_rows_may_be_of_no_known_group(blank_known, code, strays, refused):
    codes = np.repeat([2, 0, code], [blank_known, 60 - blank_known - strays, strays])
    groups, rows = Values(codes, ["a", "b", None]), rows_of(table(0, 20, [7] * 40))
    with pytest.raises(InputError, match="no known row") if refused else nullcontext():
        require_placed_unknown_rows("team", groups, rows)


@pytest.mark.parametrize(("rows", "accepted", "selected"), [(20, 20, 1), (19, 19, 0), (20, 19, 0)])
def test_many_rows_with_one_decision_were_selected(rows, accepted, selected):
    columns = table(0, rows, accept=np.arange(rows) < accepted, uncertainty=np.zeros(rows))
    assert is_selected(rows_of(columns).slices[0].table) == selected


def test_a_shortlist_reaches_down_to_the_conformal_rank():
    chance = np.arange(1, 10) / 10 + 0.01
    rows = rows_of({"logits": np.log(np.c_[chance, 1 - chance]), "label": np.zeros(9, int)})
    assert Shortlist.calibrated(rows, 0.8) == approx((0.8, np.log(0.21), 15 / 9))
    assert Shortlist.calibrated(rows, 0.9).least == approx(np.log(0.11))
    with pytest.raises(AimNotMet, match="needs 19 rejected"):
        Shortlist.calibrated(rows, 0.95)


@pytest.mark.parametrize(
    ("labels", "predictions", "refused"),
    [
        ([0, 1, 2], [0, 1, 2], True),  # by chance, 1 in 216
        ([0, 1], [0, 1], False),  # 1 in 36
        ([0, 1, 9], [0, 1, 0], True),  # the same, but no other label is a class's
        ([0, 9], [0, 0], False),
        ([0, 1, 2, 9], [0, 1, 0, 0], False),
        ([0, 1, 2], [1, 2, 0], False),
    ],
)
def test_references_are_known_if_more_are_recognised_than_by_chance(labels, predictions, refused):
    val = {"logits": 3 * np.eye(6), "label": np.arange(6)}
    run = opened(
        val=val, reference={"logits": 3 * np.eye(6)[predictions], "label": np.array(labels)}
    )
    with pytest.raises(InputError, match="known classes 0, 1") if refused else nullcontext():
        require_unknown_references(run.rows("reference"))


@pytest.mark.parametrize(("classes", "refused"), [(19, False), (21, True)])
def test_one_recognised_label_counts_if_chance_gives_it_once_in_twenty(classes, refused):
    val = {"logits": 3 * np.eye(classes), "label": np.arange(classes)}
    run = opened(val=val, reference={"logits": val["logits"][[0, 0]], "label": np.array([0, 99])})
    with pytest.raises(InputError, match="known classes 0,") if refused else nullcontext():
        require_unknown_references(run.rows("reference"))


def test_rows_of_listed_classes_are_not_asked_for_more_classes():
    run = {"val": {"logits": 3 * np.eye(2)[np.arange(30) % 2], "label": np.arange(30) % 2}}
    with pytest.raises(AimNotMet, match="calibration rows like these would do"):
        uosr.fit(run, "msp", max_risk=0.05, unknown_share=0)


def test_twenty_unknown_rows_are_a_sample():
    def calibrate(unknown, **options):
        settings, run = FitSettings(max_risk=0.1, **options), opened(val=table(0, 9, [7] * unknown))
        return calibration_rows(calibration_source(run, settings), (), settings)

    assert len(calibrate(20).rows) == 29 and len(calibrate(20, unknown_share=0).rows) == 9
    for unknown, words in ((19, "only 19"), (0, "hold no unknown rows")):
        with pytest.raises(InputError, match=words):
            calibrate(unknown)


def test_each_class_of_references_is_in_one_fold():
    rows, references = rows_of(table(0, 4, range(10, 22))), rows_of(table(1, 0, range(10, 23)))
    of_rows, of_references = _by_class(rows, references, 0)
    assert (of_rows[:4] == -1).all() and of_references[-1] == -1
    assert (of_rows[4:] == of_references[:-1]).all() and set(of_rows[4:]) == {0, 1, 2, 3}
