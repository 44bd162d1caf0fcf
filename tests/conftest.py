import os

import pytest
from helpers import make_run, write_run

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Or every command that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Idle threads would spin, and take the cores from the other test workers.
os.environ |= {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}


@pytest.fixture
def run():
    return make_run()


@pytest.fixture
def folder(tmp_path, run):
    return write_run(tmp_path / "run", run)
