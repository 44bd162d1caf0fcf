"""The promise on classes that nobody has seen, on rows that are not independent, and past leaks."""

from itertools import product

import numpy as np
import pytest
from helpers import cli, cli_json, make_run, refusal, without, write, write_run
from scipy import stats

import uosr_cli as uosr
from uosr_cli import AimNotMet, InputError
from uosr_cli.metrics.thresholds import Sweep

CLASS_MEANS = {
    "alike": lambda random, count: random.normal(3, 1, count),
    "widely different": lambda random, count: random.normal(4, 3, count),
    "some like known rows": lambda random, count: random.uniform(-1, 6, count),
    "a rare hard kind": lambda random, count: np.where(random.random(count) < 0.2, -1, 4.5),
}


@pytest.mark.parametrize(
    ("spread", "classes", "least_found", "least_promised"),
    [
        ("alike", 25, 115, 110),
        ("alike", 10, 60, 0),
        ("widely different", 25, 5, 5),
        ("some like known rows", 10, 1, 0),
        ("a rare hard kind", 10, 7, 0),
        ("a rare hard kind", 40, 2, 2),
    ],
)
def test_new_classes_in_simulation(spread, classes, least_found, least_promised):
    """Known rows score N(0, 1), wrong ones N(2, 1), and each unknown class N(its mean, 1)."""
    random, outcomes = np.random.default_rng(0), []
    everyone = CLASS_MEANS[spread](random, 5000)
    for _ in range(120):
        kinds = np.r_[random.random(1000) < 0.03, np.full(30 * classes, 2)]
        means = np.r_[2 * kinds[:1000], np.repeat(CLASS_MEANS[spread](random, classes), 30)]
        labels = np.r_[np.full(1000, -1), np.repeat(np.arange(classes), 30)]
        sweep = Sweep(random.normal(means), kinds, 0.3, classes=labels)
        if (index := sweep.within_risk(0.1, 0.05)) is not None:
            at = sweep.at(index).threshold
            wrong = 0.7 * 0.03 * stats.norm.cdf(at - 2) + 0.3 * stats.norm.cdf(at - everyone).mean()
            accepted = wrong + 0.7 * 0.97 * stats.norm.cdf(at)
            outcomes.append([sweep.has_enough_classes(at, 0.1, 0.05), wrong / accepted, accepted])
    promised, risks, coverages = np.transpose(outcomes)
    assert len(outcomes) >= least_found
    assert promised.sum() >= least_promised if least_promised else not promised.any()
    # With ten classes, a rare hard kind is missed too often, which is why nothing is promised.
    assert (risks > 0.1).sum() <= 6 or (spread, classes) == ("a rare hard kind", 10)
    assert (spread, classes) != ("alike", 25) or coverages.sum() / 120 > 0.55


@pytest.mark.parametrize(("wrong", "let_in"), [(0.0625, 0), (0.03, 0.1091), (0, 0.2105)])
def test_the_combined_margins_hold_at_the_boundary(wrong, let_in):
    """With every known row accepted, these rates make the risk 0.05 at a share of 0.2."""
    sweep = Sweep(np.arange(260.0), np.repeat([0, 2], [200, 60]), 0.2)
    assert (0.8 * wrong + 0.2 * let_in) / (0.8 + 0.2 * let_in) > 0.0499
    chance = sum(
        stats.binom.pmf(errors, 200, wrong) * stats.binom.pmf(unknown, 60, let_in)
        for errors, unknown in product(range(15), range(15))
        if sweep._passes(200 - errors, errors, unknown, 0.05, 0.05)
    )
    assert 0.001 < chance <= 0.05


def memorising(features, reference_features):
    """Perfect on the references' own classes, and blind to all others."""
    nearest = np.linalg.norm(features[:, None, :2] - reference_features[:, :2], axis=2).min(axis=1)
    return (nearest < 1) + features[:, 2] / 100


def distinct_classes(count=12):
    random, labels = np.random.default_rng(0), np.arange(30 * count) % count
    features = random.normal(0, 0.1, (600 + len(labels), 3))
    features[600:, 0] += 10 * (1 + labels)
    known = {
        "features": features[:600],
        "label": np.zeros(600, int),
        "prediction": np.zeros(600, int),
    }
    return {"val": known, "reference": {"features": features[600:], "label": labels}}


