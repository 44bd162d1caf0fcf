"""Weights, operating points, sweeps, tuning and shifted sets."""

import numpy as np
import pytest
from helpers import cli, cli_json, make_run, refusal, scores, write, write_run
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

import uosr_cli as uosr


def tied_rows(seed, rows=300):
    random = np.random.default_rng(seed)
    label = random.choice([-1, 0, 1, 2], rows, p=[0.3, 0.4, 0.2, 0.1])
    prediction = np.where(random.random(rows) < 0.8, label.clip(0), random.integers(3, size=rows))
    u = (random.normal(size=rows) + (label != prediction)).round(1)
    return {"label": label, "prediction": prediction, "uncertainty": u}


def measured(table, **options):
    return uosr.evaluate(table, metrics=["risk@0.8", "coverage@0.2"], **options).results[0].metrics


@pytest.mark.parametrize("seed", range(3))
def test_weights_match_scikit_learn_and_repeated_rows(seed):
    table, random = tied_rows(seed), np.random.default_rng(seed)
    wrong, u, w = table["label"] != table["prediction"], table["uncertainty"], random.random(300)
    metrics = measured(table | {"w": w}, weight="w")
    assert metrics["auroc_uosr"] == pytest.approx(roc_auc_score(wrong, u, sample_weight=w))
    assert metrics["aupr_uosr"] == pytest.approx(average_precision_score(wrong, u, sample_weight=w))
    assert metrics == pytest.approx(measured(table | {"w": w / 1000}, weight="w"))
    counts = random.integers(4, size=300)
    repeated = measured({name: np.repeat(column, counts) for name, column in table.items()})
    assert measured(table | {"w": counts}, weight="w") == pytest.approx(repeated)


def test_share_and_balance():
    table = tied_rows(0)
    known = table["label"] >= 0
    balanced = balanced_accuracy_score(table["label"][known], table["prediction"][known])
    assert measured(table, balanced=True)["accuracy"] == pytest.approx(balanced)
    report = uosr.evaluate(table, metrics=["risk@1"], unknown_share=0.1, bootstrap=20, details=True)
    result = report.results[0]
    assert result.metrics["risk@1"] == pytest.approx(1 - 0.9 * result.metrics["accuracy"])
    assert result.detail.curve.risk()[-1] == pytest.approx(result.metrics["risk@1"])
    assert result.intervals["risk@1"][0] < result.metrics["risk@1"] < result.intervals["risk@1"][1]


def test_operating_points_by_a_loop(tmp_path):
    table = tied_rows(1)
    wrong, u = table["label"] != table["prediction"], table["uncertainty"]
    points = [(np.mean(u <= t), wrong[u <= t].mean()) for t in np.unique(u)]
    risk = next(r for c, r in points if c >= 0.8)
    assert measured(table)["risk@0.8"] == pytest.approx(risk)
    assert measured(table)["coverage@0.2"] == pytest.approx(max(c for c, r in points if r <= 0.2))
    file = write(tmp_path / "s.parquet", table)
    assert f"{100 * risk:.2f}" in cli("evaluate", file, "--metric", "risk@80%").stdout
    cli("evaluate", file, "--require", f"risk@0.8<={risk - 0.01}", status=1)
    assert "fraction" in refusal("evaluate", file, "--metric", "risk@80")


def test_by_splits_the_results():
    table = tied_rows(2) | {"site": np.tile(["x", "y"], 150)}
    whole, _, second = uosr.evaluate(table, by="site").results
    assert (whole.group, second.group) == (None, "y")
    assert (
        second.metrics == uosr.evaluate({k: v[1::2] for k, v in table.items()}).results[0].metrics
    )


def test_a_sweep_is_a_row_and_a_figure_for_each_value():
    report = uosr.evaluate(make_run(), ["knn:k=1,5,10", "msp"], details=True)
    assert [r.method for r in report.results] == ["knn:k=1", "knn:k=5", "knn:k=10", "msp"]
    figures = uosr.figures(report, highlight="knn:k=5", size=(4, 3))
    assert list(figures["sweep-knn-k"].get_size_inches()) == [4, 3]

    def colour(drawn):
        return next(c.get_color() for c in drawn["roc-osr"].axes[0].lines if c.get_label() == "msp")

    assert colour(figures) == colour(uosr.figures(uosr.evaluate(make_run(), "msp", details=True)))


