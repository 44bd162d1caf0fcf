"""A report as one HTML file that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from uosr_cli.lists import counted, unique
from uosr_cli.render.formats import grids_of
from uosr_cli.render.tables.gates import gate_grid
from uosr_cli.render.tables.grid import Grid, text_column
from uosr_cli.render.tables.markup import html_escaped, html_table
from uosr_cli.render.view import Banner
from uosr_cli.render.views.lookup import view_of
from uosr_cli.reports.report import Report

if TYPE_CHECKING:
    from uosr_cli.render.figures.gallery import Image

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#1c1c1c;background:#fff;max-width:72rem;
margin:0 auto;padding:1rem 1rem 3rem;overflow-wrap:break-word}
h1{font-size:1.6rem}h2{margin-top:2.5rem;border-bottom:1px solid #ddd;font-size:1.3rem}
h3{font-size:1rem;margin:1.6rem 0 .3rem}.lead{font-size:1.15rem;max-width:50rem}
.small,figcaption{color:#555;font-size:.875rem;margin:.4rem 0}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{padding:.2rem .7rem;text-align:left;border-bottom:1px solid #e6e6e6}
th{border-color:#888;vertical-align:bottom}.number{text-align:right}
td.number,td.short{white-space:nowrap}td.long{min-width:9rem;overflow-wrap:anywhere}
tr>:first-child{position:sticky;left:0;background:#fff;padding-left:0}
.best{font-weight:700;background:#e3f1ea}.bad,.good,.neutral{font-weight:700;padding:.4rem .8rem;
border-left:4px solid;max-width:48rem}.bad{color:#9b1c1c;background:#fdeeee}
.good{color:#14602f;background:#e9f5ed}.neutral{color:#3d3d3d;background:#f0f0f0}
.caveat{max-width:48rem;padding:.4rem .8rem;border-left:4px solid #b7791f;background:#fdf6e7}
.figures{columns:28rem;column-gap:2.5rem}figure{margin:0 0 1.8rem;break-inside:avoid;
max-width:40rem}img{width:100%}
@media(max-width:40rem){table{font-size:.875rem}th,td{padding:.2rem .45rem}}
"""


def _figures(images: "Sequence[Image]") -> Iterator[str]:
    for section in unique(image.section for image in images):
        if section:
            yield f"<h3>{html_escaped(section)}</h3>"
        yield '<div class="figures">'
        for image in (image for image in images if image.section == section):
            source = f"data:image/svg+xml;base64,{b64encode(image.data).decode()}"
            yield f'<figure><img alt="{html_escaped(image.name)}" src="{source}">'
            yield f"<figcaption>{html_escaped(image.caption)}</figcaption></figure>"
        yield "</div>"


def _skipped(report: Report[Any]) -> Iterator[str]:
    if reasons := unique(skip.reason for skip in report.skipped):
        names = (", ".join(s.method for s in report.skipped if s.reason == r) for r in reasons)
        yield html_table(Grid("", [text_column("Methods", names), text_column("Reason", reasons)]))


def _banners(report: Report[Any]) -> Iterator[Banner]:
    """Yield the finding and the gates' outcome. A pass is not shown beside a doubtful finding."""
    if finding := view_of(report).banner(report):
        yield finding
    if failed := sum(not verdict.passed for verdict in report.gates):
        yield Banner("bad", f"{failed} of {counted(len(report.gates), 'gate')} failed.")
    elif report.gates and (finding is None or finding.tone == "good"):
        yield Banner("good", "Every gate passed.")


def page(report: Report[Any], images: "Sequence[Image]", metrics: Sequence[str] = ()) -> str:
    view = view_of(report)
    body = [
        f"<h1>uosr {report.command}</h1>",
        *(f'<p class="{tone}">{html_escaped(text)}</p>' for tone, text in _banners(report)),
        f'<p class="lead">{html_escaped(" ".join(view.summary(report)))}</p>',
    ]
    body += (f'<p class="caveat">Caveat: {html_escaped(text)}</p>' for text in report.caveats)
    if glossary := view.glossary():
        body.append(f'<p class="small">{glossary}</p>')
    notes = "".join(
        f"<li>{html_escaped(note)}</li>" for note in report.notes if note not in report.caveats
    )
    sections = {
        "Gates": [html_table(gate_grid(report)._replace(title=""))] if report.gates else [],
        "Results": [html_table(grid) for grid in grids_of(report, metrics)],
        "Figures": list(_figures(images)),
        "Failures worth opening": list(map(html_table, view.failures(report))),
        "Skipped methods": list(_skipped(report)),
        "Notes": [f"<ul>{notes}</ul>"] if notes else [],
        "Signature": [f'<p class="small">{html_escaped(report.signature)}</p>'],
    }
    for title, parts in sections.items():
        if parts:
            body += [f"<h2>{title}</h2>", *parts]
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>uosr {report.command}</title>'
        f"<style>{_STYLE}</style>"
    )
    return "\n".join(
        ['<!doctype html><html lang="en">', f"<head>{head}</head><body>", *body, "</body></html>\n"]
    )
