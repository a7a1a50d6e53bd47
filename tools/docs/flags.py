"""Writes the reference's tables of flags from `--help`. Usage: python3 flags.py PMUON"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import ROOT

REFERENCE = ROOT / "docs/reference.md"
START = "<!-- tools/docs/flags.py writes the rest of this page. -->\n"


def cell(text: str) -> str:
    """Plain text, but for its code spans, in a Markdown table."""
    parts = re.sub(" +", " ", text.strip()).split("`")
    parts[::2] = [re.sub(r"[*<\\]", r"\\\g<0>", part) for part in parts[::2]]
    return re.sub(r"\s*\n\s*", "<br>", "`".join(parts).replace("|", r"\|"))


def describe(pmuon: Path, words: list[str]) -> Iterator[str]:
    text = subprocess.check_output([pmuon, *words, "--help"], text=True)
    about, usage = re.match(r"(?s)(.*?)\n\nUsage: \S+([^\n]*)", text).groups()
    jobs, rows = [], []
    for heading, section in re.findall(r"(?m)^(\w[^\n]*):\n((?: .*\n|\n)+)", text):
        if heading == "Commands":
            jobs = re.findall(r"(?m)^  (?!help )(\w\S*)", section)
        elif heading != "Examples":
            # Help stands beside its flag, or below it and further in.
            for entry in re.split(r"(?m)^ {2,6}(?=\S)", section)[1:]:
                flag, meaning = re.split(r"  +|\n", entry, maxsplit=1)
                if not words or flag != "-h, --help":
                    rows.append(f"| {cell(f'`{flag}`')} | {cell(meaning)} |\n")
    yield f"\n### {' '.join(['pmuon', *words])}\n\n{cell(about)}: `pmuon{usage}`\n"
    if rows:
        yield "\n| Argument | Meaning |\n|---|---|\n" + "".join(rows)
    for job in jobs:
        yield from describe(pmuon, [*words, job])


def current(pmuon: Path) -> str:
    """The reference as it should be."""
    written, _ = REFERENCE.read_text().split(START)
    return written + START + "".join(describe(pmuon, []))


if __name__ == "__main__":
    REFERENCE.write_text(current(Path(sys.argv[1]).resolve()))
