import base64
import io
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SHARED, cli, needs_shared, refusal, write

import uosr_cli as uosr
from uosr_cli.metrics.curves import histogram
from uosr_cli.metrics.outcomes import Outcomes
from uosr_cli.render.figures.rows import distributions
from uosr_cli.render.figures.style import Palette
from uosr_cli.render.views.lookup import view_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = '_<img src="missing.png">$\\frac$&猫'
TINY = {
    "id": list("abcdefg"),
    "label": ["x", "x", "y", "y", "cat", "cat", "dog"],
    "prediction": ["x", "x", "x", "y", "y", "y", "x"],
    "is_ood": [0, 0, 0, 0, 1, 1, 1],
    "uncertainty": [1, 2, 7, 5, 4, 3, 6],
}


def pictures(report):
    """Without the layout, which takes most of the time."""
    return view_of(report).figures(report)


@pytest.mark.parametrize(("rows", "digits"), [(30, 0), (5000, 0), (5000, 5)])
def test_the_areas_under_the_curves_are_the_tables(rows, digits):
    random = np.random.default_rng(rows)
    kinds = random.integers(0, 3, rows)
    table = {"label": np.choose(kinds, [0, 1, -1]), "prediction": 0 * kinds}
    report = uosr.evaluate(
        table | {"uncertainty": random.normal(kinds).round(digits)}, details=True
    )
    lines = {p.name: p.figure.axes[0].lines[0] for p in pictures(report) if p.figure.axes[0].lines}
    for name, key in (("risk-coverage", "aurc"), ("roc", "auroc_uosr"), ("oscr", "oscr")):
        x, y = lines[name].get_path().vertices.T
        assert np.trapezoid(y, x) == pytest.approx(report.results[0].metrics[key], abs=5e-4), name


def test_the_failures_and_the_opening_sentences():
    report = uosr.evaluate(TINY, details=True)
    detail = report.results[0].detail
    assert detail.failures[1] == [("c", "y", "x", 7)]
    assert [failure.id for failure in detail.failures[2]] == ["f", "e", "g"]
    assert detail.confusions == [("cat", "y", 2, 2)]
    _, second, third = view_of(report).summary(report)
    assert "0% of the misclassified rows and 67% of the unknown rows" in second
    assert "mostly unknown rows" in third


@pytest.mark.parametrize(
    ("scale", "spread"),
    [
        ("linear", lambda z: z),
        ("log", lambda z: np.exp(20 * z)),
        ("symlog", lambda z: np.sinh(9 * z)),
    ],
)
def test_scores_of_any_range_fill_their_bins(scale, spread):
    bins = histogram(
        Outcomes(spread(np.random.default_rng(0).normal(size=3000)), np.arange(3000) % 3)
    )
    assert (bins.scale, bins.counts.sum()) == (scale, 3000)
    assert bins.counts.sum(axis=0).max() < 300


@pytest.mark.parametrize(
    ("command", "options", "figures"),
    [
        ("calibrate", "--temperature 2", "distributions reliability temperature"),
        ("compare", "-m msp -m knn --metric aurc --bootstrap 20", "change-aurc"),
        ("openness", "-m nno --trials 2", "openness"),
        ("openworld", "-m nno --trials 2", "open-world-nno"),
        ("adapt", "-m nno --live 0 --trials 2", "adapt-nno"),
    ],
)
def test_each_command_draws_its_figures(folder, tmp_path, command, options, figures):
    outputs = ("--report", tmp_path / "r.html", "--plots", tmp_path / "p")
    cli(command, folder, *options.split(), *outputs, "--plot-size", "3.5x3")
    assert sorted(path.stem for path in (tmp_path / "p").iterdir()) == figures.split()
    for path in (tmp_path / "p").iterdir():
        assert struct.unpack(">4s12x2i", path.read_bytes()[:24]) == (b"\x89PNG", 1050, 900)
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == len(figures.split())
    assert f"uosr {uosr.__version__} {command}" in page


def test_every_figure_has_labelled_axes(run):
    report = uosr.fewshot(run, ["msp", "fs-knns"], shots=[1, 5], episodes=2, details=True)
    drawn = {picture.name: picture.figure for picture in pictures(report)}
    assert {"shots", "fusion-1shot", "fusion-5shot"} <= set(drawn)
    for name, figure in drawn.items():
        assert figure.axes[-1].get_xlabel(), name
        assert figure.axes[-1].get_ylabel() or figure.get_supylabel() or "ranking" in name, name


