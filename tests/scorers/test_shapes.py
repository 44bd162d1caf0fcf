"""Paths that only some shapes take give the results of the usual ones."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import make_run, scores, write

import uosr_cli as uosr
from uosr_cli.engine.session import Session
from uosr_cli.scorers.blocks import moments
from uosr_cli.scorers.families import norms, openmax


@pytest.mark.parametrize("method", ["residual", "vim", "sirc", "posterior", "corp:kernel=cosine"])
def test_the_span_of_few_rows_equals_the_full_covariance(method, monkeypatch, tmp_path):
    run = make_run(width=60, train=8)
    uosr.Scorer(method).fit(run).save(tmp_path / "s.uosr")
    in_span = uosr.Scorer.load(tmp_path / "s.uosr").score(run["test"])
    dense = moments._with_covariance.__wrapped__

    def without_batches(mean, squares):
        fitted = moments._moments.__wrapped__(mean, squares)
        return {key: value for key, value in dense(fitted).items() if key != "batches"}

    run_steps = Session._fit

    def fit(self, nodes):
        if nodes[0].head is moments._moments.__wrapped__:
            return [without_batches(*(self.values[arg] for arg in nodes[0].args))]
        return run_steps(self, nodes)

    monkeypatch.setattr(Session, "_fit", fit)
    np.testing.assert_allclose(in_span, scores(run, method)[:160], rtol=2e-3, atol=1e-4)


def test_many_classes(monkeypatch):
    run = make_run()
    usual = scores(run, "fdbd")
    monkeypatch.setattr(norms, "_TABLED_CLASSES", 3)
    monkeypatch.setattr(openmax, "_MOST_CLASSES", 3)
    report = uosr.score(run, "all")
    np.testing.assert_allclose(report.uncertainty["fdbd"], usual)
    assert "past its limit" in {skip.method: skip.reason for skip in report.skipped}["openmax"]


def test_several_numbers_of_shots_give_what_each_gives_alone():
    run = make_run()
    both = uosr.fewshot(run, shots=[2, 5]).results
    alone = [result for shots in (2, 5) for result in uosr.fewshot(run, shots=shots).results]
    for first, second in zip(both, alone, strict=True):
        assert first.metrics == pytest.approx(second.metrics, abs=2e-4)


@pytest.mark.parametrize("output", ["out.parquet", "out"])
def test_tiny_parts_are_decided_together(output, tmp_path):
    run, folder = make_run(), tmp_path / "parts"
    folder.mkdir()
    for part in range(80):
        write(
            folder / f"p{part}.parquet", {"logits": run["test"]["logits"][2 * part : 2 * part + 2]}
        )
    uosr.fit(run, "msp", coverage=0.8).rejector.save(tmp_path / "r.uosr")
    uosr.apply(tmp_path / "r.uosr", folder, tmp_path / output)
    columns = pq.read_table(tmp_path / output).to_pydict()
    assert columns["id"] == [f"p{row // 2}.parquet:{row % 2}" for row in range(160)]
    assert columns["uncertainty"] == pytest.approx(scores(run, "msp")[:160])
