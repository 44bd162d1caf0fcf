"""The top of a rejector's HTML page tells a reader the same thing as its verdict."""

import re

import numpy as np
import pytest
from helpers import SAMPLE, make_run, without

import uosr_cli as uosr
from uosr_cli.render.html import page


@pytest.fixture(scope="module")
def run():
    return make_run(noise=0.5)


@pytest.fixture(scope="module")
def rejector(run):
    return uosr.fit(run, "msp", max_risk=0.1, unknown_share=0).rejector


def tones(report):
    return re.findall(r'<p class="(good|bad|neutral)">', page(report, []))


def lead(report):
    return re.search(r'<p class="lead">(.*)</p>', page(report, []))[1]


def first(rows, count):
    return {name: column[:count] for name, column in rows.items()}


def test_an_audit_is_green_only_if_the_promise_is_kept(run, rejector):
    mislabelled = run["test"] | {"label": np.roll(run["test"]["label"], 1)}
    assert tones(uosr.audit(rejector, run["test"], fail_on="broken")) == ["good", "good"]
    assert tones(uosr.audit(rejector, first(run["test"], 8), fail_on="broken")) == ["neutral"]
    assert tones(uosr.audit(rejector, mislabelled, require=["coverage>=0.1"])) == ["bad"]


def test_an_audit_gives_intervals_only_for_what_it_measured(run, rejector):
    report = uosr.audit(rejector, run, unknown_share=0.25, by="prediction")
    assert len(re.findall(r"% to [\d.]+%", lead(report))) == 2  # all the rows, and the worst group
    assert "25.0% to 25.0%" not in page(report, [])
    assert not re.search(r"InC|InW|OoD", page(report, []))


def test_a_quiet_monitor_is_not_green(run, rejector):
    report = uosr.monitor(rejector, without(run["test"], "label"), fail_on_drift=True, window=80)
    assert tones(report) == ["neutral"]
    assert re.search(r"an estimated .* \(95% interval: ", lead(report))
    assert "the risk are estimates" in page(report, [])


def test_an_alarm_is_red_and_says_when_it_has_no_estimate(run, rejector):
    report = uosr.monitor(rejector, {"logits": 3 * run["test"]["logits"]})
    assert tones(report) == ["bad"]
    assert "cannot be estimated" in lead(report)


def test_an_estimate_is_not_called_a_guarantee(run):
    promised = uosr.fit(run, "msp", max_risk=0.1, unknown_share=0).report
    estimated = uosr.fit(SAMPLE, "msp", max_risk=0.4, unknown_share=0.3).report  # 11 classes
    assert (tones(promised), tones(estimated)) == ([], ["neutral"])
    assert "Guarantee" in page(promised, [])
    assert "Guarantee" not in page(estimated, [])
