"""Requests and replies."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native
from ._errors import ClosedError, TimeoutError
from ._message import HeaderValue, Message, Sendable
from ._waiting import Closing, Stream, countdown, interruptibly, result_of

if TYPE_CHECKING:
    from ._node import Node


@dataclass(frozen=True)
class RequesterStats:
    """A requester's totals. `pending` and `servers` are as of now."""

    requests: int
    replies: int
    retries: int
    late: int
    pending: int
    servers: int


@dataclass(frozen=True)
class ReplierStats:
    """A replier's totals. `clients` is as of now."""

    requests: int
    replies: int
    undelivered: int
    clients: int


class Requester(Closing):
    """A client of every Replier at an address.

    `per_server` is the most requests that await a reply from one server.
    """

    def __init__(self, node: "Node", address: str, *, window: int = 16 << 20,
                 per_server: int = 4096) -> None:
        self._native = _native.Requester(node._native, address, window, per_server)
        self._node = node

    def request(self, data: Sendable, /, *, timeout: float | None = None, retries: int = 0,
                retry_after: float = math.inf, **header: HeaderValue) -> Message:
        """Gives the request to the least busy server, and returns its reply.

        It is sent up to `retries` more times, to another server: when its own dies or refuses it,
        or has not replied in `retry_after` seconds. A Message is gone even after a failure.
        """
        left = countdown(timeout)
        message = self._node._message(data, header, timeout)
        reply: Message = self._native.begin(message, left(), retries, retry_after).get(None)
        return reply

    async def async_request(self, data: Sendable, /, *, retries: int = 0,
                            retry_after: float = math.inf, **header: HeaderValue) -> Message:
        """As request(). If it is cancelled once it has been sent, its reply is discarded."""
        message = await self._node._async_message(data, header)
        reply: Message = await result_of(self._native.begin(message, None, retries, retry_after))
        return reply

    def wait_for_servers(self, count: int = 1, timeout: float | None = None) -> None:
        self._native.wait_for_servers(count, timeout)

    def close(self) -> None:
        """Ends every pending request with ClosedError."""
        self._native.close()

    def stats(self) -> RequesterStats:
        return RequesterStats(*self._native.stats())


class Request:
    """What a Replier has taken. It may be answered later, on any thread. Dropping it refuses it."""

    def __init__(self, node: "Node", native: _native.Request, message: Message) -> None:
        self._node = node
        self._native = native
        self.message = message

    def reply(self, data: Sendable, /, **header: HeaderValue) -> None:
        """Waits only for room in the pool, if `data` has to be copied there."""
        self._native.reply(self._node._message(data, header, None))

    def refuse(self, reason: str) -> None:
        """The client gets RefusedError, with this reason."""
        self._native.refuse(reason)


class Replier(Stream[Request]):
    """A server of every Requester at an address. Iteration ends when it is closed."""

    _ending = ClosedError

    def __init__(self, node: "Node", address: str, *, window: int = 16 << 20) -> None:
        self._native = _native.Replier(node._native, address, window)
        self._node = node

    def receive(self, timeout: float | None = None) -> Request:
        return Request(self._node, *self._native.receive(timeout))

    async def async_receive(self) -> Request:
        """As receive(). If it is cancelled, no request has been taken."""
        return await self._when_ready(lambda: self.receive(0), self.fileno)

    def close(self, timeout: float | None = None) -> None:
        """Takes no more requests, waits until those taken have had their answers, and closes.

        At the timeout it closes all the same, and raises TimeoutError.
        """
        interruptibly(lambda: self._native.close(timeout))

    def _abort(self) -> None:
        with suppress(TimeoutError):
            self._native.close(0)

    def fileno(self) -> int:
        """For select(): readable while receive() would not wait."""
        return self._native.fileno()

    def stats(self) -> ReplierStats:
        return ReplierStats(*self._native.stats())
