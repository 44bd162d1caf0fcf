"""Tables over seeds, weights, operating points, sweeps, tuning and shifted sets."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import cli, cli_json, make_run, refusal, scores, write, write_run
from scipy.stats import ttest_rel
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

import uosr_cli as uosr

SETS = ("a", "b", "c", "d")


def seeded_run(model, seed):
    run = make_run(seed, noise=0.9 + 0.3 * model)
    ood = run.pop("ood")
    return run | {f"ood_{s}": {k: v[i::4] for k, v in ood.items()} for i, s in enumerate(SETS)}


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for model in range(2):
        (folder / f"net_{model}").mkdir()
        for seed in range(3):
            write_run(folder / f"net_{model}" / f"seed{seed}", seeded_run(model, seed))
    return f"{folder}/{{model}}/seed{{seed}}"


def osr_auroc(run, ood, score):
    known, unknown = (score(run[split]["logits"]) for split in ("test", f"ood_{ood}"))
    return roc_auc_score([0] * len(known) + [1] * len(unknown), np.r_[known, unknown])


def test_the_table_matches_a_plain_script(pattern):
    options = ["--over", "seed", "--ood-group", "near=a,b", "--metric", "auroc_osr"]
    results = cli_json("table", pattern, "-m", "energy", "-m", "max-logit", *options)["results"]
    formulas = {"energy": lambda z: -np.log(np.exp(z).sum(1)), "max-logit": lambda z: -z.max(1)}
    values = np.array(
        [
            [[osr_auroc(seeded_run(1, seed), s, f) for s in SETS] for seed in range(3)]
            for f in formulas.values()
        ]
    )
    found = {(r["ood"], r["method"]): r for r in results if r["block"] == {"model": "net_1"}}
    assert len(results) == 2 * 2 * 5
    near = values[0, :, :2].mean(axis=1)
    assert found["near", "energy"]["metrics"]["auroc_osr"] == pytest.approx(near.mean())
    assert found["near", "energy"]["std"]["auroc_osr"] == pytest.approx(near.std(ddof=1))
    assert found["d", "max-logit"]["metrics"]["auroc_osr"] == pytest.approx(values[1, :, 3].mean())
    rank = 1.5 + np.sign(values[1] - values[0]).mean() / 2
    assert found["a", "energy"]["mean_rank"] == pytest.approx(rank)
    (p_value,) = filter(None, (found["a", name]["p_value"] for name in formulas))
    assert p_value == pytest.approx(ttest_rel(*values.mean(axis=2)).pvalue)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no LaTeX")
def test_latex_fits_the_page(pattern, tmp_path):
    name = "--name", "knn=a_very_long_name_with_no_space_in_it_at_all_WWW & 100%"
    run = pattern.format(model="net_0", seed=0)
    texts = [
        cli(
            "table", pattern, "--over", "seed", "--ood-group", "far=c,d", *name, "--format", "latex"
        ),
        cli("table", pattern, "--over", "seed", "--preset", "openood", "--format", "latex"),
        cli("evaluate", run, "--bootstrap", 10, "--format", "latex"),
    ]
    body = "\\clearpage\n".join(text.stdout for text in texts)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{body}\\end{{document}}")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, text=True)
    assert "Overfull" not in log
    assert "too large" not in log


def test_score_files_stand_side_by_side(tmp_path):
    for block in ("scratch", "pretrained"):
        for method in ("msp", "knn"):
            uosr.score(make_run(len(block)), method).save(tmp_path / f"{block}-{method}.parquet")
    text = cli("table", tmp_path / "{training}-{method}.parquet", "--format", "markdown").stdout
    assert "| Method | pretrained: AURC↓ | pretrained: AUROC UOSR↑ | scratch: AURC↓" in text


def test_tables_refuse_what_would_mislead(pattern, tmp_path):
    assert "no unknown set" in refusal("table", pattern, "-m", "msp", "--ood-group", "near=a,z")
    assert "--over fold" in refusal("table", pattern, "--over", "fold")
    write_run(tmp_path / "0", run := seeded_run(0, 0))
    write_run(tmp_path / "1", {k: v for k, v in run.items() if k != "ood_b"})
    assert "no unknown set b" in refusal("table", tmp_path / "{s}", "--over", "s", "-m", "msp")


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
    found = measured(table | {"w": w}, weight="w")
    assert found["auroc_uosr"] == pytest.approx(roc_auc_score(wrong, u, sample_weight=w))
    assert found["aupr_uosr"] == pytest.approx(average_precision_score(wrong, u, sample_weight=w))
    assert found == pytest.approx(measured(table | {"w": w / 1000}, weight="w"))
    counts = random.integers(4, size=300)
    repeated = measured({name: np.repeat(column, counts) for name, column in table.items()})
    assert measured(table | {"w": counts}, weight="w") == pytest.approx(repeated)


def test_share_and_balance():
    table = tied_rows(0)
    known = table["label"] >= 0
    balanced = balanced_accuracy_score(table["label"][known], table["prediction"][known])
    assert measured(table, balanced=True)["accuracy"] == pytest.approx(balanced)
    report = uosr.evaluate(table, metrics=["risk@1"], unknown_share=0.1, bootstrap=20, details=True)
    found = report.results[0]
    assert found.metrics["risk@1"] == pytest.approx(1 - 0.9 * found.metrics["accuracy"])
    assert found.detail.curve.risk()[-1] == pytest.approx(found.metrics["risk@1"])
    assert found.intervals["risk@1"][0] < found.metrics["risk@1"] < found.intervals["risk@1"][1]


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

    def colour(found):
        return next(c.get_color() for c in found["roc-osr"].axes[0].lines if c.get_label() == "msp")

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
        (found,) = uosr.evaluate(other, "knn:k=1,3,10,40", tune="auroc_uosr").results
        assert (found.method, found.spec) == ("knn", f"knn:k={ks[np.argmax(aurocs)]}")
        assert list(found.tuned.values()) == pytest.approx(aurocs)


def test_tuning_never_judges_rows_that_taught():
    run, seen = make_run(), []

    def memory(features, reference_features, *, power=1):
        seen.append((features, reference_features))
        return np.abs(features[:, None] - reference_features).sum(axis=2).min(axis=1) ** power

    candidates = [uosr.Scorer(memory, power=power) for power in (1, 2)]
    uosr.evaluate(run, candidates, tune="aurc")
    assert min(np.abs(a[:, None] - b).sum(axis=2).min() for a, b in seen) > 0
    assert len(uosr.evaluate(run, "react", tune="aurc").results[0].tuned) == 4
    with pytest.raises(uosr.InputError, match="judged rows"):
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
