import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import cli, cli_json, refusal, without, write
from scipy import stats

import uosr_cli as uosr
from uosr_cli.metrics.names import METRICS
from uosr_cli.metrics.outcomes import Outcomes, Weighable
from uosr_cli.reports.comparison import Comparison, comparison_verdicts, corrected
from uosr_cli.reports.gates import in_both_units


def normal_scores(seed, gap=1.0, count=150):
    unknown = np.arange(2 * count) >= count
    u = np.random.default_rng(seed).normal(gap * unknown)
    return {
        "id": np.arange(2 * count),
        "uncertainty": u,
        "label": -1 * unknown,
        "prediction": 0 * unknown,
    }


def test_a_failed_gate_still_writes_the_report(folder, tmp_path):
    gates = ("--require", "auroc_uosr>=0.5", "--require", "fs-knns:beta=0.5.aurc <= 0.001")
    methods = ("-m", "msp", "-m", "fs-knns:beta=0.5")
    lines = cli("evaluate", folder, *methods, *gates, "-o", tmp_path / "r.json", status=1).stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert [gate["passed"] for gate in report["gates"]] == [True, True, False]
    assert f"aurc is {report['results'][1]['metrics']['aurc']:.6g}" in lines.splitlines()[-1]
    assert (
        "FAILED"
        in cli("evaluate", folder, *methods, *gates, "--format", "markdown", status=1).stdout
    )


@pytest.mark.parametrize("command", ["evaluate", "fewshot", "calibrate"])
def test_gates_on_each_command(folder, command):
    assert "passed: msp.aurc<0.9" in cli(command, folder, "--require", "msp.aurc<0.9").stderr
    assert "failed: aurc>0.9" in cli(command, folder, "--require", "aurc>0.9", status=1).stderr


def test_an_undefined_metric_fails(folder):
    done = cli(
        "evaluate", folder / "test.parquet", "-m", "msp", "--require", "auroc_osr>=0", status=1
    )
    assert "undefined, because there are no OoD rows" in done.stderr


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ("aurc<=250", "the table's 250 is 0.25"),
        ("auroc_uosr>=-1", "between 0 and 1"),
        ("nll<=inf", "between 0 and inf"),
        ("aurc<=nan", "between 0 and 1"),
        ("vim.aurc<=0.5", "matches no result"),
        ("knn.aurc<=0.5", "matches no result"),  # a default method, but skipped on this input
        ("auroc_uosr", "in quotes"),
        ("auc>=0.5", "no metric"),
    ],
)
def test_no_gate_passes_by_accident(folder, gate, words):
    assert words in refusal("evaluate", folder / "test.parquet", "--require", gate)


@pytest.mark.parametrize("seed", range(5))
def test_weights_equal_repeated_rows(seed):
    random = np.random.default_rng(seed)
    judged = Outcomes(
        random.integers(0, 9, 60) * 1.0, random.integers(0, 3, 60), random.random((60, 3))
    )
    weights = random.multinomial(60, [1 / 60] * 60)
    repeated = judged.take(np.repeat(np.arange(60), weights)).metrics()
    metrics = [Weighable(judged).metrics(weights * 1.0, ()).get(key, np.nan) for key in METRICS]
    assert dict(zip(METRICS, metrics)) == pytest.approx(repeated)


def test_intervals_cover_the_truth():
    truth, hits = stats.norm.cdf(0.5**0.5), 0
    for seed in range(100):
        (result,) = uosr.evaluate(normal_scores(seed), bootstrap=100, seed=seed).results
        hits += result.intervals["auroc_osr"][0] <= truth <= result.intervals["auroc_osr"][1]
    assert 89 <= hits <= 99
    assert result.intervals["auroc_inc_inw"] is None


def test_every_method_gets_the_same_draws(folder):
    table = normal_scores(0)
    first, second = uosr.evaluate(
        table | {"uncertainty_x": 3 * table["uncertainty"]}, bootstrap=50
    ).results
    assert first.intervals == second.intervals
    (result,) = cli_json("fewshot", folder, "-m", "fs-knn", "--bootstrap", 50)["results"]
    assert (
        result["intervals"]["aurc"][0] < result["metrics"]["aurc"] < result["intervals"]["aurc"][1]
    )
    assert result["std"]["aurc"] > 0


