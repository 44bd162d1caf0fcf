"""A rejector as an ONNX model. The catalogue's own suite compares every method that exports."""

import json
import sys

import numpy as np
import pytest
from helpers import cli, exported, judged, make_run, needs_onnx, refusal, with_passes, without
from scipy.special import softmax

import uosr_cli as uosr
from uosr_cli.deploy.exporting import export as exporting
from uosr_cli.numerics import softmax as formulas

pytestmark = needs_onnx
TREES = np.array(["ash", "elm", "fir", "oak"])


def rows_of(run):
    return {name: judged(run, name).astype(np.float32) for name in ("logits", "features")}


def assert_same_decisions(outputs, decided, names=np.arange(4)):  # noqa: B008
    assert outputs["uncertainty"] == pytest.approx(decided.uncertainty, rel=1e-4, abs=1e-5)
    assert list(names[outputs["prediction"]]) == list(decided.prediction)
    assert list(outputs["class_name"]) == list(map(str, decided.prediction))
    assert list(outputs["accept"]) == list(decided.accept) and 0 < decided.accept.mean() < 1


def test_the_model_explains_and_shortlists_as_the_rejector_does(tmp_path):
    run = make_run(noise=1.2)
    run["train"]["id"] = [f"row {number}" for number in range(240)]
    rejector = uosr.fit(
        run, "posterior", keep_correct=0.7, unknown_share=0.3, shortlist=0.9, bank=0.5
    ).rejector
    model, rows = exported(rejector, tmp_path), rows_of(run)
    outputs, said = model(**rows), rejector.explain(**rows)
    assert_same_decisions(outputs, said)
    assert [reason or None for reason in outputs["reason"]] == list(said.reason)
    for name in ("p_unknown", "p_wrong", "nearest_similarity"):
        assert outputs[name] == pytest.approx(getattr(said, name), abs=1e-4)
    for name in ("nearest_class", "nearest_id"):
        assert list(outputs[name]) == list(getattr(said, name))
    listed = [np.flatnonzero(row).tolist() for row in outputs["shortlist"]]
    assert listed == [sorted(classes or ()) for classes in said.shortlist]
    for count in (0, 1):
        few = model(**{name: column[:count] for name, column in rows.items()})
        assert few["uncertainty"] == pytest.approx(outputs["uncertainty"][:count], abs=1e-4)


def test_the_file_is_standard_and_says_what_it_promises(folder, tmp_path):
    import onnx

    saved, target = tmp_path / "r.uosr", tmp_path / "rule.onnx"
    (folder / "classes.txt").write_text("\n".join(TREES))
    cli("fit", folder, "-m", "posterior", "--max-risk", 0.2, "--unknown-share", 0, "-o", saved)
    assert "takes logits, features" in cli("export", saved, "-o", target).stderr
    model = onnx.load(target)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    facts = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(facts["classes"]) == list(TREES)
    assert "the risk is at most 20%" in json.loads(facts["promise"])["guarantee"]
    assert "is the input" in refusal("export", saved, "-o", saved)


@pytest.mark.parametrize("method", ["msp", "knn", "posterior"])
def test_a_row_that_decide_would_refuse_is_never_accepted(tmp_path, method):
    run = make_run()
    rejector, rows = uosr.fit(run, method, threshold=1e6).rejector, rows_of(run)
    rows["logits"][[0, 1], [3, 0]] = np.nan, np.inf
    rows["logits"][2], rows["logits"][3, 1] = -np.inf, -np.inf
    rows["features"][[4, 5], 7] = np.nan, -np.inf
    outputs, bad = exported(rejector, tmp_path)(**rows), [0, 1, 2] + [4, 5] * (method != "msp")
    assert list(np.flatnonzero(~outputs["accept"])) == bad
    assert np.isnan(outputs["uncertainty"][bad]).all() and (outputs["prediction"][bad] == -1).all()
    masked = rejector.decide(rows["logits"][3], rows["features"][3])
    assert outputs["uncertainty"][3] == pytest.approx(masked.uncertainty[0], rel=1e-3)


@pytest.mark.parametrize("method", ["msp", "entropy", "doctor"])
def test_a_saturated_softmax_keeps_its_order(tmp_path, method):
    model = exported(uosr.fit(make_run(), method, coverage=0.5).rejector, tmp_path)
    gaps = np.array([1, 10, 20, 40, 100, 690, 700, 750, 2000, 1e5], np.float32)
    uncertainty = model(logits=gaps[:, None] * np.eye(4, dtype=np.float32)[1])["uncertainty"]
    assert (np.diff(uncertainty) < 0).all() and uncertainty[-1] > 0


