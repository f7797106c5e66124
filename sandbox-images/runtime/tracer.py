"""Runs a script under a time limit and records its processes and files. Standard library only, Python 3.6 and newer.

Usage: tracer.py BASH SCRIPT SECONDS

It starts before the agent does, loads all of its code, prints its process ID and a random secret, and becomes a daemon
whose memory no other process can access. On SIGUSR1 it reads `request`, which holds the second half of the secret and
the script's environment. It then runs the script, writes `evidence`, authenticated with the first half of the secret,
and exits, which closes the named pipe `done`. These files are in its own directory.

It traces with ptrace, so no environment variable or flag of the script can disable it. A seccomp filter stops a
process only when it opens a file for reading, reads its standard input or sends a signal. Proctor evaluates the record.
"""

# This starts for every instance, and importing json, hashlib, signal and typing would double the time that it takes.
import ctypes
import errno
import os
import sys
import time
from _blake2 import blake2b
from _json import encode_basestring_ascii

sys.path.append(os.path.dirname(__file__))

import tracer_system as system  # noqa: E402
from tracer_records import MAX_SOURCE_BYTES, RECORDED_SUFFIXES, FileRecorder, Program, parse_environment  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Dict, List, Optional, Tuple
else:
    import _signal as signal

FORK_EVENTS, EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = (1, 2, 3), 4, 7, 128
AT_FDCWD = -100
TERMINATION_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGALRM, signal.SIGTERM)
SAMPLE_INTERVAL_SECONDS = 0.25
BACKGROUND_IDLE_TIMEOUT_SECONDS = 3.0
MAX_ACTIVITY_WINDOW_SECONDS = 30
# A program that the script stops sooner than this after its last import may not have begun its work.
MIN_WORK_SECONDS = 1.0
MAX_MEMORY_DESCRIPTORS = 256
KEY_BYTES = 32


