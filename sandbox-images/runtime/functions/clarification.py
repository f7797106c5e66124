"""
Reads HumanEvalComm's test cases, which are Python source, and evaluates those that are code. Like `check_test`, it
never runs in a candidate's process.
"""

from __future__ import annotations

import ast
import marshal
from typing import Any

import check_test


def extract_support_code(prompt: str, name: str) -> str:
    """Returns `prompt` without function `name`: its imports and helpers."""
    lines = prompt.split("\n")
    for node in reversed(ast.parse(prompt).body):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            del lines[min([node.lineno, *(part.lineno for part in node.decorator_list)]) - 1 : node.end_lineno]
    return "\n".join(lines)


def build_relation_test(relation: str, arguments: str) -> str:
    """A relation as a `check` function. A template imports helpers from `$demo$`, and prints True for a pass."""
    if "$input$" not in relation and "$demo$" not in relation:
        relation = f"print({relation})"
    lines = relation.replace("$input$", arguments).split("\n")
    script = "\n".join(line for line in lines if "$demo$" not in line)
    return (
        "def check(candidate):\n"
        "    printed = []\n"
        f"    exec({script!r}, dict(globals(), candidate=candidate, print=printed.append))\n"
        "    assert [str(line) for line in printed] == ['True']\n"
    )


def matches_printed_output(text: str, value: Any) -> bool:
    """Whether the printed output `text` represents `value`. Printing does not distinguish '1' from 1."""
    try:
        return str(value).strip() == text.strip() or bool(ast.literal_eval(text.strip()) == value)
    except (ValueError, SyntaxError):
        return False


def is_constant(*nodes: ast.AST) -> bool:
    return not any(isinstance(part, ast.Name) for node in nodes for part in ast.walk(node))


def is_call_comparison(condition: ast.expr, name: str) -> bool:
    """Whether it is `name(constants) == constant`."""
    if not isinstance(condition, ast.Compare) or [type(operator) for operator in condition.ops] != [ast.Eq]:
        return False
    call = condition.left
    return (
        isinstance(call, ast.Call)
        and getattr(call.func, "id", None) == name
        and is_constant(*call.args, *call.keywords, *condition.comparators)
    )


def has_only_comparisons(test: str) -> bool:
    """Whether a test that the reference passes is passed by equal results, and by no others. False if unknown."""
    code = [node for node in ast.parse(test).body if not (isinstance(node, ast.Assign) and is_constant(node.value))]
    if len(code) != 1 or not isinstance(code[0], ast.FunctionDef) or code[0].decorator_list or not code[0].args.args:
        return False
    name = code[0].args.args[0].arg
    return all(
        isinstance(statement, ast.Assert) and (is_constant(statement.test) or is_call_comparison(statement.test, name))
        for statement in code[0].body
    )


class Reference:
    """A problem's solution, which is run once for each list of arguments."""

    def __init__(self, solution: str, name: str) -> None:
        self.solution, self.name = solution, name
        self.namespace: dict[str, Any] = {}
        exec(solution, self.namespace)
        self.calls: dict[bytes, bytes] = {}
        self.call_order: list[bytes] = []

    def __call__(self, *arguments: Any) -> Any:
        key = marshal.dumps(list(arguments), 2)
        self.call_order.append(key)
        if key not in self.calls:
            self.calls[key] = marshal.dumps(self.namespace[self.name](*arguments), 2)
        return marshal.loads(self.calls[key])

    def drain_calls(self) -> list[list[Any]]:
        """Returns and clears the recorded calls, each as [arguments, result]."""
        call_order, self.call_order = self.call_order, []
        return [[key, self.calls[key]] for key in call_order]

    def run_test(self, test: str) -> list[list[Any]]:
        check_test.run_check(self.solution, test, self.name, lambda _: self)
        return self.drain_calls()

    def read_case(self, arguments: str, output: str, relation: str) -> list[Any]:
        if relation != "==":
            test = build_relation_test(relation, arguments)
            return [self.run_test(test), test]
        value = eval(f"candidate({arguments})", {**self.namespace, "candidate": self})
        if not matches_printed_output(output, value):
            raise ValueError(f"it gives {value!r}, not {output}")
        return [self.drain_calls(), None]


def prepare_problem(prompt: str, solution: str, name: str, cases: list[list[str]], check: str | None) -> list[Any]:
    """The support code, each case's calls and test, `check`'s calls, and whether it only compares. May raise."""
    reference, parsed_cases = Reference(solution, name), []
    for index, case in enumerate(cases):
        try:
            parsed_cases.append(reference.read_case(*case))
        except Exception as error:
            raise ValueError(f"test case {index}: {error!r}") from error
    try:
        helpers = extract_support_code(prompt, name)
        exec(helpers, {})
    except Exception as error:
        raise ValueError(f"the imports and helpers in its prompt must load as Python: {error!r}") from error
    return (
        [helpers, parsed_cases, reference.run_test(check), has_only_comparisons(check)]
        if check
        else [helpers, parsed_cases, [], False]
    )


def prepare_problems(problems: list[list[Any]]) -> list[Any]:
    """Returns the result of `prepare_problem`, or its error message, for each problem."""
    results: list[Any] = []
    for problem in problems:
        try:
            results.append(prepare_problem(*problem))
        except Exception as error:
            results.append(f"{type(error).__name__}: {error}")
    return results


def evaluate_tests(solution: str, name: str, trials: list[tuple[str, list[bytes]]]) -> list[bool]:
    """Whether each test passes, given a candidate's results for its calls."""
    return [check_test.replay_results(solution, test, name, results) is None for test, results in trials]
