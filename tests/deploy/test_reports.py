"""The figures and words of `fit`, `audit` and `monitor`, on rows that are counted by hand."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import write

import uosr_cli as uosr
from uosr_cli import AimNotMet, InputError
from uosr_cli.deploy.fitting.soundness import sample_is_harder
from uosr_cli.deploy.monitoring.clusters import Clustering
from uosr_cli.deploy.monitoring.report import drift_reasons
from uosr_cli.deploy.monitoring.reservoir import Reservoir
from uosr_cli.io.targets import KEY_COLUMN
from uosr_cli.metrics.drift import ClassShift, Drift

approx = pytest.approx


def table(*blocks):
    """Each block is a count, a label, a score and perhaps a team. Every prediction is 0."""
    counts, *columns = zip(*blocks)
    rows = {name: np.repeat(c, counts) for name, c in zip(("label", "s", "team"), columns)}
    return rows | {"prediction": np.zeros(sum(counts), int)}


def fit(rows, **options):
    return uosr.fit({"val": rows}, score="s", **options)


KNOWN = table((190, 0, 0.0), (2, 1, 0.0), (48, 1, 2.0))
MIXED = table((190, 0, 0.0), (2, 1, 0.0), (28, 1, 2.0), (20, -1, 2.0))


@pytest.mark.parametrize(
    ("rows", "share", "bound", "words"),
    [
        (KNOWN, 0, "exact", "none of them is of an unknown class"),
        (MIXED, None, "exact", "8.33% of them are unknown, as in calibration"),
        (MIXED, 0.1, "approximate", "10% of them are of the listed unknown classes"),
    ],
)
def test_the_guarantee_names_its_mix(rows, share, bound, words):
    report = fit(rows, max_risk=0.1, unknown_share=share, unknowns="listed", show="s").report
    (made,) = report.results
    assert words in made.guarantee and made.guarantee.endswith("chosen on those rows.")
    assert (made.bound, made.delta, made.groups, made.sample_rows) == (bound, 0.05, None, None)
    assert (made.risk, made.correct_kept) == approx((2 / 192, 1))
    assert (made.pools_val, report.candidates) == (False, None)
    assert (report.worst_case is not None) == (rows is KNOWN)
    assert [(row["label"], row["unknown"]) for row in report.failures] == [(1, False)] * 2


def test_an_aim_on_coverage_promises_no_risk():
    (made,) = fit(KNOWN, coverage=0.79).report.results
    assert (made.bound, made.delta, made.coverage) == (None, None, approx(0.8))
    assert made.guarantee.endswith("Nothing is promised about the risk.")


def test_candidates_are_ranked_and_a_failure_names_the_best():
    rows = KNOWN | {"fair": np.r_[np.zeros(100), np.ones(140)], "bad": -KNOWN["s"]}
    run = uosr.Run({"val": rows}, scores=["bad", "fair", "s"])
    report = uosr.fit(run, max_risk=0.1, unknown_share=0).report
    found = [(c.method, c.coverage, c.chosen) for c in report.candidates]
    assert found == [
        ("s", approx(0.8), True),
        ("fair", approx(5 / 12), False),
        ("bad", None, False),
    ]
    assert "these 3 methods" in report.results[0].guarantee
    with pytest.raises(AimNotMet, match="with s, the best of 2"):
        uosr.fit(uosr.Run({"val": rows}, scores=["bad", "s"]), max_risk=0.01, unknown_share=0)
    with pytest.raises(InputError, match="Give one method"):
        uosr.fit(run, threshold=1)


def test_a_group_that_cannot_meet_the_aim_accepts_nothing():
    rows = table((200, 0, 0.0, "a"), (100, 1, 0.0, "b"))
    rejector, report = fit(rows, max_risk=0.1, unknown_share=0, by="team")
    assert rejector.rule == (-np.inf, "team", {"a": 0, "b": -np.inf})
    assert report.results[0].group_targets == [("a", 0.1), ("b", 0.1)]
    assert report.results[0].group_correct_rows == [("a", 200), ("b", 0)]
    rows = table((100, 0, 0.0, "a"), (100, 1, 0.0, "a"), (100, 1, 0.0, "b"))
    with pytest.raises(AimNotMet, match="For the largest, a:"):
        fit(rows, max_risk=0.1, unknown_share=0, by="team")


def test_a_confidence_threshold_may_be_any_fraction():
    run = {"val": table((5, 0, 0.75), (5, 1, 0.25))}
    for least in (0, 1):
        assert uosr.fit(run, confidence="s", threshold=least).rejector.threshold == -least


def test_only_known_rows_make_a_sample_harder():
    scores, right = np.tile(np.arange(40.0), 2), np.zeros(80, int)
    worse = np.repeat([0, 1], [60, 20])
    assert not sample_is_harder(scores, right, 40)
    assert sample_is_harder(scores, worse, 40) and sample_is_harder(np.arange(80.0), right, 40)
    assert not sample_is_harder(scores + 99 * worse, 2 * worse, 40)


@pytest.fixture(scope="module")
def rejector():
    return fit(KNOWN, max_risk=0.1, unknown_share=0).rejector


def test_audit_lists_groups_by_risk_and_then_by_coverage(rejector):
    rows = table(
        *[(9, 0, -1.0, team) for team in "abcd"],
        (1, 1, -1.0, "c"),
        (1, 0, 5.0, "b"),
        (1, 0, 5, "e"),
    )
    report = uosr.audit(rejector, rows, by="team", require="risk<0.5", fail_on="broken")
    assert [result.group for result in report.results] == [None, *"cebad"]
    assert [(v.gate, v.subject) for v in report.gates] == [
        ("risk<0.5", "all rows"),
        ("the promise is not broken", "all rows"),
    ]


def test_audit_says_when_it_weighs_the_rows_and_when_it_cannot(rejector):
    rows = table((45, 0, -1.0), (5, 1, -1.0), (50, -1, 5.0))
    for share, count in ((0.505, 0), (0.52, 1)):
        caveats = uosr.audit(rejector, rows, unknown_share=share).caveats
        assert sum("50% of them are unknown and the risk is 10.0%" in c for c in caveats) == count
    assert "alone, the risk is 10.0%" in uosr.audit(rejector, rows).caveats[0]
    for label, share in ((-1, 0), (-1, 0.1), (0, 0.1)):
        with pytest.raises(InputError, match="unknown_share="):
            uosr.audit(rejector, table((5, label, -1.0)), unknown_share=share)


def test_windows_name_their_rows_and_only_the_whole_has_bands(rejector):
    whole, *windows = uosr.monitor(rejector, KNOWN, window=200).results
    assert [(w.group, w.rows, w.bands) for w in windows] == [
        ("rows 0 to 199", 200, None),
        ("rows 200 to 239", 40, None),
    ]
    assert whole.bands[1] == approx([0.8, 0, 0.2, 0])


def test_reasons_give_a_share_only_if_it_rose():
    def reasons(share):
        shifts = [ClassShift(1, 0.7, 0.4), ClassShift(0, 0.3, 0.5)]
        found = Drift({"unknown_share": share and (share, [0, 1])}, True, False, shifts, None, [])
        return " ".join(drift_reasons(found, 0.2, ["cat", "dog"]))

    assert "as if 30%" in reasons(0.3) and "dog has 70% of the answers, against 40%" in reasons(0.3)
    assert "as if" not in reasons(0.2) + reasons(None)


def test_a_reservoir_keeps_the_lowest_keys_of_all_its_shards():
    reservoir, held, among = Reservoir(5, [7], ()), np.zeros(0, int), np.arange(40) % 3 > 0
    for start in range(0, 40, 10):
        entering, kept = reservoir._draw(among[start : start + 10])
        held = np.r_[held, start + np.flatnonzero(entering)][kept]
    lowest = np.argsort(np.random.default_rng([7]).random(26))[:5]
    assert (reservoir.total, held.tolist()) == (26, sorted(np.flatnonzero(among)[lowest]))


def test_clusters_are_scaled_to_all_the_rejected_rows():
    features = np.array([[0, 1], [1, 0.3], [1, 0.02], [1, -0.2], [1, 0.1]], np.float32)
    rows = pa.table({"id": range(5), "prediction": list("baaab"), "accept": [False] * 5})
    large, small = Clustering(rows, features, 2, 0).clusters(50)
    assert (large.size, large.nearest_class, large.nearest_class_share) == (40, "a", 0.75)
    assert [row["id"] for row in large.typical] == [2, 4, 1]
    assert (small.size, small.typical) == (10, [{"id": 0, "prediction": "b"}])


def test_rows_of_one_kind_are_not_weighed_to_the_promised_share():
    rejector = fit(MIXED, max_risk=0.1, unknown_share=0.1, unknowns="listed").rejector
    for known, unknown, share in ((5, 0, 0), (0, 5, 1), (5, 5, 0.1)):
        report = uosr.audit(rejector, table((known, 0, -1.0), (unknown, -1, -1.0)))
        assert report.results[0].metrics["unknown_share"] == approx(share)
        assert any("the figures are for" in c for c in report.caveats) == (share == 0.1)
    for share, is_doubted in ((0.06, False), (0.04, True)):
        report = uosr.audit(rejector, table((5, 0, -1.0), (5, -1, 5.0)), unknown_share=share)
        assert any("higher than" in c for c in report.caveats) == is_doubted


def test_units_make_a_bound_approximate_and_their_absence_a_caveat():
    run = uosr.Run({"val": KNOWN | {"user": np.arange(240) // 2}}, columns={"group": "user"})
    rejector, report = uosr.fit(run, score="s", max_risk=0.2, unknown_share=0)
    assert (report.results[0].bound, report.results[0].groups) == ("approximate", 120)
    for command in (uosr.audit, uosr.monitor):
        for more, count in (({}, 1), ({"user": np.arange(9)}, 0)):
            caveats = command(rejector, table((9, 0, -1.0)) | more).caveats
            assert sum("not independent" in caveat for caveat in caveats) == count


def test_a_baseline_counts_the_decisions_that_changed(rejector):
    rows = table((3, 0, -1.0), (2, 0, 1.0), (4, 0, 5.0))
    lax = fit(KNOWN, threshold=1).rejector
    for new, old, counts in ((lax, rejector, (2, 0)), (rejector, lax, (0, 2))):
        change = uosr.audit(new, rows, baseline=old).results[0].baseline
        assert (change["newly_accepted"], change["newly_rejected"]) == counts


def test_failures_come_most_trusted_first(rejector):
    rows = table((1, 1, -2.0), (1, 0, -9.0), (1, -1, -1.0), (1, 1, -3.0)) | {"id": list("abcd")}
    found = [(f["id"], f["uncertainty"], f["unknown"]) for f in uosr.audit(rejector, rows).failures]
    assert found == [("d", -3, False), ("a", -2, False), ("c", -1, True)]


def test_monitor_warns_of_few_rows_and_of_a_risk_that_it_cannot_estimate(rejector):
    for count in (199, 200):
        caveats = " ".join(uosr.monitor(rejector, table((count, 0, 5.0))).caveats)
        assert ("with only" in caveats, "not estimated" in caveats) == (count < 200, False)
    assert "not estimated" in uosr.monitor(rejector, table((500, 0, -1.0))).caveats[0]


def test_sheets_number_their_rows_across_files(rejector, tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.parquet", {"s": [0.0, 5.0, 5.0], "prediction": [0, 0, 0]})
    report = uosr.monitor(rejector, tmp_path, sample=6, rejected=True)
    keys = [f"row{n}:{'ab'[n // 3]}.parquet:{n % 3}" for n in range(6)]
    assert sorted(report.sample[KEY_COLUMN].to_pylist()) == keys
    assert report.rejected[KEY_COLUMN].to_pylist() == keys[1:3] + keys[4:]
