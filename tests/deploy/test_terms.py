"""A rejector keeps how its rows are read, its unit and its model, and uses them unasked."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, refusal, without, write

import uosr_cli as uosr


def saved(tmp_path, run, method="msp", **options):
    uosr.fit(uosr.Run(run, **options), method, keep_correct=0.8).rejector.save(tmp_path / "r.uosr")
    return tmp_path / "r.uosr"


def test_columns_and_padding_are_remembered(run, tmp_path):
    def renamed(rows):
        return {
            "out": rows["logits"],
            "truth": np.where(np.arange(len(rows["label"])) < 10, 99, rows["label"]),
        }

    options = {"columns": {"logits": "out", "label": "truth"}, "ignore_labels": [99]}
    rejector, new = saved(tmp_path, {"val": renamed(run["val"])}, **options), renamed(run["test"])
    path = write(tmp_path / "new.parquet", new)
    direct = cli_json("audit", rejector, path)["results"][0]
    assert (sum(direct["counts"].values()), direct["counts"]["ood"]) == (150, 0)
    cli("apply", rejector, path, "-o", tmp_path / "out.csv")
    assert (
        cli_json("audit", rejector, tmp_path / "out.csv")["results"][0]["counts"]
        == direct["counts"]
    )
    assert uosr.monitor(rejector, without(new, "truth")).results[0].rows == 160
    frame = pd.DataFrame({"out": list(new["out"])})
    assert (
        uosr.Rejector.load(rejector).decide(frame).prediction.tolist()
        == new["out"].argmax(1).tolist()
    )
    assert uosr.audit(rejector, run["test"]).results[0].counts["ood"] == 0  # usual names still do


@pytest.mark.parametrize("pattern", ["logit_{}", "P({})", "{}"])
def test_decide_reads_columns_that_are_named_after_classes(run, tmp_path, pattern):
    names, logits = np.array(["ash", "elm", "fir", "oak"]), run["val"]["logits"]
    outputs = (
        logits if "logit" in pattern else np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    )
    columns = {pattern.format(name): column for name, column in zip(names, outputs.T)}
    rejector = uosr.Rejector.load(
        saved(tmp_path, {"val": columns | {"label": names[run["val"]["label"]]}})
    )
    backwards = pd.DataFrame(columns).iloc[:, ::-1]
    assert rejector.decide(backwards).prediction.tolist() == names[logits.argmax(1)].tolist()
    assert (
        rejector.decide(pd.DataFrame(logits)).prediction.tolist()
        == names[logits.argmax(1)].tolist()
    )


def test_the_unit_is_remembered(run, tmp_path):
    rejector = saved(tmp_path, {"val": run["val"] | {"who": np.arange(200) // 2}}, group="who")
    new = run["test"] | {"who": np.arange(160) // 16}

    def width(source):
        low, high = uosr.audit(rejector, source).results[0].intervals["coverage"]
        return high - low

    uosr.apply(rejector, new, tmp_path / "out.parquet")
    assert width(new) == width(tmp_path / "out.parquet") > 3 * width(run["test"])
    for command in (uosr.audit, uosr.monitor):
        assert "rows of one 'who'" in " ".join(command(rejector, run["test"]).caveats)


def test_ids_that_were_to_make_no_units_are_still_carried(run, tmp_path):
    rejector = saved(tmp_path, {"val": run["val"] | {"id": np.arange(200) % 5}}, columns={"id": ""})
    new = run["test"] | {"id": np.arange(160) % 5 + 7}
    assert (
        uosr.audit(rejector, new).results[0].intervals
        == uosr.audit(rejector, run["test"]).results[0].intervals
    )
    assert cli_json("apply", rejector, write(tmp_path / "new.parquet", new))[0]["id"] == 7


def quantised(values):
    step = np.abs(values).max() / 127
    return step * np.round(values / step)


@pytest.mark.parametrize("given", [("val", "head"), ("val",)])
@pytest.mark.parametrize("method", ["msp", "l1-norm"])
def test_another_models_outputs_are_refused(run, tmp_path, method, given):
    rejector, rows = saved(tmp_path, {split: run[split] for split in given}, method), run["test"]
    weight, bias = run["head"].values()
    copies = [
        {
            name: column.astype(np.float16) if column.ndim > 1 else column
            for name, column in rows.items()
        },
        rows | {"logits": quantised(rows["features"]) @ quantised(weight).T + bias},
        run["ood"],
    ]
    assert [uosr.monitor(rejector, copy).results[0].rows for copy in copies] == [160, 160, 90]
    other = write(
        tmp_path / "other.parquet", rows | {"logits": rows["features"] @ (1.3 * weight).T}
    )
    for command in (("apply",), ("apply", "-o", tmp_path / "parts"), ("audit",), ("monitor",)):
        assert "Fit a rejector for this model" in refusal(command[0], rejector, other, *command[1:])
    assert not (tmp_path / "parts").exists()
    assert len(cli_json("apply", rejector, other, "--allow-other-model")) == 160
    assert (
        "another model" in cli_json("audit", rejector, other, "--allow-other-model")["caveats"][0]
    )
    (watched,) = cli_json("monitor", rejector, other, "--allow-other-model")["results"]
    assert watched["drift"] and watched["metrics"]["risk"] is None


def test_logits_that_are_not_linear_in_the_features_are_not_checked(run, tmp_path):
    rejector = saved(
        tmp_path, {"val": run["val"] | {"features": np.sin(3 * run["val"]["features"])}}
    )
    assert uosr.Rejector.load(rejector).model is None
