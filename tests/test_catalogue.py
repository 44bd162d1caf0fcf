"""What must hold for every method."""

from functools import cache

import numpy as np
import pytest
from helpers import make_run

import uosr_cli as uosr
from uosr_cli.data.split import Split
from uosr_cli.scorers.catalogue import catalogue, parse_spec

every_method = pytest.mark.parametrize("name", catalogue())


@cache
def baseline(name):
    return uosr.score(make_run(), [name]).uncertainty[name]


def assert_same(found, truth):
    np.testing.assert_allclose(found, truth, rtol=1e-3, atol=1e-4 * np.ptp(truth))


@every_method
def test_its_spec_parses_back(name):
    spec = catalogue()[name].spec()
    assert parse_spec(spec.text()) == spec


@every_method
def test_batches_and_row_order_have_no_say(name, monkeypatch):
    truth, run, random = baseline(name), make_run(), np.random.default_rng(0)
    orders = {}
    for split in ("train", "val", "test", "ood", "reference", "outliers"):
        orders[split] = order = random.permutation(len(run[split]["features"]))
        run[split] = {column: rows[order] for column, rows in run[split].items()}
    monkeypatch.setattr(Split, "batch_size", lambda *_: 37)
    found = uosr.score(run, [name]).uncertainty[name]
    assert_same(found, truth[np.r_[orders["test"], orders["ood"] + 160]])
