"""What `fit` and `audit` say, on rows whose right answers can be counted by hand."""

from contextlib import nullcontext

import numpy as np
import pyarrow.parquet as pq
import pytest

import uosr_cli as uosr
from uosr_cli import AimNotMet, InputError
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


def two_groups(wrong_of_rare, wrong_of_common=10):
    return joined(
        rows(4000, wrong_of_common, team="common"),
        rows(1000, wrong_of_rare, team="rare"),
        rows(0, 500, score=2, team="common"),
        rows(0, 200, score=2, team="rare"),
    )


@pytest.fixture
def by_team():
    aim = {"max_risk": 0.05, "unknown_share": 0, "group_risks": {"RARE": 0.01}}
    return fit(two_groups(0), by="team", **aim).rejector


@pytest.mark.parametrize(("wrong", "verdict"), [(0, "kept"), (10, "unclear"), (40, "broken")])
def test_the_whole_is_only_as_good_as_its_worst_group(by_team, wrong, verdict):
    plain = uosr.audit(by_team, two_groups(wrong), fail_on="broken")
    assert plain.results[0].intervals["risk"][1] < 0.05
    assert (plain.results[0].promise, plain.passed) == (verdict, verdict != "broken")
    assert uosr.audit(by_team, two_groups(wrong), fail_on="unclear").passed == (verdict == "kept")
    assert (f"it is {verdict} for rare" in " ".join(plain.caveats)) == (verdict != "kept")
    groups = uosr.audit(by_team, two_groups(wrong), by="team").results[1:]
    assert {r.group: r.promise for r in groups} == {"rare": verdict, "common": "kept"}


def test_many_groups_at_their_limit_seldom_break_the_whole():
    random, teams = np.random.default_rng(0), np.arange(9000) % 30
    rejector = fit(rows(9000) | {"team": teams}, max_risk=0.1, unknown_share=0, by="team").rejector
    assert len(rejector.rule.thresholds) == 30
    audits = (
        rows(9000) | {"team": teams, "label": (random.random(9000) < 0.1) * 1} for _ in range(40)
    )
    assert sum(uosr.audit(rejector, table).results[0].promise == "broken" for table in audits) <= 3


def test_an_aim_that_holds_on_average_is_seldom_called_broken():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(40):
        small, large = (rows(count) | {"s": random.random(count)} for count in (100, 20_000))
        verdicts.append(uosr.audit(fit(small, keep_correct=0.9).rejector, large).results[0].promise)
    assert verdicts.count("broken") <= 2
    assert verdicts.count("kept") >= 10 and verdicts.count("unclear") >= 10


@pytest.fixture
def at_a_share():
    table = joined(rows(1000), rows(unknown=400, score=2))
    return fit(table, max_risk=0.1, unknown_share=0.2, unknowns="listed").rejector


def test_audit_takes_the_share_from_the_promise(at_a_share):
    table = joined(rows(1000, 0, 200), rows(unknown=1800, score=2))
    report = uosr.audit(at_a_share, table)
    assert report.results[0].metrics["risk"] == pytest.approx(0.02 / 0.82)
    assert report.results[0].promise == "kept"
    caveat = "67% of them are unknown and the risk is 16.7%"
    for style in ("table", "markdown", "latex", "csv", "json", "html"):
        assert caveat in " ".join(uosr.as_text(report, style).replace("\\%", "%").split())


@pytest.mark.parametrize("share", [None, 0, 0.1])
def test_too_few_unknown_rows_cannot_test_a_promise_with_a_share(at_a_share, share):
    table = rows(1000) if share is None else joined(rows(1000), rows(unknown=400, score=2))
    report = uosr.audit(at_a_share, table, unknown_share=share)
    assert report.results[0].promise == "unclear"
    assert "the promise" in report.caveats[-1]
    assert uosr.audit(at_a_share, rows(700, 300)).results[0].promise == "broken"


def test_unknown_rows_count_against_a_promise_for_known_rows():
    rejector = fit(rows(1000), max_risk=0.05, unknown_share=0).rejector
    report = uosr.audit(rejector, rows(792, 8, 200))
    assert (report.results[0].promise, report.results[0].metrics["risk"]) == ("broken", 0.208)
    assert (
        "20.0% of these rows are unknown. On the known rows alone, the risk is 1.0%"
        in report.caveats[0]
    )


def test_the_rows_that_set_the_threshold_cannot_test_it():
    table = rows(3000) | {"s": np.random.default_rng(0).random(3000)}
    report = uosr.audit(fit(table, max_risk=0.1, unknown_share=0).rejector, table)
    assert report.results[0].promise == "unclear"
    assert "3,000 of these rows seem to have set the threshold" in report.caveats[0]