def test_no_class_is_scored_by_a_scorer_that_it_taught():
    aim = {"max_risk": 0.1, "unknown_share": 0.3}
    with pytest.raises(AimNotMet):
        uosr.fit(distinct_classes(), memorising, **aim)
    (found,) = uosr.fit(distinct_classes(), memorising, unknowns="listed", **aim).report.results
    assert found.risk == found.risk_listed < 0.1
    assert found.risk_new == pytest.approx(0.3, abs=0.03)


def test_too_few_or_unlabelled_classes_are_refused(tmp_path):
    arguments = ("-mknn", "--max-risk", 0.3, "--unknown-share", 0.2, "-o", tmp_path / "r")
    run = make_run(unknown_classes=10)
    (found,) = cli_json("fit", write_run(tmp_path / "a", run), *arguments)["results"]
    assert (found["unknowns"], found["unknown_classes"], found["bound"]) == ("new", 10, "estimate")
    assert "have 3. Add classes" in refusal(
        "fit", write_run(tmp_path / "b", make_run()), *arguments
    )
    run["reference"]["label"][:] = -1
    message = refusal("fit", write_run(tmp_path / "c", run), *arguments)
    assert "30 unknown rows have no class label" in message and "--unknowns listed" in message


def test_the_share_reaches_the_scorer_unless_it_was_set(run):
    for method, share in (("posterior", "0.1"), ("scod", "0.1"), ("scod:unknown_share=0.5", "0.5")):
        assert uosr.fit(run, method, coverage=0.5, unknown_share=0.1).rejector.method.endswith(
            f"unknown_share={share}"
        )


def joined(*tables):
    return {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}


def first(table, count):
    return {column: values[:count] for column, values in table.items()}


def test_rows_of_val_and_reference_are_shared_out_once(run):
    seen = {}

    def watching(features, val_features, reference_features):
        seen["taught"] = {row.tobytes() for row in (*val_features, *reference_features)}
        seen.setdefault("scored", {row.tobytes() for row in features})
        return features[:, 0]

    both = joined(run["val"], run["reference"] | {"label": np.full(30, -1)})
    (found,) = uosr.fit(run, watching, keep_correct=0.9, calibration=both).report.results
    assert (sum(found.counts.values()), len(seen["taught"])) == (153, 77)
    assert not seen["taught"] & seen["scored"]


def test_training_rows_set_no_threshold(run, tmp_path):
    arguments = ("-mmsp", "--keep-correct", 0.9, "-o", tmp_path / "r")
    (clean,) = cli_json("fit", folder := write_run(tmp_path / "a", run), *arguments)["results"]
    assert "all 240 calibration rows" in refusal(
        "fit", folder, "--val", folder / "train.parquet", *arguments
    )
    run["val"] = joined(run["train"], run["val"])
    report = cli_json("fit", write_run(tmp_path / "b", run), *arguments)
    assert report["results"][0]["threshold"] == clean["threshold"]
    assert "240 of the 440 calibration rows are also in train" in report["notes"][0]


@pytest.mark.parametrize("command", ["evaluate", "fewshot", "compare"])
def test_judging_on_learned_rows(run, tmp_path, command):
    def arguments(name, **splits):
        return command, write_run(tmp_path / name, run | splits), "-mmsp", "-mfs-knns"

    assert "in train, which fs-knns" in refusal(*arguments("a", test=run["train"]))
    assert "--allow-overlap" in refusal(*arguments("b", ood=run["reference"]))
    assert cli_json(*arguments("b", ood=run["reference"]), "--allow-overlap")["results"]
    repeats = arguments("c", test=joined(run["test"], first(run["train"], 3)))
    assert "3 of the 253 evaluated rows" in " ".join(cli_json(*repeats)["notes"])


def test_a_coarse_model_and_ids_that_restart_are_no_leak(run):
    for split in ("train", "val", "test"):
        rows = run[split]
        rows["logits"] = 3.0 * np.eye(4)[rows["logits"].argmax(axis=1)]
        rows["id"] = [f"row-{number}" for number in range(len(rows["label"]))]
    for given in (
        run,
        {split: without(run[split], "features", "id") for split in ("train", "val", "test")},
    ):
        assert not [n for n in uosr.evaluate(given, "temperature").notes if "also in" in n]
        assert sum(uosr.fit(given, "msp", coverage=1).report.results[0].counts.values()) == 200


