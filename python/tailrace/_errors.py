"""The exceptions. The native module raises them by name."""

import builtins


class Error(Exception):
    """The base of them all, and by itself a mistake in set-up or use."""


class TimeoutError(Error, builtins.TimeoutError):
    """There was no message, credit or memory in time."""


class EndOfStream(Error, EOFError):
    """Every sender has closed, and all that they sent has been received."""


class PeerLostError(Error):
    """A peer went without closing. A channel reports that once, and stays usable."""


class ClosedError(Error):
    """The object or its node is closed, or belongs to the parent of this forked process."""


class RefusedError(Error):
    """A peer disagrees, has turned a request down, or has given a collective up."""


class TooLargeError(Error):
    """The size is over a limit, so waiting cannot help."""


class ExhaustedError(Error):
    """The system is out of descriptors or memory. Nothing was lost: free some, and call again."""


class InUseError(Error, BufferError):
    """An array or a view is in the way. Nothing has changed: delete it, and call again."""


class InputError(Error):
    """The user's file or option is at fault. From a device, it makes the run exit with 2."""

    _key: str | None = None  # The option at fault.
