"""Keeps the weights that a thread is using in memory, and queues the ones that it will use next.

A thread has at most one lease that has begun, and ends it before it waits for another. So threads
and models that share a limit never wait for each other in a cycle, however modules nest. This is
safe because no tensor over a region's memory outlives the operator that it was given to.

A forward may also wait for something that troupe cannot see, such as another thread. So whoever is
kept waiting ends the leases of threads that are between operators, and those take new ones.
"""

import atexit
import contextlib
import ctypes
import sys
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from .._errors import NotSupported, OutOfMemory, OverBudget, ShutDown
from .._host import Buffer, Future, MemoryPressure, Stream, _Lease
from ._install import installed_module, is_installed
from ._layers import Layer, PagedModel, Step, StreamPool

# The pager evicts for the next two. It spares the others, and loads them into free memory.
STEPS_AHEAD = 4

POLL_SECONDS = 0.1  # How long a wait lasts before it ends other threads' idle leases.
PATIENCE_SECONDS = 5.0  # How long it lasts before it asks whether the room will ever come.

Request = TypeVar("Request", _Lease, Future[Any])

NOTHING: frozenset[Buffer] = frozenset()
EXITING = "a paged model cannot run, since the interpreter is exiting"

# Only under these does a thread touch a region's memory, or wait for it.
_OPERATORS = frozenset(("__torch_function__", "__torch_dispatch__", "place_layer", "cover"))

_cursors: "weakref.WeakValueDictionary[int, Cursor]" = weakref.WeakValueDictionary()


