"""The places where blocks run. Each builds what they need in a scratch folder, and runs its `run` script."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pages import ROOT

HERE = Path(__file__).resolve().parent
LAB = ROOT / "tools/lab/lab"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
COMMAND = Path(os.environ.get("PMUON_BIN", TARGET / "debug/pmuon")).resolve()


def call(*command: str | Path, **options) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def built(messages: str, crate: str, ending: str) -> Path:
    """A file that Cargo's JSON messages name."""
    return next(
        Path(file)
        for message in map(json.loads, messages.splitlines())
        for file in message.get("filenames", [])
        if message["target"]["name"] == crate and file.endswith(ending)
    )


class Place:
    compiler: Sequence[str | Path] = ["cc"]

    def __init__(self, folder: Path):
        self.folder = folder
        shutil.copytree(HERE / "stand-ins", folder / "bin")
        shutil.copy(HERE / "run", folder)

    def compile_c(self, source: Path, name: str, *flags: str | Path) -> None:
        strict = ["-O1", "-Wall", "-Wextra", "-Werror"]
        call(*self.compiler, *strict, source, "-o", self.folder / "bin" / name, *flags)

    def run(self) -> str:
        return call("bash", "run", cwd=self.folder, env=self.environment(), stdin=subprocess.DEVNULL)

    def environment(self) -> dict[str, str]:
        theirs = {
            name: value for name, value in os.environ.items() if not re.match("PMUON_|LIBPFM_|XDG_", name)
        }
        # It is looked for now, since a version manager's `python3` may need the real home.
        python = Path(call("python3", "-c", "import sys; print(sys.executable)").strip())
        return theirs | {"PMUON_BIN": str(COMMAND), "PATH": f"{python.parent}:{os.environ['PATH']}"}


class Compiling(Place):
    """A place that has the libraries, given as Cargo's messages."""

    messages: str
    rustc: Sequence[str | Path] = ["rustc"]
    crates: Sequence[str] = ["pmuon"]

    def compile_with_library(self, source: Path, name: str, *flags: str | Path) -> None:
        library = shutil.copy(built(self.messages, "pmuon_c", ".so"), self.folder / "bin/libpmuon.so.0")
        self.compile_c(source, name, f"-I{ROOT}/bindings/c/include", library, "-Wl,-rpath,$ORIGIN", *flags)

    def compile_rust(self, source: Path, name: str) -> None:
        flags = [f"--extern={crate}={built(self.messages, crate, '.rlib')}" for crate in self.crates]
        flags += [f"-Ldependency={folder}" for folder in set(re.findall('"([^"]*/deps)/', self.messages))]
        call(
            *self.rustc,
            "--edition=2024",
            "-Cstrip=debuginfo",
            *flags,
            source,
            "-o",
            self.folder / "bin" / name,
        )


class Lab(Compiling):
    compiler = ("aarch64-linux-gnu-gcc",)
    rustc = (LAB, "rustc")

    @cached_property
    def messages(self) -> str:
        return call(LAB, "build", cwd=ROOT)

    def run(self) -> str:
        self.compile_c(HERE / "programs/deflate.c", "libz.so.1", "-shared", "-fPIC", "-Wl,-soname,libz.so.1")
        self.compile_with_library(HERE / "programs/program.c", "program", self.folder / "bin/libz.so.1")
        self.compile_c(HERE / "programs/short.c", "tool", "-static", "-nostdlib")
        for name in "make", "nginx", "python3":
            shutil.copy(self.folder / "bin/program", self.folder / "bin" / name)
        # The lab copies what a link leads to, so the files travel in an archive.
        archive = shutil.make_archive(f"{self.folder}", "tar", self.folder)
        start = f"tar xf {shlex.quote(Path(archive).name)} && exec sh run"
        pmuon = built(self.messages, "pmuon", "/pmuon")
        return call(LAB, "run", "--pmuon", pmuon, "--file", archive, "--", "sh", "-c", start)


class Host(Compiling):
    crates = ("pmuon", "criterion")

    @cached_property
    def messages(self) -> str:
        test = ["--workspace", "--test=criterion"]
        return call("cargo", "test", "--quiet", *test, "--no-run", "--message-format=json", cwd=ROOT)

    def environment(self) -> dict[str, str]:
        """Installs the libraries that `cargo test` built. With no cargo, make builds none."""
        prefix, libraries = self.folder / "prefix", {"c": "libpmuon.so.0", "pfm4": "libpfm.so.4"}
        libraries |= {"perfmon2": "libpfm.so.3", "perfmon1": "libpfm.so.2"}
        for name, soname in libraries.items():
            (self.folder / name).mkdir()
            (self.folder / name / soname).symlink_to(TARGET / f"debug/deps/libpmuon_{name}.so")
        goals = [f"install-{name}" for name in libraries]
        call(
            "make",
            "-s",
            "-C",
            ROOT,
            *goals,
            "CARGO=none",
            f"CARGO_TARGET_DIR={self.folder}",
            f"PREFIX={prefix}",
        )
        return super().environment() | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}


PLACES = {"lab": Lab, "host": Host, "python": Place}
