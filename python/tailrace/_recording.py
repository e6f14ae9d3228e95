"""Reading what file-sink has written."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from . import _native
from ._errors import ClosedError
from ._message import Message
from ._node import PathLike
from ._waiting import Closing, interruptibly


def _moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(0, timezone.utc) + timedelta(microseconds=nanoseconds // 1000)


class Recording(Closing):
    """The messages in the files of one run: sink by sink, each one's in the order written.

    A path may be a pattern, with *, ? or a sink's marks. Payloads are checked, read into private
    memory, and decompressed unless `decompress` is false. A corrupt record ends its own file, and
    iteration raises InputError once the other files have been read.

    `run`, `started` and `topology` are None if the files do not say.
    """

    def __init__(self, path: PathLike, *more: PathLike, decompress: bool = True) -> None:
        paths = [os.fsencode(each) for each in (path, *more)]
        if any(b"\0" in each for each in paths):
            raise ValueError("a path cannot hold a null character")
        # A pipe is read to its end here.
        native = interruptibly(lambda: _native.Recording(paths))
        self._native: _native.Recording | None = native
        self._node = _native.reading_node()
        self._decompress = decompress
        self._ending = native.ending()
        label = native.label()
        self.files: list[Path] = [Path(os.fsdecode(each)) for each in native.paths()]
        self.run: int | None = label[0] if label else None
        self.started: datetime | None = _moment(label[1]) if label else None
        self.topology: str | None = label[2].decode(errors="replace") if label else None

    def __iter__(self) -> Iterator[Message]:
        return self

    def __next__(self) -> Message:
        native = self._native
        if native is None:
            raise ClosedError("this recording is closed")
        message = None
        try:
            message = native.next(self._node, self._decompress)
        finally:
            if message is None:
                self._ending = native.ending()
        if message is None:
            raise StopIteration
        return message

    @property
    def gaps(self) -> list[str]:
        """Once iteration has ended: a sentence for each file that stops short, or is missing."""
        return [each.decode(errors="backslashreplace") for each in self._ending[0]]

    @property
    def cut(self) -> bool:
        """Once iteration has ended: whether there are gaps, as after a writer's death."""
        return bool(self._ending[0])

    @property
    def stopped(self) -> datetime | None:
        """Once iteration has ended: when the last file was closed, unless there are gaps."""
        return None if self._ending[1] is None else _moment(self._ending[1])

    def close(self) -> None:
        """Messages and arrays stay valid."""
        self._native = None
        self._node.close(True)
