"""Finds links that lead nowhere, and pages that the README does not lead to."""

import re
from collections.abc import Iterator
from pathlib import Path

from pages import ROOT, prose


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings."""
    names: set[str] = set()
    for heading in re.findall(r"(?m)^#+ +(.*)", prose(page)):
        name = stem = re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{stem}-{repeats}"
        names.add(name)
    return names


def links(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`\n]*`", "", prose(page)))


def mistakes(page: Path) -> Iterator[str]:
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link} leads nowhere"
    if page.parent == ROOT / "docs" and f"docs/{page.name}" not in links(ROOT / "README.md"):
        yield f"{page.name}: the README has no link to it"
