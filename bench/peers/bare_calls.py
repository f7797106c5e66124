"""The lower bound for HumanEvalComm: bare_calls.py DATASET RUN.

It forks once for each distinct program, and runs its test cases, each until the timeout. It compares and records
nothing, and has no isolation of its own, so it must be started inside a sandbox.
"""

import contextlib
import gzip
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

CASE_TIMEOUT_SECONDS = 3


def read_rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def raise_timeout(*_: object) -> None:
    raise TimeoutError


def run_cases(code: str, problem: Any) -> None:
    namespace: dict[str, Any] = {}
    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, CASE_TIMEOUT_SECONDS)
    exec("from typing import *\n" + code, namespace)
    name = "candidate" if "candidate" in namespace else problem["entry_point"]
    has_timed_out = False
    for case in problem["test_case"]:
        # After a timeout, the remaining cases run concurrently.
        is_concurrent = has_timed_out
        if is_concurrent and os.fork() != 0:
            continue
        signal.setitimer(signal.ITIMER_PROF, CASE_TIMEOUT_SECONDS)
        try:
            eval(f"{name}({case['input']})", namespace)
        except Exception as error:
            has_timed_out |= isinstance(error, TimeoutError)
        if is_concurrent:
            return
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def main(dataset_path: Path, run_path: Path) -> None:
    problems = {problem["name"]: problem for problem in read_rows(dataset_path)}
    programs = dict.fromkeys((row["task_id"], row["final_code"]) for row in read_rows(run_path) if row["final_code"])
    # Programs that hang must not prevent the others from running.
    max_processes = len(os.sched_getaffinity(0)) + 2
    for index, (name, code) in enumerate(programs):
        if index >= max_processes:
            os.wait()
        if os.fork() == 0:
            try:
                run_cases(code, problems[name])
            finally:
                os._exit(0)
    for _ in range(min(max_processes, len(programs))):
        os.wait()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
