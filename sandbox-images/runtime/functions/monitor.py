"""
Process 1 of a grading sandbox. It starts one candidate at a time, and forwards its results and the time that it has
used. It does no grading: limits and expected values stay with Proctor.

A message is a kind, a length and that many bytes. In: `J` a job, `K` kill it. Out: `F` the program's fingerprint,
`R` results, `T` seconds used, `E` the wait status.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import struct
import sys
import time

import candidate
import confinement
from candidate import LENGTH, RESULT_BYTES, STATUS_MESSAGE

MESSAGE = struct.Struct("<cI")
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.001, 0.025


def read_exactly(byte_count: int) -> bytes:
    chunks = []
    while byte_count > 0:
        chunks.append(os.read(0, byte_count))
        byte_count -= len(chunks[-1])
        if not chunks[-1]:
            os._exit(0)
    return b"".join(chunks)


def receive_message() -> tuple[bytes, bytes]:
    kind, length = MESSAGE.unpack(read_exactly(MESSAGE.size))
    return kind, read_exactly(length)


def encode_message(kind: bytes, content: bytes) -> bytes:
    return MESSAGE.pack(kind, len(content)) + content


def is_sleeping(pid: int) -> bool:
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
            if stat.read().rpartition(b") ")[2][:1] != b"S":
                return False
    return True


class ProcessClock:
    """Counts a process's CPU time and sleep time, but not run queue time, so that load changes no verdict."""

    def __init__(self) -> None:
        self.cpu_seconds = self.sleep_seconds = 0.0

    def read_seconds(self, pid: int, interval_seconds: float) -> float:
        with contextlib.suppress(OSError):
            before, self.cpu_seconds = self.cpu_seconds, time.clock_gettime(~pid << 3 | 2)
            if self.cpu_seconds - before < interval_seconds / 2 and is_sleeping(pid):
                self.sleep_seconds += interval_seconds - (self.cpu_seconds - before)
        return self.cpu_seconds + self.sleep_seconds


class Monitor:
    def __init__(self) -> None:
        self.job_fd, self.result_fd = os.memfd_create("job"), os.memfd_create("results")
        os.ftruncate(self.result_fd, RESULT_BYTES)
        (request_fd, self.request_fd), (self.status_fd, status_fd) = os.pipe(), os.pipe()
        if os.fork() == 0:
            candidate.serve_requests(self.job_fd, self.result_fd, request_fd, status_fd)
        os.close(status_fd)
        self.output = open(1, "wb")
        self.forwarded_offset = 0

    def read_new_results(self) -> bytes:
        end = min(LENGTH.unpack(os.pread(self.result_fd, LENGTH.size, 0))[0], RESULT_BYTES)
        start, self.forwarded_offset = self.forwarded_offset, max(end, self.forwarded_offset)
        return encode_message(b"R", os.pread(self.result_fd, end - start, start)) if end > start else b""

    def read_status_messages(self) -> dict[bytes, tuple[int, bytes]]:
        statuses = {
            kind: (number, data)
            for kind, number, data in STATUS_MESSAGE.iter_unpack(os.read(self.status_fd, STATUS_MESSAGE.size * 8))
        }
        if not statuses or b"b" in statuses:
            sys.exit(" No candidate can be started.")
        return statuses

    def run_job(self, job: bytes) -> None:
        os.ftruncate(self.job_fd, 0)
        os.pwrite(self.job_fd, job, 0)
        os.write(self.request_fd, b".")
        self.forwarded_offset = LENGTH.size
        clock, started, pid, kill_requested = ProcessClock(), time.monotonic(), 0, False
        while True:
            interval_seconds = min(max((time.monotonic() - started) / 8, MIN_POLL_SECONDS), MAX_POLL_SECONDS)
            ready = select.select([0, self.status_fd], [], [], interval_seconds)[0]
            kill_requested |= 0 in ready and receive_message()[0] == b"K"
            statuses = self.read_status_messages() if self.status_fd in ready else {}
            pid = statuses.get(b"p", (pid,))[0]
            if b"f" in statuses:
                self.output.write(encode_message(b"F", statuses[b"f"][1]))
            if b"e" in statuses:
                break
            if kill_requested and pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            elif pid and not ready:
                # The time is read first, so that it never includes a call whose result has not been forwarded.
                seconds = clock.read_seconds(pid, interval_seconds)
                self.output.write(self.read_new_results() + encode_message(b"T", struct.pack("<d", seconds)))
                self.output.flush()
        self.output.write(
            (b"" if kill_requested else self.read_new_results()) + encode_message(b"E", LENGTH.pack(statuses[b"e"][0]))
        )
        self.output.flush()
        # The next candidate must not be able to read these results.
        os.ftruncate(self.result_fd, 0)
        os.ftruncate(self.result_fd, RESULT_BYTES)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    confinement.protect_process()
    monitor = Monitor()
    while True:
        kind, content = receive_message()
        if kind == b"J":
            monitor.run_job(content)
