"""Messages, their parts, and the ways to make one."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import Error
from ._tracked import array_over
from ._types import Layout, interpret, layout_of

# Bits of a header's `flags`. The low sixteen are the library's.
MISSING = 1 << 0
LATE = 1 << 1
BUILT = 1 << 2
OVERLAP = 1 << 4


class _Payload(_native.Payload):
    __slots__ = ()

    def array(self, dtype: DTypeLike = None) -> NDArray[Any]:
        """The payload where it lies, read-only if the payload is.

        A typed payload has its own dtype and shape. Any other is one row of `dtype`, or of bytes.
        """
        if self.encoding is not None:
            raise Error(f"the payload is compressed with {self.encoding}: `data` has its bytes")
        memory = self._memory(True)
        return array_over(memory, *interpret(self.type, memory, self.nbytes, dtype))

    @property
    def data(self) -> memoryview:
        """All the bytes of the payload where they lie, read-only."""
        return memoryview(self._memory(False))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a message cannot be pickled or copied: use share(), or array().copy()")

    def _describe(self) -> str:
        return f"source={self.source} frame={self.frame} index={self.index}, {self.nbytes} bytes"


class Part(_Payload):
    """A header and a payload within a message."""

    __slots__ = ()

    def take(self) -> "Message":
        """Moves the payload into a message of its own, with no copy. This part is left empty."""
        return _native.take(self)

    def __repr__(self) -> str:
        try:
            return f"<tailrace.Part {self._describe()}>"
        except Error:
            return "<tailrace.Part, sent>"


class Message(_native.Message, _Payload):
    """One or more parts, which arrive whole or not at all.

    A message of one part stands for that part. With more, its header reads as the first one's.
    `Message()` is empty, for append().
    """

    __slots__ = ()

    def __init__(self) -> None:
        pass

    def __iter__(self) -> Iterator[Part]:
        return map(self.__getitem__, range(len(self)))

    def append(self, other: "Message") -> None:
        """Moves the other message's parts to the end of this one, with no copy."""
        _native.append(self, other)

    def share(self) -> "Message":
        """Another message over the same payloads. Both are read-only from now on."""
        return _native.share(self)

    @property
    def missing_sources(self) -> list[int]:
        """The sources that a builder found missing from this frame."""
        return [part.source for part in self if part.flags & MISSING]

    def __repr__(self) -> str:
        try:
            return f"<tailrace.Message of {len(self)} parts, {self._describe()}>"
        except Error:
            return "<tailrace.Message, empty or sent>"


_native.use_classes(Message, Part)

Copyable = NDArray[Any] | np.generic | bytes | bytearray | memoryview
Sendable = Message | Copyable
HeaderValue = int | bytes | np.integer[Any]


def stamp(message: Message, layout: Layout, header: dict[str, HeaderValue]) -> Message:
    """Finishes a message that has just been allocated."""
    if layout.type:
        message.type = layout.type
        _native.fill(message, layout.prefix)
    if header:
        _native.set_header(message, header)
    return message


class Copy:
    """Data that is to be copied into a pool, once there is room."""

    def __init__(self, data: Copyable) -> None:
        self._data: Any = data
        if isinstance(data, (np.ndarray, np.generic)):
            self.layout = layout_of(data.shape, data.dtype)
            return
        try:
            self._data = memoryview(data)
        except TypeError:
            hint = {str: ": encode it", Part: ": take() it"}.get(type(data), "")
            raise TypeError("expected a Message, an array or bytes, not "
                            f"{type(data).__name__}{hint}") from None
        self.layout = Layout(self._data.nbytes)

    def into(self, message: Message, node: _native.Node) -> Message:
        stamp(message, self.layout, {})
        if self.layout.type:
            np.copyto(message.array(), self._data)
        else:
            _native.fill(message, self._data if self._data.c_contiguous else bytes(self._data))
        node.count_copy(self.layout.size)
        return message


def as_message(data: Sendable, header: dict[str, HeaderValue], node: _native.Node,
               allocate: Callable[[int], Message]) -> Message:
    if not isinstance(data, Message):
        copy = Copy(data)
        data = copy.into(allocate(copy.layout.size), node)
    if header:
        _native.set_header(data, header)
    return data
