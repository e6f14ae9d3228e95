"""A group's receives.

Once a receive has asked for a large message's bytes, giving it up would lose the message. So a
receive is begun only for a message that is there, and is kept here whenever nobody waits in it.
Waits come in slices, since nothing wakes one caller when another has left a receive here.
"""

import time
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from . import _native
from ._errors import TimeoutError, TooLargeError
from ._message import Message
from ._waiting import countdown, readable

ANY = -1
_SLICE = 0.1
_RETRY = 0.001  # Another caller was quicker, or the pool has no room for the message yet.

# The rank, the tag, and then the size or the message.
Heading = tuple[int, int, int]
Received = tuple[int, int, Message]


def _slice(left: float | None) -> tuple[float, bool]:
    """How long to wait now, and whether that is the last time."""
    return (_SLICE, False) if left is None or left > _SLICE else (left, True)


class Mailbox:
    def __init__(self, native: _native.Group) -> None:
        self._native = native
        self._kept: list[tuple[Heading, _native.Pending]] = []

    def clear(self) -> None:
        self._kept.clear()

    def _find(self, rank: int, tag: int) -> tuple[Heading, _native.Pending] | None:
        for entry in self._kept[:]:
            if rank in (ANY, entry[0][0]) and tag in (ANY, entry[0][1]):
                return entry
        return None

    def _claim(self, heading: Heading) -> _native.Pending | None:
        """A receive that has such a message or is getting it, for this caller alone."""
        entry = self._find(*heading[:2])
        if entry is None:
            pending = self._native.begin_receive(*heading[:2])
        else:
            pending = entry[1]
            try:
                self._kept.remove(entry)
            except ValueError:
                return None
        return None if pending.withdraw() else pending

    def probe(self, rank: int, tag: int, timeout: float | None) -> Heading:
        left = countdown(timeout)
        while (entry := self._find(rank, tag)) is None:
            seconds, last = _slice(left())
            try:
                return self._native.probe(rank, tag, seconds)
            except TimeoutError:
                if last:
                    raise
        return entry[0]

    def receive(self, rank: int, tag: int, timeout: float | None) -> Received:
        left = countdown(timeout)
        while True:
            heading = self.probe(rank, tag, left())
            seconds, last = _slice(left())
            if (pending := self._claim(heading)) is not None:
                try:
                    ready = pending.wait(seconds)
                except BaseException:
                    self._kept.insert(0, (heading, pending))
                    raise
                if ready:
                    received: Received = pending.get(0)
                    return received
                self._kept.insert(0, (heading, pending))
                if last:
                    raise TimeoutError(f"the message from rank {heading[0]} is still coming")
            elif seconds > 0:
                time.sleep(_RETRY)
            else:
                raise TimeoutError(f"the message from rank {heading[0]} has gone to another "
                                   f"thread, or the pool has no room for its {heading[2]} bytes")

    async def async_receive(self, rank: int, tag: int) -> Received:
        import asyncio
        while True:
            heading = await self._async_probe(rank, tag)
            if (pending := self._claim(heading)) is None:
                await asyncio.sleep(_RETRY)
                continue
            if pending.ready():
                received: Received = pending.get(0)
                return received
            try:
                await readable(pending.fileno(), _SLICE)
            finally:
                self._kept.insert(0, (heading, pending))

    async def _async_probe(self, rank: int, tag: int) -> Heading:
        while (entry := self._find(rank, tag)) is None:
            probe = self._native.begin_probe(rank, tag)
            try:
                if not probe.ready():
                    await readable(probe.fileno(), _SLICE)
                with suppress(TimeoutError):
                    heading: Heading = probe.get(0)
                    return heading
            finally:
                probe.drop()
        return entry[0]

    def receive_into(self, rank: int, tag: int, out: NDArray[Any],
                     timeout: float | None) -> Heading:
        """`out` is flat bytes."""
        if (entry := self._find(rank, tag)) is None:
            heading: Heading = self._native.begin_receive_into(rank, tag, out).get(timeout)
            return heading
        rank, tag, size = entry[0]
        if size > out.size:
            raise TooLargeError(f"the message from rank {rank} with tag {tag} has {size} bytes, "
                                f"and there is room for {out.size}")
        message = self.receive(rank, tag, timeout)[2]
        out[:message.nbytes] = message.array()
        return rank, tag, message.nbytes