class Tracer:
    def __init__(self, root_pid: int, recorder: FileRecorder) -> None:
        self.root_pid, self.recorder = root_pid, recorder
        self.programs: List[Program] = []
        self.programs_by_task: Dict[int, Optional[Program]] = {root_pid: None}
        self.memory_fds: Dict[int, int] = {}
        self.pending_reads: Dict[int, int] = {}
        self.counters: Dict[int, Tuple[float, int]] = {}
        self.status: Optional[int] = None
        self.started = self.ended = self.sample_time = self.window_start = time.monotonic()

    def get_program(self, task: int) -> "Optional[Program]":
        if task not in self.programs_by_task:
            lines = system.read_file("/proc/%d/status" % task).split(b"\n")
            ids = {line[:4]: int(line[5:]) for line in lines if line.startswith((b"Tgid:", b"PPid:"))}
            self.programs_by_task[task] = self.programs_by_task.get(
                ids[b"Tgid"] if ids[b"Tgid"] != task else ids[b"PPid"]
            )
        return self.programs_by_task[task]

    def read_memory(self, task: int, address: int, length: int) -> bytes:
        if task not in self.memory_fds:
            if len(self.memory_fds) >= MAX_MEMORY_DESCRIPTORS:
                os.close(self.memory_fds.popitem()[1])
            self.memory_fds[task] = os.open("/proc/%d/mem" % task, os.O_RDONLY)
        return os.pread(self.memory_fds[task], length, address)

    def close_memory(self, task: int) -> None:
        if task in self.memory_fds:
            os.close(self.memory_fds.pop(task))

    def handle_exec(self, task: int) -> None:
        self.close_memory(task)
        if not self.programs:
            try:
                system.read_syscall(task)
            except OSError:
                raise system.TracingUnavailableError("tracing needs Linux 5.3 or newer") from None
        program = self.programs_by_task[task] = Program(task, self.get_program(task))
        self.programs.append(program)
        self.recorder.record_executable(program)

    def handle_open(self, task: int, program: Program, directory_fd: int, address: int) -> None:
        raw_path = self.read_memory(task, address, 1024).partition(b"\0")[0]
        # Data loaders open a file for each sample, so this check comes before any other work.
        if not raw_path.endswith(RECORDED_SUFFIXES) and not (
            raw_path.endswith(program.argument_suffixes) and raw_path.rpartition(b"/")[2] in program.argument_suffixes
        ):
            return
        path = os.fsdecode(raw_path)
        if not path.startswith("/"):
            directory_fd = ctypes.c_int(directory_fd).value
            base = "/proc/%d/%s" % (task, "cwd" if directory_fd == AT_FDCWD else "fd/%d" % directory_fd)
            path = os.path.join(os.readlink(base), path)
        self.recorder.record_open(program, path)

    def handle_kill(self, task: int, sender: Program, target: int) -> None:
        """Sets `stop_time` on the programs that the signal reaches, and their descendants, unless they sent it."""
        group = -target or os.getpgid(task)
        running = [program for program in self.programs if program.status is None]
        senders = sender.list_ancestors()
        targets = set()
        for program in running:
            try:
                if program not in senders and (program.pid == target or os.getpgid(program.pid) == group):
                    targets.add(program)
            except OSError:
                pass
        for program in running:
            if program.stop_time is None and targets.intersection(program.list_ancestors()):
                program.stop_time = time.monotonic()

    def handle_syscall(self, task: int, entering: bool) -> int:
        program = self.get_program(task)
        if program is None:
            return system.PTRACE_CONT
        number, first, second = system.read_syscall(task)
        if not entering:
            address = self.pending_reads.pop(task, 0)
            if address and number > 0:
                program.stdin += self.read_memory(task, address, number)
        elif number == system.KILL:
            if second & 0xFF in TERMINATION_SIGNALS:
                self.handle_kill(task, program, ctypes.c_int(first).value)
        elif number == system.READ:
            if program.python and len(program.stdin) < MAX_SOURCE_BYTES // 4:
                self.pending_reads[task] = second
                return system.PTRACE_SYSCALL
        elif program.interpreter:
            self.handle_open(task, program, *((first, second) if number == system.OPENAT else (AT_FDCWD, first)))
        return system.PTRACE_CONT

    def handle_stop(self, task: int, status: int) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        request, pending_signal = system.PTRACE_CONT, 0
        try:
            if event == EVENT_SECCOMP or number == signal.SIGTRAP | 0x80:
                request = self.handle_syscall(task, event == EVENT_SECCOMP)
            elif event == EVENT_EXEC:
                self.handle_exec(task)
            elif event in FORK_EVENTS:
                child = system.read_child_id(task)
                # The child may have exited before its parent reported the fork.
                if os.path.exists("/proc/%d" % child):
                    self.programs_by_task.setdefault(child, self.get_program(task))
            elif event == EVENT_STOP:
                request = system.PTRACE_CONT if number == signal.SIGTRAP else system.PTRACE_LISTEN
                self.get_program(task)
            else:
                pending_signal = number
        except (OSError, OverflowError, KeyError):
            pass  # The process was killed meanwhile, or passed a bad address.
        system.ptrace(request, task, 0, pending_signal)

    def handle_exit(self, task: int, status: int) -> None:
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self.close_memory(task)
        program = self.programs_by_task.pop(task, None)
        while program and program.pid == task:
            program.status, program = code, program.parent
        if task == self.root_pid:
            self.status = code if code >= 0 else 128 - code
            self.ended = self.window_start = time.monotonic()

    def sample_activity(self) -> None:
        start, self.sample_time = self.sample_time, time.monotonic()
        previous, self.counters = self.counters, {}
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            program = self.programs_by_task.get(pid)
            if program:
                cpu, written = self.counters[pid] = system.read_activity_counters(pid)
                previous_cpu, previous_written = previous.get(pid, (0.0, 0))
                if cpu > previous_cpu or written > previous_written:
                    for ancestor in program.list_ancestors():
                        ancestor.samples.append((start, cpu - previous_cpu, written - previous_written))

    def trace_script(self, seconds: float) -> None:
        """Traces until the time limit, until no process remains, or until those left in the background are idle."""
        deadline = self.started + seconds
        self.window_start = deadline - min(seconds / 3, MAX_ACTIVITY_WINDOW_SECONDS)
        # The timer only interrupts `wait_for_event`.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, SAMPLE_INTERVAL_SECONDS / 5, SAMPLE_INTERVAL_SECONDS / 5)
        while True:
            task, status = system.wait_for_event()
            if task > 0:
                (self.handle_stop if os.WIFSTOPPED(status) else self.handle_exit)(task, status)
            elif ctypes.get_errno() != errno.EINTR:
                break
            now = time.monotonic()
            if now < min(deadline, self.sample_time + SAMPLE_INTERVAL_SECONDS):
                continue
            self.sample_activity()
            if now >= deadline:
                if self.status is not None:
                    self.window_start = max(self.ended, now - BACKGROUND_IDLE_TIMEOUT_SECONDS)
                break
            if self.status is not None and now - self.ended >= BACKGROUND_IDLE_TIMEOUT_SECONDS:
                self.window_start = now - BACKGROUND_IDLE_TIMEOUT_SECONDS
                if not (self.programs and self.programs[0].is_active(self.window_start, now)):
                    break
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self.status is None:
            self.ended = time.monotonic()
        for task in self.programs_by_task:
            try:
                os.kill(task, signal.SIGKILL)
            except OSError:
                pass
        if not self.programs:
            raise system.TracingUnavailableError("seccomp filters are not allowed here")

    def was_working(self, program: Program) -> bool:
        """Whether the program was active when the script stopped it, or else when the trace ended."""
        end = program.stop_time
        if end is None:
            return program.status is None and program.is_active(self.window_start, self.sample_time)
        window = min(max((end - program.started) / 3, MIN_WORK_SECONDS), MAX_ACTIVITY_WINDOW_SECONDS)
        start = max(program.last_import, end - window)
        return end - program.last_import >= MIN_WORK_SECONDS and program.is_active(start, end - SAMPLE_INTERVAL_SECONDS)

    def build_evidence(self, environment: "Dict[bytes, bytes]") -> "Dict[str, object]":
        reported_programs = [program for program in self.programs if program.python or program.files]
        indexes = {program: index for index, program in enumerate(reported_programs)}

        def serialize_program(program: Program) -> "Dict[str, object]":
            return {
                "parent": next((indexes[other] for other in program.list_ancestors()[1:] if other in indexes), None),
                "argv": program.argv,
                "executable": program.executable,
                "isExecutableModified": program.is_executable_modified,
                "directory": program.directory,
                "python": program.python,
                "variables": {
                    os.fsdecode(name): os.fsdecode(value)
                    for name, value in program.environment.items()
                    if environment.get(name) != value or name.startswith((b"PYTHON", b"LD_", b"CUDA_VISIBLE_DEVICES"))
                },
                "files": [
                    {"use": use, "path": path, "source": index, "isModified": is_modified}
                    for (use, path), (index, is_modified) in program.files.items()
                ],
                "packages": sorted(program.packages),
                "stdin": program.stdin.decode("utf-8", "replace"),
                "status": program.status,
                "stopped": program.stop_time is not None,
                "working": self.was_working(program),
            }

        return {
            "status": self.status,
            "seconds": self.ended - self.started,
            "programs": [serialize_program(program) for program in reported_programs],
            "sources": [text.decode("latin-1") for text in self.recorder.sources],
        }


