import numpy as np
import pytest
from helpers import SAMPLE, cli, cli_json, make_run, refusal, scores, without
from scipy import stats
from scipy.special import softmax

import uosr_cli as uosr
from uosr_cli import AimNotMet, InputError
from uosr_cli.metrics.thresholds import Sweep


@pytest.mark.parametrize("share", [None, 0.4])
def test_the_risk_bound_holds_in_simulation(share):
    """InC scores are N(0, 1), and the others N(2, 1); the true risk of any threshold is known."""
    random, broken, coverages = np.random.default_rng(0), 0, []
    unknown_share = share or 0.25
    for _ in range(300):
        kinds = random.choice(3, 800, p=[0.6, 0.15, 0.25])
        sweep = Sweep(random.normal(2 * (kinds > 0)), kinds, share)
        threshold = sweep.at(sweep.within_risk(0.2, 0.1)).threshold
        right = 0.8 * (1 - unknown_share) * stats.norm.cdf(threshold)
        wrong = (1 - 0.8 * (1 - unknown_share)) * stats.norm.cdf(threshold - 2)
        broken += wrong / (right + wrong) > 0.2
        coverages.append(right + wrong)
    assert broken <= 30
    assert np.mean(coverages) > (0.6 if share is None else 0.4)


def test_a_guarantee_needs_enough_rows_and_survives_one_early_error():
    def coverage(kinds):
        sweep = Sweep(np.arange(len(kinds)) * 1.0, np.array(kinds), 0)
        index = sweep.within_risk(0.05, 0.05)
        return index and sweep.at(index).coverage

    assert (coverage([0] * 58), coverage([0] * 59)) == (None, 1)
    assert coverage([1] * 5 + [0] * 995) == 1


def test_the_other_aims(run):
    u, right = (
        scores({"test": run["val"]}, "msp"),
        run["val"]["logits"].argmax(1) == run["val"]["label"],
    )
    kept = uosr.fit(run, "msp", keep_correct=0.9).rejector.threshold
    assert kept == np.sort(u[right])[int(np.ceil((right.sum() + 1) * 0.9)) - 1]
    unlabelled = uosr.fit(run, "msp", coverage=0.75, calibration=without(run["val"], "label"))
    assert unlabelled.rejector.threshold == np.sort(u)[150]
    assert unlabelled.report.results[0].risk is None
    with pytest.raises(AimNotMet, match=r"keep_correct=0\.99"):
        uosr.fit(run, "msp", keep_correct=0.999)


def test_a_guarantee_does_not_mislead(folder, tmp_path):
    arguments = ("fit", folder, "-m", "msp", "-o", tmp_path / "r.uosr", "--max-risk")
    assert "--unknown-share" in refusal(*arguments, 0.2)
    assert "also in train" in refusal(
        *arguments, 0.2, "--unknown-share", 0, "--calibration", folder / "train.parquet"
    )
    assert "could be met, at" in cli(*arguments, 0.001, "--unknown-share", 0, status=1).stderr
    assert "one aim" in refusal(*arguments, 0.2, "--coverage", 0.5)
    assert not (tmp_path / "r.uosr").exists()
    (known,), (mixed,) = (
        cli_json(*arguments, 0.3, "--unknown-share", s, "--unknowns", "listed")["results"]
        for s in (0, 0.3)
    )
    assert "none of them is of an unknown class" in known["guarantee"]
    assert (known["counts"]["ood"], mixed["counts"]["ood"]) == (0, 30)
    assert mixed["coverage"] < known["coverage"]
    (folder / "reference.parquet").unlink()
    assert "no reference split" in refusal(*arguments, 0.3, "--unknown-share", 0.3)


def test_deciding_in_a_service(run):
    names = np.array(["a", "b", "c", "d"])
    val = run["val"] | {"label": names[run["val"]["label"]]}
    rejector = uosr.fit(uosr.Run({"val": val}, classes=list(names)), "msp", coverage=0.8).rejector
    assert [each.tolist() for each in rejector.decide([0, 0, 9, 0])[::2]] == [["c"], [True]]
    logits = np.tile(run["test"]["logits"], (10, 1))
    whole = rejector.decide(logits)
    assert rejector.decide(probs=softmax(logits, axis=1)).uncertainty == pytest.approx(
        whole.uncertainty
    )
    assert (whole.prediction == names[logits.argmax(axis=1)]).all()
    assert len(rejector.decide(np.zeros((0, 4))).accept) == 0
    for rows, words in (
        ([1, 2, 3], "width 3, but the rejector"),
        ([[0] * 4, [0, np.nan, 0, 0]], "row 1"),
    ):
        with pytest.raises(InputError, match=words):
            rejector.decide(rows)
    with pytest.raises(InputError, match="needs features"):
        uosr.fit(run, "knn", coverage=0.8).rejector.decide(logits)


def test_predictions_that_are_not_the_argmax_must_come_again():
    run = make_run()
    run["val"]["prediction"] = run["val"]["label"]
    rejector = uosr.fit(run, "msp", coverage=0.8).rejector
    assert rejector.decide([9, 0, 0, 0], prediction=[2]).prediction == [2]
    with pytest.raises(InputError, match="not the argmax"):
        rejector.decide([9, 0, 0, 0])


def test_reports_state_a_small_target_as_a_percentage_in_full():
    rejector, report = uosr.fit(SAMPLE, "msp", keep_correct=0.9994)
    assert "at least 99.94% of the correct rows" in report.results[0].guarantee
    assert report.results[0].target == 0.9994
    assert "keeping 99.94% of" in uosr.as_text(uosr.audit(rejector, SAMPLE))
