"""Users' own scorers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import cli, cli_json, judged, refusal, scores, without
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture

import uosr_cli as uosr
from uosr_cli import InputError
from uosr_cli.scorers.own.source_files import run_source_file

SOURCE = """
import numpy as np

def far(features, train_features, power=2):
    return (np.abs(features - train_features.mean(axis=0)) ** power).mean(axis=1)

def broken(features):
    return features[:, 99]
"""


class Centres:
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, train_features, train_labels):
        self.means = np.stack(
            [train_features[train_labels == c].mean(0) for c in np.unique(train_labels)]
        )

    def score(self, features):
        return self.scale * np.linalg.norm(features[:, None] - self.means, axis=2).min(axis=1)


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def test_a_file_in_every_command(run, folder, mine, tmp_path):
    method, saved = f"{mine}:far:power=1.5", tmp_path / "r.uosr"
    gaps = np.abs(judged(run, "features") - run["train"]["features"].mean(axis=0))
    truth = (gaps**1.5).mean(axis=1)
    assert scores(run, method) == pytest.approx(truth, rel=1e-5)
    (result,) = cli_json("evaluate", folder, "-m", method, "--require", "far.aurc<=1")["results"]
    assert result["spec"] == method
    assert cli_json("fewshot", folder, "-m", method)["results"][0]["metrics"] == result["metrics"]
    assert cli_json("compare", folder, "-mmsp", "-m", method, "--bootstrap", 20)["results"]
    assert cli_json("openness", folder, "-m", method, "--trials", 1)["results"]
    assert cli_json("openworld", folder, "-m", method, "--trials", 1)["results"]
    assert cli_json("methods", method)["results"][0]["needs"] == ["features", "train (features)"]
    cli("fit", folder, "-m", method, "--coverage", 0.5, "-o", saved)
    cli("apply", saved, folder, "-m", f"{mine}:far", "-o", tmp_path / "out")
    applied = pq.read_table(tmp_path / "out")["uncertainty"].to_numpy()
    assert applied == pytest.approx(truth, rel=1e-5)


def test_loading_runs_only_the_code_that_the_caller_supplies(folder, mine, tmp_path):
    saved = tmp_path / "r.uosr"
    cli("fit", folder, "-m", f"{mine}:far", "--coverage", 0.5, "-o", saved)
    mine.write_text(
        f"open({str(tmp_path / 'ran')!r}, 'w')\n" + SOURCE.replace("mean(axis=1)", "max(axis=1)")
    )
    assert "Supply the scorer with --method" in refusal("apply", saved, folder)
    assert not (tmp_path / "ran").exists()
    assert "your scorer has changed" in refusal("apply", saved, folder, "-m", f"{mine}:far")


@pytest.mark.parametrize("given", [Centres, Centres(2.0), uosr.Scorer(Centres, scale=2)])
def test_a_class_keeps_its_attributes(run, tmp_path, given):
    by_hand = Centres(1.0 if given is Centres else 2.0)
    by_hand.fit(run["train"]["features"], run["train"]["label"])
    uosr.Scorer(given).fit(run).save(tmp_path / "s.uosr")
    loaded = uosr.Scorer.load(tmp_path / "s.uosr", Centres)
    assert set(loaded.state) == {"fitted.attribute.means", "fitted.attribute.scale"}
    assert loaded.score(run["test"]) == pytest.approx(by_hand.score(run["test"]["features"]))


@pytest.mark.parametrize(
    "make", [partial(IsolationForest, n_estimators=5), partial(GaussianMixture, 3)]
)
def test_a_scikit_learn_detector(run, tmp_path, make):
    truth = (
        -make(random_state=0).fit(run["train"]["features"]).score_samples(run["test"]["features"])
    )
    uosr.fit(run, make(), coverage=0.5).rejector.save(tmp_path / "r.uosr")
    assert uosr.Rejector.load(tmp_path / "r.uosr", make()).decide(
        run["test"]
    ).uncertainty == pytest.approx(truth)


def test_references_follow_the_episodes_and_may_be_optional(run):
    seen = set()

    def near(features, reference_features=None, reference_labels=None):
        seen.add(None if reference_labels is None else tuple(np.bincount(reference_labels)))
        return features[:, 0]

    uosr.fewshot(run, [near], shots=2)
    uosr.evaluate(
        without(run, "reference"), [near, lambda probs: probs[:, 0], lambda probs: probs[:, 1]]
    )
    assert seen == {(2, 2, 2), None}


def test_it_cannot_change_what_other_methods_read(run):
    def zeroing(features):
        features[:] = 0
        return features[:, 0]

    truth = scores(run, "l1-norm")
    assert (uosr.score(run, [zeroing, "l1-norm"]).uncertainty["l1-norm"] == truth).all()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (lambda features: features, r"your code .* returned shape \(250, 12\)"),
        (lambda features: None, "returned None"),
        (
            lambda features: np.log(features[:, 0] - 1),
            "your code gave NaN or infinity for test, row",
        ),
        (lambda features: features[:, 0] / features[:, 0].mean(), "another score in another batch"),
        (lambda features, labels: labels, "may not see the labels"),
        (lambda features, width: features[:, 0], "'width' that uosr cannot fill"),
        (lambda train_features: 1, "no argument for the rows"),
        (42, "is not a scorer"),
    ],
)
def test_faults_are_reported_as_theirs(run, code, words):
    with pytest.raises(InputError, match=words):
        uosr.evaluate(run, [code])


def test_faults_in_a_file(folder, mine):
    assert f"IndexError at {mine}, line 8" in refusal("evaluate", folder, "-m", f"{mine}:broken")
    assert "it defines far, broken" in refusal("evaluate", folder, "-m", f"{mine}:near")
    mine.write_text("def (")
    assert "SyntaxError" in refusal("evaluate", folder, "-m", f"{mine}:far")


def test_an_entry_point(run, mine, tmp_path, monkeypatch):
    truth, info = scores(run, f"{mine}:far"), tmp_path / "mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[uosr.methods]\nfar-out = mine:far\ngone = mine:gone\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert (scores(run, "far-out:power=2") == truth).all()
    assert "far-out" in uosr.score({"test": run["test"], "train": run["train"]}, "all").uncertainty
    assert [skip.method for skip in uosr.methods().skipped] == ["gone"]


def test_each_file_gets_the_helpers_of_its_own_folder(run, tmp_path):
    for name, sign in (("a", "-"), ("b", "+")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_utils.py").write_text(f"def f(z): return {sign}z.max(1)\n")
        (tmp_path / name / "mine.py").write_text(
            "import own_utils\ndef s(logits): return own_utils.f(logits)\n"
        )
    a, b = uosr.score(run, [f"{tmp_path / name}/mine.py:s" for name in "ab"]).uncertainty.values()
    assert a.tolist() == (-b).tolist()


@pytest.mark.parametrize("at_the_top", ["", "import own_late\n"])
@pytest.mark.parametrize("inside", ["from own_late import f", "import own_late; f = own_late.f"])
def test_an_import_inside_a_function_gets_its_own_folders_helper(run, tmp_path, at_the_top, inside):
    for name, sign in (("a", "-"), ("b", "+")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_late.py").write_text(f"def f(z): return {sign}z.max(1)\n")
        source = f"{at_the_top}def s(logits):\n    {inside}\n    return f(logits)\n"
        (tmp_path / name / "mine.py").write_text(source)
    a, b = uosr.score(run, [f"{tmp_path / name}/mine.py:s" for name in "ab"]).uncertainty.values()
    assert b == pytest.approx(judged(run, "logits").max(axis=1))
    assert a.tolist() == (-b).tolist()


def test_a_shared_helper_counts_for_every_file_that_imports_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_shared.py").write_text("import own_deeper\n")
    (tmp_path / "own_deeper.py").write_text("")
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.py").write_text("import own_shared\n")
    before = [run_source_file(tmp_path / name / "mine.py")[1] for name in "ab"]
    (tmp_path / "own_deeper.py").write_text("SIGN = -1\n")
    assert not set(before) & {run_source_file(tmp_path / name / "mine.py")[1] for name in "ab"}


def test_an_edit_in_a_subfolder_is_seen_by_a_running_process_and_its_cache(folder, tmp_path):
    (tmp_path / "own_lib").mkdir()
    (tmp_path / "mine.py").write_text("from own_lib.f import f\ndef s(logits): return f(logits)\n")
    method, seen = f"{tmp_path}/mine.py:s", []
    for sign in "-+-":
        (tmp_path / "own_lib/f.py").write_text(f"def f(z): return {sign}z.max(1)\n")
        seen.append(uosr.score(folder, method, cache=tmp_path / "cache"))
    assert seen[0].uncertainty[method].tolist() == (-seen[1].uncertainty[method]).tolist()
    assert [any("from the cache" in note for note in s.notes) for s in seen] == [
        False,
        False,
        True,
    ]


def test_fit_sets_only_the_documented_parameter(run):
    def mine(logits, novel_share=0.1, unknown_share=0.5):
        return -logits.max(axis=1)

    rejector = uosr.fit(run, mine, coverage=0.5, unknown_share=0.2).rejector
    assert rejector.method == "mine:novel_share=0.1,unknown_share=0.2"


def test_an_unhashable_scorer_is_applied_into_a_folder(folder, tmp_path):
    @dataclass
    class Scaled:
        scale: float = 2.0

        def score(self, logits):
            return -self.scale * logits.max(axis=1)

    uosr.fit(folder, Scaled(), coverage=0.5).rejector.save(tmp_path / "r.uosr")
    assert uosr.apply(tmp_path / "r.uosr", folder, tmp_path / "out", method=Scaled()).rows == 250
