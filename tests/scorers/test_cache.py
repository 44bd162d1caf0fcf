"""The cache gives what computing would, and computes only what it lacks."""

import numpy as np
import pytest
from helpers import cli_json, make_run, write, write_run

import uosr_cli as uosr

COUNTING = """
def far(features):
    with open({log!r}, "a") as log:
        log.write("x" * len(features))
    return {sign}features[:, 0]
"""


@pytest.fixture
def folder(tmp_path):
    return write_run(tmp_path / "run", make_run())


def test_a_repeat_is_the_same_report_for_every_method(folder, tmp_path, monkeypatch):
    fresh = uosr.evaluate(folder, "all").to_dict()
    monkeypatch.setenv("UOSR_CACHE", str(tmp_path / "cache"))
    assert uosr.evaluate(folder, "all").to_dict() == fresh
    kept = {file: file.stat().st_mtime_ns for file in (tmp_path / "cache").iterdir()}
    repeat = uosr.evaluate(folder, "all").to_dict()
    assert "from the cache" in repeat["notes"].pop()
    assert repeat == fresh
    assert kept == {file: file.stat().st_mtime_ns for file in (tmp_path / "cache").iterdir()}
    assert len(kept) > 80


def test_only_new_rows_and_changed_code_are_computed(folder, tmp_path):
    code, log = tmp_path / "mine.py", tmp_path / "log"

    def rows_scored(sign=""):
        log.write_text("")
        code.write_text(COUNTING.format(log=str(log), sign=sign))
        cli_json("evaluate", folder, "-m", f"{code}:far", "--cache", tmp_path / "cache")
        return len(log.read_text())

    assert [rows_scored(), rows_scored()] == [258, 0]  # 8 rows are scored again, as a check
    write(folder / "ood_more.parquet", make_run(1, head=make_run()["head"])["ood"])
    assert [rows_scored(), rows_scored(), rows_scored("-")] == [98, 0, 348]


@pytest.mark.parametrize("change", ["train", "head", "test", "option", "damage", "swap"])
def test_stale_and_damaged_entries_are_not_used(folder, tmp_path, change):
    cache, methods = tmp_path / "cache", ["knn", "react", "fs-knn"]
    other = make_run(1, head=None if change == "head" else make_run()["head"])
    uosr.score(folder, methods, cache=cache)
    files = sorted(cache.iterdir())
    if change in other:
        write_run(folder, {change: other[change]})
    for file, data in zip(
        files, [file.read_bytes() for file in files][:: -1 if change == "swap" else 1]
    ):
        file.write_bytes(data[:300] + b"12345678" + data[308:] if change == "damage" else data)
    run = uosr.Run(folder, exclude_ood_classes=[1] * (change == "option"))
    cached, fresh = uosr.score(run, methods, cache=cache), uosr.score(run, methods)
    for name in methods:
        np.testing.assert_allclose(cached.uncertainty[name], fresh.uncertainty[name], atol=1e-5)