def test_a_gate_on_a_promise_or_a_change_needs_one():
    strict, lax = (fit(CALIBRATION, threshold=threshold).rejector for threshold in (1, 2))
    with pytest.raises(InputError, match="made none"):
        uosr.audit(lax, CALIBRATION, fail_on="broken")
    with pytest.raises(InputError, match="baseline="):
        uosr.audit(lax, CALIBRATION, require="risk_change<=0")
    gates = ["coverage_change>=-0.05", "coverage_change>=-0.03"]
    verdicts = uosr.audit(strict, CALIBRATION, baseline=lax, require=gates).gates
    assert [(v.subject, v.passed) for v in verdicts] == [("all rows", True), ("all rows", False)]


@pytest.mark.parametrize("blank", [None, "N/A"])
def test_a_blank_label_must_be_explained(blank, tmp_path):
    table = rows(100) | {"label": ["0"] * 54 + ["1"] * 6 + [blank] * 40}
    rejector = fit(CALIBRATION, threshold=1).rejector
    rejector.save(tmp_path / "r.uosr")
    uosr.apply(tmp_path / "r.uosr", table, applied := tmp_path / "out.csv")
    for source in (table, applied):
        with pytest.raises(InputError, match=r"row 60, column 'label'.*blank_labels='skip'"):
            uosr.audit(rejector, source)
        risks = [
            uosr.audit(rejector, source, blank_labels=rule).results[0].metrics["risk"]
            for rule in ("skip", "unknown")
        ]
        assert risks == [0.1, 0.46]
    flagged = table | {"is_ood": np.arange(100) >= 60}
    assert uosr.audit(rejector, flagged).results[0].metrics["risk"] == 0.46
    with pytest.raises(InputError, match="blank"):
        fit(table, coverage=1)
    assert fit(table, coverage=1, blank_labels="skip").report.results[0].risk == pytest.approx(0.1)


def test_audit_refuses_the_decisions_of_another_rejector(by_team, tmp_path):
    by_team.save(path := tmp_path / "r.uosr")
    uosr.apply(path, two_groups(40), labelled := tmp_path / "labelled.parquet")
    assert uosr.audit(path, labelled).results[0].promise == "broken"
    alike = fit(two_groups(0), threshold=0).rejector
    with pytest.raises(InputError, match="another rejector"):
        uosr.audit(alike, labelled)
    unmarked = pq.read_table(labelled).drop_columns("uosr_rejector")
    assert uosr.audit(alike, unmarked).results[0].accepted["inw"] == 50
    with pytest.raises(InputError, match="another rejector"):
        uosr.audit(fit(two_groups(0), threshold=3).rejector, unmarked)
    report = uosr.audit(by_team, unmarked.drop_columns("team"))
    assert (report.results[0].promise, "lack that column" in report.caveats[0]) == ("unclear", True)


def test_a_baseline_is_paired_by_id(tmp_path):
    table = joined(rows(5), rows(0, 5, score=1)) | {"id": np.arange(10) + 100}
    lax = fit(CALIBRATION, threshold=1).rejector
    old = {
        "id": table["id"][::-1],
        "prediction": [0] * 10,
        "uncertainty": [0] * 10,
        "accept": np.arange(10) > 4,
    }
    assert uosr.audit(lax, table, baseline=old).results[0].baseline["risk"] == 0
    for ids, words in (
        (np.arange(10) + 101, "lacks the id of"),
        (np.r_[100:110, 100], "repeats ids"),
    ):
        other = {name: np.resize(column, len(ids)) for name, column in old.items()} | {"id": ids}
        with pytest.raises(InputError, match=words):
            uosr.audit(lax, table, baseline=other)
    failures = uosr.audit(lax, table).failures
    assert [(row["id"], row["label"], row["unknown"]) for row in failures[:2]] == [
        (105, 1, False),
        (106, 1, False),
    ]


def test_groups_that_differ_in_letter_case_are_different_groups():
    table = joined(rows(3000, team="A"), rows(10, 20, team="a"))
    rejector = fit(table, max_risk=0.05, unknown_share=0, by="team").rejector
    decided = rejector.decide(score=[0, 0], prediction=[0, 0], group=["A", "a"])
    assert decided.accept.tolist() == [True, False]
    with pytest.raises(InputError, match="group="):
        rejector.decide(score=[0], prediction=[0])


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_threshold_on_a_confidence_is_in_its_units(kind):
    table = {"val": rows(5) | {"sure": np.array([0.3, 0.5, 0.7, 0.8, 0.9], kind)}}
    fitted = uosr.fit(table, confidence="sure", threshold=0.7)
    assert fitted.rejector.decide(table["val"]).accept.tolist() == [False, False, True, True, True]
    assert "sure >= 0.7" in uosr.as_text(fitted.report)
    assert uosr.fit(table, confidence="sure", threshold=0.95).report.results[0].coverage == 0
    for threshold in (-0.7, 70):
        with pytest.raises(InputError, match="outside the range"):
            uosr.fit(table, confidence="sure", threshold=threshold)


@pytest.mark.parametrize(("aim", "coverage"), [(0.21, 0.2), (0.79, 0.8), (0.5, None), (0.1, None)])
def test_ties_can_put_a_coverage_out_of_reach(aim, coverage):
    table = joined(rows(200), rows(600, score=1), rows(200, score=2))
    if coverage:
        assert fit(table, coverage=aim).report.results[0].coverage == pytest.approx(coverage)
    else:
        with pytest.raises(AimNotMet, match="tie between"):
            fit(table, coverage=aim)


