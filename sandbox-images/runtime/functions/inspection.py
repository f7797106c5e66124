"""Static analysis of a compiled program."""

from __future__ import annotations

import hashlib
import marshal
import opcode
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, Iterator

FINGERPRINT_ATTRIBUTES = [
    name
    for name in dir(CodeType)
    if name[3:] in "argcount posonlyargcount kwonlyargcount flags code exceptiontable name names varnames".split()
    or name in ("co_freevars", "co_cellvars")
]
MUTATING_OPCODES = {opcode.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR")}
SIDE_EFFECT_NAMES = {"setattr", "globals", "vars", "exec", "eval", "__dict__", "modules", "seed", "setrecursionlimit"}
IMMUTABLE_TYPES = (type(None), bool, int, float, str, bytes, frozenset, ModuleType, BuiltinFunctionType)


def walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code_objects(constant)


def compute_fingerprint(code: CodeType) -> bytes:
    """Returns a hash that is equal for programs that differ only in comments and layout."""
    attributes: list[Any] = [
        (
            [getattr(code_object, name) for name in FINGERPRINT_ATTRIBUTES],
            [[] if type(c) is CodeType else c for c in code_object.co_consts],
        )
        for code_object in walk_code_objects(code)
    ]
    return hashlib.sha256(marshal.dumps(attributes, 2)).digest()


def is_stateless_value(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_stateless_value, value))
    if isinstance(value, IMMUTABLE_TYPES):
        return not isinstance(value, BuiltinFunctionType) or isinstance(value.__self__, (ModuleType, type(None)))
    if isinstance(value, FunctionType):
        defaults = (value.__defaults__, tuple((value.__kwdefaults__ or {}).values()))
        return value.__closure__ is None and not value.__dict__ and is_stateless_value(defaults)
    # A class that the program defines has __module__ "builtins".
    origin = getattr(value if isinstance(value, type) else type(value), "__module__", "builtins")
    return origin != "builtins" if isinstance(value, type) else origin == "typing"


def is_stateless(code: CodeType, namespace: dict[str, Any]) -> bool:
    """Whether no call can change state that a later call reads. Returns False when undecidable."""
    # After a seed, each call's random numbers depend on the calls before it.
    if "seed" in code.co_names:
        return False
    for code_object in list(walk_code_objects(code))[1:]:
        if not MUTATING_OPCODES.isdisjoint(code_object.co_code[::2]) or not SIDE_EFFECT_NAMES.isdisjoint(
            code_object.co_names
        ):
            return False
    return all(is_stateless_value(value) for name, value in namespace.items() if not name.startswith("__builtins"))
