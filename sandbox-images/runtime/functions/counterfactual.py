"""Loads a program, constructs its arguments, and converts its results to comparable data."""

from __future__ import annotations
import __future__

import contextlib
import sys
import types
from typing import Any


class Record(dict):  # type: ignore[type-arg]
    """An argument whose fields can be read as attributes and as keys."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.__dict__ = self


def instance(value_type: Any, fields: dict[str, Any]) -> Any:
    """An object of the program's own class, with just these fields."""
    if issubclass(value_type, dict):
        return fields
    if issubclass(value_type, tuple):
        return tuple.__new__(value_type, map(fields.get, getattr(value_type, "_fields", fields)))
    new_object = object.__new__(value_type)
    for name, value in {**dict.fromkeys(getattr(value_type, "__dataclass_fields__", ())), **fields}.items():
        if name in fields or not hasattr(new_object, name):
            object.__setattr__(new_object, name, value)
    return new_object


def load_program(source: str) -> dict[str, Any]:
    """A statement that fails, such as an example that reads a file, does not prevent the others from running."""
    module = sys.modules["program"] = types.ModuleType("program")
    names = vars(module)
    names.update(Record=Record, instance=instance)
    code = compile(source, "<program>", "exec", dont_inherit=True)
    try:
        exec(code, names)
    except (Exception, SystemExit):
        import ast  # It takes longer than most programs' calls.

        for statement in ast.parse(source).body:
            with contextlib.suppress(Exception, SystemExit):
                statement_module = ast.Module([statement], [])
                exec(compile(statement_module, "<program>", "exec", __future__.annotations.compiler_flag), names)
    return names


def normalize_result(value: Any) -> Any:
    """Normalizes `value` for comparison: NaN equals NaN, and an object becomes its fields."""
    if value is None or isinstance(value, (str, int, bytes)):
        return value
    if isinstance(value, (float, complex)):
        return value if value == value else "<nan>"
    if isinstance(value, dict):
        return {
            key if isinstance(key, (str, int)) else repr(normalize_result(key)): normalize_result(item)
            for key, item in value.items()
        }
    if isinstance(value, (set, frozenset)):
        return sorted(map(normalize_result, value), key=repr)
    if isinstance(value, tuple):
        return tuple(map(normalize_result, value))
    if isinstance(value, types.CoroutineType):
        try:
            while True:
                value.send(None)
        except StopIteration as end:
            return normalize_result(end.value)
    for method in ("to_dict", "tolist"):
        if hasattr(value, method):
            return normalize_result(getattr(value, method)())
    if hasattr(value, "__iter__") and not isinstance(value, type):
        return list(map(normalize_result, value))
    value_type = type(value)
    if value_type.__module__ in ("decimal", "fractions"):
        return normalize_result(float(value))
    if hasattr(value_type, "__members__") or value_type.__module__ in ("datetime", "uuid"):
        return str(value)
    fields = {name: getattr(value, name, None) for name in getattr(value_type, "__slots__", ())}
    return {"<class>": value_type.__name__, **normalize_result({**fields, **getattr(value, "__dict__", {})})}
