"""Tables over models and seeds: their numbers, their tests and their layout."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import cli, cli_json, make_run, refusal, write, write_run
from scipy.stats import ttest_rel
from sklearn import metrics
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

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
    cells = {(r["ood"], r["method"]): r for r in results if r["block"] == {"model": "net_1"}}
    assert len(results) == 2 * 2 * 5
    near = values[0, :, :2].mean(axis=1)
    assert cells["near", "energy"]["metrics"]["auroc_osr"] == pytest.approx(near.mean())
    assert cells["near", "energy"]["std"]["auroc_osr"] == pytest.approx(near.std(ddof=1))
    assert cells["d", "max-logit"]["metrics"]["auroc_osr"] == pytest.approx(values[1, :, 3].mean())
    rank = 1.5 + np.sign(values[1] - values[0]).mean() / 2
    assert cells["a", "energy"]["mean_rank"] == pytest.approx(rank)
    (p_value,) = filter(None, (cells["a", name]["p_value"] for name in formulas))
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
    assert_compiles([text.stdout for text in texts], tmp_path)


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


CONFIG = """
[table]
over = "seed"
method = ["max-logit", "energy", "knn:k=1,5,20"]
tune = "auroc_osr"
against = "knn"
metric = ["auroc_osr", "aurc", "accuracy"]
ood-group = { near = ["a", "b"], far = ["c", "d"] }
only = ["near", "far"]
digits = 1
second-best = true
name = { max-logit = "Max & logit" }
latex-name = { knn = '$k=5$-NN' }
"""


def tuned_knn_aurocs(run):
    """The plain script: k by validation AUROC, and then the AUROC of near and of far."""
    search = NearestNeighbors(metric="cosine").fit(run["train"]["features"])

    def auroc(k, known, unknown):
        scores = [search.kneighbors(run[s]["features"], k)[0][:, -1] for s in (known, unknown)]
        return roc_auc_score(np.repeat([0, 1], list(map(len, scores))), np.concatenate(scores))

    k = max((1, 5, 20), key=lambda k: auroc(k, "val", "reference"))
    return k, np.reshape([auroc(k, "test", f"ood_{s}") for s in SETS], (2, 2)).mean(axis=1)


def test_one_config_gives_the_papers_table(pattern, tmp_path):
    (config := tmp_path / "paper.toml").write_text(CONFIG)
    results = cli_json("table", pattern, "--config", config)["results"]
    assert [r["ood"] for r in results] == (["near"] * 3 + ["far"] * 3) * 2
    ks, aurocs = zip(*(tuned_knn_aurocs(seeded_run(1, seed)) for seed in range(3)))
    for result, expected in zip(results[8::3], np.transpose(aurocs)):
        assert (result["method"], result["uses"]) == ("knn", ["val", "reference"])
        assert result["choices"] == [f"k={k}" for k in ks]
        assert result["metrics"]["auroc_osr"] == pytest.approx(expected.mean())
        assert result["std"]["auroc_osr"] == pytest.approx(expected.std(ddof=1))
    text = cli("table", pattern, "--config", config, "--format", "latex").stdout
    assert text.count(r"\begin{table}") == text.count(r"\begin{tabular}") == 1
    assert text.count("Acc.") == 2  # its one column, and the note on units
    for words in ("$k=5$-NN (t,v,r)", r"Max \& logit &", r"\underline", r"\textit{net\_1}"):
        assert words in text
    assert f"{100 * np.mean(aurocs, axis=0)[1]:.1f}$" in text
    if shutil.which("pdflatex"):
        wide = cli(
            "table",
            pattern,
            "--config",
            config,
            "--blocks",
            "beside",
            "--wide",
            "--format",
            "latex",
        )
        assert wide.stdout.count(r"\begin{table*}") == wide.stdout.count(r"\begin{tabular}") == 1
        assert_compiles([text, wide.stdout], tmp_path)


def assert_compiles(texts, folder):
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "t.tex").write_text(
        "\n".join([start, "\\clearpage\n".join(texts), r"\end{document}"])
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "t.tex"], cwd=folder, text=True)
    assert "Overfull" not in log
    assert "too large" not in log


def test_against_is_paired_and_corrected_within_each_column(pattern):
    def backwards(logits):
        return logits.max(axis=1)

    formulas = {"max-logit": lambda z: -z.max(1), "energy": lambda z: -np.log(np.exp(z).sum(1))}
    formulas["backwards"] = backwards
    options = {"over": "seed", "metrics": ["auroc_osr", "accuracy"], "only": ["net_0", "c"]}
    report = uosr.table(pattern, ["max-logit", "energy", backwards], against="max-logit", **options)
    own, *others = (
        [osr_auroc(seeded_run(0, seed), "c", formula) for seed in range(3)]
        for formula in formulas.values()
    )
    raw = np.array([ttest_rel(own, other).pvalue for other in others])
    holm = np.where(raw == raw.min(), 2 * raw, np.maximum(raw, 2 * raw.min())).clip(max=1)
    assert not report.results[0].p_against
    assert [r.p_against["auroc_osr"] for r in report.results[1:]] == pytest.approx(holm)
    assert report.results[1].p_against["accuracy"] == 1
    lines = uosr.as_text(report, "markdown").splitlines()
    assert ["†" in line for line in lines[4:7]] == [False, *(holm < 0.05)] == [False, False, True]
    flipped = uosr.table(pattern, ["max-logit", backwards], against="backwards", **options)
    assert "‡" in uosr.as_text(flipped, "markdown").splitlines()[4]
    assert "†" not in uosr.as_text(uosr.table(pattern, ["max-logit", backwards], **options))
    assert "--over seed" in refusal("table", pattern, "-m", "msp", "--against", "msp")
    assert "Choose from msp" in refusal(
        "table", pattern, "-m", "msp", "--over", "seed", "--against", "knn"
    )


def test_copies_of_a_run_count_once(tmp_path):
    for name, seed in enumerate((0, 1, 0)):
        write_run(tmp_path / str(name), seeded_run(0, seed))
    report = uosr.table(tmp_path / "{s}", ["msp", "energy"], over="s")
    distinct = uosr.table(tmp_path / "{s}", ["msp", "energy"], over="s", only=["0", "1"])
    assert report.results == distinct.results
    assert report.results[0].runs == 2
    assert any("2 has the same outputs as" in note for note in report.notes)
    copies = uosr.table(
        tmp_path / "{s}", ["msp", "energy"], over="s", only=["0", "2"], against="msp"
    )
    assert copies.results[1].p_value is copies.results[1].p_against["aurc"] is None
    assert "cannot be tested" in copies.caveats[0]


def test_a_row_of_copies_has_no_spread_and_no_test(tmp_path):
    seeds = {"a": (0, 0, 1), "b": (2, 3, 4), "c": (5, 6, 7)}
    for method, of_method in seeds.items():
        for place, seed in enumerate(of_method):
            write_run(tmp_path / f"{method}-{place}", seeded_run(0, seed))
    pattern = tmp_path / "{method}-{s}"
    options = {"over": "s", "metrics": "auroc_osr", "only": ["d"]}
    report = uosr.table(pattern, "max-logit", against="b", **options)
    a, b, c = report.results
    assert a.std["auroc_osr"] is a.p_value is a.p_against["auroc_osr"] is None
    of_b, of_c = (
        [osr_auroc(seeded_run(0, seed), "d", lambda z: -z.max(1)) for seed in seeds[method]]
        for method in "bc"
    )
    assert b.std["auroc_osr"] == pytest.approx(np.std(of_b, ddof=1))
    assert c.p_against["auroc_osr"] == pytest.approx(ttest_rel(of_b, of_c).pvalue)
    assert "Caveat: a has the same outputs" in uosr.as_text(report, "markdown")
    against_copies = uosr.table(pattern, "max-logit", against="a", **options)
    assert [r.p_against["auroc_osr"] for r in against_copies.results[1:]] == [None, None]


def test_split_options_take_the_placeholders(pattern):
    own = "--ood", f"mine={pattern}/ood_b.parquet"
    options = "table", pattern, "--over", "seed", "-m", "msp"
    report, usual = cli_json(*options, *own), cli_json(*options, "--only", "b")
    mine = [result["metrics"] for result in report["results"] if result["ood"] == "mine"]
    assert mine == [result["metrics"] for result in usual["results"]]
    assert "{seed}/ood_b" in report["signature"]
    for fixed in (pattern.format(model="net_0", seed=0), pattern.replace("{seed}", "0")):
        assert "same file" in refusal(*options, "--ood", f"{fixed}/ood_b.parquet")
    assert "no {fold}" in refusal(*options, "--val", "{fold}.parquet")
    assert "NAME=PATH" in refusal(*options, "--ood", "{model}-{seed}.parquet")


def test_the_openood_preset_prints_what_openood_does(pattern):
    def printed(run):
        known, unknown = (-run[split]["logits"].max(1) for split in ("test", "ood_a"))
        is_ood, scores = np.repeat([0, 1], [len(known), len(unknown)]), np.r_[known, unknown]
        fpr, tpr, _ = metrics.roc_curve(is_ood, scores)
        areas = [
            metrics.auc(*metrics.precision_recall_curve(*pair)[1::-1])
            for pair in ((1 - is_ood, -scores), (is_ood, scores))
        ]
        accuracy = np.mean(run["test"]["logits"].argmax(1) == run["test"]["label"])
        return [fpr[np.argmax(tpr >= 0.95)], metrics.auc(fpr, tpr), *areas, accuracy]

    methods, expected = ["max-logit", "ncm", "knn"], [printed(seeded_run(1, s)) for s in range(3)]
    report = uosr.table(pattern, methods, over="seed", preset="openood", only=["net_1", "a"])
    first, own_answers, _ = report.results
    assert [first.metrics[key] for key in report.headings] == pytest.approx(np.mean(expected, 0))
    assert [first.std[key] for key in report.headings] == pytest.approx(np.std(expected, 0))
    assert own_answers.metrics["accuracy"] == first.metrics["accuracy"]
    plain = uosr.table(pattern, "ncm", over="seed", only=["net_1", "a"]).results[0]
    assert plain.metrics["accuracy"] != first.metrics["accuracy"]
    assert "-m knn:k=50" in report.notes[-1]


def test_the_few_shot_table_is_the_mean_of_each_run(pattern):
    options = {"shots": [1, 3], "episodes": 2}
    report = uosr.table(pattern, "fs-knns", over="seed", only=["net_0", "a"], **options)
    runs = [uosr.fewshot(seeded_run(0, seed), "fs-knns", **options).results for seed in range(3)]
    by_run = [[r.metrics["aurc"] for r in results if r.ood == "a"] for results in runs]
    assert [result.shots for result in report.results] == [1, 3]
    assert [r.metrics["aurc"] for r in report.results] == pytest.approx(np.mean(by_run, axis=0))
    assert "net_0, 3-shot" in uosr.as_text(report)


def test_figures_show_the_spread_over_the_runs(pattern):
    report = uosr.table(pattern, "knn:k=1,5", over="seed", only=["net_0", "a"], details=True)
    figures = uosr.figures(report)
    assert set(figures) == {"risk-coverage", "roc-uosr", "sweep-knn-k"}
    runs = [uosr.evaluate(seeded_run(0, seed), "msp", metrics="risk@1") for seed in range(3)]
    risks = [100 * run.results[0].metrics["risk@1"] for run in runs]
    axes = figures["risk-coverage"].axes[0]
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(np.mean(risks))
    band = axes.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 100, 1]) == pytest.approx(2 * np.std(risks, ddof=1))


def test_a_group_stays_beside_its_members(pattern):
    groups = {"far": ["b", "c"], "near": ["a", "d"]}
    report = uosr.table(pattern, "msp", over="seed", ood_groups=groups, metrics="aurc")
    headings = [line.split() for line in uosr.as_text(report, width=68).splitlines()]
    assert ["b", "c", "far"] in headings
    assert ["a", "d", "near"] in headings


def test_names_change_tables_and_nothing_else(tmp_path):
    folder = write_run(tmp_path / "run", make_run())
    given = "-m", "msp", "-m", "knn:k=2", "--name", "knn:k=2=k=2 NN", "--latex-name", "msp=$p$"
    for command in ("evaluate", "fewshot", "compare", "analyze", "table"):
        options = (command, folder, *given, *(["--bootstrap", 10] if command == "compare" else []))
        assert "k=2 NN" in cli(*options, "--format", "markdown").stdout
        assert "$p$" in cli(*options, "--format", "latex").stdout
    report = cli_json("evaluate", folder, *given)
    assert [result["method"] for result in report["results"]] == ["msp", "knn:k=2"]
    assert (
        r"\$p\$"
        in cli("evaluate", folder, "--name", "msp=$p$", "-m", "msp", "--format", "latex").stdout
    )
    assert "Choose from msp" in refusal("evaluate", folder, "-m", "msp", "--name", "knn=x")
    assert "its own name" in refusal("evaluate", folder, *given, "--name", "msp=k=2 NN")


def test_names_may_be_given_for_what_only_leaves_out(pattern):
    options = ["table", pattern, "--over", "seed", "-m", "msp", "--ood-group", "near=a,b"]
    options += ["--only", "c", "--only", "net_0"]
    names = [f"--name={name}=Own {name}" for name in ("near", "a", "c", "net_0", "net_1")]
    shown = cli(*options, *names).stdout.rpartition("uosr 0.")[0]
    assert "Own c" in shown and "Own near" not in shown and "Own net_1" not in shown
    assert "no such method" in refusal(*options, "--name", "net_2=Third")


def test_groups_alone_have_no_curves_to_draw(pattern, tmp_path):
    options = ["--over", "seed", "-m", "msp", "--ood-group", "near=a,b", "--only", "near"]
    said = cli("table", pattern, *options, "--plots", tmp_path, status=2).stderr
    assert "single unknown set" in said
    with pytest.raises(uosr.InputError, match="details=True"):
        uosr.save_plots(uosr.table(pattern, "msp", over="seed"), tmp_path)


def test_no_table_is_left_out_in_silence(tmp_path):
    rows = make_run()["test"]
    (tmp_path / "b.parquet").mkdir()
    write(tmp_path / "b.parquet" / "part-0.parquet", rows)
    write(tmp_path / "a.parquet", rows)
    (tmp_path / "a.log").write_text("done")
    report = uosr.table(tmp_path / "{method}.parquet", "msp")
    assert [result.method for result in report.results] == ["a", "b"]
    assert not any("left out" in note for note in report.notes)
    report = uosr.table(tmp_path / "{method}", "msp")
    assert [result.method for result in report.results] == ["b.parquet"]
    assert any(f"left out: {tmp_path / 'a.parquet'}" in note for note in report.notes)
