import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import uosr_cli as uosr
from uosr_cli import InputError


def test_metrics_of_plain_arrays():
    random = np.random.default_rng(0)
    u, correct, unknown = random.random(99), random.random(99) < 0.7, random.random(99) < 0.3
    metrics = uosr.measure(u, correct, unknown)
    assert metrics["auroc_uosr"] == pytest.approx(roc_auc_score(unknown | ~correct, u))
    assert metrics["auroc_osr"] == pytest.approx(roc_auc_score(unknown, u))
    assert uosr.measure([1, 2], [1, 0])["auroc_osr"] is None
    for arguments in (([1, np.nan], [1, 0]), ([1, 2], [1, 2]), ([1, 2], [1]), ([], [])):
        with pytest.raises(InputError):
            uosr.measure(*arguments)


def test_a_report_as_a_frame_a_table_and_figures(run):
    run["ood_<b>"] = run.pop("ood")
    report = uosr.evaluate(run, ["msp", "p-norm"], details=True)
    frame = report.to_pandas()
    assert frame["aurc"].tolist() == [result.metrics["aurc"] for result in report.results]
    assert pa.table(report) == report.to_arrow()
    assert "&lt;b&gt;" in report._repr_html_() and "<b>" not in report._repr_html_()
    assert uosr.figures(report)["roc"].axes[0].get_title("left") == "ROC"
