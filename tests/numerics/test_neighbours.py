from functools import partial

import numpy as np
import pytest

from uosr_cli.numerics import neighbours
from uosr_cli.numerics.neighbours import Largest, LargestPerBankRow, scan, scan_in_blocks


@pytest.mark.parametrize("seed", range(40))
def test_search_is_exact(seed, monkeypatch):
    """Small integers make the products exact, and full of ties."""
    random = np.random.default_rng(seed)
    monkeypatch.setattr(neighbours, "TILE_VALUES", int(random.choice([200, 5000, 1 << 21])))
    monkeypatch.setattr(neighbours, "QUERY_BLOCK", int(random.choice([7, 1024])))
    spread = int(random.choice([1, 30]))
    bank, queries = (
        random.integers(-spread, spread + 1, (rows, 5)).astype(np.float32)
        for rows in (random.integers(1, 900), random.integers(1, 40 if seed % 4 else 400))
    )
    k = int(random.integers(1, min(len(bank), 60) + 1))
    products = queries @ bank.T
    weights = random.integers(-3, 4, len(bank)).astype(np.float32)
    among = random.permutation(len(bank)) < max(k, len(bank) // 3)
    other_k = min(len(queries), k, 5 if seed % 8 == 0 else 60)
    makers = [
        partial(LargestPerBankRow, other_k),
        partial(Largest, k),
        partial(Largest, k, weights),
        partial(Largest, k, None, among),
    ]
    per_row, plain, weighted, masked = scan_in_blocks(queries, bank, makers)
    for found, truth in (
        (plain, products),
        (weighted, products * weights),
        (masked, np.where(among, products, -np.inf)),
    ):
        np.testing.assert_array_equal(found.values, -np.sort(-truth, axis=1)[:, :k])
        np.testing.assert_array_equal(np.take_along_axis(truth, found.rows, 1), found.values)
        assert all(len(set(rows)) == k for rows in found.rows)
    np.testing.assert_array_equal(per_row, np.sort(products, axis=0)[-other_k])


def test_readers_of_different_k_share_one_selection():
    bank = np.eye(4, dtype=np.float32)
    first, second = scan(bank[:1], bank, [Largest(1), Largest(3)])
    assert first is second
    assert first.values.tolist() == [[1, 0, 0]]
