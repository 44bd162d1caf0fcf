import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, make_run, refusal, to_table, without, write

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.deploy.applying import dask_cluster, shards
from uosr_cli.deploy.applying.part_folder import part_folder


@pytest.fixture
def rejector(run, tmp_path):
    uosr.fit(run, "fs-knns", coverage=0.7).rejector.save(tmp_path / "r.uosr")
    return tmp_path / "r.uosr"


def write_parts(folder, count):
    folder.mkdir()
    for number in range(count):
        features, head = make_run(seed=number)["test"]["features"], make_run()["head"]
        rows = {"logits": features @ head["weight"].T + head["bias"], "features": features}
        write(folder / f"p{number}.parquet", rows | {"id": np.arange(160) + 160 * number})
    return folder


def test_one_file_and_a_pipe(rejector, run, tmp_path):
    path = write(tmp_path / "new.parquet", without(run["test"], "label"))
    cli("apply", rejector, path, "-o", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet").to_pydict()
    truth = uosr.Rejector.load(rejector).decide(run["test"]["logits"], run["test"]["features"])
    assert list(table) == ["id", "prediction", "uncertainty", "accept"]
    assert (table["id"], table["accept"]) == (list(range(160)), truth.accept.tolist())
    assert (
        cli("apply", rejector, "-", stdin=path.read_bytes()).stdout.count("true")
        == truth.accept.sum()
    )


@pytest.mark.parametrize("output", ["parts", "out.csv"])
def test_labelled_output_can_be_evaluated(rejector, folder, tmp_path, output):
    cli("apply", rejector, folder, "-o", tmp_path / output)
    (found,), (truth,) = (
        cli_json("evaluate", *a)["results"] for a in ([tmp_path / output], [folder, "-mfs-knns"])
    )
    assert found["counts"] == truth["counts"]
    assert found["metrics"] == pytest.approx(truth["metrics"])


@pytest.mark.parametrize("output", ["parts", "out.csv"])
def test_a_wrong_width_writes_nothing(rejector, run, tmp_path, output):
    path = write(
        tmp_path / "new.parquet", run["test"] | {"features": run["test"]["features"][:, :5]}
    )
    assert "width 5, but the rejector was fitted on width 12" in refusal(
        "apply", rejector, path, "-o", tmp_path / output
    )
    assert sorted(os.listdir(tmp_path)) == ["new.parquet", "r.uosr"]


def test_a_rerun_redoes_only_what_changed(rejector, run, tmp_path):
    source, out = write_parts(tmp_path / "in", 12), tmp_path / "out"

    def reused():
        return uosr.apply(rejector, source, out).reused_parts

    assert (reused(), reused()) == (0, 12)
    assert pq.read_table(out)["id"].to_pylist() == list(range(12 * 160))
    parts = sorted(out.iterdir())
    parts[0].unlink()
    parts[1].write_bytes(parts[1].read_bytes()[:100])
    (out / f".{parts[2].name}.0000.tmp").touch()
    write(source / "p5.parquet", without(run["test"], "label") | {"id": np.arange(160)})
    (source / "p7.parquet").unlink()
    assert reused() == 8
    assert len(list(out.iterdir())) == 11
    uosr.fit(run, "fs-knns", coverage=0.5).rejector.save(rejector)
    assert reused() == 0


def test_row_groups_are_shards(rejector, run, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "LEAST_SHARD_ROWS", 50)
    path, out = write(tmp_path / "in.parquet", run["test"], row_group_size=30), tmp_path / "out"
    assert uosr.apply(rejector, path, out).parts == 3
    assert pq.read_table(out)["id"].to_pylist() == list(range(160))
    run["test"]["logits"][130, 0] = np.nan
    write(path, run["test"], row_group_size=30)
    assert "in.parquet, row 130" in refusal("apply", rejector, path, "-o", out)
    assert "unfinished" in refusal("evaluate", out)
    run["test"]["logits"][130, 0] = 1
    assert uosr.apply(rejector, write(path, run["test"], row_group_size=30), out).reused_parts == 2


def test_other_files_are_never_touched(rejector, tmp_path):
    source = write_parts(tmp_path / "in", 1)
    assert "overlaps the input" in refusal("apply", rejector, source, "-o", source / "out")
    assert "is the input" in refusal("apply", rejector, source, "-o", source)
    assert "apply did not write" in refusal(
        "apply", rejector, source, "-o", write_parts(tmp_path / "mine", 1)
    )


def test_the_missing_extra(rejector, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    arguments = (rejector, write_parts(tmp_path / "in", 1), "-o", tmp_path / "out")
    assert 'pip install ".[dask]"' in refusal(
        "apply", *arguments, "--scheduler", "tcp://127.0.0.1:1"
    )


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_cluster_that_loses_a_worker(rejector, tmp_path):
    from distributed import Client

    source, out, address_file = tmp_path / "in", tmp_path / "cluster", tmp_path / "scheduler.json"
    source.mkdir()
    rows = to_table(make_run()["test"])
    for number in range(120):
        pq.write_table(rows.slice(number), source / f"p{number}.parquet")
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                stderr=subprocess.DEVNULL,
                cwd=tmp_path,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        local = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            address_file,
        )
        start("dask", "scheduler", "--port", 0, *local)
        workers = [start("dask", "worker", "--no-nanny", "--nthreads", 1, *local) for _ in range(2)]
        with Client(scheduler_file=str(address_file), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        job = start("uosr_cli", "apply", rejector, source, "-o", out, "--scheduler", address)
        wait_for(lambda: len(list(out.glob("part-*"))) >= 5)
        workers[0].send_signal(signal.SIGKILL)
        assert len(list(out.glob("part-*"))) < 120
        assert job.wait(60) == 0
    uosr.apply(rejector, source, tmp_path / "local")
    assert sorted(os.listdir(out)) == sorted(os.listdir(tmp_path / "local"))
    assert pq.read_table(out) == pq.read_table(tmp_path / "local")


def test_another_inputs_parts_and_the_users_copies_stay(rejector, tmp_path):
    monday, tuesday, out = (
        write_parts(tmp_path / "mon", 3),
        write_parts(tmp_path / "tue", 2),
        tmp_path / "out",
    )
    cli("apply", rejector, monday, "-o", out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "another input" in refusal("apply", rejector, tuesday, "-o", out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    copied = Path(shutil.copy(min(before), out / "mine.parquet"))
    assert "mine.parquet, which is a copy" in refusal("apply", rejector, monday, "-o", out)
    copied.unlink()
    (monday / "p2.parquet").unlink()
    assert f"removed {max(before).name}" in cli("apply", rejector, monday, "-o", out).stderr
    with part_folder(out, monday, dict.fromkeys(out.iterdir())):
        assert "another apply" in refusal("apply", rejector, monday, "-o", out)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="it lists open files through /proc")
def test_no_file_is_removed_while_it_is_open(rejector, tmp_path, monkeypatch):
    """Windows refuses to do that."""
    removed, unlink = {}, Path.unlink

    def watched_unlink(path, **options):
        removed[path.name] = path in {link.resolve() for link in Path("/proc/self/fd").iterdir()}
        unlink(path, **options)

    source = write_parts(tmp_path / "in", 2)
    monkeypatch.setattr(Path, "unlink", watched_unlink)
    uosr.apply(rejector, source, tmp_path / "out")
    assert "_UOSR_INCOMPLETE" in removed
    assert not any(removed.values())


def test_outputs_are_settled_for_the_whole_input(run, tmp_path):
    uosr.fit(run, "msp", coverage=0.5).rejector.save(tmp_path / "r.uosr")
    source = write_parts(tmp_path / "in", 1)
    write(source / "z.parquet", {"logits": np.eye(1, 4), "features": np.ones((1, 12)), "id": [999]})
    assert uosr.apply(tmp_path / "r.uosr", source, tmp_path / "out").rows == 161


def test_a_cluster_that_loses_its_last_worker(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(dask_cluster, "_RETURN_SECONDS", 0.2)
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "processes": False,
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        dask_cluster.on_cluster(local.scheduler_address) as mapped,
    ):
        results = mapped(time.sleep, [0.05] * 99, 99, "task")
        next(results)
        local.scale(0)
        with pytest.raises(InputError, match="no workers left"):
            list(results)
