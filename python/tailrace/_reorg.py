"""Planned moves of an array from one distribution to another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import EndOfStream, InUseError
from ._group import Group
from ._node import Node
from ._tracked import array_over
from ._types import Shape, element_of, extents_of
from ._waiting import Closing, choose, numbered

Side = Literal["sending", "receiving"]


@dataclass(frozen=True)
class Overlap:
    """Indices that a rank receives beside each of its blocks, and what lies past the array."""

    size: int = 0
    edge: Literal["truncate", "wrap", "zero", "replicate"] = "truncate"

    def _numbers(self) -> tuple[int, int]:
        edges = numbered("truncate", "wrap", "zero", "replicate")
        return self.size, choose("edge", self.edge, edges)


@dataclass(frozen=True)
class Dimension:
    """How one dimension of an array is spread over the ranks."""

    extent: int
    split: Literal["whole", "block", "cyclic"] = "whole"
    _: KW_ONLY
    ranks: int = 0
    minimum: int = 0
    multiple: int = 1
    block: int = 1
    before: Overlap = Overlap()
    after: Overlap = Overlap()
    padding: int = 0

    def _numbers(self) -> tuple[int, ...]:
        split = choose("split", self.split, numbered("whole", "block", "cyclic"))
        return (self.extent, split, self.ranks, self.minimum, self.multiple, self.block,
                *self.before._numbers(), *self.after._numbers(), self.padding)


@dataclass(frozen=True)
class Distribution:
    """How an array is spread, and each share laid out. A bare extent is a whole dimension.

    `order` lists the dimensions from the slowest in memory, and rows start at multiples of
    `alignment` bytes.
    """

    dimensions: Sequence[Dimension | int]
    _: KW_ONLY
    order: Sequence[int] = ()
    alignment: int = 1

    def _numbers(self) -> tuple[list[tuple[int, ...]], list[int], int]:
        dimensions = [(each if isinstance(each, Dimension) else Dimension(each))._numbers()
                      for each in self.dimensions]
        return dimensions, list(self.order), self.alignment


class ReorgBuffer:
    """This rank's share of one transfer. It is checked out until put(), or it and its arrays go."""

    def __init__(self, native: _native.ReorgBuffer, dtype: "np.dtype[Any]") -> None:
        self._native = native
        self._dtype = dtype

    def array(self) -> NDArray[Any]:
        """The share where it lies, with its overlaps. Axes keep their numbers in any `order`."""
        extents, strides, _ = zip(*self._native.layout())
        return array_over(self._native.memory(), extents, self._dtype, 0,
                          tuple(stride * self._dtype.itemsize for stride in strides))

    @property
    def global_shape(self) -> tuple[int, ...]:
        """Of the whole array, in this transfer."""
        return tuple(whole for _, _, whole in self._native.layout())

    def indices(self, axis: int) -> NDArray[np.int64]:
        """The index in the whole array of each one along an axis; -1 in a zeroed overlap."""
        layout = self._native.layout()
        indices = np.empty(layout[axis][0], np.int64)
        self._native.fill_indices(axis % len(layout), indices)
        return indices

    def resize(self, shape: Shape) -> None:
        """Gives this transfer a smaller global shape, as every sender must. Call array() after."""
        self._native.resize(extents_of(shape))


class Reorg(Closing):
    """Moves an array from the `sending` distribution to the `receiving` one, again and again.

    With only one of them, this is one side of a pipeline, and the other is whichever group gives
    the same name. `with` connects it, and then disconnects and closes it.
    """

    def __init__(self, group: Group, name: str, dtype: DTypeLike, *,
                 sending: Distribution | None = None, receiving: Distribution | None = None,
                 sending_ranks: Iterable[int] = (), receiving_ranks: Iterable[int] = (),
                 buffers: int = 2, static_only: bool = False, address: str = "",
                 staging: int = 4 << 20) -> None:
        if sending is None and receiving is None:
            raise ValueError("a reorg needs a `sending` distribution, a `receiving` one, or both")
        self._dtype = np.dtype(dtype)
        if self._dtype.hasobject or self._dtype.itemsize == 0:
            raise TypeError(f"an array of {self._dtype} means nothing in another process")
        element = element_of(self._dtype)
        self._native = _native.Reorg(group._native, name, {
            "element": element.name if element else "", "size": self._dtype.itemsize,
            "alignment": element.alignment if element else self._dtype.alignment,
            "sending": sending and sending._numbers(),
            "receiving": receiving and receiving._numbers(),
            "sending_ranks": list(sending_ranks), "receiving_ranks": list(receiving_ranks),
            "buffers": buffers, "static_only": static_only, "address": address, "staging": staging})
        self._group = group
        self._buffers = buffers

    def connect(self, timeout: float | None = None) -> None:
        """Takes the memory, and waits until this rank's peers have begun to connect too."""
        self._native.begin(True, timeout).get(None)

    def disconnect(self, timeout: float | None = None) -> None:
        """Waits until what was put has arrived, and this rank's senders are disconnecting too."""
        self._native.begin(False, timeout).get(None)

    def get(self, side: Side, timeout: float | None = None) -> ReorgBuffer:
        """A free buffer to fill, or the next transfer; or else EndOfStream."""
        sending = choose("side", side, {"sending": True, "receiving": False})
        return ReorgBuffer(self._native.get(sending, timeout), self._dtype)

    def put(self, buffer: ReorgBuffer) -> None:
        """Sends a sending buffer, or frees a receiving one. Its arrays turn read-only."""
        self._native.put(buffer._native)

    def __iter__(self) -> Iterator[ReorgBuffer]:
        """The transfers received. Each buffer is freed at the next, once its arrays have gone."""
        while True:
            if self._native.held() >= self._buffers:
                raise InUseError(f"arrays hold all {self._buffers} receiving buffers, so no "
                                 "transfer can come: copy what you keep, or put() the buffers")
            try:
                buffer = self.get("receiving")
            except EndOfStream:
                return
            yield buffer
            buffer._native.let_go()

    def close(self) -> None:
        """Waits for nobody. If it is still connected, its peers get PeerLostError."""
        self._native.close()

    def __enter__(self) -> "Reorg":
        self.connect()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.disconnect()
        finally:
            self.close()


def connect_reorgs(node: Node, timeout: float | None = None) -> None:
    """Connects all of a node's reorgs at once, so that their order cannot matter."""
    _native.begin_reorgs(node._native, True, timeout).get(None)


def disconnect_reorgs(node: Node, timeout: float | None = None) -> None:
    """Disconnects what connect_reorgs() has connected."""
    _native.begin_reorgs(node._native, False, timeout).get(None)
