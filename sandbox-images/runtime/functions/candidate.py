"""Runs one program in a fresh, confined process. It never receives the expected values."""

from __future__ import annotations

import builtins
import contextlib
import gc
import hashlib
import importlib
import io
import marshal
import mmap
import os
import resource
import struct
import sys
import time
from typing import Any, Callable, NoReturn

import confinement
import inspection
import plain

MEMORY_BYTES = 4 << 30
RESULT_BYTES = 256 << 20
MAX_ERROR_LENGTH = 500
# The results begin with their own length. Each then has a kind, a length, and seconds of CPU time.
LENGTH, RESULT = struct.Struct("<I"), struct.Struct("<cIf")
STATUS_MESSAGE = struct.Struct("<ci32s")
# Most programs import one of these, which would take longer than all their calls.
COMMON_MODULES = "collections functools heapq itertools math re string typing".split()
BUILTINS = {**vars(builtins), "open": None, "exit": None, "quit": None, "help": None}


def format_error(error: BaseException) -> bytes:
    try:
        detail = str(error.msg if isinstance(error, SyntaxError) else error)
    except Exception:
        detail = ""
    text = type(error).__name__ + (": " + detail if detail else "")
    return text[:MAX_ERROR_LENGTH].encode(errors="replace")


def serialize_value(value: Any, max_bytes: int) -> tuple[bytes, bytes]:
    """Version 2 of the format gives equal bytes for equal data. NumPy's values would be serialized as bytes."""
    try:
        data = None if "numpy" in sys.modules else marshal.dumps(value, 2)
    except ValueError:
        data = None
    kind = b"v"
    if data is None:
        converted = plain.to_plain_data(value)
        data, kind = marshal.dumps(converted, 2), b"v" if type(converted) is type(value) else b"c"
    if len(data) > max_bytes:
        data = marshal.dumps((..., len(data), hashlib.sha256(data).digest()), 2)
    return kind, data


def run_job(job: bytes, status_fd: int, results: mmap.mmap) -> None:
    program, entry_points, inputs, max_bytes, timed = marshal.loads(job)
    clock: Callable[[], float] = time.process_time if timed else float
    write, tell, pack, publish, loads = results.write, results.tell, RESULT.pack, LENGTH.pack_into, marshal.loads

    def write_result(kind: bytes, data: bytes, seconds: float = 0) -> None:
        write(pack(kind, len(data), seconds) + data)
        publish(results, 0, tell())

    results.seek(LENGTH.size)
    namespace: dict[str, Any] = {"__builtins__": BUILTINS}
    try:
        code = compile(program, "<program>", "exec", dont_inherit=True)
        # The fingerprint is sent before the program runs, so the program cannot forge it.
        os.write(status_fd, STATUS_MESSAGE.pack(b"f", 0, inspection.compute_fingerprint(code)))
        os.close(status_fd)
        exec(code, namespace)
        name = next((name for name in entry_points if name in namespace), None)
        if name is None:
            raise NameError(f"name {entry_points[0]!r} is not defined")
        function = namespace[name]
        write_result(b"l", bytes([inspection.is_stateless(code, namespace)]))
    except BaseException as error:
        return write_result(b"x", format_error(error))
    for arguments in inputs:
        started = clock()
        try:
            value = function(*loads(arguments))
            seconds = clock() - started
            write_result(*serialize_value(value, max_bytes), seconds)
        except BaseException as error:
            write_result(b"x", format_error(error))


def set_resource_limit(kind: int, max_value: int) -> None:
    hard_limit = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (max_value if hard_limit < 0 else min(max_value, hard_limit),) * 2)


def start_candidate(job_fd: int, request_fd: int, status_fd: int, results: mmap.mmap) -> NoReturn:
    try:
        job = os.pread(job_fd, os.fstat(job_fd).st_size, 0)
        confinement.install_seccomp_filter()
        os.close(job_fd)
        os.close(request_fd)
        os.dup2(1, 2)
    except Exception as error:
        os.write(2, format_error(error))
        os.write(status_fd, STATUS_MESSAGE.pack(b"b", 0, b""))
        os._exit(1)
    try:
        run_job(job, status_fd, results)
    finally:
        os._exit(0)


def serve_requests(job_fd: int, result_fd: int, request_fd: int, status_fd: int) -> NoReturn:
    """Forks a candidate for each request. This process reads no job and no result, so a candidate inherits none."""
    for name in COMMON_MODULES:
        importlib.import_module(name)
    results = mmap.mmap(result_fd, RESULT_BYTES)
    # The mapping keeps a descriptor of its own.
    for descriptor in range(3, 32):
        if descriptor not in (job_fd, request_fd, status_fd):
            with contextlib.suppress(OSError):
                os.close(descriptor)
    null_fd = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_fd, 0)
    os.dup2(null_fd, 1)
    sys.stdin = io.StringIO()
    sys.stdin.close()
    sys.stdout = sys.stderr = open(null_fd, "w", errors="replace")
    set_resource_limit(resource.RLIMIT_AS, MEMORY_BYTES + RESULT_BYTES)
    set_resource_limit(resource.RLIMIT_STACK, MEMORY_BYTES)
    set_resource_limit(resource.RLIMIT_CORE, 0)
    # The compiler is initialized on first use.
    inspection.compute_fingerprint(compile("def f(x): return [x]", "<program>", "exec"))
    gc.freeze()
    while os.read(request_fd, 1):
        pid = os.fork()
        if pid == 0:
            start_candidate(job_fd, request_fd, status_fd, results)
        os.write(status_fd, STATUS_MESSAGE.pack(b"p", pid, b""))
        os.write(status_fd, STATUS_MESSAGE.pack(b"e", os.waitpid(pid, 0)[1], b""))
    os._exit(0)
