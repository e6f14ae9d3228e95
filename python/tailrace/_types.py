"""Between NumPy's dtypes and the type ids of C++, as docs/formats.md defines them."""

import math
import operator
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from ._errors import Error

Shape = SupportsIndex | Iterable[SupportsIndex]

# A form is the rank of an Array, or one of these.
_SINGLE = 0
_SPAN = -1
_MOST_DIMENSIONS = 6
_PREFIX = struct.Struct("<4sIQ6Q")
_MAGIC = b"TLRA"
_BYTES = np.dtype(np.uint8)


class Element(NamedTuple):
    name: str
    alignment: int
    ids: dict[int, int]  # By form.


class Layout(NamedTuple):
    """How to make a payload."""

    size: int
    type: int = 0
    prefix: bytes = b""


_elements: dict["np.dtype[Any]", Element] = {}
_meanings: dict[int, tuple["np.dtype[Any]", int]] = {}


def _hash(text: str) -> int:
    value = 2166136261
    for byte in text.encode():
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value or 1


def register_type(name: str, dtype: DTypeLike, alignment: int | None = None) -> "np.dtype[Any]":
    """Says that a dtype is the C++ type of that name, and returns the dtype.

    A list of fields is padded as a C++ compiler would. Give `alignment` for a type with alignas.
    A dtype that has several names is sent under the first.
    """
    made = np.dtype(dtype, align=True)
    if made.hasobject or made.itemsize == 0:
        raise TypeError(f"{made} does not mean the same in another process")
    aligned = made.alignment if alignment is None else alignment
    suffixes = {_SINGLE: "", _SPAN: "[]"} | {n: f"[{n}d]" for n in range(1, _MOST_DIMENSIONS + 1)}
    ids = {form: _hash(f"{name}{suffix}/{made.itemsize}/{aligned}")
           for form, suffix in suffixes.items()}
    _elements.setdefault(made, Element(name, aligned, ids))
    _meanings.update({number: (made, form) for form, number in ids.items()})
    return made


def _register_numbers() -> None:
    for bits in (8, 16, 32, 64):
        register_type(f"i{bits}", f"int{bits}")
        register_type(f"u{bits}", f"uint{bits}")
    widest = "f80" if np.finfo(np.longdouble).nmant == 63 else "f128"
    for name, real, pair in (("f32", "f", "F"), ("f64", "d", "D"), (widest, "g", "G")):
        register_type(name, real)
        register_type(f"complex<{name}>", pair)
    for name, code in (("bool", "?"), ("byte", "u1"), ("char8", "S1"), ("char16", "u2"),
                       ("char32", "u4")):
        register_type(name, code)


_register_numbers()


def element_of(dtype: "np.dtype[Any]") -> Element | None:
    return _elements.get(dtype)


def extents_of(shape: Shape) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if extents and min(extents) < 0:
        raise ValueError(f"the shape {extents} has a negative extent")
    return extents


def layout_of(shape: Shape, dtype: DTypeLike, span: bool = False) -> Layout:
    extents = extents_of(shape)
    element = _BYTES if dtype is None else np.dtype(dtype)
    # An extent of 0 does not excuse the others, whose product is a stride.
    if math.prod(filter(None, extents)) * element.itemsize >= 1 << 62:
        raise ValueError(f"no memory could hold the shape {extents}")
    size = math.prod(extents) * element.itemsize
    if (dtype is None or span) and len(extents) != 1:
        raise ValueError("a span has one dimension" if span else "a shape needs a dtype")
    if dtype is None:
        return Layout(size)
    known = _elements.get(element)
    if known is None:
        raise TypeError(f"{element} has no name in C++: give it one with tailrace.register_type()")
    if span or not extents:
        return Layout(size, known.ids[_SPAN if span else _SINGLE])
    if len(extents) > _MOST_DIMENSIONS:
        raise ValueError(f"an array has at most {_MOST_DIMENSIONS} dimensions, not {len(extents)}")
    unused = (0,) * (_MOST_DIMENSIONS - len(extents))
    prefix = _PREFIX.pack(_MAGIC, len(extents), element.itemsize, *extents, *unused)
    return Layout(len(prefix) + size, known.ids[len(extents)], prefix)


def prefix_size(type_id: int) -> int:
    meaning = _meanings.get(type_id)
    return _PREFIX.size if meaning is not None and meaning[1] > 0 else 0


def interpret(type_id: int, memory: Any, size: int,
              asked: DTypeLike) -> tuple[tuple[int, ...], "np.dtype[Any]", int]:
    """A payload's shape, its dtype, and where its elements start. It trusts none of the bytes."""
    if type_id == 0:
        dtype, form = _BYTES if asked is None else np.dtype(asked), _SPAN
        if dtype.hasobject or dtype.itemsize == 0:
            raise TypeError(f"a payload cannot hold {dtype}")
    elif type_id in _meanings:
        dtype, form = _meanings[type_id]
        if asked is not None and np.dtype(asked) != dtype:
            raise TypeError(f"the payload holds {dtype}, not {np.dtype(asked)}")
    else:
        raise TypeError(f"the payload's type id {type_id:#010x} is unknown: name its type with "
                        "tailrace.register_type(), or read its bytes through `data`")
    if form == _SPAN:
        if size % dtype.itemsize:
            raise Error(f"{size} bytes are not a whole number of {dtype}")
        return (size // dtype.itemsize,), dtype, 0
    if form == _SINGLE:
        if size != dtype.itemsize:
            raise Error(f"{size} bytes are not one {dtype}")
        return (), dtype, 0
    if size < _PREFIX.size:
        raise Error(f"{size} bytes are too few for an array's prefix")
    magic, rank, itemsize, *extents = _PREFIX.unpack_from(memory)
    shape = tuple(extents[:form])
    if ((magic, rank, itemsize) != (_MAGIC, form, dtype.itemsize) or any(extents[form:])
            or _PREFIX.size + math.prod(shape) * itemsize != size
            or math.prod(filter(None, shape)) * itemsize >= 1 << 63):
        raise Error(f"the prefix of this array of {dtype} does not describe its {size} bytes")
    return shape, dtype, _PREFIX.size
