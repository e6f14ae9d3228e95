"""Devices of a topology."""

import inspect
import io
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, get_args, get_origin, overload

from numpy.typing import DTypeLike

from . import _native
from ._channel import Receiver, Sender
from ._errors import Error, InputError
from ._group import Group
from ._message import HeaderValue, Message, Sendable, as_message, stamp
from ._node import Node
from ._types import Shape, layout_of, prefix_size

if TYPE_CHECKING:
    from _typeshed import FileDescriptorLike

T = TypeVar("T")
D = TypeVar("D")
Handler = Callable[[Message], object]

_REQUIRED: Any = object()
_KINDS = {bool: "bool", int: "int", float: "float", str: "str", Path: "path"}


class Output:
    """An output of a device: a named port, or a channel given to Device.open_output()."""

    def __init__(self, runner: "_Runner", port: int) -> None:
        self._runner = runner
        self._port = port

    def send(self, data: Sendable, /, **header: HeaderValue) -> None:
        """Waits for credit. With no channel on the port, the message is counted and discarded."""
        self._runner.send(self._port, data, header)

    def wants(self, **header: HeaderValue) -> bool:
        """Whether a part with this header would pass the filter of some channel from the port."""
        return self._runner.native.wants(self._port, header)

    def close(self) -> None:
        """Ends the stream of an opened channel. A named port ends with its device."""
        self._runner.native.close_output(self._port)


class Input:
    """A channel given to Device.open_input(). It stays open whether or not this is kept."""

    def __init__(self, runner: "_Runner", number: int, handler: int) -> None:
        self._runner = runner
        self._number = number
        self._handler = handler

    def close(self) -> None:
        self._runner.native.close_input(self._number)
        self._runner.handlers.pop(self._handler, None)

    @property
    def is_open(self) -> bool:
        """False once it has been closed, or its stream has ended."""
        return self._runner.native.is_open(self._number)


