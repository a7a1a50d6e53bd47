"""Checks the manual. `check` has the usage."""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from subprocess import CalledProcessError

import flags
import links
from pages import ROOT, Block, Mistake, blocks
from places import COMMAND, HERE, PLACES
from steps import PARSERS, Steps

WRONG = HERE / "wrong.md"


def reference_mistakes() -> Iterator[str]:
    text = flags.REFERENCE.read_text()
    if text != flags.current(COMMAND):
        yield f"reference.md differs from --help. To mend it: python3 -B tools/docs/flags.py {COMMAND}"
    sources = [*ROOT.glob("crates/*/src/**/*.rs"), *ROOT.glob("bindings/*/src/**/*.rs")]
    code = "".join(source.read_text() for source in sources if not source.match("bindings/c/*/*"))
    for name in sorted(set(re.findall(r'"((?:PMUON|LIBPFM)_[A-Z_]+)"', code))):
        if f"`{name}`" not in text:
            yield f"reference.md lacks the variable {name}"


def block_mistakes(place: str, chosen: list[Block], folder: Path) -> Iterator[str]:
    steps = Steps(PLACES[place](folder / place))
    for block in chosen:
        for pattern, reason in block.skips:
            print(f"skipped {block}{f' `{pattern}`' if pattern else ''}: {reason}")
        try:
            if block.language in PARSERS:
                PARSERS[block.language](block.text)
            else:
                steps.add(block)
        except (CalledProcessError, ValueError) as error:
            yield f"{block}: {error}"
    for block in blocks(WRONG):
        if block.place == place:
            steps.add(block)
    passed = 0
    for block, fault in steps.run():
        if block.page == WRONG:
            if not fault:
                yield f"{block}: the check overlooks this mistake"
        elif fault:
            yield f"{block}: {fault}"
        else:
            passed += not all(map(block.reason_to_skip, block.commands()))
    print(f"{place}: {passed} blocks ran and passed")


def mistakes(places: list[str], pages: list[Path]) -> Iterator[str]:
    every = [block for page in pages for block in blocks(page)]
    if "host" in places:
        yield from (mistake for page in pages for mistake in links.mistakes(page))
        if len(list(links.mistakes(WRONG))) != len(links.links(WRONG)):
            yield "the check overlooks a broken link"
        if flags.REFERENCE in pages:
            yield from reference_mistakes()
    with tempfile.TemporaryDirectory() as folder:
        for place in places:
            yield from block_mistakes(place, [block for block in every if block.place == place], Path(folder))


def main(arguments: list[str]) -> int:
    places = [word for word in arguments if word in PLACES] or ["lab", "host"]
    pages = [Path(word).resolve() for word in arguments if word not in PLACES]
    failed = False
    try:
        for mistake in mistakes(places, pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]):
            print("FAILED", mistake)
            failed = True
    except (CalledProcessError, Mistake, OSError) as error:
        print("FAILED", error)
        failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
