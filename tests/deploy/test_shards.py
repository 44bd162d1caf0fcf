"""How a folder is cut into pieces of work, and what tells one piece from another."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import write

from uosr_cli.deploy.applying import incoming, shards
from uosr_cli.io.opening import Shard


def test_row_groups_are_taken_together_up_to_a_least_size(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "LEAST_SHARD_ROWS", 4)
    path = write(tmp_path / "a.parquet", {"s": np.arange(9.0)}, row_group_size=2)
    found = [(shard.groups, shard.first_row) for shard, _ in shards.find_shards(path)]
    assert found == [((0, 1), 0), ((2, 3), 4), ((4,), 8)]


def test_a_digest_follows_every_column_of_its_own_row_group_only(tmp_path):
    def digests(a, b):
        path = write(tmp_path / "a.parquet", {"a": a, "b": b}, row_group_size=1)
        return np.array([shards.content_digest(Shard(path, tmp_path, (g,))) for g in range(2)])

    first = digests([1, 2], [3, 4])
    assert (digests([5, 2], [3, 4]) != first).tolist() == [True, False]
    assert (digests([1, 2], [3, 5]) != first).tolist() == [False, True]
    assert (digests([1, 2], [5, 4]) != first).tolist() == [True, False]


@pytest.mark.parametrize(
    ("size", "sets", "stops"),
    [
        (1, "a" * 48, list(range(3, 49, 3))),
        (1, "a" + "b" * 47, [*range(1, 48, 3), 48]),
        (5, "a" * 48, list(range(2, 49, 2))),
        (11, "a" * 48, list(range(1, 49))),
    ],
)
def test_small_shards_of_one_set_share_a_batch(tmp_path, monkeypatch, size, sets, stops):
    monkeypatch.setattr(incoming, "_MOST_BYTES", 10)
    (path := tmp_path / "a.csv").write_bytes(b"0" * size)
    plans = [SimpleNamespace(shard=Shard(path, tmp_path), settled=1, unknown_set=s) for s in sets]
    assert list(incoming.batch_small_shards(plans)) == list(map(slice, [0, *stops], stops))


def test_part_names_sort_in_input_order(tmp_path):
    def name(relative, first_row=0, is_unknown=False):
        return shards.part_name(relative, Shard(tmp_path, tmp_path, (), first_row), is_unknown)

    names = [name("d/2.csv", 9), name("d/2.csv", 10), name("d/10.csv"), name("a.csv", 0, True)]
    assert names == sorted(names) and names[0].startswith("part-0-d_000002_csv-x")
    assert name("a-b.csv") != name("a_b.csv") and len(name("a" * 300)) < 255
