"""Sheets to label, and fitting a rejector again with them."""

import csv
import shutil

import numpy as np
import pyarrow as pa
import pytest
from helpers import cli, cli_json, make_run, refusal, to_table, without, write, write_run
from scipy import stats

import uosr_cli as uosr
from uosr_cli.metrics.ranking import INC, INW, OOD
from uosr_cli.metrics.significance import rank_shift
from uosr_cli.metrics.thresholds import Sweep

NAMES = np.array(["balance", "card_arrival", "refund", "transfer"])
NEW = np.array(["mortgage", "pension", "crypto"])
HEAD = make_run()["head"]


def run_of(seed=0, noise=0.9):
    run = without(make_run(seed, noise=noise, head=HEAD), "outliers", "reference", "ood")
    for split in ("train", "val", "test"):
        rows = run[split]
        rows["label"], rows["prediction"] = NAMES[rows["label"]], NAMES[rows["logits"].argmax(1)]
    return run


def traffic_of(seed, noise=0.9, unknown=90):
    """Rows with their true class in `truth`, which means nothing to uosr."""
    runs = [make_run(seed + 100 * i, noise=noise, head=HEAD) for i in range(1, 4)]
    ood = {name: column[:unknown] for name, column in runs[0]["ood"].items()}
    parts = [*(run["test"] for run in runs), ood]
    rows = {name: np.concatenate([part[name] for part in parts]) for name in ood}
    labels = rows.pop("label")
    rows["truth"] = np.r_[NAMES[labels[:480]], NEW[labels[480:]]]
    rows["prediction"] = NAMES[rows["logits"].argmax(axis=1)]
    rows["id"] = np.array([f"{seed}-{number:05}" for number in range(len(labels))])
    return rows


def first_rejector(method="posterior", **options):
    aim = options or {"max_risk": 0.06, "unknown_share": 0}
    return uosr.fit(run_of(), method, **aim).rejector


def labelled(sheet):
    return sheet.drop_columns("label").append_column("label", sheet["truth"]).drop_columns("truth")


def sheet_of(rejector, traffic, count=300, **options):
    return labelled(uosr.monitor(rejector, traffic, sample=count, show="truth", **options).sample)


def rewritten(path, change=lambda rows: rows, **dialect):
    """As a person would leave it: with the labels filled in, and then changed."""
    with open(path, newline="") as file:
        rows = [row | {"label": row["truth"]} for row in csv.DictReader(file)]
    rows = change(rows)
    with open(
        target := path.with_name("labelled.csv"), "w", newline="", encoding="utf-8-sig"
    ) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return target


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    write_run(folder / "run", run_of())
    write(folder / "january.parquet", traffic_of(1))
    first_rejector().save(folder / "v1.uosr")
    watch = ["monitor", folder / "v1.uosr", folder / "january.parquet", "--show", "truth"]
    more = ["--clusters", 2, "--rejected", folder / "rejected.csv"]
    cli(*watch, "--sample", 300, "-o", folder / "sheet.csv", *more)
    return folder


@pytest.fixture
def loop(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path / "loop"))
    return tmp_path / "loop"


def update(*sheets, traffic="january.parquet"):
    pairs = (word for sheet in sheets for word in ("--labels", sheet, "--traffic", traffic))
    return ["update", "v1.uosr", "run", *pairs, "-o", "v2.uosr"]


def test_the_loop_mends_a_broken_promise(loop):
    sheet = rewritten(loop / "sheet.csv")
    audited = cli_json("audit", "v1.uosr", sheet)["results"][0]
    assert audited["promise"] == "broken" and sum(audited["counts"].values()) == 300
    report = cli_json(*update(sheet))
    with open(sheet, encoding="utf-8-sig") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    sizes = sorted(
        ((labels.count(name), name) for name in NEW), key=lambda pair: (-pair[0], pair[1])
    )
    assert [(entry["rows"], entry["class"]) for entry in report["new_classes"]] == sizes
    result = report["results"][0]
    assert result["unknown_share"] == pytest.approx(sum(size for size, _ in sizes) / 300)
    assert (result["aim"], result["target"], result["delta"]) == ("max-risk", 0.06, 0.05)
    assert (
        result["uses"] == ["val", "reference"]
        and result["counts"]["ood"] == audited["counts"]["ood"]
    )
    assert report["previous"]["risk"] == pytest.approx(audited["metrics"]["risk"], abs=0.03)
    february = uosr.Run(traffic_of(2), columns={"label": "truth"})
    assert uosr.audit("v2.uosr", february).results[0].promise == "kept"
    assert not uosr.monitor("v2.uosr", traffic_of(2)).results[0].drift
    assert "Old" in cli(*update(sheet), "--report", "page.html").stdout
    assert "another rejector" in refusal("audit", "v2.uosr", sheet)
    assert "is the input" in refusal(*update(sheet)[:-1], "v1.uosr")


