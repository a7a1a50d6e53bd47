"""Named blocks of a program, counted on every thread that runs them.

They are off until `start`, or PMUON_REGIONS in the environment, turns them on. The report is written at exit.
"""

import atexit
import contextlib
import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from . import _native
from ._errors import Error
from ._native import begin_region, end_region
from ._suspension import CAN_SUSPEND, CONTEXTLIB, refuse_suspension
from ._wrapping import Step, wrap

if TYPE_CHECKING:
    from ._report import Report, Row

__all__ = ["Report", "Row", "finish", "region", "report", "start"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class region:
    """Counts a `with` block, or each call of a function that it decorates, under `name`."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        try:
            self._name = name.encode("utf-8", "surrogateescape")
        except AttributeError:
            raise TypeError(f'a region needs a name, as in pmuon.region("parse"), not {name!r}') from None

    def __enter__(self) -> None:
        frame = sys._getframe(1)
        if frame.f_code.co_flags & CAN_SUSPEND or frame.f_globals is CONTEXTLIB:
            refuse_suspension(frame, "decorate the function with `pmuon.region`")
        begin_region(self._name)

    def __exit__(self, kind: object, exception: object, traceback: object) -> None:
        end_region(self._name)

    def __call__(self, function: _Function) -> _Function:
        """The region of a generator or coroutine is entered each time that it resumes."""
        name = self._name

        def step(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            begin_region(name)
            try:
                return method(*args, **kwargs)
            finally:
                end_region(name)

        call: contextlib.nullcontext[Step] = contextlib.nullcontext(step)
        return cast(_Function, wrap(function, lambda is_coroutine: call))


def _probe(name: str) -> None:
    with region(name):
        pass


def start(
    events: str | Iterable[str] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    format: Literal["table", "json"] | None = None,
    quiet: bool = False,
) -> None:
    """Turns regions on. The report goes to `output`, or unless `quiet` to standard error."""
    _native.start_regions(events, output, format, quiet)


def report() -> "Report":
    """All that has been measured so far."""
    return _report(finishes=False)


def finish() -> "Report":
    """Writes the report now, and turns regions off until a further `start`."""
    return _report(finishes=True)


def __getattr__(name: str) -> object:
    if name not in ("Report", "Row"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("pmuon._report"), name)


def _report(finishes: bool) -> "Report":
    texts = _native.report_regions(finishes)
    from ._report import parse

    return parse(*texts)


def _finish_unseen() -> None:
    """A report that cannot be written has gone to standard error, and needs no traceback after it."""
    try:
        _native.finish_regions()
    except Error as error:
        print(f"pmuon: {error}", file=sys.stderr)


def _finish_with_worker() -> None:
    """The processes of `multiprocessing` end by `_exit`, and run only its own finalizers."""
    if util := sys.modules.get("multiprocessing.util"):

        def arrange(function: Callable[[], object]) -> None:
            util.Finalize(None, function, exitpriority=-1000)

        # A worker clears them as it starts, which may be before or after this.
        util.register_after_fork(_finish_unseen, arrange)
        if sys.modules["multiprocessing"].parent_process() is not None:
            arrange(_finish_unseen)


# After Ctrl-C the interpreter ends by the signal, and not by C's `exit`.
atexit.register(_finish_unseen)
os.register_at_fork(after_in_child=_finish_with_worker)
_finish_with_worker()
