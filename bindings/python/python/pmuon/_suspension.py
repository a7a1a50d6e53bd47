"""Refuses a `with` block that yields or awaits: whatever ran meanwhile would be counted as its work."""

import contextlib
import dis
import functools
from types import CodeType, FrameType

from ._errors import UsageError

CAN_SUSPEND = sum(
    flag
    for flag, name in dis.COMPILER_FLAG_NAMES.items()
    if name in ("GENERATOR", "COROUTINE", "ASYNC_GENERATOR")
)
CONTEXTLIB = vars(contextlib)


def refuse_suspension(frame: FrameType | None, fix: str) -> None:
    """`frame` is the one that is entering the block."""
    while frame is not None:
        if frame.f_globals is not CONTEXTLIB:
            code = frame.f_code
            if not code.co_flags & CAN_SUSPEND or not _block_suspends(code, frame.f_lasti):
                return
            # The `yield` of a `contextmanager` runs its user's block, so that is the one to look at.
            caller = frame.f_back
            if caller is None or caller.f_globals is not CONTEXTLIB or caller.f_code.co_name != "__enter__":
                raise UsageError(
                    f"this block of `{code.co_name}` yields or awaits, so whatever else the thread did"
                    f" meanwhile would be counted too\n  fix: {fix}"
                )
        frame = frame.f_back


@functools.lru_cache(maxsize=1024)
def _block_suspends(code: CodeType, entry: int) -> bool:
    """An instruction is in the block if an exception there would reach the block's handler."""
    bytecode = dis.Bytecode(code)
    table = bytecode.exception_entries  # type: ignore[attr-defined]

    def handler(offset: int) -> int | None:
        return next((row.target for row in table if row.start <= offset < row.end), None)

    later = [instruction for instruction in bytecode if instruction.offset > entry]
    own = handler(later[0].offset)

    def is_inside(offset: int) -> bool:
        target = handler(offset)
        return target == own or (target is not None and is_inside(target))

    return any(step.opname == "YIELD_VALUE" and is_inside(step.offset) for step in later)
