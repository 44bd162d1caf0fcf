"""`monitor` on traffic whose truth is known: what it finds, and what it must not."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest
from helpers import cli, cli_json, refusal, without, write

import uosr_cli as uosr
from uosr_cli.metrics.traffic import Baseline, Decided, ScoreBands


def traffic(random, rows, unknown=0.0, classes=10):
    """Known rows score N(0, 1) and are wrong above 1.5. Unknown rows score N(2.5, 1)."""
    is_unknown, prediction = np.arange(rows) < unknown * rows, random.integers(classes, size=rows)
    scores = random.normal(2.5 * is_unknown)
    label = np.where(is_unknown, -1, (prediction + (scores > 1.5)) % classes)
    order = random.permutation(rows)
    return {"label": label[order], "prediction": prediction[order], "s": scores[order]}


def fitted(table, **options):
    return uosr.fit({"val": table}, score="s", threshold=2, **options).rejector


@pytest.fixture(scope="module")
def rejector():
    return fitted(traffic(np.random.default_rng(0), 6000, 0.1))


def whole(rejector, table, **options):
    return uosr.monitor(rejector, table, **options).results[0]


@pytest.mark.parametrize(("calibration", "rows"), [(300, 300), (300, 30_000), (3000, 30_000)])
def test_false_alarms_are_rare_however_large_the_batch(calibration, rows):
    random = np.random.default_rng(1)
    alarms = [
        whole(fitted(traffic(random, calibration, 0.1)), traffic(random, rows, 0.1)).drift
        for _ in range(40)
    ]
    assert sum(alarms) <= 2


def test_the_calibration_rows_repeated_are_no_drift():
    table = traffic(np.random.default_rng(2), 2000)
    table["s"] += table["prediction"] / 3  # as with energy, each class has its own scale
    assert not whole(
        fitted(table), {name: np.tile(column, 100) for name, column in table.items()}
    ).drift


@pytest.mark.parametrize("unknown", [0, 0.1, 0.3, 0.5])
def test_the_estimates_are_near_the_truth(rejector, unknown):
    table = traffic(np.random.default_rng(3), 20_000, unknown)
    result, accepted = whole(rejector, table), table["s"] <= 2
    assert (result.drift, result.rows) == (unknown > 0.1, 20_000)
    assert result.metrics["coverage"] == pytest.approx(accepted.mean())
    assert result.metrics["unknown_share"] == pytest.approx(unknown, abs=0.025)
    truth = np.mean((table["label"] != table["prediction"])[accepted])
    assert result.metrics["risk"] == pytest.approx(truth, abs=0.025)
    assert result.intervals["risk"][0] - 0.01 < truth < result.intervals["risk"][1] + 0.01
    assert ("less sure" in " ".join(result.reasons)) == result.drift
    assert (
        not result.drift
        or f"as if {result.metrics['unknown_share']:.0%} of them" in result.reasons[0]
    )


@pytest.mark.parametrize(("shift", "drift"), [(0.04, False), (0.15, True)])
def test_a_model_that_grows_too_sure_gets_no_estimate(rejector, shift, drift):
    table = traffic(np.random.default_rng(4), 50_000)
    report = uosr.monitor(rejector, table | {"s": table["s"] - shift})
    result = report.results[0]
    assert ["is surer" in reason for reason in result.reasons] == [True] * drift
    assert (result.metrics["risk"] is None) == (result.metrics["unknown_share"] is None) == drift
    assert ["not estimated" in caveat for caveat in report.caveats] == [True] * drift


@pytest.mark.parametrize(("stuck", "drift"), [(0.03, False), (0.2, True)])
def test_a_model_that_is_stuck_on_one_answer(rejector, stuck, drift):
    table = traffic(np.random.default_rng(5), 10_000, 0.1)
    table["prediction"][: int(10_000 * stuck)] = 3
    result = whole(rejector, table)
    assert (result.drift, result.metrics["risk"] is None) == (drift, drift)
    assert not drift or "3 has 28% of the answers, against 10%" in result.reasons[0]


def test_a_change_that_is_spread_over_many_classes():
    random = np.random.default_rng(6)
    rejector, table = fitted(traffic(random, 8000, classes=80)), traffic(random, 8000, classes=80)
    assert not whole(rejector, table).drift
    assert (
        "mix of predicted classes"
        in whole(rejector, table | {"prediction": table["prediction"] // 2}).reasons[0]
    )


def test_rows_of_one_unit_raise_no_false_alarm():
    random = np.random.default_rng(7)

    def subjects(count):
        return {
            name: np.repeat(c, 50)
            for name, c in (traffic(random, count) | {"who": np.arange(count)}).items()
        }

    rejector = uosr.fit(
        uosr.Run({"val": subjects(200)}, group="who"), score="s", threshold=2
    ).rejector
    batches = [subjects(40) for _ in range(20)]
    assert sum(whole(rejector, batch).drift for batch in batches) <= 1
    assert sum(whole(rejector, without(batch, "who")).drift for batch in batches) > 10


def test_a_burst_is_found_in_its_window(rejector):
    random = np.random.default_rng(8)
    table = traffic(random, 20_000, 0.1)
    table["s"][7000:8000] = traffic(random, 1000, 0.35)["s"]
    assert not whole(rejector, table).drift
    first, *windows = uosr.monitor(rejector, table, window=1000).results
    assert [result.group for result in windows if result.drift] == ["rows 7000 to 7999"]
    assert first.drift and first.reasons == [
        "There is drift in 1 of the 20 periods: rows 7000 to 7999."
    ]


def test_false_alarms_are_held_over_all_the_windows(rejector):
    random = np.random.default_rng(9)
    assert (
        sum(whole(rejector, traffic(random, 10_000, 0.1), window=200).drift for _ in range(25)) <= 1
    )


def test_periods_come_from_a_column_of_dates(rejector, tmp_path):
    table = traffic(np.random.default_rng(10), 3000, 0.1)
    table["s"][:1000] += 1
    days = pa.array([date(2026, 1, 11) - timedelta(row // 1000) for row in range(3000)])
    rejector.save(path := tmp_path / "r.uosr")
    arguments = (
        "monitor",
        path,
        write(tmp_path / "new.parquet", table | {"day": days}),
        "--by",
        "day",
    )
    periods = cli_json(*arguments, "--fail-on-drift", status=1)["results"][1:]
    assert [(p["group"], p["rows"], p["drift"]) for p in periods] == [
        ("2026-01-09", 1000, False),
        ("2026-01-10", 1000, False),
        ("2026-01-11", 1000, True),
    ]
    cli(*arguments, "--report", page := tmp_path / "page.html")
    assert 'alt="trend"' in page.read_text() and '<p class="bad">' in page.read_text()
    assert "Give one" in refusal(*arguments, "--window", 10)


def test_a_quiet_page_is_not_green_and_few_rows_get_a_caveat(rejector, tmp_path):
    report = uosr.monitor(rejector, traffic(np.random.default_rng(11), 50, 0.1), fail_on_drift=True)
    uosr.save_report(report, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '<p class="neutral">' in page and '<p class="good">' not in page
    assert "95% interval" in page and "with only 50 rows" in page


def test_the_bands_by_hand():
    """Of 10 known rows, 6 are accepted. 4 unknown rows weigh a fifth."""
    scores = np.r_[1:11, 5.5, 8.5, 12, 13]
    kinds = np.repeat([0, 1, 0, 2], [5, 1, 4, 4])
    bands = ScoreBands(
        Baseline(scores, np.zeros(14, int), kinds, scores <= 6, np.zeros(0), 0.2), 1, 1
    )
    now = np.array([4, 4.5, 6, 8, 8.5])
    expected, seen = bands.shares(rows := Decided(now, np.array([0, 0, 0, 7, -1]), now <= 6))
    assert expected.tolist() == pytest.approx([0.32, 0.16 + 0.05, 0.16, 0.16 + 0.15])
    assert seen.tolist() == pytest.approx([0.2, 0.4, 0.2, 0.2])
    counts = bands.count(rows, 1)
    assert counts.by_class.tolist() == [[1, 2, 0, 0, 0], [0, 0, 1, 0, 1]]
    # A third of the accepted known rows were doubtful, so one sure row explains half a doubtful
    # one.
    assert bands.estimates(rows, counts, [])["risk"][0] == pytest.approx(0.5 + 0.5 / 6)


def test_extra_rows_near_the_threshold(rejector):
    table = traffic(np.random.default_rng(12), 20_000, 0.14)
    far = np.flatnonzero(table["label"] < 0)
    table["s"][far] = 1.8  # about as many unknown rows as before, but now they pass
    result = whole(rejector, table)
    assert any("near the threshold" in reason for reason in result.reasons)
    truth = np.mean((table["label"] != table["prediction"])[table["s"] <= 2])
    assert result.metrics["risk"] == pytest.approx(truth, abs=0.02)
