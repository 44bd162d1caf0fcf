"""Rewrites the generated part of docs/methods.md: python tests/catalogue_page.py"""

from pathlib import Path

import uosr_cli as uosr
from uosr_cli.render.views.methods import facts

PAGE = Path(__file__).parents[1] / "docs" / "methods.md"
MARK = "<!-- Generated from the definitions by tests/catalogue_page.py -->\n"


def updated_page():
    lines, group = [], None
    for info in uosr.methods().results:
        if info.group != group:
            lines += ["", f"## {(group := info.group)}"]
        lines += ["", f"### {info.name}", "", f"```text\n{info.formula}\n```", ""]
        lines += [f"- {title}: {text}" for title, text in list(facts(info).items())[1:]]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(updated_page())
