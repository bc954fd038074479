"""One exception class for each of troupe's error codes."""

import traceback


class Error(Exception):
    """What every failure of troupe's is.

    `root` is the class of the first failure in the chain that led to this one. So it is OverBudget
    for a task that raised that, and for every command that reads the task's output.
    """

    root: type["Error"]

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.root = type(self)


class OutOfMemory(Error, MemoryError):
    """The request does not fit beside the live buffers."""


class OverBudget(Error):
    """The request does not fit in its budget."""


class WouldBlock(Error):
    """The call could succeed only by waiting for queued work or in a queue."""


class QueueFull(Error):
    """A stream's commands or staging, or a queue for memory, is full."""


class TimedOut(Error, TimeoutError):
    """The timeout or the deadline came first."""


class Cancelled(Error):
    """`Future.cancel` or a `StopSource` came first."""


class TaskFailed(Error):
    """The task raised its `__cause__`, or the driver refused its work."""


class DependencyFailed(Error):
    """The command reads what a failed command should have written."""


class DeviceLost(Error):
    """The device has faulted, and runs nothing more."""


class ShutDown(Error):
    """The runtime has shut down, or belongs to the parent of a fork."""


class InvalidArgument(Error, ValueError):
    """An argument or a setting is wrong."""


class NotSupported(Error):
    """This device cannot do that."""


class NoSuchDevice(Error):
    """The device, or its driver, is absent."""


class DriverFailed(Error):
    """The driver refused a call for some other reason."""


class Preempted(Error):
    """The reservation cannot grow, and must go so that others can."""


class ContentsLost(Error):
    """A region's buffer was discarded, or its file has changed."""


class IoFailed(Error):
    """A region's bytes could not be saved or read, as when the disk is full."""


# They are defined in the order of troupe::errc, which counts from one.
BY_CODE = dict(enumerate(Error.__subclasses__(), 1))

for each in Error, *BY_CODE.values():
    each.__module__ = "troupe"


def from_codes(code: int, root_code: int, message: str, cause: BaseException | None) -> Error:
    made = BY_CODE[code](message)
    made.root = BY_CODE[root_code]
    if cause is not None:
        made.__cause__ = cause
    return made


def describe(raised: BaseException) -> tuple[int, str]:
    """The code and the message for a task's exception."""
    if isinstance(raised, Error) and raised.root in BY_CODE.values():
        root = raised.root
    else:
        root = OutOfMemory if isinstance(raised, MemoryError) else TaskFailed
    code = next(code for code, each in BY_CODE.items() if each is root)
    message = f"{type(raised).__name__}: {raised}".removesuffix(": ")
    return code, message.encode(errors="replace").decode()


def replace_tracebacks(raised: BaseException) -> None:
    """Turns the tracebacks of a task's exception, and of those behind it, into notes.

    A buffer keeps the failure of its last writer, and a traceback keeps that writer's variables,
    which often include the buffer. The garbage collector cannot see such a cycle.
    """
    seen = set()
    pending: list[BaseException | None] = [raised]
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        if frames := traceback.format_tb(each.__traceback__):
            each.add_note("In the task (most recent call last):\n" + "".join(frames).rstrip())
        each.__traceback__ = None
        pending += each.__cause__, each.__context__
        if isinstance(each, BaseExceptionGroup):
            pending += each.exceptions