class Cursor:
    """One thread's place in a forward, or in a single operator outside one."""

    def __init__(self) -> None:
        self.is_open = False
        self.layers: frozenset[Layer] = frozenset()  # Those that may be read now.
        self.is_direct = False  # Whether to read those needs no `cover`, as on the CPU.
        self._entry: object = None  # Stands for the outermost forward.
        self._needed: tuple[frozenset[Layer], frozenset[Buffer]] = (frozenset(), NOTHING)
        self._written = NOTHING
        self._lease: _Lease | None = None
        self._has_all = False  # Whether that lease is a model's `resident_step`.
        self._queued: deque[tuple[Step, _Lease]] = deque()
        self._step: Step | None = None
        self._before: object = None
        self._pool: StreamPool | None = None
        self._stream: Stream | None = None
        self._gpu: int | None = None
        self._joined: dict[int, torch.cuda.Stream] = {}  # PyTorch's streams that use the lease.
        self._thread = threading.get_ident()
        self._is_retired = False
        self._changing = threading.RLock()  # Guards the leases against `reclaim`.
        _cursors[self._thread] = self

    def open(self, entry: object = None) -> None:
        """With an `entry`, steps are learned and predicted."""
        assert not self.is_open and self._lease is None and not self._queued
        self.is_open = True
        self._entry = self._before = entry

    def close(self, has_finished: bool = False) -> None:
        try:
            if has_finished and self._step is not None:
                self._step.successors[self._before] = None
            with self._changing:
                self._leave_stream()
        finally:
            self.is_open = False
            self._step = self._before = self._entry = None
            self._needed = (frozenset(), NOTHING)

    def cover(self, layers: frozenset[Layer], written: frozenset[Buffer] = NOTHING) -> None:
        """Blocks until the next operator on this thread may use these."""
        if not layers <= self.layers or not written <= self._written:
            model = _model_of(layers)
            if model.gpu is not None and _is_captured(model.gpu, layers, written):
                return
            with self._changing:
                self._move_to(model, layers, written)
        if self._gpu is not None:
            self._needed = (layers, written)
            if torch._C._cuda_getCurrentRawStream(self._gpu) not in self._joined:
                self._join(self._gpu, layers, written)
        if self._is_retired:
            raise ShutDown(EXITING)

    @contextlib.contextmanager
    def covering(self, layers: frozenset[Layer], written: frozenset[Buffer]) -> Iterator[None]:
        """For one operator, in a forward or not."""
        is_alone = not self.is_open
        try:
            if is_alone:
                self.open()
            self.cover(layers, written)
            yield
        finally:
            if is_alone:
                self.close()

    def shrink(self) -> bool:
        """Goes from a whole model to the running operator's layers, and stays with single ones."""
        with self._changing:
            if not self._has_all:
                return False
            _model_of(self.layers).may_declare_all = False
            self._end_lease()
            self.cover(*self._needed)
            return True

    def reclaim(self, pool: StreamPool) -> bool:
        """Ends its leases on that device, from any thread. Returns False if they are in use."""
        if self._pool is not pool:
            return True
        if not self._changing.acquire(blocking=False):
            return self._lease is None or not self.layers  # It may be waiting too.
        try:
            # From here on `cover` takes the lock, so only a thread that is past it has the memory.
            layers, self.layers = self.layers, frozenset()
            if not _OPERATORS.isdisjoint(_functions_of(self._thread)):
                self.layers = layers
                return not layers
            self._withdraw()
            self._end_lease()
            return True
        finally:
            self._changing.release()

    def retire(self) -> None:
        """Ends another thread's leases, once it is between operators. It can begin no more."""
        self._is_retired, self.is_direct = True, False
        while _is_in_operator(self._thread):
            time.sleep(0.001)
        for lease in [*(lease for _, lease in list(self._queued)), self._lease]:
            if lease is not None:
                lease.end()

    def _move_to(
        self, model: PagedModel, layers: frozenset[Layer], written: frozenset[Buffer]
    ) -> None:
        if model.streams is not self._pool:
            self._leave_stream()
            self._stream = model.streams.take()
            self._pool, self._gpu = model.streams, model.gpu
            self.is_direct = model.gpu is None and not self._is_retired
        if self._entry is None or any(each.model is not model for each in layers):
            self._withdraw()
            self._begin(Step(layers, written))
            return

        is_first = not self._has_all and (self._step is None or self._step.model is not model)
        if is_first and self._try_all(model, layers, written):
            return
        step = model.step_for(layers)
        self._learn(step)
        if written or not self._queued or self._queued[0][0] is not step:
            self._withdraw()
            wanted = Step(layers, written) if written else step
            self._queued.append((wanted, self._submit(wanted)))
        wanted, lease = self._queued.popleft()
        self._predict(step)
        self._begin(wanted, lease)
        model.note_resident(layers)

    def _try_all(
        self, model: PagedModel, layers: frozenset[Layer], written: frozenset[Buffer]
    ) -> bool:
        """One lease serves a whole forward of a model that fits."""
        step = model.resident_step()
        if step is None or written or not layers <= step.layers:
            return False
        self._withdraw()
        try:
            self._begin(step)
        except (OutOfMemory, OverBudget):  # The limit has just been lowered.
            return False
        self._has_all = True
        self._set_shortage_hook(_SHORTAGE_HOOK)
        self._step, self._before = None, None
        return True

    def _learn(self, step: Step) -> None:
        if self._step is step:
            return
        if self._step is not None and self._step.model is step.model:
            self._step.successors[self._before] = step
            self._before = self._step
        elif self._step is not None:
            self._before = None
        self._step = step

    def _predict(self, current: Step) -> None:
        before, last = [self._before, current, *(step for step, _ in self._queued)][-2:]
        assert isinstance(last, Step)
        while len(self._queued) < STEPS_AHEAD and (following := last.successor(before)):
            self._queued.append((following, self._submit(following)))
            before, last = last, following

    def _submit(self, step: Step) -> _Lease:
        assert self._stream is not None
        if self._is_retired:
            raise ShutDown(EXITING)
        return _Lease(self._stream, step.accesses, step.name)

    def _begin(self, step: Step, queued: _Lease | None = None) -> None:
        self._end_lease()
        self._lease = queued or self._submit(step)

        def again() -> _Lease:
            self._withdraw()
            self._end_lease()
            self._lease = self._submit(step)
            return self._lease

        try:
            if not self._lease.wait(POLL_SECONDS):
                wait_for_room(step.model.streams, self._lease, again, f'the layer "{step.name}"')
        except BaseException:
            self._withdraw()
            self._end_lease()
            raise
        self.layers, self._written = step.layers, step.written

    def _join(self, gpu: int, layers: frozenset[Layer], written: frozenset[Buffer]) -> None:
        """The lease has begun on the host, but on the GPU its stream may still be waiting."""
        if not _is_captured(gpu, layers, written):
            current = torch.cuda.current_stream(gpu)
            current.wait_stream(self._native_stream())
            self._joined[current.cuda_stream] = current

    def _set_shortage_hook(self, hook: object) -> None:
        if self._gpu is not None and is_installed():
            installed_module().troupe_torch_set_shortage_hook(hook)

    def _native_stream(self) -> torch.cuda.Stream:
        assert self._stream is not None
        return torch.cuda.ExternalStream(self._stream.native, self._gpu)

    def _end_lease(self) -> None:
        lease, self._lease = self._lease, None
        if self._has_all and self._thread == threading.get_ident():
            self._set_shortage_hook(None)
        self.layers, self._written, self._has_all = frozenset(), NOTHING, False
        try:
            while self._joined:  # The pages stay until troupe's stream gets past these.
                self._native_stream().wait_stream(self._joined.popitem()[1])
        finally:
            self._joined.clear()
            if lease is not None:
                lease.end()

    def _withdraw(self) -> None:
        while self._queued:
            self._queued.pop()[1].end()  # The last first, so that none gets its turn.

    def _leave_stream(self) -> None:
        self._withdraw()
        self._end_lease()
        pool, stream = self._pool, self._stream
        self._pool = self._stream = self._gpu = None
        if pool is not None and stream is not None:
            pool.give_back(stream)


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.cursor = Cursor()


