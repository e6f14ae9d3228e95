"""Waiting in an event loop, and for calls that cannot be interrupted."""

import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _native
from ._errors import EndOfStream, Error, TimeoutError

# asyncio is imported where it is used, since that takes as long as a short device runs.
if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
C = TypeVar("C", bound="Closing")


class Closing:
    """A context manager that closes in order, or hangs up if an exception is passing."""

    def close(self) -> None:
        raise NotImplementedError

    def _abort(self) -> None:
        self.close()

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        succeeded = (error is None or isinstance(error, GeneratorExit)
                     or isinstance(error, SystemExit) and not error.code)
        if succeeded:
            self.close()
        else:
            self._abort()


def choose(what: str, word: Any, choices: Mapping[Any, T]) -> T:
    if word not in choices:
        raise ValueError(f"{what} is one of {', '.join(map(repr, choices))}, not {word!r}")
    return choices[word]


def numbered(*words: str | None) -> dict[str | None, int]:
    """The words for an enumeration of C++, in its order."""
    return {word: number for number, word in enumerate(words)}


def countdown(timeout: float | None) -> Callable[[], float | None]:
    """For a call of several waits: gives the time that is left."""
    if timeout is None:
        return lambda: None
    end = time.monotonic() + timeout
    return lambda: end - time.monotonic()


def interruptibly(call: Callable[[], T]) -> T:
    """Makes the call on a thread of its own. After Ctrl-C it goes on there."""
    results: list[T] = []
    errors: list[Exception] = []
    done = threading.Event()

    def work() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)
        done.set()

    threading.Thread(target=work, name="tailrace", daemon=True).start()
    # A signal that goes to another thread does not end an endless wait.
    while not done.wait(0.1):
        pass
    if errors:
        raise errors.pop()
    return results.pop()


# An event loop has one reader for each descriptor, so tasks that wait on one channel share it.
_sleepers: dict[tuple["asyncio.AbstractEventLoop", int], list["asyncio.Future[None]"]] = {}


def _wake(futures: list["asyncio.Future[None]"]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


async def readable(descriptor: int, at_most: float | None = None) -> None:
    import asyncio
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    futures = _sleepers.setdefault((loop, descriptor), [])
    if not futures:
        loop.add_reader(descriptor, _wake, futures)
    futures.append(future)
    timer = None if at_most is None else loop.call_later(at_most, _wake, [future])
    try:
        await future
    finally:
        if timer is not None:
            timer.cancel()
        futures.remove(future)
        if not futures:
            del _sleepers[loop, descriptor]
            loop.remove_reader(descriptor)


class Turns:
    """Lets other tasks run now and then, while a channel never has to be waited for."""

    _in_a_row = 0

    async def _when_ready(self, attempt: Callable[[], T], descriptor: Callable[[], int],
                          at_most: float | None = None) -> T:
        """A task is cancelled only between attempts, so cancelling it has no other effect."""
        self._in_a_row += 1
        if self._in_a_row > 32:
            import asyncio
            self._in_a_row = 0
            await asyncio.sleep(0)
        while True:
            try:
                return attempt()
            except TimeoutError:
                self._in_a_row = 0
            await readable(descriptor(), at_most)


class Stream(Closing, Turns, Generic[T]):
    """Iterates, with `for` or `async for`, until a receive raises `_ending`."""

    _ending: type[Error] = EndOfStream

    def receive(self, timeout: float | None = None) -> T:
        raise NotImplementedError

    async def async_receive(self) -> T:
        raise NotImplementedError

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        try:
            return self.receive()
        except self._ending:
            raise StopIteration from None

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.async_receive()
        except self._ending:
            raise StopAsyncIteration from None


async def result_of(pending: _native.Pending) -> Any:
    try:
        while not pending.ready():
            await readable(pending.fileno())
        return pending.get(0)
    finally:
        pending.drop()
