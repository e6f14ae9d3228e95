"""A pool of memory, and the channels that are opened on it."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import DTypeLike

from . import _native
from ._channel import Pair, Receiver, Sender
from ._errors import Error
from ._message import Copy, Copyable, HeaderValue, Message, Sendable, as_message, stamp
from ._types import Shape, layout_of
from ._waiting import Closing, choose, numbered, result_of

Codec = Literal["zstd", "lz4"]
PathLike = str | os.PathLike[str]

_WINDOW = 16 << 20


@dataclass(frozen=True)
class NodeStats:
    """What a node holds, has lent and has borrowed now, and all that it has had to copy."""

    bytes_allocated: int
    bytes_lent: int
    bytes_borrowed: int
    bytes_copied: int


def _sending(window: int, compression: Codec | None, level: int,
             receivers: int = 0) -> dict[str, Any]:
    codec = choose("compression", compression, numbered(None, "zstd", "lz4"))
    return {"window": window, "codec": codec, "level": level, "receivers": receivers}


class Node(Closing):
    """A process's membership of a domain: a pool of `memory` bytes, and its channels.

    An address is "local://NAME", "inproc://NAME", "tcp://HOST:PORT/NAME" or "ucx://HOST:PORT/NAME".
    Any number of ends may open it, in any order. Times are in seconds.
    """

    _is_devices = False

    def __init__(self, domain: str = "", *, name: str = "", memory: int = 1 << 30,
                 pool: Literal["shared", "heap"] = "shared", spin: float = 50e-6,
                 directory: PathLike = "", key_file: PathLike = "", encrypt: bool = False,
                 heartbeat: float = 0.5, give_up_after: float = math.inf,
                 linger: float = 2.0) -> None:
        self._native = _native.Node({
            "domain": domain, "name": name, "memory": memory, "spin": spin,
            "pool": choose("pool", pool, numbered("shared", "heap")),
            "directory": os.fsencode(directory), "key_file": os.fsencode(key_file),
            "encrypt": encrypt, "heartbeat": heartbeat, "give_up_after": give_up_after,
            "linger": linger})

    def allocate(self, shape: Shape, dtype: DTypeLike = None, *, span: bool = False,
                 timeout: float | None = None, **header: HeaderValue) -> Message:
        """A message of one writable part, with unspecified contents. Waits while the pool is full.

        With no dtype it is `shape` untyped bytes. Otherwise C++ sees an Array<T, rank>; a T, if
        the shape is (); or with `span` a T[].
        """
        layout = layout_of(shape, dtype, span)
        return stamp(self._native.allocate(layout.size, timeout), layout, header)

    async def async_allocate(self, shape: Shape, dtype: DTypeLike = None, *, span: bool = False,
                             **header: HeaderValue) -> Message:
        layout = layout_of(shape, dtype, span)
        return stamp(await result_of(self._native.begin_allocate(layout.size)), layout, header)

    def copy(self, data: Copyable, /, *, timeout: float | None = None,
             **header: HeaderValue) -> Message:
        """A message of one part that holds a copy of an array or of bytes, as send() makes."""
        copy = Copy(data)
        message = copy.into(self._native.allocate(copy.layout.size, timeout), self._native)
        return self._message(message, header, None)

    def _message(self, data: Sendable, header: dict[str, HeaderValue],
                 timeout: float | None) -> Message:
        native = self._native
        return as_message(data, header, native, lambda size: native.allocate(size, timeout))

    async def _async_message(self, data: Sendable, header: dict[str, HeaderValue]) -> Message:
        if not isinstance(data, Message):
            copy = Copy(data)
            room = await result_of(self._native.begin_allocate(copy.layout.size))
            data = copy.into(room, self._native)
        return self._message(data, header, None)

    def _sender(self, pattern: str, address: str, settings: dict[str, Any]) -> Sender:
        sender = Sender(self)
        self._native.open_sender(sender, pattern, address, settings)
        return sender

    def _receiver(self, pattern: str, address: str, **settings: Any) -> Receiver:
        receiver = Receiver(self)
        self._native.open_receiver(receiver, pattern, address, {
            "overflow": 0, "sources": [], "kinds": [], "flags": 0, "without_flags": 0, "every": 1,
            "index": 0, "receivers": 0, **settings})
        return receiver

    def push(self, address: str, *, window: int = _WINDOW, compression: Codec | None = None,
             level: int = 1) -> Sender:
        """Each message goes to one receiver. `window` bytes may be queued towards each."""
        return self._sender("push", address, _sending(window, compression, level))

    def pull(self, address: str, *, senders: int = 1) -> Receiver:
        """The stream does not end before that many senders have ended theirs."""
        return self._receiver("pull", address, senders=senders)

    def publish(self, address: str, *, window: int = _WINDOW, compression: Codec | None = None,
                level: int = 1) -> Sender:
        """Each message goes, read-only, to every subscriber. It does not wait for any to come."""
        return self._sender("publish", address, _sending(window, compression, level))

    def subscribe(self, address: str, *, senders: int = 1,
                  overflow: Literal["block", "drop-newest", "drop-oldest"] = "block",
                  sources: Iterable[int] = (), kinds: Iterable[int] = (), flags: int = 0,
                  without_flags: int = 0, every: int = 1) -> Receiver:
        """`overflow` is what a publisher does when this queue is full. The rest are a filter."""
        policy = choose("overflow", overflow, numbered("block", "drop-newest", "drop-oldest"))
        return self._receiver("subscribe", address, senders=senders, overflow=policy,
                              sources=list(sources), kinds=list(kinds), flags=flags,
                              without_flags=without_flags, every=every)

    def push_by_frame(self, address: str, receivers: int, *, window: int = _WINDOW,
                      compression: Codec | None = None, level: int = 1) -> Sender:
        """All messages with one frame id, from every sender, go to the same one of `receivers`."""
        return self._sender("by-frame", address, _sending(window, compression, level, receivers))

    def pull_by_frame(self, address: str, index: int, receivers: int, *,
                      senders: int = 1) -> Receiver:
        """Takes the frames of receiver `index`, counted from 0, of `receivers`."""
        return self._receiver("by-frame", address, senders=senders, index=index,
                              receivers=receivers)

    def pair(self, address: str, *, window: int = _WINDOW, compression: Codec | None = None,
             level: int = 1) -> Pair:
        """Both ends make this same call."""
        pair = Pair(Sender(self), Receiver(self))
        self._native.open_pair(pair.sender, pair.receiver, address,
                               _sending(window, compression, level))
        return pair

    def close(self) -> None:
        """Ends every stream without waiting for its receivers. Messages and arrays stay valid."""
        self._close(in_order=True)

    def _abort(self) -> None:
        self._close(in_order=False)

    def _close(self, in_order: bool) -> None:
        if self._is_devices:
            raise Error("a device's node is closed when the device ends")
        self._native.close(in_order)

    def stats(self) -> NodeStats:
        return NodeStats(*self._native.stats())
