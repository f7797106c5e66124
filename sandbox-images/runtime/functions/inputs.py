"""Reads a task's test inputs from its JSON, which only Python reads without loss."""

from __future__ import annotations

import json
import marshal
from typing import Any


def apply_shape(value: Any, shape: list[str]) -> Any:
    """Restores types that JSON lacks. `shape[0]` is the type of `value`, and the rest apply to its items."""
    if not shape:
        return value
    type_name, item_shape = shape[0], shape[1:]
    if type_name in ("tuple?", "tuples") and not isinstance(value, list):
        return value
    if type_name == "dict":
        return {key: apply_shape(item, item_shape) for key, item in value.items()}
    if type_name == "set":
        return set(value) if isinstance(value, list) and value else {}
    if type_name in ("float", "complex"):
        return float(value) if type_name == "float" else complex(value)
    items = [apply_shape(item, shape if type_name == "tuples" else item_shape) for item in value]
    return items if type_name == "list" else tuple(items)


def read_inputs(row: str, shapes: list[str] | str) -> list[list[bytes]]:
    """Each suite's argument lists. `shapes` has one for each of the first arguments, or is one for all."""

    def serialize_arguments(arguments: list[Any]) -> bytes:
        argument_shapes = [shapes] * len(arguments) if isinstance(shapes, str) else shapes + [""] * len(arguments)
        return marshal.dumps(
            [apply_shape(value, argument_shapes[index].split()) for index, value in enumerate(arguments)], 2
        )

    task = json.loads(row)
    return [
        [serialize_arguments(arguments) for arguments in task.get(suite) or []]
        for suite in ("base_input", "plus_input")
    ]
