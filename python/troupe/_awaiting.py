"""Lets an asyncio event loop wait for futures. No runtime thread takes the GIL for that."""

import asyncio
import contextvars
import itertools
import weakref
from typing import TypeVar

from ._host import Future, _Completions

T = TypeVar("T")


class Waiters:
    """One loop's waiting coroutines. The loop owns it, through the reader of its descriptor."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.completions = _Completions()
        self.tokens = itertools.count()
        self.by_token: dict[int, asyncio.Future[None]] = {}
        # In an empty context, or the loop would keep the first waiter's variables for good.
        contextvars.Context().run(loop.add_reader, self.completions.fileno(), self.wake)

    def wake(self) -> None:
        for token in self.completions.take():
            waiter = self.by_token.get(token)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)


_of_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[Waiters]] = (
    weakref.WeakKeyDictionary()
)


def waiters_of(loop: asyncio.AbstractEventLoop) -> Waiters:
    known = _of_loop.get(loop)
    waiters = known() if known is not None else None
    if waiters is None:
        waiters = Waiters(loop)
        _of_loop[loop] = weakref.ref(waiters)
    return waiters


async def result_of(future: Future[T]) -> T:
    try:
        if not future.ready():
            loop = asyncio.get_running_loop()
            waiters = waiters_of(loop)
            token = next(waiters.tokens)
            woken = waiters.by_token[token] = loop.create_future()
            try:
                future._notify(waiters.completions, token)
                await woken
            except BaseException:
                future.cancel()
                raise
            finally:
                del waiters.by_token[token]
        return future.get()
    finally:
        # A traceback keeps this frame, which must not keep memory that came too late.
        del future
