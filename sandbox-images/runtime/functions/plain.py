"""Converts a return value to plain data, so that no method of the candidate's takes part in a comparison."""

from __future__ import annotations

import collections.abc
import itertools
import sys
from typing import Any, Callable

MAX_ITEMS = 100_000
SCALAR_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    bytearray: lambda value: bytes(memoryview(value)),
    complex: lambda value: complex(value.real, value.imag),
}
PRIMITIVE_TYPES = {type(None), bool, int, float, str, bytes, complex}


def to_exact_number(value: Any) -> Any:
    """The int or float that a Decimal or Fraction equals, if there is one."""
    for value_type in (int, float):
        try:
            if value_type(value) == value:
                return value_type(value)
        except (ArithmeticError, ValueError):
            pass
    return None


def to_plain_data(value: Any) -> Any:
    """Any other object becomes (..., type name, items or None), which equals no expected value."""
    value_type = type(value)
    if value_type in PRIMITIVE_TYPES:
        return value
    for base, convert in SCALAR_CONVERTERS.items():
        if issubclass(value_type, base):
            return convert(value)
    if issubclass(value_type, dict):
        return {to_plain_data(key): to_plain_data(item) for key, item in dict.items(value)}
    for container in (list, tuple, set, frozenset):
        if issubclass(value_type, container):
            return container(map(to_plain_data, container.__iter__(value)))
    if isinstance(value, (collections.abc.KeysView, collections.abc.ItemsView)):
        return set(map(to_plain_data, value))
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)) and value.ndim == 0:
        return to_plain_data(float(value) if isinstance(value, numpy.floating) else value.item())
    if getattr(value_type, "__module__", None) in ("decimal", "fractions") and to_exact_number(value) is not None:
        return to_exact_number(value)
    iterable = isinstance(value, collections.abc.Iterable)
    return (
        ...,
        str(value_type.__name__),
        tuple(map(to_plain_data, itertools.islice(value, MAX_ITEMS))) if iterable else None,
    )