this_thread = _ThisThread()


def outwait(pool: StreamPool, request: Request, seconds: float = float("inf")) -> bool:
    """Returns whether the request was answered in that time. Idle leases do not hold it up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        _reclaim_all(pool)
        if request.wait(POLL_SECONDS):
            return True
    return False


def wait_for_room(
    pool: StreamPool, request: Request, again: Callable[[], Request], asker: str
) -> Request:
    """Raises if nothing that is running or queued will make room. `again` renews the request."""
    patience = PATIENCE_SECONDS
    while not outwait(pool, request, patience):
        patience *= 2
        pressure = pool.device.pressure()
        request = again()  # A request's shortage is reported only once.
        is_short = pressure.wait(POLL_SECONDS) and _reclaim_all(pool)
        pressure.cancel()
        if is_short and not request.wait(POLL_SECONDS):
            raise _no_room(pool, pressure.get(), asker)
    return request


def _reclaim_all(pool: StreamPool) -> bool:
    return all([each.reclaim(pool) for ref in _cursors.valuerefs() if (each := ref()) is not None])


def _no_room(pool: StreamPool, pressure: MemoryPressure, asker: str) -> Exception:
    kind: type[Exception] = OutOfMemory
    place = str(pool.device.place)
    if pressure.over_budget and pressure.budget is not None:
        kind, place = OverBudget, f'the budget "{pressure.budget.name}"'
    text = f"{asker} finds no room in {place}, since what has it cannot be evicted"
    if awake := sorted(f'"{each.region.name}"' for each in pool.awake):
        text += f". Call troupe.torch.sleep() on a model that is awake: {', '.join(awake)}"
    return kind(text)


@atexit.register
def _retire_daemons() -> None:
    """A runtime's shutdown waits for leases, and a daemon thread may never get to end its own."""
    for thread, cursor in list(_cursors.items()):
        if thread != threading.get_ident():
            cursor.retire()


def _is_in_operator(thread: int) -> bool:
    """Whether it may be past `cover`. A flag for that would slow every operator."""
    top = sys._current_frames().get(thread)
    if top is None or top.f_code.co_filename == __file__:
        return False
    return not _OPERATORS.isdisjoint(_functions_of(thread))


def _functions_of(thread: int) -> set[str]:
    top = sys._current_frames().get(thread)
    return {frame.f_code.co_name for frame, _ in traceback.walk_stack(top)} if top else set()


def _shrink() -> bool:
    """The allocator calls this when a tensor finds no room beside a whole model."""
    try:
        return this_thread.cursor.shrink()
    except BaseException:  # Nothing can pass through the allocator, which then raises itself.
        return False


_SHORTAGE_HOOK = ctypes.CFUNCTYPE(ctypes.c_bool)(_shrink)


def _model_of(layers: frozenset[Layer]) -> PagedModel:
    model, *others = (each.model for each in layers)
    if any(each.streams is not model.streams for each in others):
        raise NotSupported(
            "one operator cannot take weights that are paged on two devices or runtimes. "
            "Pass a clone() of one."
        )
    return model


def _is_captured(gpu: int, layers: frozenset[Layer], written: frozenset[Buffer]) -> bool:
    """A graph is replayed with no lease, so what it reads must be held."""
    with torch.cuda.device(gpu):
        if not torch.cuda.is_current_stream_capturing():
            return False
    if written:
        raise NotSupported("a CUDA graph cannot change a paged model's parameters or buffers")
    if any(each.model.hold is None for each in layers):
        raise NotSupported(
            "a paged model must be awake while a CUDA graph captures or replays it. "
            "Call troupe.torch.wake(model) first."
        )
    return True
