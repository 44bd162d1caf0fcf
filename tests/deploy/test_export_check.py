"""The rows on which an exported model is tried, and how far it may stray on them."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import make_run
from scipy.special import softmax

import uosr_cli as uosr
from uosr_cli.deploy.exporting.export import _probe_inputs, _require_same_decisions

NAMES = ["logits", "probs", "features", "score", "model_prediction", "group"]


@pytest.fixture(scope="module")
def rejector():
    return uosr.fit({"val": make_run()["val"]}, "msp", coverage=0.5).rejector


def test_every_input_comes_twice_and_the_softmax_saturates_the_second_time(rejector):
    inputs = _probe_inputs(rejector, NAMES)
    logits = inputs["logits"]
    assert {len(rows) for rows in inputs.values()} == {32}
    assert logits[16:] == pytest.approx(1000 * logits[:16])
    assert inputs["probs"] == pytest.approx(softmax(logits, axis=1), abs=1e-5)
    assert all((inputs[name][:16] == inputs[name][16:]).all() for name in ("features", "score"))
    assert (set(inputs["model_prediction"]), set(inputs["group"])) == ({0, 1, 2, 3}, {0})


def test_a_single_logit_is_probed_with_its_sigmoid():
    val = {"logits": np.linspace(-3, 3, 20)[:, None], "label": np.arange(20) // 10}
    inputs = _probe_inputs(uosr.fit({"val": val}, "msp", coverage=0.5).rejector, NAMES)
    assert inputs["probs"] == pytest.approx((1 + np.tanh(inputs["logits"] / 2)) / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("predictions", "decisions", "moved", "refused"),
    [(1, 1, [], False), (2, 0, [], True), (0, 2, [], True), (0, 0, [0], True), (0, 0, [31], True)],
)
def test_one_near_tie_may_tip_but_no_score_may_move(
    rejector, predictions, decisions, moved, refused
):
    def run(outputs, inputs):
        positions, uncertainty, accept = (np.array(column) for column in rejector.decide(**inputs))
        positions[:predictions] = (positions[:predictions] + 1) % 4
        accept[:decisions] ^= True
        uncertainty[moved] += 1e6
        return positions, uncertainty, accept

    model = SimpleNamespace(get_inputs=lambda: [SimpleNamespace(name="logits")], run=run)
    with pytest.raises(uosr.InputError, match="does not decide") if refused else nullcontext():
        _require_same_decisions(rejector, model)