def test_rows_are_paired_by_id():
    before = normal_scores(0)
    after = before | {"uncertainty": before["uncertainty"] + 0.1 * before["label"]}
    order = np.random.default_rng(0).permutation(300)
    shuffled = {name: values[order] for name, values in after.items()}

    def compared(candidate):
        return uosr.compare(before, candidate, metrics=["auroc_osr"], bootstrap=800).results[0]

    paired, apart = compared(shuffled), compared(after | {"id": after["id"] + 1000})
    assert paired == compared(after)
    assert (paired.paired, apart.paired) == (True, False)
    assert (
        paired.difference == apart.difference == pytest.approx(paired.candidate - paired.baseline)
    )
    assert paired.p_value < 0.001 < 0.3 < apart.p_value
    wins = before["uncertainty"][150:, None] > before["uncertainty"][:150]
    delong = (wins.mean(axis=0).var() + wins.mean(axis=1).var()) / 150
    assert apart.stderr == pytest.approx(np.sqrt(2 * delong), rel=0.1)


def test_more_comparisons_cost_significance():
    one, three = (
        uosr.compare(
            normal_scores(0), normal_scores(1, 1.5), metrics=metrics, bootstrap=100
        ).results[0]
        for metrics in (["aurc"], ["aurc", "eer", "oscr"])
    )
    assert three.p_value == pytest.approx(3 * one.p_value)
    assert one.p_value == pytest.approx(2 * stats.norm.sf(abs(one.difference) / one.stderr))
    assert three.interval[0] < one.interval[0] < one.interval[1] < three.interval[1]


def test_the_regression_gate(tmp_path, folder):
    good, bad = (write(tmp_path / f"{gap}.parquet", normal_scores(gap, gap)) for gap in (3, 1))
    for status, sides, gate in (
        (1, (good, bad), "auroc_uosr"),
        (1, (good, bad), "aurc:0.01"),
        (0, (good, bad), "auroc_uosr:0.3"),
        (0, (bad, good), "aurc"),
        (0, (good, good), "aurc"),
        (1, (good, good), "ece"),
    ):
        assert cli(
            "compare", *sides, "--no-regression", gate, "--bootstrap", 50, status=status
        ).stdout
    first = cli_json("compare", folder, "-m", "msp", "-m", "knn", "--bootstrap", 20)["results"][0]
    assert (first["baseline_method"], first["method"]) == ("msp", "knn")
    assert "nothing to compare" in refusal("compare", folder, "-m", "msp")


def test_equal_models_rarely_fail():
    options = {"no_regression": ["auroc_uosr"], "bootstrap": 40}
    reports = [
        uosr.compare(normal_scores(s), normal_scores(s + 500), **options) for s in range(100)
    ]
    assert sum(not report.passed for report in reports) <= 10


def test_a_lost_method_or_set_is_a_regression(run):
    run["ood_far"] = run["reference"]
    both = uosr.score(run, ["msp", "knn"]).table
    for candidate, lost in (
        (uosr.score(run, "msp"), "method knn"),
        (uosr.score(without(run, "ood_far"), ["msp", "knn"]), "unknown set far"),
    ):
        report = uosr.compare(both, candidate.table, no_regression=["aurc"], bootstrap=20)
        assert [verdict.subject for verdict in report.gates if not verdict.passed] == [
            f"the {lost}"
        ]


def test_two_rows_prove_nothing():
    rows = {"label": [0, -1], "prediction": [0, 0]}
    report = uosr.compare(
        rows | {"uncertainty": [0, 1]}, rows | {"uncertainty": [1, 0]}, no_regression=["aurc"]
    )
    assert {result.p_value for result in report.results} == {None}
    assert not report.passed


def test_rows_are_paired_by_place_only_if_their_labels_agree():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=400)
    rows = {
        "label": labels,
        "prediction": (labels + (random.random(400) < 0.4)) % 4,
        "uncertainty": random.random(400),
    }
    reordered = {name: column.reshape(-1, 4).T.ravel() for name, column in rows.items()}
    renamed = rows | {name: np.array(list("dcba"))[rows[name]] for name in ("label", "prediction")}
    counters = {"id": np.arange(400)}
    for other, is_paired in (
        (rows, True),
        (renamed, True),
        (reordered, False),
        (reordered | counters, False),
    ):
        report = uosr.compare(rows | counters, other, bootstrap=20)
        assert report.results[0].paired == is_paired
        assert ("not paired" in uosr.as_text(report, "csv")) != is_paired


