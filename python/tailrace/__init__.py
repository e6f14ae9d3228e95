"""Zero-copy messaging, with payloads as NumPy arrays over shared memory. See docs/python.md."""

import atexit as _atexit

from . import _native
from ._channel import (FrameBuilder, FrameStats, Pair, Receiver, ReceiverStats, Sender,
                       SenderStats)
from ._device import Device, Input, Output, run
from ._errors import (ClosedError, EndOfStream, Error, ExhaustedError, InputError, InUseError,
                      PeerLostError, RefusedError, TimeoutError, TooLargeError)
from ._group import Delivery, Envelope, Group
from ._message import BUILT, LATE, MISSING, OVERLAP, Message, Part
from ._node import Node, NodeStats
from ._recording import Recording
from ._reorg import (Dimension, Distribution, Overlap, Reorg, ReorgBuffer, connect_reorgs,
                     disconnect_reorgs)
from ._request import Replier, ReplierStats, Request, Requester, RequesterStats
from ._types import register_type

__version__: str = _native.version

__all__ = [
    "BUILT", "ClosedError", "Delivery", "Device", "Dimension", "Distribution", "EndOfStream",
    "Envelope", "Error", "ExhaustedError", "FrameBuilder", "FrameStats", "Group", "InUseError",
    "Input", "InputError", "LATE", "MISSING", "Message", "Node", "NodeStats", "OVERLAP", "Output",
    "Overlap", "Pair", "Part", "PeerLostError", "Receiver", "ReceiverStats", "Recording",
    "RefusedError", "Reorg", "ReorgBuffer", "Replier", "ReplierStats", "Request", "Requester",
    "RequesterStats", "Sender", "SenderStats", "TimeoutError", "TooLargeError", "connect_reorgs",
    "disconnect_reorgs", "register_type", "run"]

# Tracebacks and pickles should not name the private modules.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__

_atexit.register(_native.note_exit)
