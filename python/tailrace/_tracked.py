"""The class of arrays over payloads. native/views.hpp says how writable ones are tracked.

What is here keeps NumPy from making a view that rests on such an array, out of sight. A view that
is made of a plain one, `np.asarray(self)`, is at least counted.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native

if TYPE_CHECKING:
    _Base = object
else:
    _Base = _native.TrackedArray

_ndarray: Any = np.ndarray


def _plain(value: Any) -> Any:
    return np.asarray(value) if type(value) is PayloadArray else value


class PayloadArray(_Base):
    """An ndarray over a payload. If it is writable, it turns read-only when that is sent."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        out = keywords.get("out")
        # NumPy's own `at` and `accumulate` write to an array that is read-only.
        for written in inputs[:1] if method == "at" else out or ():
            if type(written) is PayloadArray and not np.asarray(written).flags.writeable:
                raise ValueError("output array is read-only")
        if out:
            keywords["out"] = tuple(map(_plain, out))
        if "where" in keywords:
            keywords["where"] = _plain(keywords["where"])
        # The plain views are counted, so no other thread can send the payload meanwhile.
        result = getattr(ufunc, method)(*map(_plain, inputs), **keywords)
        if not out:
            return result
        if len(out) == 1:
            return out[0]
        return tuple(made if given is None else given for given, made in zip(out, result))

    def view(self, *arguments: Any, **keywords: Any) -> Any:
        made = _ndarray.view(self, *arguments, **keywords)
        return made if type(made) is PayloadArray else np.asarray(self).view(*arguments, **keywords)

    @property
    def flat(self) -> Any:
        plain = np.asarray(self)
        return _ndarray.flat.__get__(plain if plain.dtype.kind == "V" else self)

    @flat.setter
    def flat(self, value: Any) -> None:
        _ndarray.flat.__set__(self, value)

    @property
    def ctypes(self) -> Any:
        return np.asarray(self).ctypes

    def __dlpack__(self, **keywords: Any) -> Any:
        return np.asarray(self).__dlpack__(**keywords)

    @property
    def _baseclass(self) -> Any:
        # A masked array asks for this, and then rests on this array without calling view().
        self._counted = _ndarray.base.__get__(self)
        return _ndarray

    # The rest makes what is computed from one an ordinary array.

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        if array is self:
            return array
        if np.may_share_memory(array, np.asarray(self)):
            return _ndarray.view(array, PayloadArray)
        return array[()] if array.ndim == 0 else np.asarray(array)

    def copy(self, order: Any = "C") -> Any:
        return np.asarray(self).copy(order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def array_over(memory: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]", offset: int = 0,
               strides: tuple[int, ...] | None = None) -> NDArray[Any]:
    """`memory` is the root of a writable payload, or else a read-only memory object."""
    array: NDArray[Any] = _ndarray.view(_ndarray(shape, dtype, memory, offset, strides),
                                        PayloadArray)
    return array