def test_a_model_seldom_regresses_against_itself_on_a_few_rows_of_each_class():
    random, labels = np.random.default_rng(0), np.arange(500) % 100

    def drawn(first_id):
        wrong = random.random(500) < 0.3
        return {
            "id": first_id + np.arange(500),
            "label": labels,
            "prediction": (labels + wrong) % 100,
            "uncertainty": random.random(500),
        }

    options = {"by": "label", "no_regression": "accuracy", "metrics": "accuracy", "bootstrap": 30}
    assert sum(not uosr.compare(drawn(0), drawn(1000), **options).passed for _ in range(30)) <= 2


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", -1), ("aurc", 1)])
@pytest.mark.parametrize(
    ("margin", "passes"), [(0.06, [False, False]), (0.1, [True, False]), (0.14, [True, True])]
)
def test_a_candidate_that_is_worse_by_a_tenth(metric, sign, margin, passes):
    names = {
        "baseline_source": "a",
        "baseline_method": "m",
        "source": "b",
        "method": "m",
        "ood": None,
    }
    result = Comparison(
        **names,
        paired=True,
        metric=metric,
        baseline=0.5,
        candidate=0.5,
        difference=sign / 10,
        stderr=0.02,
    )
    verdicts = [
        next(comparison_verdicts([result], {metric: margin}, must_prove))
        for must_prove in (False, True)
    ]
    assert [verdict.passed for verdict in verdicts] == passes
    assert verdicts[0].subject == "m"
    assert f"p = {stats.norm.sf((0.1 - margin) / 0.02):.2g}" in verdicts[0].measured
    assert corrected(result, 2).interval == pytest.approx(
        stats.norm.interval(0.975, sign / 10, 0.02)
    )
    assert corrected(result, 2).p_value == pytest.approx(4 * stats.norm.sf(5))
    two_sets = [result, replace(result, ood="far")]
    assert (
        list(comparison_verdicts(two_sets, {metric: margin}, False))[1].subject == "m against far"
    )


def test_a_verdict_shows_its_value_as_the_table_does():
    shown = [in_both_units(METRICS[key], 0.25) for key in ("ece", "accuracy", "aurc")]
    assert shown == ["0.25", "0.25 (25.00%)", "0.25 (250.00 in the table)"]


def test_a_gate_names_a_method_however_it_is_spelled(folder):
    def gated(name):
        report = uosr.evaluate(folder, ["fs-knn:k=3", "fs-knn:k=7"], require=f"{name}.aurc<=1")
        return len(report.gates)

    assert (gated("FS_KNN"), gated("FS_KNN:k=3")) == (2, 1)
    with pytest.raises(uosr.InputError, match="matches no result"):
        gated("FS_KNN:k=4")


def test_a_gate_on_groups_that_all_lack_the_metric_fails_once():
    rows = {name: column[:150] for name, column in normal_scores(0).items()}
    rows["site"] = np.arange(150) % 3
    report = uosr.evaluate(rows, by="site", require="each.auroc_osr>=0.5")
    assert [gate.passed for gate in report.gates] == [False]


def test_a_gate_with_parameters_matches_only_those_that_tuning_chose(folder):
    def gated(method, scope, **options):
        return uosr.evaluate(folder, [method], require=[f"{scope}.aurc<=1"], **options)

    for method in ("msp", "msp:temperature=0.01,100"):
        chosen = f"msp:{gated(method, 'msp', tune='aurc').results[0].choice}"
        assert chosen != "msp:temperature=1"
        alone = uosr.evaluate(folder, [chosen]).results[0].metrics["aurc"]
        assert gated(method, chosen, tune="aurc").gates[0].value == pytest.approx(alone)
        with pytest.raises(uosr.InputError, match="msp tuned to temperature="):
            gated(method, "msp:temperature=1", tune="aurc")
    assert gated("fs-knns:beta=0.5", "fs-knns:beta=0.50", tune="aurc").passed
    assert gated("vim", "vim:dim=auto").passed