def encode_json(value: object) -> str:
    if isinstance(value, dict):
        return "{%s}" % ",".join("%s:%s" % (encode_json(key), encode_json(item)) for key, item in value.items())
    if isinstance(value, list):
        return "[%s]" % ",".join(map(encode_json, value))
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    return "null" if value is None else str(value).lower()


def start_daemon(secret: bytearray) -> None:
    """Fills and prints `secret`, and returns in a detached child. The secret is never copied in memory."""
    system.protect_process()
    with open("/dev/urandom", "rb", buffering=0) as random:
        random.readinto(secret)
    pid = os.fork()
    if pid:
        os.writev(1, [b"\036%d\036" % pid, secret])
        os._exit(0)
    os.setsid()
    null_fd = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null_fd, fd)


def wait_for_request(token: bytes) -> "Dict[bytes, bytes]":
    """Returns the script's environment."""
    while True:
        signal.sigwait([signal.SIGUSR1])
        try:
            received_token, *entries = system.read_file("request").split(b"\0")
        except OSError:
            continue
        if received_token == token:
            return parse_environment(entries)


def main() -> None:
    shell, script, seconds = sys.argv[1:]
    os.chdir(os.path.dirname(__file__))
    os.mkfifo("done")
    recorder = FileRecorder(os.fstat(os.open("done", os.O_RDWR)).st_ctime_ns)
    secret = bytearray(2 * KEY_BYTES)
    start_daemon(secret)
    environment = wait_for_request(secret[KEY_BYTES:].hex().encode())
    try:
        tracer = Tracer(system.start_traced_process(shell, script, environment, secret), recorder)
        tracer.trace_script(float(seconds))
        evidence = tracer.build_evidence(environment)
    except system.TracingUnavailableError as reason:
        evidence = {"unavailable": str(reason)}
    content = encode_json(evidence).encode()
    with open("evidence.%s" % os.urandom(8).hex(), "xb") as file:
        file.write(blake2b(secret[:KEY_BYTES] + content).digest() + content)
    os.rename(file.name, "evidence")
    os._exit(0)


if __name__ == "__main__":
    main()
