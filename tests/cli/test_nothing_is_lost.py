"""No call changes what it was given, and no output takes the place of somebody's work."""

import numpy as np
import pytest
from helpers import cli, refusal

import uosr_cli as uosr


@pytest.fixture
def rejector(folder, tmp_path):
    uosr.fit(folder, "msp", keep_correct=0.9).rejector.save(tmp_path / "r.uosr")
    return tmp_path / "r.uosr"


def test_a_run_cannot_be_changed(run):
    shared = uosr.Run({"test": run["test"]})
    before = uosr.evaluate(shared, "msp")
    two_classes = {name: column[run["val"]["label"] < 2] for name, column in run["val"].items()}
    subset = uosr.Run({"val": two_classes}, keep_outputs=[0, 1])
    uosr.audit(uosr.fit(subset, "msp", coverage=0.8).rejector, shared)
    assert uosr.evaluate(shared, "msp") == before
    with pytest.raises(AttributeError):
        shared.options = None


def test_a_split_beside_the_input_is_not_replaced(folder, rejector):
    test, train = folder / "test.parquet", folder / "train.parquet"
    for command in (
        ("score", test, "-mmsp"),
        ("apply", rejector, test),
        ("monitor", rejector, test, "--sample", 5),
    ):
        assert "part of the run" in refusal(*command, "-o", train)
    with pytest.raises(uosr.InputError, match="part of the run"):
        uosr.score(test, "msp").save(folder / "head.npz")


def test_the_files_of_a_scorer_are_not_replaced(folder, tmp_path):
    (code := tmp_path / "mine.py").write_text("def far(logits, table=''): return -logits.max(1)\n")
    (table := tmp_path / "priors.csv").write_text("label,prior\n")
    method = ("-m", f"{code}:far:table={table}")
    assert "Python source" in refusal("fit", folder, *method, "--coverage", 0.9, "-o", code)
    for command in ("evaluate", "score"):
        assert "is the input" in refusal(command, folder, *method, "-o", table)
    with pytest.raises(uosr.InputError, match="is the input"):
        uosr.fit(folder, method[1], coverage=0.9).rejector.save(table)


@pytest.mark.parametrize("column", ["label", "remark"])
def test_a_sample_is_replaced_only_until_somebody_writes_in_it(folder, rejector, tmp_path, column):
    draw = ("monitor", rejector, folder, "--sample", 20, "-o", sheet := tmp_path / "sheet.csv")
    cli(*draw)
    cli(*draw, "--seed", 1)
    header, *lines = sheet.read_text().replace('"label"', '"spare"').splitlines()
    sheet.write_text(edited := "\n".join([f"{header},{column}", *(f"{line},1" for line in lines)]))
    assert f"'{column}' has been filled in" in refusal(*draw)
    assert f"'{column}' has been filled in" in refusal("apply", rejector, folder, "-o", sheet)
    assert sheet.read_text() == edited


def test_one_string_is_a_list_of_one(run):
    for rows in (run["test"], run["val"]):
        rows["mine"] = rows["text"] = np.linspace(0, 1, len(rows["label"]))
    run["ood"] |= {"mine": np.ones(90), "label": np.repeat(["cat", "a", "t"], 30)}
    opened = uosr.Run(run, scores="mine", exclude_ood_classes="cat", ignore_labels="10")
    (result,) = uosr.evaluate(opened, metrics="risk@0.5", require="aurc<=1").results
    assert (result.method, tuple(result.counts.values())[2]) == ("mine", 60)
    assert sum(result.counts.values()) == 220
    assert "text" in uosr.fit(run, "msp", coverage=1, show="text").report.failures[0]
    assert "AURC" in uosr.as_text(uosr.evaluate(run, "msp"), "markdown", "aurc")
    assert uosr.measure([0, 1], [1, 0], metrics="risk@0.5")["risk@0.5"] == 0


def test_python_errors_name_keywords_and_leave_paths_alone(tmp_path, run):
    with pytest.raises(uosr.InputError, match="my --seed run does not exist"):
        uosr.evaluate(tmp_path / "my --seed run")
    with pytest.raises(uosr.InputError, match=r"Pass unknown_share= with"):
        uosr.fit(run, "msp", max_risk=0.1)
    with pytest.raises(uosr.InputError, match=r"columns=\{'label': 'truth'\}"):
        uosr.evaluate(uosr.Run(run, columns={"label": "truth"}))
    with pytest.raises(uosr.InputError, match="unknowns='listed'"):
        uosr.fit(run, "msp", max_risk=0.1, unknown_share=0.1)


def test_table_takes_no_option_that_it_would_drop(folder):
    for option in ({"require": "aurc<=0"}, {"by": "label"}):
        with pytest.raises(TypeError):
            uosr.table(folder, "msp", **option)
