"""Turns a block into a shell script for its place, and judges what that printed."""

import json
import re
import shlex
import tomllib
from pathlib import Path

from pages import ROOT, Block, Mistake
from places import HERE, Place

PARSERS = {"json": json.loads, "toml": tomllib.loads, "text": str}


def template(name: str, block: Block) -> str:
    return (HERE / "templates" / name).read_text().replace("THE_BLOCK", block.text)


class Steps:
    """The scripts of one place. A page's blocks share a folder, and run in order."""

    def __init__(self, place: Place):
        self.place = place
        self.blocks: list[Block] = []
        self.rust: dict[int, str] = {}

    def add(self, block: Block) -> None:
        number = len(self.blocks)
        folder = self.place.folder / "pages" / block.page.stem
        if not folder.exists():
            folder.mkdir(parents=True)
            if block.place == "host":
                (folder / "bindings").symlink_to(ROOT / "bindings")
        for name in re.findall(r"(?<![\w.])\./([\w-]+)(?![\w./-])", " ".join([block.text, *block.given])):
            if block.place == "lab" and not (folder / name).is_symlink():
                (folder / name).symlink_to("../../bin/tool" if name == "tool" else "../../bin/program")

        lines = [f"cd pages/{block.page.stem}", "set -e -o pipefail", *block.given]
        for command in block.commands():
            is_skipped = block.reason_to_skip(command)
            if block.language in ("rust", "c", "python"):
                program = self.program(block, number, folder)
                lines += [] if is_skipped else [program]
            elif block.language not in ("sh", "console"):
                if not is_skipped:
                    raise Mistake(f"{block}: nothing runs {block.language}, so it needs a mark that skips it")
            elif is_skipped:
                lines += [shlex.join(["parses", *words]) for words in command.pmuon_arguments()]
            else:
                lines.append(f"echo {shlex.quote('$ ' + command.text)}")
                if any(line.startswith("error:") for line in command.shown):
                    lines.append(f"if {{ {command.text}\n}}; then echo 'it did not fail' && exit 1; fi")
                else:
                    # `set -e` overlooks a failure before `&&`.
                    lines += [command.text, "test $? = 0"]
        (self.place.folder / f"{number:03}.sh").write_text("\n".join(lines) + "\n")
        self.blocks.append(block)

    def program(self, block: Block, number: int, folder: Path) -> str:
        """Builds a block that is not a shell's, and gives the command that runs it."""
        source = folder / f"line_{block.line}"
        if block.language == "rust":
            self.rust[number] = block.text if "fn main" in block.text else template("block.rs", block)
            return f"BLOCK={number} rust-blocks"
        if block.language == "c":
            source = source.with_suffix(".c")
            source.write_text(block.text if "int main" in block.text else template("block.c", block))
            self.place.compile_with_library(source, f"c-{number}")
            return f"c-{number}"
        if re.search(r"\b([pt]id=\[?\d|cpus=|cgroup=)", block.text):
            raise Mistake(f"{block}: it runs on the host, so it may count only `pid`, its own child")
        source.with_suffix(".py").write_text(template("block.py.in", block))
        return f"python3 {source.name}.py"

    def run(self) -> list[tuple[Block, str | None]]:
        """Each block, with what is wrong with it."""
        if self.rust:
            self.compile_rust()
        results = re.findall(r"(?ms)^@@ begin\n(.*?)^@@ status (\d+)$", self.place.run())
        return [(block, fault(block, *result)) for block, result in zip(self.blocks, results, strict=True)]

    def compile_rust(self) -> None:
        """One program holds every block, since linking takes most of the time."""
        modules, arms = [], []
        for number, text in self.rust.items():
            block = self.blocks[number]
            name = f"{block.page.stem.lower().replace('-', '_')}_{block.line}"
            (self.place.folder / f"{name}.rs").write_text(text.replace("fn main", "pub fn main"))
            modules.append(f"mod {name};")
            arms.append(f'"{number}" => std::process::Termination::report({name}::main()),')
        source = self.place.folder / "blocks.rs"
        source.write_text(
            f"#![deny(warnings)] #![allow(dead_code, unused_variables)] {''.join(modules)}\n"
            'fn main() -> std::process::ExitCode { match std::env::var("BLOCK").unwrap().as_str() {'
            f"{''.join(arms)} _ => unreachable!() }} }}"
        )
        self.place.compile_rust(source, "rust-blocks")


def fault(block: Block, printed: str, status: str) -> str | None:
    if status != "0":
        return f"status {status} after:\n{printed[-3000:]}"
    lines = {line.strip() for line in printed.splitlines()} | {"...", "…", ""}
    shown = [line.strip() for command in block.commands() for line in command.shown]
    missing = [line for line in shown if block.exact and line not in lines]
    return f"it does not print {missing}, but:\n{printed[-3000:]}" if missing else None