@pytest.mark.parametrize(("kind", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_vector_figures_of_rows_that_are_all_alike(tmp_path, kind, start):
    report = uosr.evaluate(
        {"label": [0, 0], "prediction": [0, 0], "uncertainty": [0, 0]}, details=True
    )
    assert [
        path.read_bytes().startswith(start) for path in uosr.save_plots(report, tmp_path, kind)
    ] == [True] * 2


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    table = TINY | {
        "id": [HOSTILE] * 7,
        "label": [*TINY["label"][:4], *[HOSTILE] * 3],
        HOSTILE: range(7),
    }
    path = write(folder / "<b>$x$.parquet", table)
    options = ("--score", HOSTILE, "-m", "uncertainty", "--require", "aurc<0.01")
    cli("evaluate", path, *options, "--report", folder / "r.html", status=1)
    return folder / "r.html"


def test_users_text_stays_text_on_the_page(hostile_page):
    page = hostile_page.read_text()
    assert "2 of 2 gates failed" in page
    assert "&lt;img src=&quot;missing.png&quot;&gt;" in page
    assert "<b>" not in page
    sources = re.findall(r'<img[^>]* src="([^"]*)"', page)
    assert all(source.startswith("data:") for source in sources)
    figure = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    for part in ("_<img", "$&猫"):
        assert any(part in text for text in figure.itertext())


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_in_a_browser(hostile_page, tmp_path):
    def visit(page):
        """Console messages, and the requests that the page itself made."""
        log = tmp_path / f"{page.stem}.json"
        flags = "headless disable-gpu no-first-run disable-background-networking disable-sync "
        flags += "disable-component-update disable-quic enable-logging=stderr dump-dom"
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags += " no-sandbox"
        command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--log-net-log={log}"]
        command += [
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={tmp_path / page.stem}",
        ]
        done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=60)
        assert "</html>" in done.stdout
        starts = (event.get("params", {}) for event in json.loads(log.read_text())["events"])
        requests = [
            s["url"]
            for s in starts
            if "url" in s and "file://" in s.get("network_isolation_key", "")
        ]
        return [line for line in done.stderr.splitlines() if ":CONSOLE" in line], requests

    # The same checks must catch a page that does misbehave. Its host never resolves.
    control = tmp_path / "control.html"
    control.write_text('<img src="http://page.invalid/a.png"><script>undefinedName</script>')
    assert all(visit(control))
    assert visit(hostile_page) == ([], [])


def test_the_terminal_detail(tmp_path):
    text = cli("evaluate", write(tmp_path / "t.parquet", TINY), "--detail", "uncertainty").stdout
    assert re.search(r"InW +1 +\| +█\|", text)
    assert re.search(r"100% +7 +57\.1% +100\.0%", text)
    assert max(map(len, text.splitlines())) <= 80


def test_problems_are_found_before_the_work(tmp_path, monkeypatch):
    path = tmp_path / "damaged.parquet"
    path.write_text("PAR1")
    assert "folder does not exist" in refusal(
        "evaluate", path, "--report", tmp_path / "no" / "r.html"
    )
    assert "not a writable folder" in refusal("evaluate", path, "--plots", path / "figures")
    assert "is the input" in refusal("evaluate", path, "--report", path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in refusal("evaluate", path, "--plots", tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_scores_of_any_shape_can_be_drawn(seed):
    random = np.random.default_rng(seed)
    scores = random.lognormal(0, random.choice([0.01, 1, 30]), 300) * 10.0 ** random.choice(
        [-200, -8, 0, 20]
    )
    scores *= random.choice([[1], [-1]][seed % 2] if seed % 3 else [1, -1], 300)
    scores[random.random(300) < random.choice([0, 0.02, 0.5, 0.99])] = 0
    rows = {
        "uncertainty": scores,
        "label": random.choice([0, 0, 1, -1], 300),
        "prediction": [0] * 300,
    }
    (result,) = uosr.evaluate(rows, details=True).results
    assert result.detail.histogram.counts.sum() == 300
    (picture,) = distributions({"u": (result, result.detail)}, Palette(["u"]))
    picture.figure.savefig(io.BytesIO(), format="svg")


@needs_shared
def test_every_published_file_can_be_drawn():
    paths = sorted((SHARED / "data" / "published").glob("*-scratch/*.npz"))
    paths += sorted((SHARED / "data" / "published").glob("image-pretrained/*.npz"))
    for result in uosr.evaluate(paths, details=True).results:
        (picture,) = distributions({"u": (result, result.detail)}, Palette(["u"]))
        assert picture.figure.axes[0].get_xticks().size


def test_audit_draws_its_figures(folder, tmp_path):
    uosr.fit(folder, "knn", max_risk=0.2, unknown_share=0).rejector.save(tmp_path / "r.uosr")
    cli("audit", tmp_path / "r.uosr", folder, "--by", "prediction", "--plots", tmp_path / "plots")
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == [
        "outcomes.png",
        "risk.png",
    ]


@pytest.mark.parametrize("command", [uosr.evaluate, uosr.table])
def test_a_renamed_method_stays_in_its_sweep(folder, command):
    report = command(folder, ["knn:k=1,5,10"], details=True).renamed({"knn:k=1": "Ours"})
    line = uosr.figures(report)["sweep-knn-k"].axes[0].lines[0]
    assert list(line.get_xdata()) == [1, 5, 10]
