"""Reads a page's prose, its code blocks, and the comments that say how to check them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^((?:<!-- check:.*\n)*)( *)```(\w*).*\n((?:.*\n)*?) *```$", re.MULTILINE)


class Mistake(Exception):
    """Something is wrong with a page."""


@dataclass
class Command:
    text: str
    shown: list[str] = field(default_factory=list)

    def pmuon_arguments(self) -> Iterator[list[str]]:
        """The arguments of each `pmuon` in the command."""
        lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = [*lexer, ";"]
        ends = [index for index, word in enumerate(words) if re.fullmatch("[();<>|&]+", word)]
        for index, word in enumerate(words):
            if word == "pmuon" and re.fullmatch("[a-z]+", words[index + 1]):
                yield words[index + 1 : next(end for end in ends if end > index)]


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    place: str
    given: list[str] = field(default_factory=list)
    skips: list[tuple[str, str]] = field(default_factory=list)
    exact: bool = False

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"

    def mark(self, comment: str) -> None:
        if comment == "host":
            self.place = "host"
        elif comment == "exact":
            self.exact = True
        elif given := re.fullmatch("given (.+)", comment):
            self.given.append(given[1])
        elif skip := re.fullmatch("skip(?: `(.+?)`)?, because (.+)", comment):
            if not any(re.search(skip[1] or "", command.text) for command in self.commands()):
                raise Mistake(f"{self}: no command matches `{skip[1]}`")
            self.skips.append((skip[1] or "", skip[2]))
        else:
            raise Mistake(f"{self}: `{comment}` is no known mark")

    def reason_to_skip(self, command: Command) -> str | None:
        return next((reason for pattern, reason in self.skips if re.search(pattern, command.text)), None)

    def commands(self) -> list[Command]:
        """A shell's lines. A block in any other language is one command."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "sh":
            return [Command(line) for line in lines if line.strip()]
        if self.language != "console":
            return [Command(self.text)]
        commands = [Command("")]
        for line in lines:
            if line.startswith("$ "):
                commands.append(Command(line[2:]))
            else:
                commands[-1].shown.append(line)
        return commands[1:]


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text()
    if "<!-- check:" in prose(page):
        raise Mistake(f"{page.name}: a mark is not right above a block")
    for found in BLOCK.finditer(text):
        comments, indent, language, code = found.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        language = language or ("console" if code.startswith("$ ") else "text")
        line = text.count("\n", 0, found.start(3)) + 1
        block = Block(page, line, language, code, "python" if language == "python" else "lab")
        for comment in comments.splitlines():
            block.mark(comment.removeprefix("<!-- check:").removesuffix("-->").strip())
        yield block


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())