@pytest.mark.parametrize("by", ["prediction", "site", "floor"])
def test_each_group_has_its_threshold(tmp_path, by):
    run, groups = make_run(), {"site": ["north", "süd", "new"], "floor": [3, 7, 9]}
    if by in groups:
        run["val"][by] = np.where(run["val"]["logits"].max(axis=1) > 5, *groups[by][:2])
    rejector, rows = uosr.fit(run, "msp", coverage=0.6, by=by).rejector, rows_of(run)
    assert len(set(rejector.rule.thresholds.values())) > 1
    rows |= {"group": np.resize(groups[by], 250)} if by in groups else {}
    assert_same_decisions(exported(rejector, tmp_path)(**rows), rejector.decide(**rows))


@pytest.mark.parametrize("form", ["probs", "percent", "lone", "kept", "passes", "asked"])
def test_it_takes_the_outputs_in_the_form_that_it_was_fitted_on(tmp_path, form):
    run = make_run(classes=2 if form == "lone" else 4)
    run = with_passes(run) if form == "passes" else run
    options, role = {}, "probs" if form in ("probs", "percent") else "logits"
    for rows in (val := without(run["val"], "features"), test := dict(run["test"])):
        logits = rows.pop("logits")
        rows[role] = {
            "probs": softmax(logits, axis=-1),
            "percent": (100 * softmax(logits, axis=-1)).round(),
            "lone": logits[:, 1:] - logits[:, :1],
            "kept": np.concatenate([logits[..., :1] + 1, logits], axis=-1),
        }.get(form, logits).astype(np.float32)
    options = {"keep_outputs": [1, 2, 3, 4]} if form == "kept" else {}
    rejector = uosr.fit(uosr.Run({"val": val}, **options), "msp", coverage=0.5).rejector
    given = {"probs": softmax(test["logits"], axis=1)} if form == "asked" else {role: test[role]}
    model = exported(rejector, tmp_path, probs=form == "asked")
    assert_same_decisions(model(**given), rejector.decide(**given))
    if "probs" in given:
        assert not model(probs=given["probs"] * 2)["accept"].any()
        assert np.isnan(model(probs=given["probs"] / 2)["uncertainty"]).all()


def test_a_confidence_column_with_abstentions(tmp_path):
    confidence, answers = np.linspace(0.3, 1, 200), np.resize([*TREES, "pass"], 200)
    val = {
        "confidence": confidence,
        "prediction": answers,
        "label": np.resize([*TREES, "ash"], 200),
    }
    rejector = uosr.fit(uosr.Run({"val": val}, abstentions="pass"), coverage=0.5).rejector
    outputs = exported(rejector, tmp_path)(
        score=confidence, model_prediction=np.resize([0, 1, 2, 3, -1], 200)
    )
    assert list(outputs["accept"]) == list(
        rejector.decide(score=confidence, prediction=answers).accept
    )


def test_what_cannot_be_exported_is_refused_by_name(folder, tmp_path, monkeypatch):
    saved, target = tmp_path / "r.uosr", tmp_path / "rule.onnx"
    (tmp_path / "mine.py").write_text("def flat(logits):\n    return -logits.max(axis=1)\n")
    for method, words in (
        ("trust", "trust cannot be"),
        (f"{tmp_path}/mine.py:flat", "your own scorer"),
    ):
        cli("fit", folder, "-m", method, "--coverage", 0.5, "-o", saved)
        assert words in refusal("export", saved, "-o", target)
    cli("fit", folder, "-m", "vim", "--coverage", 0.5, "-o", saved)
    assert "needs true logits" in refusal("export", saved, "--probs", "-o", target)
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "_MOST_BYTES", 100)
        assert "--bank" in refusal("export", saved, "-o", target)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "uosr_cli.deploy.exporting.model", None)
        assert "'onnx' extra" in refusal("export", saved, "-o", target)
    assert not target.exists()


def test_a_model_that_differs_is_not_written(tmp_path, monkeypatch):
    rejector, exact = uosr.fit(make_run(), "msp", coverage=0.5).rejector, formulas.row_sums
    monkeypatch.setattr(
        formulas,
        "row_sums",
        lambda rows: exact(rows) * (1 if isinstance(rows, np.ndarray) else 1.01),
    )
    with pytest.raises(uosr.InputError, match="does not decide as the rejector does"):
        uosr.export(rejector, tmp_path / "rule.onnx")
    assert not list(tmp_path.iterdir())
