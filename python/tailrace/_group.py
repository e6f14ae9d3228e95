"""Ranked peers, with tagged messages and collectives."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._mailbox import ANY, Mailbox
from ._message import Message, Sendable
from ._node import Node
from ._types import extents_of, prefix_size
from ._waiting import Closing, choose, interruptibly, numbered, result_of

Op = Literal["sum", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "logical_and",
             "logical_or"]
Array = NDArray[Any]
Counts = Sequence[int] | None

_OPS = numbered("sum", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "logical_and",
                "logical_or")
# In the order of `by_scalar` in native/group.cpp.
_SCALARS = [np.dtype(code) for code in "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 ?".split()]


class Envelope(NamedTuple):
    """Who sent a message, under which tag, and its size."""

    rank: int
    tag: int
    nbytes: int


class Delivery(NamedTuple):
    """A message, with who sent it and under which tag."""

    rank: int
    tag: int
    message: Message


def _flat(array: Array) -> Array:
    if array.dtype.hasobject:
        raise TypeError(f"an array of {array.dtype} means nothing in another process")
    return np.asarray(array).reshape(-1).view(np.uint8)


def _read(data: ArrayLike) -> Array:
    return np.require(np.asarray(data), requirements=["C", "A"])


def _written(out: Array, like: Array | None = None) -> Array:
    if not (isinstance(out, np.ndarray) and out.flags.carray):
        raise ValueError("the result needs a writable, aligned and C-contiguous array")
    if like is not None and out.dtype != like.dtype:
        raise TypeError(f"the result's array has {out.dtype}, but the data has {like.dtype}")
    return _flat(out)


def _in_bytes(counts: Counts, array: Array | None) -> Array | bytes:
    if counts is None or array is None:
        return b""
    row = array.itemsize * math.prod(array.shape[1:])
    return np.array([count * row for count in extents_of(counts)], np.uintp)


def _wanted(what: str, number: int | None) -> int:
    if number is not None and number < 0:
        raise ValueError(f"a {what} is 0 or more, or None for any")
    return ANY if number is None else number


class Group(Closing):
    """One rank's handle to a group. Group.world() gives the first.

    Only elements travel, so each side names the dtype, and ranks written in C++ may take part.
    All ranks begin the same collectives in the same order.
    """

    def __init__(self, node: Node, native: _native.Group) -> None:
        self._node = node
        self._native = native
        self._mailbox = Mailbox(native)
        self._rank, self._size = native.place()

    @staticmethod
    def world(node: Node) -> "Group":
        """The processes that mpirun, srun or `tailrace launch` started, or else this one alone."""
        return Group(node, interruptibly(lambda: _native.world(node._native)))

    @staticmethod
    def of_threads(node: Node, size: int) -> list["Group"]:
        """The ranks of a new group in this process, one for each thread."""
        return [Group(node, rank) for rank in _native.group_of_threads(node._native, size)]

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def size(self) -> int:
        return self._size

    def host_of(self, rank: int) -> int:
        """A number that the ranks of one host share."""
        return self._native.host_of(rank)

    def lost(self) -> list[int]:
        """The ranks that are known to have died or left."""
        return self._native.lost()

    def split(self, colour: int | None, key: int = 0, *,
              timeout: float | None = None) -> "Group | None":
        """A collective: the ranks that gave this colour, ordered by `key`. None joins no group."""
        number = _wanted("colour", colour)
        native = interruptibly(lambda: self._native.split(number, key, timeout))
        return None if native is None else Group(self._node, native)

    def subgroup(self, ranks: Iterable[int]) -> "Group | None":
        """Those ranks, in that order. Only they need call it, and others get None."""
        native = self._native.subgroup(list(ranks))
        return None if native is None else Group(self._node, native)

    def shrink(self, *, timeout: float | None = None) -> "Group":
        """Every survivor calls it, and all get the same group of them."""
        return Group(self._node, interruptibly(lambda: self._native.shrink(timeout)))

    def close(self) -> None:
        """A rank leaves when the last of its groups has been closed, or has gone."""
        self._mailbox.clear()
        self._native.close()

    def _begin_send(self, data: Sendable, to: int, tag: int, synchronous: bool) -> _native.Pending:
        if isinstance(data, Message):
            return self._native.begin_lend(to, tag, data, prefix_size(data.type), synchronous)
        if isinstance(data, (np.ndarray, np.generic)):
            data = _flat(_read(data))
        return self._native.begin_send(to, tag, data, synchronous)

    def send(self, data: Sendable, /, to: int, tag: int = 0, *, synchronous: bool = False,
             timeout: float | None = None) -> None:
        """Copies an array or bytes. The payload of a Message is lent, and is gone in any case.

        If `synchronous`, it returns only once a receive has matched it.
        """
        self._begin_send(data, to, tag, synchronous).get(timeout)

    async def async_send(self, data: Sendable, /, to: int, tag: int = 0, *,
                         synchronous: bool = False) -> None:
        await result_of(self._begin_send(data, to, tag, synchronous))

    def receive(self, rank: int | None = None, tag: int | None = None, *,
                timeout: float | None = None) -> Delivery:
        """The next message from that rank with that tag, in the pool. None matches any."""
        return Delivery(*self._mailbox.receive(_wanted("rank", rank), _wanted("tag", tag), timeout))

    async def async_receive(self, rank: int | None = None, tag: int | None = None) -> Delivery:
        """As receive(). If it is cancelled, no message has been taken."""
        return Delivery(*await self._mailbox.async_receive(_wanted("rank", rank),
                                                           _wanted("tag", tag)))

    def receive_into(self, out: Array, /, rank: int | None = None, tag: int | None = None, *,
                     timeout: float | None = None) -> Envelope:
        """As receive(), into the start of an array. A message that does not fit stays.

        Ctrl-C loses a message whose bytes have begun to come.
        """
        return Envelope(*self._mailbox.receive_into(_wanted("rank", rank), _wanted("tag", tag),
                                                    _written(out), timeout))

    def probe(self, rank: int | None = None, tag: int | None = None, *,
              timeout: float | None = None) -> Envelope:
        """Describes the message that receive() would give."""
        return Envelope(*self._mailbox.probe(_wanted("rank", rank), _wanted("tag", tag), timeout))

    def _collect(self, kind: str, timeout: float | None, root: int = 0, data: Array | None = None,
                 counts: Counts = None, out: Array | None = None,
                 out_counts: Counts = None) -> None:
        self._native.begin_collective(
            kind, root, b"" if data is None else _flat(data), _in_bytes(counts, data),
            bytearray() if out is None else _written(out, data),
            _in_bytes(out_counts, out)).get(timeout)

    def barrier(self, *, timeout: float | None = None) -> None:
        self._collect("barrier", timeout)

    def broadcast(self, array: Array, /, root: int = 0, *, timeout: float | None = None) -> Array:
        """Overwrites every other rank's array with the root's, and returns it."""
        flat = _flat(_read(array)) if self.rank == root else _written(array)
        self._native.begin_collective("broadcast", root, b"", b"", flat, b"").get(timeout)
        return array

    def scatter(self, data: ArrayLike | None, /, out: Array, root: int = 0, *,
                counts: Counts = None, timeout: float | None = None) -> Array:
        """Fills each rank's `out` with its share of the root's data: equal, or `counts` rows."""
        if self.rank == root and data is None:
            raise ValueError("the root of a scatter needs data")
        whole = _read(data) if self.rank == root and data is not None else None
        self._collect("scatter", timeout, root, whole, counts, out)
        return out

    def _room_for_all(self, mine: Array, counts: Counts) -> Array:
        shape = (self.size, *mine.shape) if counts is None else (sum(counts), *mine.shape[1:])
        return np.empty(shape, mine.dtype)

    def gather(self, data: ArrayLike, /, root: int = 0, *, out: Array | None = None,
               counts: Counts = None, timeout: float | None = None) -> Array | None:
        """Gives the root every rank's data, stacked; or with their `counts` of rows, joined."""
        mine = _read(data)
        if self.rank != root:
            out = None
        elif out is None:
            out = self._room_for_all(mine, counts)
        self._collect("gather", timeout, root, mine, None, out, counts)
        return out

    def all_gather(self, data: ArrayLike, /, *, out: Array | None = None, counts: Counts = None,
                   timeout: float | None = None) -> Array:
        """As gather(), to every rank."""
        mine = _read(data)
        out = self._room_for_all(mine, counts) if out is None else out
        self._collect("all_gather", timeout, 0, mine, None, out, counts)
        return out

    def all_to_all(self, data: ArrayLike, /, *, out: Array | None = None, counts: Counts = None,
                   out_counts: Counts = None, timeout: float | None = None) -> Array:
        """Gives each rank its share of every rank's rows: equal, or `counts` and `out_counts`."""
        mine = _read(data)
        if counts is None and (mine.ndim == 0 or len(mine) % self.size):
            raise ValueError(f"the rows of the shape {mine.shape} cannot be shared equally among "
                             f"{self.size} ranks: give the counts")
        if out is None and out_counts is not None:
            out = self._room_for_all(mine, out_counts)
        elif out is None:
            out = np.empty_like(mine)
        self._collect("all_to_all", timeout, 0, mine, counts, out, out_counts)
        return out

    def _reduce(self, root: int, mine: Array, op: Op, out: Array | None,
                timeout: float | None) -> None:
        scalar = mine.real.dtype if op == "sum" else mine.dtype
        if scalar not in _SCALARS:
            raise TypeError(f"there is no reduction {op!r} of {mine.dtype}")
        result = bytearray() if out is None else _written(out, mine)
        self._native.begin_reduce(root, _flat(mine), result, _SCALARS.index(scalar),
                                  choose("op", op, _OPS)).get(timeout)

    def reduce(self, data: ArrayLike, /, op: Op = "sum", root: int = 0, *, out: Array | None = None,
               timeout: float | None = None) -> Any:
        """As all_reduce(), to the root alone. The others get None."""
        if root < 0:
            raise ValueError("a root is 0 or more")
        mine = _read(data)
        if self.rank != root:
            self._reduce(root, mine, op, None, timeout)
            return None
        result = np.empty_like(mine) if out is None else out
        self._reduce(root, mine, op, result, timeout)
        return result[()] if out is None and result.ndim == 0 else result

    def all_reduce(self, data: ArrayLike, /, op: Op = "sum", *, out: Array | None = None,
                   timeout: float | None = None) -> Any:
        """Combines the ranks' arrays or numbers, element by element. `out` may be `data`."""
        mine = _read(data)
        result = np.empty_like(mine) if out is None else out
        self._reduce(ANY, mine, op, result, timeout)
        return result[()] if out is None and result.ndim == 0 else result
