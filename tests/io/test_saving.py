"""No output costs the user a file, a permission or an id."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import cli, refusal

import uosr_cli as uosr
from uosr_cli.io.saving import try_lock

UOSR = f"'{sys.executable}' -m uosr_cli"


def shell(script, folder):
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)


def test_replacing_keeps_permissions_and_clears_what_a_kill_left(folder, tmp_path):
    target, left, busy = (
        tmp_path / name for name in ("s.csv", ".s.csv.0123abcd.tmp", ".s.csv.0123abce.tmp")
    )
    target.touch(0o600)
    left.touch()
    with busy.open("wb") as file:
        assert try_lock(file)
        cli("score", folder, "-mmsp", "-o", target)
    assert (target.stat().st_mode & 0o777, left.exists(), busy.exists()) == (0o600, False, True)


@pytest.mark.parametrize("name", ["ood_scores.parquet", "val.csv", "test-2.parquet"])
def test_an_output_cannot_become_a_split(folder, name):
    assert "part of the run" in refusal("score", folder, "-mmsp", "-o", folder / name)


def test_standard_streams(folder):
    before = (folder / "test.parquet").read_bytes()
    for line, words in (
        ("score - -o test.parquet < test.parquet", "is the input"),
        ("evaluate - <&-", "nothing is piped"),
        ("evaluate -mmsp >&-", "output is closed"),
    ):
        done = shell(f"{UOSR} {line}", folder)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert (folder / "test.parquet").read_bytes() == before


def test_a_profiler_gets_to_write(tmp_path):
    shell(f"'{sys.executable}' -m cProfile -o profile -m uosr_cli --version", tmp_path)
    assert (tmp_path / "profile").stat().st_size


def test_guarded_ids_read_back(tmp_path):
    ids = ["=1+1", "-a", "'=x", "'plain", "@b"]
    uosr.score({"id": ids, "logits": np.arange(10.0).reshape(5, 2)}, "msp").save(tmp_path / "s.csv")
    assert '"\'=1+1"' in (tmp_path / "s.csv").read_text()
    assert uosr.score(tmp_path / "s.csv").table["id"].to_pylist() == ids
