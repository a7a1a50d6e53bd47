"""Counts a command."""

import os
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any, Literal

from ._capture import Capture
from ._native import Command, Counts

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Stream = int | IO[Any] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Completed:
    """A command that has ended."""

    args: list[str]
    returncode: int
    """-N if signal N killed it."""
    counts: Counts
    user_ns: int
    system_ns: int
    timed_out: bool
    stdout: bytes | None
    stderr: bytes | None


def run(
    args: Sequence[_Path],
    events: str | Iterable[str],
    *,
    follow: Literal["nothing", "threads", "children"] = "children",
    strict: bool = False,
    timeout: float | None = None,
    check: bool = False,
    capture_output: bool = False,
    stdin: _Stream = None,
    stdout: _Stream = None,
    stderr: _Stream = None,
    cwd: _Path | None = None,
    env: Mapping[Any, _Path] | None = None,
) -> Completed:
    """Runs a command and counts it from its `exec`. The keywords that `subprocess.run` has mean the same.

    The exception is `timeout`: the command is ended, and its counts so far are returned.
    """
    if isinstance(args, str | bytes | os.PathLike):
        raise TypeError(
            f"the command is a list of words, not {args!r}\n  fix: use `shlex.split`, or ['sh', '-c', text]"
        )
    if capture_output and (stdout is not None or stderr is not None):
        raise ValueError("`capture_output` does not go with `stdout` or `stderr`")
    if cwd is not None:
        # The failure would otherwise pass for that of a missing program.
        os.stat(os.path.join(os.fsdecode(cwd), ""))
    words = [os.fsdecode(word) for word in args]
    with ExitStack() as files:
        capture = Capture(files) if capture_output else None
        stdout, stderr = capture.inlets if capture else (stdout, stderr)
        streams = [_descriptor(stdin, files), _descriptor(stdout, files)]
        if stderr == subprocess.STDOUT:
            streams.append(1 if streams[1] is None else streams[1])
        else:
            streams.append(_descriptor(stderr, files))
        folder = None if cwd is None else os.fsdecode(cwd)
        variables = None if env is None else {os.fsdecode(name): os.fsdecode(env[name]) for name in env}
        command = Command(words, events, follow, strict, folder, variables, streams)
        try:
            if capture:
                capture.hand_over()
            timed_out = _wait(command, timeout)
        finally:
            returncode, counts, user_ns, system_ns = command.finish()
        left = None if timeout is None else timeout - (counts.elapsed_ns or 0) / 1e9
        out, err = capture.finish(0 if timed_out else left) if capture else (None, None)
    if check and returncode != 0:
        raise subprocess.CalledProcessError(returncode, words, out, err)
    return Completed(
        args=words,
        returncode=returncode,
        counts=counts,
        user_ns=user_ns,
        system_ns=system_ns,
        timed_out=timed_out,
        stdout=out,
        stderr=err,
    )


def _descriptor(stream: _Stream, files: ExitStack) -> int | None:
    if stream == subprocess.PIPE:
        raise ValueError(
            "nothing would be at the other end of a PIPE\n  fix: use `capture_output`, or a file"
        )
    if stream == subprocess.DEVNULL:
        return files.enter_context(open(os.devnull, "r+b", buffering=0)).fileno()
    return stream if stream is None or isinstance(stream, int) else stream.fileno()


def _wait(command: Command, timeout: float | None) -> bool:
    """Tells whether the time ran out. The command then gets a moment to end by itself."""
    try:
        if command.wait(timeout):
            return False
    except KeyboardInterrupt:
        # A terminal sent it to the command too.
        command.wait(0.25)
        raise
    command.signal(signal.SIGTERM)
    command.wait(1)
    return True