def test_a_sample_is_of_all_rows_unless_accepted_ones_are_asked_for():
    rejector, traffic = first_rejector("msp", coverage=0.6), traffic_of(1)
    accepted = rejector.decide(traffic).accept
    sheet = uosr.monitor(rejector, traffic, sample=300).sample
    assert sheet["label"].null_count == 300 and len(set(sheet["id"].to_pylist())) == 300
    assert sheet["accept"].to_numpy().mean() == pytest.approx(accepted.mean(), abs=0.07)
    assert sheet["id"].to_pylist() != sorted(sheet["id"].to_pylist())
    old_draw = sheet_of(rejector, traffic, 100, sample_from="accepted")
    assert old_draw["accept"].to_numpy().all()
    as_released = old_draw.drop_columns(["uosr_sample", "uosr_row", "uosr_rejector"])
    for rows in (old_draw, as_released):
        metrics = uosr.audit(rejector, rows).results[0].metrics
        wrong = np.not_equal(rows["label"].to_pylist(), rows["prediction"].to_pylist())
        assert (metrics["coverage"], metrics["risk"]) == (None, pytest.approx(wrong.mean()))
        with pytest.raises(uosr.InputError, match="chosen by their score"):
            uosr.update(rejector, run_of(), labels=rows, traffic=traffic)


def test_a_sheet_survives_a_spreadsheet(loop):
    clean = cli_json(*update(rewritten(loop / "sheet.csv")))

    def spreadsheet(rows):
        for number, row in enumerate(rows):
            row["id"], row["accept"], row["note"] = "Jan-01", row["accept"].upper(), ""
            row["uncertainty"] = f"{float(row['uncertainty']):.6E}".replace(".", ",")
            row["label"] = f" {row['label'].title()} " if number % 3 == 1 else row["label"]
        return sorted(rows, key=lambda row: row["prediction"])

    sheet = rewritten(loop / "sheet.csv", spreadsheet, delimiter=";")
    saved = cli_json(*update(sheet))
    assert saved["results"] == clean["results"]
    assert [entry["rows"] for entry in saved["new_classes"]] == [
        e["rows"] for e in clean["new_classes"]
    ]
    assert sum(cli_json("audit", "v1.uosr", sheet)["results"][0]["counts"].values()) == 300


@pytest.mark.parametrize(
    "typed", ["card_arival", "card arrival", "refnud", "transfers", "ballance"]
)
def test_a_near_miss_of_a_class_is_refused(loop, typed):
    sheet = rewritten(
        loop / "sheet.csv", lambda rows: [*rows[:9], rows[9] | {"label": typed}, *rows[10:]]
    )
    for command in (update(sheet), ["audit", "v1.uosr", sheet]):
        assert f"row 9, column 'label': '{typed}' is not a class" in refusal(*command)


def test_unknown_needs_no_name_and_blanks_must_be_blind_to_the_score(loop):
    def unnamed(rows):
        rows = [row | {"label": "Unknown"} if row["label"] in NEW else row for row in rows]
        return [*rows[:200], *(row | {"label": ""} for row in rows[200:])]

    report = cli_json(*update(rewritten(loop / "sheet.csv", unnamed)))
    assert report["new_classes"] == [] and report["results"][0]["sample_rows"] == 200

    def most_doubtful(rows):
        rows = sorted(rows, key=lambda row: -float(row["uncertainty"]))
        return [*rows[:200], *(row | {"label": ""} for row in rows[200:])]

    sheet = rewritten(loop / "sheet.csv", most_doubtful)
    for command in (update(sheet), ["audit", "v1.uosr", sheet]):
        assert "no random sample" in refusal(*command)