@pytest.mark.parametrize("team", [None, "references"])
def test_references_must_have_a_group(team):
    val, reference = rows(500, team="web"), rows(unknown=200, score=2, team=team)
    aim = {"max_risk": 0.1, "unknown_share": 0.2, "unknowns": "listed", "by": "team"}
    with pytest.raises(InputError, match="200 of the 200 unknown rows have no value"):
        uosr.fit({"val": val, "reference": reference}, score="s", **aim)
    assert uosr.fit(
        {"val": val, "reference": reference | {"team": ["web"] * 200}}, score="s", **aim
    ).rejector


@pytest.mark.parametrize("mark", [{"accept": True, "uncertainty": 0.5}, {"uosr_sampled_from": 900}])
def test_accepted_rows_alone_cannot_calibrate(mark):
    with pytest.raises(InputError, match="not a random sample"):
        fit(rows(300, **mark), max_risk=0.1, unknown_share=0)


@pytest.mark.parametrize(
    ("names", "shift", "refused"), [(False, 0, True), (False, 1, False), (True, 0, True)]
)
def test_known_classes_among_the_references(names, shift, refused):
    """With a shift, the model gives each reference class one answer, but not its label."""
    classes = np.array([f"c{n}" for n in range(20)]) if names else np.arange(20)
    known = classes[np.arange(400) % 6]
    labels = np.arange(200) % 20 if not names else np.r_[0, 6:20][np.arange(200) % 15]
    run = {
        "train": {"label": classes[:6], "prediction": classes[:6]},
        "val": {"label": known, "prediction": known, "s": np.zeros(400)},
        "reference": {
            "label": classes[labels],
            "prediction": classes[(labels + shift) % 6],
            "s": np.ones(200),
        },
    }
    with pytest.raises(InputError, match="known classes") if refused else nullcontext():
        assert uosr.fit(run, score="s", max_risk=0.2, unknown_share=0.2).rejector.threshold == 0


@pytest.mark.parametrize(
    ("classes", "risk", "is_promised"),
    [(19, 0.2, False), (20, 0.2, True), (25, 0.04, False), (60, 0.04, True)],
)
def test_a_probability_needs_enough_classes(classes, risk, is_promised):
    reference = rows(unknown=20 * classes) | {"label": 10 + np.arange(20 * classes) % classes}
    reference["s"] = 1 + np.random.default_rng(0).random(20 * classes)
    fitted = uosr.fit(
        {"val": rows(3000), "reference": reference}, score="s", max_risk=risk, unknown_share=0.3
    )
    (result,) = fitted.report.results
    assert (result.delta, result.bound) == (
        (0.05, "approximate") if is_promised else (None, "estimate")
    )
    assert ("With 95% probability" in uosr.as_text(fitted.report)) == is_promised


@pytest.mark.parametrize(
    ("aim", "words"),
    [
        ({"max_risk": 1}, "between 0 and 1"),
        ({"max_risk": 0}, "between 0 and 1"),
        ({"coverage": 0}, "between 0 and 1"),
        ({"coverage": 0.5, "delta": 1}, "between 0 and 1"),
        ({"error_cost": 1}, "above 1"),
        ({"error_cost": np.inf}, "above 1"),
        ({"threshold": np.nan}, "finite"),
        ({"coverage": 1, "blank_labels": "drop"}, "unknown or skip"),
    ],
)
def test_an_aim_that_makes_no_sense(aim, words):
    with pytest.raises(InputError, match=words):
        fit(CALIBRATION, **aim)


def test_an_aim_that_is_not_met_says_what_would_be():
    with pytest.raises(AimNotMet, match=r"keep_correct=0.9523\. It takes 99 correct rows"):
        fit(rows(20), keep_correct=0.99)
    with pytest.raises(
        AimNotMet, match=r"max_risk=0.14 could be met, at 100.0% coverage. About 60 "
    ):
        fit(rows(20), max_risk=0.05, unknown_share=0)
    with pytest.raises(AimNotMet, match="no threshold is cheaper"):
        fit(rows(10, 10), error_cost=3)
    table = joined(rows(500, team="good"), rows(400, 400, team="bad"))
    report = fit(table, max_risk=0.05, unknown_share=0, by="team").report
    assert [(g.group, g.remark and g.remark[:21]) for g in report.thresholds] == [
        ("bad", "Every row is rejected"),
        ("good", None),
    ]
    assert "must not have been chosen" in report.results[0].guarantee


@pytest.mark.parametrize(("size", "pooled"), [(199, ["small"]), (201, None)])
def test_a_group_needs_enough_rows_to_keep_a_share_of_them(size, pooled):
    table = joined(rows(1000, team="large"), rows(size, team="small"))
    assert fit(table, keep_correct=0.99, by="team").report.thresholds[-1].pooled == pooled
