"""The exceptions. A message names the cause, and the smallest fix on a further line."""

from collections.abc import Sequence


class Error(Exception):
    """The base of pmuon's exceptions."""

    __module__ = "pmuon"

    def __init_subclass__(cls) -> None:
        # Tracebacks show the name by which it is caught.
        if cls.__module__ == __name__:
            cls.__module__ = "pmuon"


class EventError(Error, ValueError):
    """An event list is malformed, or has an unknown name."""

    suggestions: Sequence[str] = ()


class CannotCountError(Error):
    """The events are known, but cannot be counted here."""


class DeniedError(CannotCountError, PermissionError):
    """This user may not count the events."""


class TargetError(Error, LookupError):
    """A process, thread, CPU or cgroup is not there, or cannot be attached to."""


class LaunchError(Error, OSError):
    """A command could not be started."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args, {**vars(self), "errno": self.errno}


class LimitError(Error, OSError):
    """There are not enough file descriptors."""


class RecordingError(Error, ValueError):
    """A file is damaged, or is not a recording."""


class UsageError(Error, RuntimeError):
    """What was asked for would give a wrong count, or none."""


class ForkedError(UsageError):
    """The counters belong to the parent process."""


class WrongThreadError(UsageError):
    """The counters belong to another thread."""


class RecordingWarning(UserWarning):
    """Something that a reader of the samples must know, such as that some were lost."""
