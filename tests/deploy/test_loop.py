"""Choosing a rejector, auditing it and monitoring it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import SAMPLE, cli, cli_json, make_run, refusal, write
from scipy.stats import binomtest

import uosr_cli as uosr


def drawn(random, rows, classes=2, methods=1):
    """A row with score u is wrong with chance u / 2, so the risk up to t is t / 4."""
    scores = random.random((methods, rows))
    prediction = random.integers(classes, size=rows)
    wrong = random.random(rows) < scores[0] / 2
    table = {"label": (prediction + wrong) % classes, "prediction": prediction}
    return table | {f"s{i}": each for i, each in enumerate(scores)}


def fitted(table, **options):
    run = uosr.Run({"val": table}, scores=[name for name in table if name.startswith("s")])
    return uosr.fit(run, **options)


def test_the_promise_holds_after_choosing_among_ten_methods():
    """Ten useless scores, each just over the limit at any threshold: the worst case for choice."""
    random, broken = np.random.default_rng(0), 0
    for _ in range(60):
        table = drawn(random, 600, methods=10)
        table["label"] = (table["prediction"] + (random.random(600) < 0.101)) % 2
        try:
            fitted(table, max_risk=0.1, unknown_share=0, delta=0.2)
            broken += 1
        except uosr.AimNotMet:
            pass
    assert broken <= 0.2 * 60
    assert fitted(table, max_risk=0.16, unknown_share=0, delta=0.2).report.results[0].coverage > 0.9


def test_the_informative_method_is_chosen():
    table = drawn(np.random.default_rng(1), 4000, methods=3)
    _, report = fitted(table, max_risk=0.15, unknown_share=0)
    assert [each.method for each in report.candidates if each.chosen] == ["s0"]
    assert 0.4 < report.results[0].threshold <= 0.6


def test_every_group_keeps_its_own_promise():
    random, broken = np.random.default_rng(2), 0
    options = {"max_risk": 0.15, "unknown_share": 0, "by": "prediction", "delta": 0.1}
    for _ in range(40):
        _, report = fitted(drawn(random, 6000, classes=3), group_risks={0: 0.1}, **options)
        assert [each.target for each in report.thresholds if each.group == 0] == [0.1]
        assert all(each.threshold for each in report.thresholds)
        broken += any((each.threshold or 0) / 4 > each.target for each in report.thresholds)
    assert broken <= 0.1 * 40


def test_small_groups_are_pooled_and_survive_saving(tmp_path):
    table = drawn(np.random.default_rng(3), 3000)
    table["team"] = ["big"] * 2940 + [f"t{i % 6}" for i in range(60)]
    rejector, report = fitted(table, max_risk=0.2, unknown_share=0, by="team")
    assert "6 groups have too few rows" in " ".join(report.notes)
    rejector.save(tmp_path / "r.uosr")
    loaded = uosr.Rejector.load(tmp_path / "r.uosr")
    assert (loaded.decide(table).accept == rejector.decide(table).accept).all()


def test_error_cost_finds_the_threshold_where_an_answer_costs_a_rejection():
    table = drawn(np.random.default_rng(4), 20_000)
    found = fitted(table, error_cost=5)[1].results[0]
    accepted = table["s0"] <= found.threshold
    errors = np.mean(accepted & (table["label"] != table["prediction"]))
    assert found.threshold == pytest.approx(0.4, abs=0.05)
    assert found.cost == pytest.approx(5 * errors + 1 - accepted.mean())


def test_audit_counts_by_hand_and_its_intervals_cover():
    random = np.random.default_rng(5)
    rejector, _ = fitted(drawn(random, 200), threshold=0.4)
    covered = []
    for _ in range(150):
        table = drawn(random, 300)
        found = uosr.audit(rejector, table).results[0]
        (a, b), (c, d) = found.intervals["coverage"], found.intervals["risk"]
        covered.append([a <= 0.4 <= b, c <= 0.1 <= d])
    assert np.mean(covered) >= 0.93
    accepted = table["s0"] <= 0.4
    errors = int((table["label"] != table["prediction"])[accepted].sum())
    assert found.metrics["coverage"] == pytest.approx(accepted.mean())
    assert found.metrics["risk"] == pytest.approx(errors / accepted.sum())
    exact = binomtest(errors, int(accepted.sum())).proportion_ci()
    assert found.intervals["risk"] == pytest.approx(list(exact), abs=0.015)


@pytest.fixture
def deployed(tmp_path):
    cli("fit", SAMPLE, "-m", "knn", "--keep-correct", 0.9, "-o", tmp_path / "r.uosr")
    return tmp_path / "r.uosr"


def test_audit_gates_groups_and_reads_the_output_of_apply(deployed, tmp_path):
    whole, *groups = cli_json("audit", deployed, SAMPLE, "--by", "prediction")["results"]
    risks = [each["metrics"]["risk"] for each in groups]
    assert "group" not in whole
    assert risks == sorted(risks, reverse=True)
    between = (whole["metrics"]["risk"] + risks[0]) / 2
    cli("audit", deployed, SAMPLE, "--require", f"risk<={between}")
    gate = ["--by", "prediction", "--require", f"each.risk<={between}"]
    cli("audit", deployed, SAMPLE, *gate, status=1)
    cli("apply", deployed, SAMPLE, "-o", out := tmp_path / "out.parquet")
    again = cli_json("audit", deployed, out, "--baseline", out)["results"][0]
    assert again["metrics"] == pytest.approx(whole["metrics"])
    assert again["baseline"]["newly_accepted"] == 0


def test_monitor_alarms_only_when_unknown_rows_arrive(deployed, tmp_path):
    assert not cli_json("monitor", deployed, SAMPLE / "val.parquet")["results"][0]["drift"]
    found = cli_json("monitor", deployed, SAMPLE, "--fail-on-drift", status=1)["results"][0]
    assert found["drift"]
    assert found["metrics"]["unknown_share"] == pytest.approx(1520 / 3597, abs=0.05)


def test_a_new_class_that_passes_for_a_known_one_is_seen():
    random = np.random.default_rng(6)
    rejector, _ = fitted(drawn(random, 8000, classes=20), threshold=0.7)
    table = drawn(random, 2000, classes=20)
    assert not uosr.monitor(rejector, table).results[0].drift
    table["prediction"][:80], table["s0"][:80] = 7, random.uniform(0.5, 0.7, 80)
    report = uosr.monitor(rejector, table)
    assert report.results[0].drift
    assert [each["class"] for each in report.classes] == [7]


def test_clusters_find_the_new_classes():
    run = make_run(noise=0.5)
    rejector, _ = uosr.fit(run, "knn", keep_correct=0.99)
    report = uosr.monitor(rejector, run["ood"], clusters=3)
    assert [each.size for each in report.clusters] == [30, 30, 30]


def test_a_labelled_sample_goes_back_to_audit(deployed, tmp_path):
    test = pq.read_table(SAMPLE / "test.parquet")
    unlabelled = write(tmp_path / "new.parquet", test.drop_columns("label"))
    cli(
        "monitor",
        deployed,
        unlabelled,
        "--sample-from",
        "accepted",
        "--sample",
        200,
        "-o",
        tmp_path / "sample.parquet",
    )
    sample = pq.read_table(tmp_path / "sample.parquet")
    truth = dict(zip(test["id"].to_pylist(), test["label"].to_pylist()))
    labels = [truth[each] for each in sample["id"].to_pylist()]
    sample = sample.select([name for name in sample.column_names if name != "label"])
    write(tmp_path / "done.parquet", sample.append_column("label", pa.array(labels)))
    found = cli_json("audit", deployed, tmp_path / "done.parquet")["results"][0]["metrics"]
    assert found["risk"] == np.mean(np.array(labels) != sample["prediction"].to_numpy())
    assert found["coverage"] is None


def test_a_rejector_with_no_summary_says_to_refit(tmp_path):
    uosr.Rejector(uosr.Scorer("msp").fit(SAMPLE), threshold=0.1).save(tmp_path / "bare.uosr")
    assert "Refit" in refusal("monitor", tmp_path / "bare.uosr", SAMPLE)


def test_one_broken_class_fails_the_gate_for_each_label(tmp_path):
    table = drawn(np.random.default_rng(7), 8000, classes=77)
    table["prediction"] = np.where(table["s0"] < 0.97, table["label"], (table["label"] + 1) % 77)
    table["uncertainty"] = table.pop("s0")
    old = write(tmp_path / "old.parquet", table)
    hit = (table["label"] == 5) & (np.arange(8000) % 3 > 0)
    new = write(tmp_path / "new.parquet", table | {"prediction": table["prediction"] + hit})
    gate = ["--no-regression", "accuracy:0.02", "--bootstrap", 50]
    cli("compare", old, new, *gate)
    assert "5" in cli("compare", old, new, *gate, "--by", "label", status=1).stderr
    proof = ["--non-inferior", "accuracy:0.005", "--bootstrap", 50]
    cli("compare", old, new, *proof, status=1)
    cli("compare", old, old, *proof)
