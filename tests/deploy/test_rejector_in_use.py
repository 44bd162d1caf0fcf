"""The limits and defaults of `decide`, `apply`, `audit` and `monitor`, on a few rows."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import write

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.deploy.auditing.audit import _promise_gate
from uosr_cli.deploy.monitoring.traffic import MonitorSettings, Traffic


def rows(count, unknown=0, **columns):
    """The margin falls from row to row, and the last rows are unknown."""
    logits = np.linspace(5, 0.1, count)[:, None] * np.eye(2)[np.arange(count) % 2]
    labels = np.where(np.arange(count) < count - unknown, np.arange(count) % 2, 7)
    return {"logits": logits, "label": labels} | columns


@pytest.fixture(scope="module")
def rejector():
    return uosr.fit({"val": rows(200)}, "msp", coverage=0.5).rejector


def test_a_group_is_given_once_or_for_every_row():
    val = rows(200, team=np.repeat(["a", "b"], 100))
    by_team = uosr.fit({"val": val}, "msp", coverage=0.5, by="team").rejector
    logits = [[2.5, 0]] * 3
    assert by_team.decide(logits, group="b").accept.tolist() == [True] * 3
    assert by_team.decide(logits, group=["a", "b", "a"]).accept.tolist() == [False, True, False]
    for group in (None, ["a", "b"]):
        with pytest.raises(InputError, match="one for each row"):
            by_team.decide(logits, group=group)


def test_a_rejectors_identity_is_short_and_follows_its_threshold(rejector):
    assert re.fullmatch("r[0-9a-f]{10}", rejector.identity)
    first, second = (uosr.Rejector(rejector.scorer, threshold) for threshold in (0.25, 0.5))
    assert first.identity != second.identity
    assert repr(first) == f"Rejector({rejector.method!r}, threshold=0.25)"


@pytest.mark.parametrize(
    ("fail_on", "gate", "passed"),
    [("broken", "not broken", [True, True, False]), ("unclear", "kept", [True, False, False])],
)
def test_which_verdicts_pass_a_gate_on_the_promise(fail_on, gate, passed):
    verdicts = [_promise_gate(verdict, fail_on) for verdict in ("kept", "unclear", "broken")]
    assert [verdict.passed for verdict in verdicts] == passed
    assert verdicts[0].gate == f"the promise is {gate}"


def test_at_a_share_of_zero_a_group_counts_its_known_rows_if_it_has_any(rejector):
    test = rows(10, 4, team=np.repeat(["a", "b", "c"], [4, 4, 2]))
    results = uosr.audit(rejector, {"test": test}, unknown_share=0, by="team").results
    counts = [(result.group, *result.counts.values()) for result in results]
    assert counts == [(None, 6, 0, 0), ("b", 2, 0, 0), ("a", 4, 0, 0)]


@pytest.mark.parametrize(("share", "is_said"), [(0.205, False), (0.215, True), (0.185, True)])
def test_a_share_that_differs_by_over_a_point_is_pointed_out(rejector, share, is_said):
    caveats = uosr.audit(rejector, {"test": rows(10, 2)}, unknown_share=share).caveats
    assert any("20% of them are unknown" in caveat for caveat in caveats) == is_said


@pytest.mark.parametrize(("name", "most"), [("clusters", 1000), ("sample", 1_000_000)])
def test_the_ends_of_monitors_ranges(name, most):
    for value in (1, most):
        assert MonitorSettings(window=1, **{name: value}).signed()[name] == value
    for options in ({name: 0}, {name: most + 1}, {"window": 0}):
        with pytest.raises(InputError, match=next(iter(options))):
            MonitorSettings(**options)


def test_units_are_counted_file_by_file_unless_every_file_names_them():
    traffic = Traffic.__new__(Traffic)
    traffic._group_names = [SimpleNamespace(), None]
    traffic._units = [np.array([0, 0, 1]), np.array([0, 1])]
    assert not traffic.has_group_column()
    assert traffic.units().tolist() == [0, 0, 1, 3, 4]


def test_monitor_names_its_source_and_makes_only_what_was_asked_for(rejector, tmp_path):
    report = uosr.monitor(rejector, rows(200))
    assert (report.results[0].source, report.gates, report.caveats) == ("arrays", [], [])
    assert report.sample is report.rejected is report.clusters is None
    assert report.signature.endswith(f"| arrays | seed=0 | method={rejector.method}")
    path = write(tmp_path / "traffic.parquet", rows(199))
    report = uosr.monitor(rejector, path, fail_on_drift=True)
    assert (report.results[0].source, report.passed) == (str(path), True)
    assert report.gates[0].measured == "none was found" and "only 199 rows" in report.caveats[0]


def test_an_alarm_gives_its_reasons_and_the_first_five_periods(rejector):
    unsure = {"logits": np.tile([[0.1, 0], [0, 0.1]], (350, 1))}
    report = uosr.monitor(rejector, unsure, window=100, fail_on_drift=True)
    reason = report.results[0].reasons[-1]
    assert reason.startswith("There is drift in 7 of the 7 periods") and reason.count("rows ") == 5
    assert not report.passed and reason in report.gates[0].measured


def test_a_lost_part_is_written_again_beside_those_that_are_kept(rejector, tmp_path):
    saved, source, parts = tmp_path / "r.uosr", tmp_path / "new", tmp_path / "parts"
    rejector.save(saved)
    source.mkdir()
    for count in (4, 6, 8):
        write(source / f"p{count}.parquet", {"logits": rows(count)["logits"]})
    assert uosr.apply(saved, source, parts) == uosr.Applied(18, 9, 3, 0)
    lost = sorted(parts.rglob("*.parquet"))[1]
    content = lost.read_bytes()
    lost.unlink()
    assert uosr.apply(saved, source, parts) == uosr.Applied(18, 9, 3, 2)
    assert lost.read_bytes() == content
    assert uosr.apply(saved, source, parts) == uosr.Applied(18, 9, 3, 3)
    assert uosr.apply(saved, source, tmp_path / "all.csv") == uosr.Applied(18, 9, 0, 0)


def test_rows_in_memory_can_go_only_to_one_file(rejector, tmp_path):
    rejector.save(saved := tmp_path / "r.uosr")
    assert uosr.apply(saved, rows(4), tmp_path / "all.csv").rows == 4
    with pytest.raises(InputError, match="needs its input on disk"):
        uosr.apply(saved, rows(4), tmp_path / "parts")


def test_a_summary_whose_columns_differ_in_length_is_refused(rejector, tmp_path):
    baseline = rejector.baseline._replace(accepted=rejector.baseline.accepted[1:])
    uosr.Rejector(rejector.scorer, 0.5, rejector.promise, baseline).save(tmp_path / "r.uosr")
    with pytest.raises(InputError, match="a uosr rejector"):
        uosr.Rejector.load(tmp_path / "r.uosr")