def test_a_leak_that_only_ids_show(run):
    run["train"]["id"] = 1000 + np.arange(240)
    run["test"] = {k: v * 1.001 if v.ndim > 1 else v for k, v in first(run["train"], 100).items()}
    with pytest.raises(InputError, match="100 of the 190 evaluated rows"):
        uosr.evaluate(run, "knn")


@pytest.mark.parametrize(("column", "flags"), [("id", ()), ("subject", ("--group", "subject"))])
def test_groups_are_the_unit(tmp_path, column, flags):
    rows = {"uncertainty": np.zeros(300), "label": [0] * 300, "prediction": [0] * 300}
    write(tmp_path / "val.parquet", rows | {column: np.arange(300) % 10})
    arguments = (
        "fit",
        tmp_path,
        "--score",
        "uncertainty",
        "--unknown-share",
        0,
        *flags,
        "-o",
        tmp_path / "r",
    )
    assert "--max-risk 0.26 could be met" in cli(*arguments, "--max-risk", 0.02, status=1).stderr
    assert cli_json(*arguments, "--max-risk", 0.26)["results"][0]["groups"] == 10


def test_repeating_rows_does_not_narrow_an_interval(run):
    def width(table):
        low, high = uosr.evaluate(table, "msp", bootstrap=400).results[0].intervals["accuracy"]
        return high - low

    rows = run["test"] | {"id": np.arange(160)}
    assert width(joined(*[rows] * 9)) == pytest.approx(width(rows), rel=0.2)
    assert width(without(joined(*[rows] * 9), "id")) < width(rows) / 2


def test_one_unknown_row_is_no_sample(run):
    run["val"]["label"][0] = -1
    with pytest.raises(InputError, match="only 1 unknown row,"):
        uosr.fit(run, "msp", max_risk=0.3)
    found = uosr.fit(run, "msp", max_risk=0.3, unknown_share=0.1, unknowns="listed")
    assert found.report.results[0].counts["ood"] == 30


def test_tables_say_what_each_method_learned_from(folder, tmp_path):
    methods = ("-mknn", "-mposterior", "-moe-head")
    uses = [[], ["val", "reference"], ["outliers"]]
    cli("score", folder, *methods, "-o", tmp_path / "s.csv")
    for source in (folder, tmp_path / "s.csv"):
        assert [each["uses"] for each in cli_json("evaluate", source, *methods)["results"]] == uses
    for style in ("table", "markdown", "latex"):
        assert "posterior (v,r)" in cli("evaluate", folder, *methods, "--format", style).stdout
    assert "val; reference" in cli("evaluate", folder, *methods, "--format", "csv").stdout
    assert cli_json("evaluate", folder, "-mposterior", "--no-references")["results"][0]["uses"] == [
        "val"
    ]


def test_new_classes_are_withheld_and_judged_apart():
    run = distinct_classes()
    run = {
        "test": run["val"],
        "reference": first(run["reference"], 120),
        "ood": {k: v[120:] for k, v in run["reference"].items()},
    }
    referenced, new = uosr.fewshot(run, [memorising], shots=2, new_classes=0.25).results
    assert [(r.classes, r.counts["ood"]) for r in (referenced, new)] == [
        ("referenced", 180),
        ("new", 60),
    ]
    assert referenced.metrics["auroc_osr"] == 1
    assert new.metrics["auroc_osr"] < 0.6


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_very_few_reference_classes_are_never_scored_by_their_own_scorer(classes, seed):
    run = distinct_classes(14)
    unknown = run["reference"] | {"prediction": np.zeros(420, int), "is_ood": np.ones(420, bool)}
    is_reference = unknown["label"] < classes
    splits = {
        "val": joined(
            run["val"] | {"is_ood": np.zeros(600, bool)},
            {k: v[~is_reference] for k, v in unknown.items()},
        ),
        "reference": {name: column[is_reference] for name, column in run["reference"].items()},
    }
    (found,) = uosr.fit(
        splits, memorising, coverage=0.5, unknown_share=0.3, seed=seed
    ).report.results
    assert found.unknown_classes == (13 if classes == 1 else 14)
    assert found.risk == pytest.approx(0.3, abs=0.04)
