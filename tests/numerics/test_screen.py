"""The 8-bit screen changes no result, whatever the rows and the processor."""

import os
import subprocess
import sys

import numpy as np
import pytest

from uosr_cli.numerics import int8, neighbours, screen
from uosr_cli.numerics.arrays import unit_rows


def saturating(left, right):
    """As a processor without VNNI multiplies: each pair of products is added in 16 bits."""
    pairs = left.reshape(len(left), -1, 2).astype(np.int32), right.reshape(-1, 2, right.shape[1])
    return np.einsum("mpt,ptn->mpn", *pairs).clip(-32768, 32767).sum(axis=1, dtype=np.int32)


def exact(left, right):
    return (left.astype(float) @ right).astype(np.int32)


PROCESSORS = {
    "this": int8.multiplier(),
    "vnni": int8.Multiplier(exact, 127),
    "avx2": int8.Multiplier(saturating, 64),
}


def rows(kind, count, random):
    found = random.normal(size=(count, 32)) + 3 * np.eye(32)[random.integers(8, size=count)]
    if kind == "outlying":
        found[:, 3] *= 300
        found[::97, 5] += 1e4
    elif kind == "duplicates":
        found = np.resize(found[: count // 7], found.shape)
    elif kind == "ties":
        found = (found > 1.5) * 1.0
    elif kind == "extremes":
        found = np.ones_like(found)
        found[::50] = random.choice([-1, 1], found[::50].shape)
    return unit_rows(np.maximum(found, 0) if kind == "relu" else found)


@pytest.mark.parametrize("kind", ["signed", "relu", "outlying", "duplicates", "ties", "extremes"])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_bound_holds_and_the_search_is_exact(kind, processor, monkeypatch):
    if processor == "this":
        pytest.importorskip("onnxruntime")
    for name in ("LEAST_QUERIES", "LEAST_ROWS", "LEAST_WIDTH", "ROWS_PER_NEIGHBOUR"):
        monkeypatch.setattr(screen, name, 1)
    monkeypatch.setattr(screen, "TILE_ROWS", 1500)
    monkeypatch.setattr(screen, "_CACHED_PRODUCTS", 30_000)  # three parts to a tile
    monkeypatch.setattr(screen, "multiplier", lambda: PROCESSORS[processor])
    random = np.random.default_rng(0)
    bank = rows(kind, 4000, random)
    queries = np.r_[rows(kind, 56, random), bank[:3], 0 * bank[:1]]
    truth, made = queries.astype(float) @ bank.T, screen.screen_for(queries, bank, 5)
    probe = made.probe(queries)
    for tile, codes in zip(made.tiles, made.codes):
        products = np.concatenate([part for _, part in made.products(codes, probe)])
        rough = probe.offset + probe.step * products
        assert (np.abs(rough - truth.T[tile]) <= probe.bound + 1e-20).all()
    for k in (1, 5):
        found = neighbours.nearest(queries, bank, k)
        np.testing.assert_allclose(found.values, -np.sort(-truth)[:, :k], atol=1e-6)
        np.testing.assert_allclose(
            np.take_along_axis(truth, found.rows, 1), found.values, atol=1e-6
        )
        assert all(len(set(each)) == k for each in found.rows.tolist())
    assert kind not in ("signed", "relu") or not made.failures


def test_without_the_extra_there_is_no_screen(monkeypatch):
    monkeypatch.setattr(screen, "multiplier", lambda: None)
    bank = np.zeros((screen.LEAST_ROWS, screen.LEAST_WIDTH), np.float32)
    assert screen.screen_for(bank[:1000], bank, 1) is None


@pytest.mark.parametrize("failure", ["ImportError", "OSError", "AttributeError"])
def test_onnxruntime_starts_with_telemetry_off_and_may_be_broken(failure, tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        f"import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])\nraise {failure}\n"
    )
    script = "from uosr_cli.numerics.int8 import multiplier; print(multiplier())"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0", "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1", "None"]