@pytest.mark.parametrize("unknown", ["reference", "val_ood"])
def test_tuning_is_a_loop_over_validation_rows(unknown):
    run, ks = make_run(3, noise=1.5), (1, 3, 10, 40)
    if unknown == "val_ood":
        run["val_ood"] = make_run(9, noise=2, head=run["head"])["ood"]
    held = {"train": run["train"], "test": run["val"], "ood": run[unknown]}
    wrong = np.r_[
        run["val"]["logits"].argmax(1) != run["val"]["label"], [True] * len(held["ood"]["label"])
    ]
    aurocs = [roc_auc_score(wrong, scores(held, f"knn:k={k}")) for k in ks]
    fresh = make_run(4, head=run["head"])
    for other in (run, run | {"test": fresh["test"], "ood": fresh["ood"]}):
        (result,) = uosr.evaluate(other, "knn:k=1,3,10,40", tune="auroc_uosr").results
        assert (result.method, result.spec) == ("knn", f"knn:k={ks[np.argmax(aurocs)]}")
        assert list(result.tuned.values()) == pytest.approx(aurocs)


def test_tuning_never_judges_rows_that_taught():
    run, seen = make_run(), []

    def memory(features, reference_features, *, power=1):
        seen.append((features, reference_features))
        return np.abs(features[:, None] - reference_features).sum(axis=2).min(axis=1) ** power

    candidates = [uosr.Scorer(memory, power=power) for power in (1, 2)]
    uosr.evaluate(run, candidates, tune="aurc")
    assert min(np.abs(a[:, None] - b).sum(axis=2).min() for a, b in seen) > 0
    assert len(uosr.evaluate(run, "react", tune="aurc").results[0].tuned) == 4
    with pytest.raises(uosr.InputError, match="among the test and unknown rows"):
        uosr.evaluate(run | {"val": run["test"]}, "knn", tune="aurc")


def test_shifted_sets_have_their_own_results_and_pool(tmp_path):
    run, blurred = make_run(), make_run(5, noise=2)["test"]
    folder = write_run(tmp_path / "run", run | {"test_blur": blurred})
    for _ in range(2):  # an output of such a name is no shifted set
        cli("score", folder, "-m", "msp", "-o", folder / "test_scores.parquet")
    plain, shifted = cli_json("evaluate", folder, "-m", "msp")["results"]

    def alone(test):
        return pytest.approx(
            uosr.evaluate(run | {"test": test}, "msp").results[0].metrics, rel=1e-5
        )

    assert (plain["metrics"], shifted["test_set"]) == (alone(run["test"]), "blur")
    assert shifted["metrics"] == alone(blurred)
    assert cli_json("evaluate", folder / "test_scores.parquet")["results"][1]["metrics"] == alone(
        blurred
    )
    (pooled,) = cli_json("evaluate", folder, "-m", "msp", "--full-spectrum")["results"]
    assert pooled["metrics"] == alone(
        {k: np.concatenate([run["test"][k], blurred[k]]) for k in blurred}
    )


def test_tuning_is_marked_in_every_format_and_through_a_score_file(tmp_path):
    folder, options = (
        write_run(tmp_path / "run", make_run()),
        ["--tune", "aurc", "-m", "knn:k=40,50,60", "-m", "entropy"],
    )
    tuned, untuned = cli_json("evaluate", folder, *options)["results"]
    assert (tuned["tuned_by"], tuned["uses"], untuned["uses"]) == ("aurc", ["val", "reference"], [])
    assert tuned["spec"] == f"knn:{tuned['choice']}"
    for style in ("table", "markdown", "latex"):
        text = cli("evaluate", folder, *options, "--format", style).stdout
        assert "knn (t,v,r)" in text
        assert f"knn: {tuned['choice']}" in " ".join(text.split())
    printed = cli("evaluate", folder, *options, "--format", "csv")
    assert f",aurc,{tuned['choice']}," in printed.stdout
    assert "left entropy unchanged" in printed.stderr
    piped = cli_json("evaluate", "-", stdin=cli("score", folder, *options).stdout)["results"][0]
    assert all(piped[key] == tuned[key] for key in ("tuned_by", "choice", "uses"))


@pytest.mark.parametrize(
    ("values", "side"), [("2,3,4", "largest"), ("4,9,5", None), ("6,8,7", "smallest")]
)
def test_a_choice_at_the_edge_of_its_grid_is_noted(values, side):
    def noisy(logits, *, offset=0):
        return -logits.max(axis=1) + abs(offset - 5) * 9 * np.sin(1000 * logits[:, 0])

    candidates = [uosr.Scorer(noisy, offset=int(value)) for value in values.split(",")]
    notes = [n for n in uosr.evaluate(make_run(), candidates, tune="aurc").notes if "it tried" in n]
    assert [side in note for note in notes] == ([True] if side else [])


def test_few_shot_tuning_learns_from_its_shots_alone():
    sizes = set()

    def counting(features, reference_features, *, power=1):
        sizes.add(len(reference_features))
        return features[:, 0] ** power

    candidates = [uosr.Scorer(counting, power=power) for power in (1, 2)]
    report = uosr.fewshot(make_run(), candidates, shots=2, episodes=2, tune="aurc")
    assert sizes == {6}
    assert report.results[0].tuned_by == "aurc"
    assert "more unknown rows than their shots" in report.caveats[0]