def test_rejected_rows_teach_but_never_calibrate_or_audit(loop):
    rejected = rewritten(loop / "rejected.csv").rename("taught.csv")
    with open(rejected, encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    decided = uosr.Rejector.load("v1.uosr").decide("january.parquet")
    assert sorted(row["id"] for row in rows) == sorted(traffic_of(1)["id"][~decided.accept])
    clusters = cli_json("monitor", "v1.uosr", "january.parquet", "--clusters", 2)["clusters"]
    assert [sum(row["cluster"] == n for row in rows) for n in "12"] == [c["size"] for c in clusters]
    assert "only rejected rows" in refusal("audit", "v1.uosr", rejected)
    assert "chosen by their score" in refusal(*update(rejected))
    calibrate = ["--calibration", rejected, "--score", "uncertainty", "--coverage", 0.5]
    assert "not a random sample" in refusal("fit", *calibrate, "-o", "r.uosr")
    sheet = rewritten(loop / "sheet.csv")
    alone, taught = (cli_json(*update(*sheets)) for sheets in ([sheet], [sheet, rejected]))
    for key in ("counts", "unknown_share"):
        assert taught["results"][0][key] == alone["results"][0][key]


def test_older_periods_teach_and_the_last_sets_the_mix():
    rejector, months = first_rejector(), [traffic_of(1), traffic_of(2, unknown=20)]
    sheets = [sheet_of(rejector, traffic) for traffic in months]
    unknown = [int(np.isin(sheet["label"].to_pylist(), NEW).sum()) for sheet in sheets]
    updated, report = uosr.update(rejector, run_of(), labels=sheets, traffic=months)
    assert report.results[0].unknown_share == pytest.approx(unknown[1] / 300)
    assert report.results[0].counts["ood"] == unknown[1]
    assert len(updated.scorer.state["reference_directions"]) == sum(unknown)
    # The same sheet twice must not let the scorer learn from the rows that test it.
    once = uosr.update(rejector, run_of(), labels=sheets[0], traffic=months[0]).report
    twice = uosr.update(rejector, run_of(), labels=sheets[:1] * 2, traffic=months[:1] * 2).report
    assert twice.results == once.results


def test_the_wrong_traffic_is_refused(loop):
    sheet = rewritten(loop / "sheet.csv")
    write("february.parquet", traffic_of(2))
    assert "is not in february.parquet" in refusal(*update(sheet, traffic="february.parquet"))
    shuffled = to_table(without(traffic_of(1), "id")).take(
        np.random.default_rng(0).permutation(570)
    )
    write("february.parquet", shuffled.append_column("id", pa.array(traffic_of(1)["id"])))
    assert "the prediction is not that" in refusal(*update(sheet, traffic="february.parquet"))
    assert "listed twice" in refusal(*update(rewritten(loop / "sheet.csv", lambda r: [*r, r[0]])))
    assert "one --traffic for each" in refusal(*update(sheet), "--labels", sheet)


@pytest.mark.parametrize("ids", ["none", "repeated", "parts"])
def test_rows_are_found_whatever_their_ids(tmp_path, ids):
    rejector, rows = first_rejector("knn", keep_correct=0.8), without(traffic_of(1), "id")
    traffic = rows | {"id": np.arange(570) // 2} if ids == "repeated" else rows
    if ids == "parts":
        for part, span in enumerate((slice(200), slice(200, None))):
            write((traffic := tmp_path) / f"{part}.parquet", to_table(rows)[span])
    sheet = sheet_of(rejector, traffic, 570)
    result = uosr.update(rejector, run_of(), labels=sheet, traffic=traffic).report.results[0]
    wrong = (rows["truth"] != rows["prediction"])[:480].sum()
    val = run_of()["val"]
    assert result.counts["inw"] == wrong + (val["label"] != val["prediction"]).sum()


def test_every_term_is_kept(tmp_path):
    run, traffic = run_of(), traffic_of(1)
    for rows in (run["train"], run["val"], run["test"], traffic):
        rows["site"] = np.resize(["north", "south"], len(rows["logits"]))
        rows["z"] = rows.pop("logits")
    terms = {"max_risk": 0.3, "delta": 0.1, "by": "site", "group_risks": {"north": 0.25}}
    opened = uosr.Run(run, columns={"logits": "z"})
    rejector = uosr.fit(opened, "knn:k=3", unknown_share=0, **terms).rejector
    rejector.save(tmp_path / "r.uosr")
    sheet = sheet_of(rejector, traffic, 500)
    updated, report = uosr.update(tmp_path / "r.uosr", run, labels=sheet, traffic=traffic)
    assert (updated.method, updated.rule.by, updated.promise.delta) == (
        rejector.method,
        "site",
        0.1,
    )
    assert {each.group: each.target for each in report.thresholds} == {"north": 0.25, "south": 0.3}
    assert updated.decide(traffic).accept.any()


def far(features, train_features, scale=1.0):
    return scale * np.abs(features - train_features.mean(axis=0))[:, -3:].max(axis=1)


def test_your_own_scorer_and_a_confidence_column_update_too(tmp_path):
    run, traffic = run_of(), traffic_of(1)
    uosr.fit(run, uosr.Scorer(far, scale=2.0), coverage=0.8).rejector.save(
        saved := tmp_path / "r.uosr"
    )
    sheet = sheet_of(uosr.Rejector.load(saved, far), traffic)
    updated = uosr.update(saved, run, labels=sheet, traffic=traffic, method=far).rejector
    assert updated.method == "far:scale=2"
    assert updated.decide(traffic).accept.mean() == pytest.approx(0.8, abs=0.06)
    for rows in (run["val"], traffic):
        rows["sureness"] = rows["logits"].max(axis=1)
    rejector = uosr.fit({"val": run["val"]}, confidence="sureness", coverage=0.8).rejector
    sheet = sheet_of(rejector, traffic)
    updated = uosr.update(rejector, {"val": run["val"]}, labels=sheet, traffic=traffic).rejector
    assert updated.decide(traffic).uncertainty == pytest.approx(-traffic["sureness"])


@pytest.mark.parametrize("unknown", [0, 2])
def test_a_sample_with_few_unknown_rows_still_allows_for_some(unknown):
    rejector, traffic = first_rejector(), traffic_of(1, unknown=unknown)
    sheet = sheet_of(rejector, traffic, 490)
    updated, report = uosr.update(rejector, run_of(), labels=sheet, traffic=traffic)
    assert report.results[0].uses == ["val"] and report.results[0].counts["ood"] == unknown
    assert not uosr.monitor(updated, traffic_of(2, unknown=unknown)).results[0].drift


def test_val_is_set_aside_when_the_traffic_is_harder():
    rejector, traffic = first_rejector(max_risk=0.15, unknown_share=0), traffic_of(1, noise=1.5)
    report = uosr.update(
        rejector, run_of(), labels=sheet_of(rejector, traffic), traffic=traffic
    ).report
    assert sum(report.results[0].counts.values()) == 300
    assert "harder than those of val" in report.caveats[0]
    assert not any("seeded" in note for note in report.notes)


def test_verdicts_alone_can_update_a_rule():
    def rows(seed, power):
        confidence = np.random.default_rng(seed).uniform(0.2, 1, 1000)
        return {"confidence": confidence}, np.random.default_rng([seed, 1]).random(
            1000
        ) < confidence**power

    (val, right), (traffic, later) = rows(0, 0.5), rows(1, 1.5)
    rejector = uosr.fit({"val": val | {"correct": right}}, max_risk=0.2).rejector
    sheet = uosr.monitor(rejector, traffic, sample=600).sample
    sheet = sheet.drop_columns("correct").append_column("correct", [later[sheet["id"].to_numpy()]])
    updated = uosr.update(
        rejector, {"val": val | {"correct": right}}, labels=sheet, traffic=traffic
    )
    accepted = updated.rejector.decide(traffic).accept
    assert (
        accepted.any()
        and 1 - later[accepted].mean() < 0.2 < 1 - later[rejector.decide(traffic).accept].mean()
    )


@pytest.mark.parametrize(("share", "separation"), [(0.2, 2.5), (0.02, 0), (0.1, 0.5)])
def test_the_bound_allows_for_a_share_that_was_sampled(share, separation):
    """Where unknown rows score like known ones, all of the risk rests on how many were drawn."""
    random, risk, broken, found = np.random.default_rng(0), share * (separation < 1) + 0.07, 0, 0
    for _ in range(150):
        unknown = random.binomial(300, share)
        kinds = np.r_[
            np.where(random.random(2300 - unknown) < 0.08, INW, INC), np.full(unknown, OOD)
        ]
        scores = random.normal(np.choose(kinds, [0, 1.5, separation]))
        sweep = Sweep(scores, kinds, unknown / 300, sample_rows=300)
        if index := sweep.within_risk(risk, 0.05):
            accepted = stats.norm.cdf(sweep.at(index).threshold - np.array([0, 1.5, separation]))
            accepted *= [(1 - share) * 0.92, (1 - share) * 0.08, share]
            found, broken = found + 1, broken + (1 - accepted[0] / accepted.sum() > risk)
    assert found >= 50 and broken <= 12


def test_the_rank_test_is_scipys():
    random = np.random.default_rng(0)
    first, second = random.integers(9, size=40), random.integers(7, size=70)
    theirs = stats.mannwhitneyu(first, second, use_continuity=False, alternative="greater")
    assert stats.norm.sf(rank_shift(first, second)) == pytest.approx(theirs.pvalue)


def test_with_no_rejected_row_their_sheet_is_empty():
    sheet = uosr.monitor(first_rejector("msp", threshold=1), traffic_of(1), rejected=True).rejected
    assert len(sheet) == 0 and "label" in sheet.column_names
