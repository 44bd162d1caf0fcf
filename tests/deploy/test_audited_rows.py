"""Which files `audit` takes as decided already, and which sheets it takes as random."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy import stats

import uosr_cli as uosr


def test_rows_with_logits_are_decided_afresh_whatever_else_they_hold(run):
    rejector = uosr.fit(run, "msp", coverage=0.5).rejector
    rows = {name: run["test"][name] for name in ("logits", "label")}
    stale = {
        "prediction": rows["logits"].argmax(axis=1),
        "uncertainty": np.zeros(160),
        "accept": np.ones(160, bool),
    }
    coverage = uosr.audit(rejector, rows | stale).results[0].metrics["coverage"]
    assert coverage == pytest.approx(rejector.decide(logits=rows["logits"]).accept.mean())
    assert coverage < 1


@pytest.mark.parametrize(("first_blank", "refused"), [(63, False), (66, True)])
def test_blanks_may_lean_to_doubtful_rows_only_as_far_as_chance_allows(run, first_blank, refused):
    rejector = uosr.fit(run, "msp", coverage=0.5).rejector
    traffic = {"logits": run["test"]["logits"], "truth": run["test"]["label"]}
    sheet = uosr.monitor(rejector, traffic, sample=160, show="truth").sample.sort_by("uncertainty")
    is_blank = np.isin(np.arange(160), np.arange(first_blank, first_blank + 60))
    scores = sheet["uncertainty"].to_numpy()
    assert (stats.mannwhitneyu(scores[is_blank], scores[~is_blank]).pvalue < 0.001) == refused
    labels = np.where(is_blank, None, sheet["truth"].to_numpy()).tolist()
    sheet = sheet.drop_columns(["label", "truth"]).append_column("label", [labels])
    with pytest.raises(uosr.InputError, match="no random sample") if refused else nullcontext():
        assert sum(uosr.audit(rejector, sheet).results[0].counts.values()) == 100
