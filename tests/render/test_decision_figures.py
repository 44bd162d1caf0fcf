"""The figures of fit and audit."""

from dataclasses import replace

import pytest
from helpers import SAMPLE

import uosr_cli as uosr

pytest.importorskip("matplotlib")
from uosr_cli.render.figures.decisions import audit_risks, operating_point


@pytest.fixture(scope="module")
def fitted():
    return uosr.fit(SAMPLE, "msp", max_risk=0.05, unknown_share=0)


@pytest.mark.parametrize(("bound", "name"), [("exact", "the promise"), ("estimate", "the target")])
def test_an_estimate_is_not_drawn_as_a_promise(fitted, bound, name):
    (picture,) = operating_point(replace(fitted.report.results[0], bound=bound))
    assert picture.figure.legends[0].get_texts()[-1].get_text().strip() == name


@pytest.mark.parametrize("promised", [None, 0.05, 0.9])
def test_the_axis_of_risks_starts_at_zero_and_shows_the_promise(fitted, promised):
    results = uosr.audit(fitted.rejector, SAMPLE).results
    (picture,) = audit_risks(results, promised)
    low, high = picture.figure.axes[0].get_xlim()
    assert low == 0
    assert high > max(promised or 0, results[0].intervals["risk"][1])