class Device:
    """One step of a topology. Override produce() for a source, or on_message() for anything else.

    __init__ takes no arguments, and only reads options and declares ports. Every hook runs on one
    thread, and only that thread may call the device. An exception fails it.
    """

    @property
    def __runner(self) -> "_Runner":
        if _Runner.current is None:
            raise Error("a Device is made by tailrace.run()")
        return _Runner.current

    def on_connect(self) -> None:
        """Every device is configured: open files and hardware, and announce()."""

    def on_run_start(self, run: int) -> None:
        """Before any data of a run. A topology without numbered runs has one, the run 0."""

    def produce(self) -> bool:
        """Called again and again, until it returns False or the run is drained."""
        return False

    def on_message(self, message: Message) -> None:
        """A message on the port "in"."""
        self.send(message)

    def on_run_drain(self) -> None:
        """Nothing more of the run will come: send what is still held. It may be called again."""

    def on_run_stop(self) -> None:
        """All of the run has been delivered: close its files."""

    def on_drain(self) -> None:
        """Nothing more will come at all: send what is still held."""

    def on_stop(self) -> None:
        """Everything sent has been taken, and the outputs are closed."""

    def on_busy(self, busy: bool) -> None:
        """A source's busy signal has changed: pass it to the trigger, and send nothing from here.

        It is called between two calls of produce(), or from within a send, allocate() or a wait.
        """

    def on_option(self, key: str) -> None:
        """`tailrace ctl set` has changed a key. Rejecting it, as this does, puts it back."""
        self.reject_option(key, "the device cannot change it while it runs")

    @overload
    def option(self, key: str, kind: type[T]) -> T: ...

    @overload
    def option(self, key: str, kind: type[T], default: D) -> T | D: ...

    def option(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """A key of the device's table: a bool, int, float or str, a list of one, or a Path.

        A Path is relative to the topology. A key that __init__ never asks for is an error.
        """
        listed = get_origin(kind) is list
        item = get_args(kind)[0] if listed else kind
        if not isinstance(item, type) or item not in _KINDS or (listed and item is Path):
            raise TypeError("the kind of an option is bool, int, float, str, a list[] of one of "
                            f"those, or Path; not {kind!r}")
        value = self.__read(key, _KINDS[item], default, listed)
        return Path(os.fsdecode(value)) if item is Path and value is not default else value

    def size_option(self, key: str, default: int = _REQUIRED) -> int:
        """In bytes, from 65536, "64KiB" or "1.5GB"."""
        return int(self.__read(key, "size", default))

    def time_option(self, key: str, default: float = _REQUIRED) -> float:
        """In seconds, from "750ms" or "2s"."""
        return float(self.__read(key, "time", default))

    def choice_option(self, key: str, words: Sequence[str], default: str = _REQUIRED) -> str:
        """One of the words, in any case."""
        given = str(self.__read(key, "str", default))
        for word in words:
            if word.lower() == given.lower():
                return word
        self.reject_option(key, f"unknown value {given!r}: expected one of {', '.join(words)}")

    def __read(self, key: str, kind: str, default: Any, listed: bool = False) -> Any:
        if default is not _REQUIRED and not self.has_option(key):
            return default
        return self.__runner.native.option(key, kind, listed)

    def has_option(self, key: str) -> bool:
        return self.__runner.native.has_option(key)

    def reject_option(self, key: str, why: str) -> NoReturn:
        """Fails the configuration, pointing at the key's line in the topology."""
        self.__runner.native.reject_option(key, why)

    def input(self, port: str, handler: Handler) -> None:
        """Declares a further input, in __init__."""
        self.__runner.native.input(port, self.__runner.keep(handler))

    def output(self, port: str) -> Output:
        """Declares a further output, in __init__."""
        return Output(self.__runner, self.__runner.native.output(port))

    def no_output(self) -> None:
        """Says that the device has no port "out"."""
        self.__runner.native.no_output()

    def build_frames(self, sources: Iterable[int] = (), *, timeout: float = 0.75,
                     read_ahead: int = 256 << 20) -> None:
        """Has on_message() get whole frames: of these sources, or of those announced upstream."""
        self.__runner.native.build_frames(list(sources), timeout, read_ahead)

    def cut_by_time(self, stamp_bits: int = 64) -> None:
        """In __init__: makes the device a free-running source, for send_stamped()."""
        self.__runner.native.cut_by_time(stamp_bits)

    def announce(self, sources: Iterable[int]) -> None:
        """Tells builders which sources this replica sends. In on_connect() at the latest."""
        self.__runner.native.announce(list(sources))

    def open_input(self, receiver: Receiver, handler: Handler) -> Input:
        """Hands a channel of the device's node to its loop."""
        runner = self.__runner
        number = runner.keep(handler)
        return Input(runner, runner.native.open_input(receiver, number), number)

    def open_output(self, sender: Sender) -> Output:
        """Makes such a channel an output, which is counted, and delivered at the end."""
        return Output(self.__runner, self.__runner.native.open_output(sender))

    def allocate(self, shape: Shape, dtype: DTypeLike = None, *, span: bool = False,
                 **header: HeaderValue) -> Message:
        """As Node.allocate(), and its waiting is counted as the device's."""
        layout = layout_of(shape, dtype, span)
        return stamp(self.__runner.native.allocate(layout.size), layout, header)

    def send(self, data: Sendable, /, **header: HeaderValue) -> None:
        """Sends on the port "out": a Message with no copy, or a copy of an array or of bytes."""
        self.__runner.send(0, data, header)

    def send_stamped(self, source: int, stamp: int, record: Sendable) -> None:
        """Sends a record on "out", in the frame of its stamp. An empty one only tells the time.

        Only the bytes or elements travel, with no type or header.
        """
        runner = self.__runner
        message = as_message(record, {}, runner.node._native, runner.native.allocate)
        runner.native.send_stamped(source, stamp, message, prefix_size(message.type))

    def wants(self, **header: HeaderValue) -> bool:
        """As Output.wants(), for the port "out". Ask before computing a payload."""
        return self.__runner.native.wants(0, header)

    def wait(self, seconds: float) -> bool:
        """Paces a source. Returns False, at once, when the run is being drained or stopped."""
        return self.__runner.native.wait(seconds)

    def wait_readable(self, file: "FileDescriptorLike", timeout: float | None = None) -> bool:
        """Sleeps until a descriptor, or an object with fileno(), can be read without blocking.

        Returns False at the timeout, and at once when the device has an order to obey: produce()
        should then return True.
        """
        return self.__runner.native.wait_readable(file, timeout)

    def busy(self) -> bool:
        """True from when a source has filled to `overload.high`, until it is down to `low`."""
        return self.__runner.native.busy()

    def wait_while_busy(self) -> bool:
        """Returns False, at once, when the run is being drained or stopped."""
        return self.__runner.native.wait_while_busy()

    @property
    def node(self) -> Node:
        """The device's own, from on_connect() on."""
        return self.__runner.node

    @property
    def group(self) -> Group:
        """The replicas that the run started with, from on_connect() on."""
        return self.__runner.group

    @property
    def name(self) -> str:
        """As in "builder/0", or "store" where there is one replica."""
        return self.__runner.identity[0]

    @property
    def replica(self) -> int:
        return self.__runner.identity[1]

    @property
    def replicas(self) -> int:
        return self.__runner.native.identity()[2]

    @property
    def restarted(self) -> bool:
        """Whether an earlier process of this replica got through on_connect(), and then died."""
        return self.__runner.identity[3]

    @property
    def resume_frame(self) -> int:
        """Where a source goes on after a restart."""
        return self.__runner.native.resume_frame()


class _Runner:
    """What native/device.cpp calls. A process has one."""

    current: "_Runner | None" = None
    native: _native.Device
    device: Device

    def __init__(self, kind: type[Device]) -> None:
        self.kind = kind
        self.handlers: dict[int, Handler] = {}
        self._numbers = itertools.count()

    def configure(self, native: _native.Device) -> Device:
        _Runner.current = self
        self.native = native
        self.identity = native.identity()
        self.device = self.kind()
        return self.device

    @cached_property
    def node(self) -> Node:
        node = Node.__new__(Node)
        node._native = self.native.node()
        node._is_devices = True
        return node

    @cached_property
    def group(self) -> Group:
        return Group(self.node, self.native.group())

    def send(self, port: int, data: Sendable, header: dict[str, HeaderValue]) -> None:
        if header or not isinstance(data, Message):
            data = as_message(data, header, self.node._native, self.native.allocate)
        self.native.send(port, data)

    def produce(self) -> bool:
        more: object = self.device.produce()
        if more is None:
            raise TypeError("produce() must return True to be called again, or else False")
        return bool(more)

    def keep(self, handler: Handler) -> int:
        number = next(self._numbers)
        self.handlers[number] = handler
        return number

    def handle(self, number: int, message: Message) -> None:
        self.handlers[number](message)

    @staticmethod
    def explain(error: BaseException) -> tuple[bytes, bool, str | None]:
        """Why the device has failed, whether the user's input is at fault, and which option."""
        if isinstance(error, InputError):
            return str(error).encode(errors="backslashreplace"), True, error._key
        traceback.print_exception(error)
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        return text.encode(errors="backslashreplace"), False, None


def run(device: type[Device]) -> NoReturn:
    """The whole of a device's program, which `tailrace run` starts. It does not return."""
    if not (isinstance(device, type) and issubclass(device, Device)):
        raise TypeError(f"run() takes a subclass of Device, not {device!r}")
    for name in dir(Device):
        hook = getattr(device, name) if name.startswith("on_") or name == "produce" else None
        if inspect.iscoroutinefunction(hook) or inspect.isgeneratorfunction(hook):
            raise TypeError(f"{name}() must be a plain method, not a generator or a coroutine")
    # The supervisor shows each line as it comes.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # Ctrl-C goes to the supervisor, which drains the run. A signal to this process ends it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_device(
        _Runner(device), device.produce is not Device.produce,
        device.on_message is not Device.on_message, [os.fsencode(word) for word in sys.argv]))
