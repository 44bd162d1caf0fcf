"""What `fit` and `audit` say, on rows whose right answers can be counted by hand."""

import numpy as np
import pytest

import uosr_cli as uosr
from uosr_cli.deploy.fitting.cross_fitting import on_scale_of


def rows(correct=0, wrong=0, unknown=0, score=0.0, **columns):
    label = np.repeat([0, 1, -1], [correct, wrong, unknown])
    constants = {"prediction": 0, "s": score, **columns}
    return {"label": label} | {
        name: np.full(len(label), value) for name, value in constants.items()
    }


def joined(*tables):
    return {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}


def fit(table, **aim):
    return uosr.fit({"val": table}, score="s", **aim)


CALIBRATION = joined(rows(950, 10, score=0.5), rows(20, 20, score=2))


@pytest.mark.parametrize(("wrong", "verdict"), [(10, "kept"), (50, "unclear"), (100, "broken")])
def test_a_promise_on_the_risk(wrong, verdict):
    rejector = fit(
        joined(rows(950, 10), rows(0, 200, score=2)), max_risk=0.05, unknown_share=0
    ).rejector
    report = uosr.audit(rejector, rows(1000 - wrong, wrong))
    assert report.results[0].promise == verdict
    assert {"kept": "stands", "broken": "is broken", "unclear": "neither"}[verdict] in uosr.as_text(
        report
    )


@pytest.mark.parametrize(("kept", "verdict"), [(990, "kept"), (900, "unclear"), (700, "broken")])
def test_a_promise_to_keep_correct_rows(kept, verdict):
    rejector = fit(CALIBRATION, keep_correct=0.9).rejector
    report = uosr.audit(rejector, joined(rows(kept), rows(1000 - kept, score=1)))
    assert report.results[0].promise == verdict


def test_audit_weighs_the_rows_to_a_share():
    rejector = fit(CALIBRATION, threshold=1).rejector
    table = joined(rows(70, 10, 30), rows(10, 10, 70, score=2))
    whole = uosr.audit(rejector, table, unknown_share=0.2).results[0]
    coverage = 0.8 * 0.8 + 0.2 * 0.3
    assert whole.promise is None
    assert whole.metrics["coverage"] == pytest.approx(coverage)
    assert whole.metrics["risk"] == pytest.approx((0.8 * 0.1 + 0.2 * 0.3) / coverage)
    known = uosr.audit(rejector, table, unknown_share=0).results[0]
    assert (known.metrics["risk"], known.counts["ood"]) == (0.125, 0)


@pytest.mark.parametrize("share", [None, 0.2])
def test_a_change_is_the_new_rejector_less_the_baseline(share):
    strict, lax = (fit(CALIBRATION, threshold=threshold).rejector for threshold in (0, 1))
    table = joined(rows(50), rows(30, 10, 20, score=1), rows(0, 10, 80, score=2))
    change = uosr.audit(lax, table, baseline=strict, unknown_share=share).results[0].baseline
    unknown = 0.5 if share is None else share
    coverage = (1 - unknown) * 0.9 + unknown * 0.2
    risk = ((1 - unknown) * 0.1 + unknown * 0.2) / coverage
    assert (change["coverage"], change["risk"]) == pytest.approx(((1 - unknown) / 2, 0))
    assert change["coverage_change"] == pytest.approx(coverage - (1 - unknown) / 2)
    assert change["risk_change"] == pytest.approx(risk)
    assert 0 < change["risk_change_interval"][0] < risk < change["risk_change_interval"][1]
    assert (change["newly_accepted"], change["newly_rejected"]) == (60, 0)


def test_the_worst_case_accepts_every_unknown_row():
    cases = fit(CALIBRATION, threshold=1).report.worst_case
    assert cases[-1] == pytest.approx({"unknown_share": 0.5, "risk": (10 + 1000) / (960 + 1000)})


def test_a_folds_scores_take_the_final_scorers_scale():
    known = np.arange(11.0)
    assert on_scale_of(np.array([-1, 2.5, 10, 13]), known, 100 + 2 * known).tolist() == [
        99,
        105,
        120,
        123,
    ]


def test_fit_is_blind_to_a_scale_that_follows_the_number_of_references():
    def scorer(features, reference_features, grows=False):
        return features[:, 0] * (len(reference_features) if grows else 1)

    random = np.random.default_rng(0)
    run = {
        "val": rows(500) | {"features": np.r_[[[0, 0], [3, 0]], random.random((498, 2))]},
        "reference": {"features": 0.6 + random.random((240, 2)), "label": np.arange(240) % 12},
    }
    steady, growing = (
        uosr.fit(
            run, uosr.Scorer(scorer, grows=grows), coverage=0.6, unknown_share=0.3
        ).report.results[0]
        for grows in (False, True)
    )
    assert growing.threshold == pytest.approx(240 * steady.threshold)
    assert growing.risk == steady.risk > 0.01
