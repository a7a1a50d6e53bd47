"""Counts CPU performance events on Linux, and says how far each number can be trusted.

with pmuon.measure("cycles,instructions") as counts:
    work()
print(counts)
"""

from collections.abc import Mapping as _Mapping
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import regions
from ._errors import (
    CannotCountError,
    DeniedError,
    Error,
    EventError,
    ForkedError,
    LaunchError,
    LimitError,
    RecordingError,
    RecordingWarning,
    TargetError,
    UsageError,
    WrongThreadError,
)
from ._measure import measure
from ._native import Counters, Counts, Group, Reading, __version__
from .regions import region

if _TYPE_CHECKING:
    from ._command import Completed, run
    from ._count import Count
    from ._query import (
        EncodedEvent,
        Encoding,
        Item,
        Listing,
        Placed,
        Plan,
        PmuSize,
        encode,
        list_events,
        plan,
    )
    from ._recording import Column, Recording, read
else:
    # These would be most of the time that the import takes.
    def __getattr__(name: str) -> object:
        for module in ("._count", "._recording", "._command", "._query") if name in __all__ else ():
            if found := getattr(_import_module(module, __name__), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_Mapping.register(Counts)

__all__ = [
    "CannotCountError",
    "Column",
    "Completed",
    "Count",
    "Counters",
    "Counts",
    "DeniedError",
    "EncodedEvent",
    "Encoding",
    "Error",
    "EventError",
    "ForkedError",
    "Group",
    "Item",
    "LaunchError",
    "LimitError",
    "Listing",
    "Placed",
    "Plan",
    "PmuSize",
    "Reading",
    "Recording",
    "RecordingError",
    "RecordingWarning",
    "TargetError",
    "UsageError",
    "WrongThreadError",
    "__version__",
    "encode",
    "list_events",
    "measure",
    "plan",
    "read",
    "region",
    "regions",
    "run",
]
