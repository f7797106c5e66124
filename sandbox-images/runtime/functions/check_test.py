"""
Runs a test in the form `check(candidate)` in a separate process: first with the reference solution, to record the
calls that it makes, and then with a stub that returns the candidate's results for those calls.
"""

from __future__ import annotations

import marshal
import random
from typing import Any, Callable


def run_check(reference: str, test: str, name: str, wrap: Callable[[Any], Any]) -> None:
    solution: dict[str, Any] = {}
    exec(reference, solution)
    namespace = {**solution, name: wrap(solution[name])}
    # Both runs must make the same calls.
    random.seed(0)
    exec(compile(test, "<test>", "exec"), namespace)
    namespace["check"](namespace[name])


def record_calls(reference: str, test: str, name: str) -> list[bytes]:
    """Returns the arguments of each call. Raises when the reference solution fails."""
    calls = []

    def wrap_with_recorder(function: Any) -> Any:
        def record_call(*arguments: Any) -> Any:
            calls.append(marshal.dumps(list(arguments), 2))
            return function(*arguments)

        return record_call

    run_check(reference, test, name, wrap_with_recorder)
    return calls


def deserialize_result(data: bytes) -> Any:
    value = marshal.loads(data)
    if isinstance(value, tuple) and value and value[0] is ...:
        return iter(value[2]) if isinstance(value[2], tuple) else object()
    return value


def replay_results(reference: str, test: str, name: str, results: list[bytes]) -> list[Any] | None:
    """Returns None for a pass, or the number of results used, and the line of the test that failed, if one did."""
    call_count = 0

    def return_next_result(*_arguments: Any) -> Any:
        nonlocal call_count
        call_count += 1
        return deserialize_result(results[call_count - 1])

    try:
        run_check(reference, test, name, lambda _: return_next_result)
    except Exception as error:
        line, trace = "", error.__traceback__
        while trace:
            if trace.tb_frame.f_code.co_filename == "<test>":
                line = test.split("\n")[trace.tb_lineno - 1].strip()
            trace = trace.tb_next
        return [call_count, line]
    return None
