"""Runs the authors' executor, unchanged, on a recorded run: humanevalcomm.py CHECKOUT DATASET RUN.

It prints each row's passed cases. It has no isolation of its own, so it must be started inside a sandbox.
"""

import contextlib
import gzip
import io
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any
from unittest.mock import Mock

# Its file imports these, and the executor uses none of them.
UNUSED_MODULES = ["openai", "nltk", "nltk.translate.bleu_score", "pycode_similar"]
CASE_TIMEOUT_SECONDS = 3


def read_rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def main(checkout: Path, dataset_path: Path, run_path: Path) -> None:
    sys.modules.update({name: Mock() for name in UNUSED_MODULES})
    evaluate_solution = runpy.run_path(str(checkout / "intermedia_analyze.py"))["solution_evaluation_HumanEval"]
    Path("python").symlink_to(sys.executable)
    # Without PYTHONDONTWRITEBYTECODE, Python may reuse one row's cached bytecode for the next row's program.
    os.environ.update(PATH=os.getcwd(), PYTHONDONTWRITEBYTECODE="1")
    problems = {problem["name"]: problem for problem in read_rows(dataset_path)}
    passed_cases = []
    with contextlib.redirect_stdout(io.StringIO()):
        for row in read_rows(run_path):
            problem, code = problems[row["task_id"]], row["final_code"]
            arguments = [problem["test_case"], "demo.py", "call_demo.py", problem["entry_point"], CASE_TIMEOUT_SECONDS]
            passed_cases.append(evaluate_solution(code, *arguments)[0] if code else [])
    print(json.dumps(passed_cases))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
