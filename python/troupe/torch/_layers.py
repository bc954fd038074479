"""A paged model's region, its layers, and what is known of the order in which they are used."""

import weakref
from collections.abc import Iterable

import torch

from .._host import Access, Buffer, Device, Region, Residency, Stream, read, use


class Layer:
    """Buffers that are declared together."""

    def __init__(self, model: "PagedModel", name: str, buffers: list[Buffer]) -> None:
        self.model = model
        self.name = name
        self.buffers = buffers
        self.alone = frozenset([self])
        self.next: Layer | None = None  # In the order of the modules.
        model.layers.append(self)


class Step:
    """What one lease declares: some layers, and those of their buffers that may change."""

    def __init__(
        self, layers: frozenset[Layer], written: frozenset[Buffer] = frozenset(), name: str = ""
    ) -> None:
        self.layers = layers
        self.written = written
        self.model = next(iter(layers)).model
        # Unlike a write, a use that is withdrawn does not leave its buffer failed.
        self.accesses: tuple[Access, ...] = tuple(
            use(each) if each in written else read(each)
            for layer in layers
            for each in layer.buffers
        )
        self.name = short_name(name or " and ".join(sorted(layer.name for layer in layers)))
        # What came next last time, by what came before. So a tied weight has two successors.
        self.successors: dict[object, Step | None] = {}

    def successor(self, before: object) -> "Step | None":
        if before in self.successors:
            return self.successors[before]
        following = next(iter(self.layers)).next if len(self.layers) == 1 else None
        return self.model.step_for(following.alone) if following is not None else None


class StreamPool:
    """A device's idle streams. A thread takes one for a forward, so that none waits for another."""

    _all: "weakref.WeakValueDictionary[Device, StreamPool]" = weakref.WeakValueDictionary()

    def __init__(self, device: Device) -> None:
        self.device = device
        self.awake: weakref.WeakSet[PagedModel] = weakref.WeakSet()
        self._idle: list[Stream] = []

    @classmethod
    def of(cls, device: Device) -> "StreamPool":
        return cls._all.setdefault(device, cls(device))

    def take(self) -> Stream:
        try:
            return self._idle.pop()
        except IndexError:
            return self.device.make_stream(name="paged models")

    def give_back(self, stream: Stream) -> None:
        self._idle.append(stream)


class Claim:
    """Each of a model's tensors has this, and the memory goes back with the last of them."""


class PagedModel:
    """What the threads that run one model share. All that a forward changes in it is a hint."""

    def __init__(self, device: Device, region: Region) -> None:
        self.region = region
        self.streams = StreamPool.of(device)
        self.gpu = None if device.place.on_host else device.place.index
        self.device = torch.device("cpu") if self.gpu is None else torch.device("cuda", self.gpu)
        self.hold: Residency | None = None  # From `wake` to `sleep`.
        self.lent: dict[Buffer, Layer] = {}  # Those whose address was given out in that time.
        self.layers: list[Layer] = []
        self.may_declare_all = True
        self._claim: weakref.ref[Claim] | None = None
        self._steps: dict[frozenset[Layer], Step] = {}
        self._evicted_bytes = 0
        self._resident: set[Layer] = set()  # Those used since that figure last changed.
        self._all_resident: Step | None = None

    def claim(self) -> Claim:
        if self._claim is None or (claim := self._claim()) is None:
            self._claim = weakref.ref(claim := Claim())
            weakref.finalize(claim, self._release).atexit = False
        return claim

    def _release(self) -> None:
        """Layers and steps refer to each other, so they stay until the garbage collector runs."""
        self.streams.awake.discard(self)
        self.hold, self.lent, self._all_resident = None, {}, None
        for step in self._steps.values():
            step.accesses = ()
        for layer in self.layers:
            layer.buffers.clear()
        del self.region

    def step_for(self, layers: frozenset[Layer]) -> Step:
        return self._steps.get(layers) or self._steps.setdefault(layers, Step(layers))

    def note_resident(self, layers: Iterable[Layer]) -> None:
        self._resident.update(layers)

    def resident_step(self) -> Step | None:
        """All the layers that earlier forwards used, if none has been evicted since."""
        evicted_bytes = self.region.stats().evicted_bytes
        if evicted_bytes != self._evicted_bytes:
            self._evicted_bytes, self._resident, self._all_resident = evicted_bytes, set(), None
        layers, step = frozenset(self._resident), self._all_resident
        if not layers or not self.may_declare_all:
            return None
        if step is None or step.layers != layers:
            step = self._all_resident = Step(layers, name=self.region.name)
        return step


def short_name(text: str) -> str:
    """Fits it in the bytes that troupe allows a name."""
    return text.encode(errors="replace")[:256].decode(errors="ignore")
