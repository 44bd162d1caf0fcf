"""Interrupts, full disks, terminals and threads."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from helpers import SAMPLE, write

import uosr_cli as uosr
from uosr_cli.numerics import resources
from uosr_cli.numerics.parallel import parallel_map

UOSR = [sys.executable, "-m", "uosr_cli"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux devices and limits")


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@linux_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_partial_file(tmp_path, stop, interruptible):
    """The input is a pipe that never ends, so the output is sure to be open when it comes."""
    uosr.fit(SAMPLE, "msp", coverage=0.5).rejector.save(tmp_path / "r.uosr")
    command = [*UOSR, "apply", tmp_path / "r.uosr", "-", "-o", tmp_path / "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while len(os.listdir(tmp_path)) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(stop)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert os.listdir(tmp_path) == ["r.uosr"]


@linux_only
@pytest.mark.parametrize(
    "line",
    [
        "score {run} -m msp > /dev/full",
        "evaluate {run} -m msp > /dev/full",
        "score {run} -m msp -o out.parquet",
        "score {run} -m msp -o out.csv",
        "score {run} -m msp -o out.npz",
        "fit {run} -m knn --coverage 0.5 -o out.uosr",
    ],
)
def test_a_full_disk(tmp_path, line):
    script = f"ulimit -f 8; '{sys.executable}' -m uosr_cli " + line.format(run=f"'{SAMPLE}'")
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: cannot write")
    assert "Traceback" not in done.stderr
    assert not os.listdir(tmp_path)


@linux_only
def test_a_terminal_gets_a_preview(tmp_path):
    reader, writer = os.openpty()
    path = write(tmp_path / "t.parquet", {"logits": np.arange(60.0).reshape(30, 2)})
    subprocess.run([*UOSR, "score", path, "-m", "msp"], stdout=writer, check=True)
    assert b"The first 10 of 30 rows" in os.read(reader, 9999)


def test_threads_and_progress():
    seen = []
    with uosr.working(threads=1, progress=lambda *step: seen.append(step)):
        workers = set(parallel_map(lambda _: threading.get_ident(), range(9), 9, "task"))
    assert len(workers) == 1
    assert seen == [("task", done, 9) for done in range(10)]


@linux_only
@pytest.mark.parametrize("holder", [".", "slurm/job"])
def test_the_limits_of_a_container_or_job(tmp_path, monkeypatch, holder):
    (tmp_path / "slurm/job/step").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/slurm/job/step\n")
    (tmp_path / holder / "cpu.max").write_text("50000 100000\n")
    (tmp_path / holder / "memory.max").write_text("1000\n")
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_core_quota", resources._core_quota.__wrapped__)
    assert (resources.usable_cores(), resources.free_memory()) == (1, 0)
