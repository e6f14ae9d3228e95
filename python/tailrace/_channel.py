"""The ends of channels."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native
from ._errors import TimeoutError
from ._message import Copyable, HeaderValue, Message, Sendable
from ._waiting import Closing, Stream, Turns

if TYPE_CHECKING:
    from ._node import Node


@dataclass(frozen=True)
class SenderStats:
    """A sender's totals. `queued` and `receivers` are as of now."""

    messages: int
    bytes: int
    stalls: int
    dropped: int
    unheard: int
    undelivered: int
    lost: int
    queued: int
    receivers: int
    filtered: int
    unwanted: int
    bytes_saved: int


@dataclass(frozen=True)
class ReceiverStats:
    """A receiver's totals. `senders` is as of now."""

    messages: int
    bytes: int
    dropped: int
    senders: int
    refused: int


@dataclass(frozen=True)
class FrameStats:
    """A builder's totals of frames, and of parts that were late, unlisted or repeated."""

    complete: int
    incomplete: int
    late_parts: int
    unexpected_parts: int
    repeats: int


class Sender(_native.Sender, Closing, Turns):
    """The sending end of a channel, which a Node opens. If it is dropped unclosed, it hangs up."""

    def __init__(self, node: "Node") -> None:
        self._node = node

    def _copy(self, data: Copyable, timeout: float | None) -> Message:
        """For send()."""
        return self._node._message(data, {}, timeout)

    async def async_send(self, data: Sendable, /, **header: HeaderValue) -> None:
        """As send(). If it is cancelled, nothing has been sent."""
        message = await self._node._async_message(data, header)
        # The descriptor follows only the last message turned away, which may be another task's.
        await self._when_ready(lambda: self.send(message, timeout=0), self.fileno, 0.02)

    def wants(self, **header: HeaderValue) -> bool:
        """Whether a part with this header would pass some receiver's filter."""
        return _native.sender_wants(self, header)

    def wait_for_receivers(self, count: int = 1, timeout: float | None = None) -> None:
        """Once this returns, none of those receivers misses a message."""
        _native.wait_for_receivers(self, count, timeout)

    def close(self, timeout: float | None = None) -> None:
        """Waits until all that was sent has been taken, and ends the stream.

        At the timeout it ends the stream all the same, and raises TimeoutError.
        """
        _native.close_sender(self, timeout)

    async def async_close(self) -> None:
        """As close(). If it is cancelled, the stream ends at once."""
        import asyncio
        try:
            await asyncio.to_thread(self.close)
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                self.close(0)
            raise

    def _abort(self) -> None:
        _native.abort_sender(self)

    def fileno(self) -> int:
        """For select(): readable while the message last turned away, or a small one, would go."""
        return _native.sender_fileno(self)

    def stats(self) -> SenderStats:
        return SenderStats(*_native.sender_stats(self))


class Receiver(_native.Receiver, Stream[Message]):
    """The receiving end of a channel, which a Node opens. Iteration ends with the stream."""

    def __init__(self, node: "Node") -> None:
        self._node = node

    async def async_receive(self) -> Message:
        """As receive(). If it is cancelled, no message has been taken."""
        return await self._when_ready(lambda: self.receive(0), self.fileno)

    def close(self) -> None:
        """Stops receiving. A push sender gives what was still queued to another receiver."""
        _native.close_receiver(self)

    def fileno(self) -> int:
        """For select(): readable while receive() would not wait."""
        return _native.receiver_fileno(self)

    def stats(self) -> ReceiverStats:
        return ReceiverStats(*_native.receiver_stats(self))


class Pair(Closing):
    """One of the two ends of a pair: what it sends arrives at the other's receiver."""

    def __init__(self, sender: Sender, receiver: Receiver) -> None:
        self.sender = sender
        self.receiver = receiver

    def close(self, timeout: float | None = None) -> None:
        """Closes the receiver, and then the sender."""
        # The other end may be closing too, and neither will take anything more.
        self.receiver.close()
        self.sender.close(timeout)

    def _abort(self) -> None:
        self.receiver.close()
        self.sender._abort()


class FrameBuilder(Stream[Message]):
    """Merges what a receiver gets into frames, with no copy. It takes the receiver over.

    A frame waits `timeout` seconds for a source, and then goes on with `missing_sources`.
    """

    def __init__(self, receiver: Receiver, sources: Iterable[int], *, timeout: float = 0.75,
                 read_ahead: int = 256 << 20) -> None:
        self._native = _native.FrameBuilder(receiver, list(sources), timeout, read_ahead)
        self._node = receiver._node
        # A frame's timeout makes no descriptor readable, and the builder looks this often itself.
        self._period = max(timeout / 8, 0.005)

    def receive(self, timeout: float | None = None) -> Message:
        """The next frame, with its parts in order of source and index, or else EndOfStream."""
        return self._native.receive(timeout)

    async def async_receive(self) -> Message:
        """As receive(). If it is cancelled, no frame has been taken."""
        return await self._when_ready(lambda: self.receive(0), self._native.fileno, self._period)

    def close(self) -> None:
        self._native.close()

    def stats(self) -> FrameStats:
        return FrameStats(*self._native.stats())
