"""The tracer's system calls: ptrace, seccomp and /proc."""

import ctypes
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Dict, List, Tuple
else:
    import _signal as signal

PTRACE_CONT, PTRACE_SYSCALL, PTRACE_GETEVENTMSG = 7, 24, 0x4201
PTRACE_SEIZE, PTRACE_LISTEN, PTRACE_GET_SYSCALL_INFO = 0x4206, 0x4208, 0x420E
# TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC, TRACESECCOMP, EXITKILL
OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 4, 15, 22, 38
WAIT_ALL, NO_SYSCALL = 0x40000000, 0xFFFFFFFF
# The audit code, then the numbers of read, open, openat and kill.
ARCHITECTURES = {"x86_64": (0xC000003E, 0, 2, 257, 62), "aarch64": (0xC00000B7, 63, NO_SYSCALL, 56, 129)}
ARCH, READ, OPEN, OPENAT, KILL = ARCHITECTURES.get(os.uname().machine, (0, 0, 0, 0, 0))

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes, libc.prctl.argtypes = [ctypes.c_long] * 4, [ctypes.c_long] * 5
ptrace = libc.ptrace
syscall_info = ctypes.create_string_buffer(88)
SYSCALL_INFO_ADDRESS = ctypes.addressof(syscall_info)
unpack_syscall = struct.Struct("24xqQQ").unpack_from
wait_status = ctypes.c_int()
WAIT_STATUS_POINTER = ctypes.byref(wait_status)


class TracingUnavailableError(Exception):
    """The script cannot be traced here. It has not been started."""


def read_file(path: str, limit: int = -1) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit)


def read_stat_fields(pid: int) -> "List[bytes]":
    """Returns /proc/PID/stat from the state field on."""
    return read_file("/proc/%d/stat" % pid).rpartition(b")")[2].split()


def read_activity_counters(pid: int) -> "Tuple[float, int]":
    """Returns the CPU seconds and the bytes written of a process and of the children that it has reaped."""
    cpu, written = 0.0, 0
    try:
        cpu = sum(map(int, read_stat_fields(pid)[11:15])) / os.sysconf("SC_CLK_TCK")
        written = int(read_file("/proc/%d/io" % pid).split()[3])
    except (OSError, IndexError):
        pass
    return cpu, written


def read_syscall(task: int) -> "Tuple[int, ...]":
    """Returns the number and the first two arguments of a stopped system call, or its result after it has run."""
    if ptrace(PTRACE_GET_SYSCALL_INFO, task, 88, SYSCALL_INFO_ADDRESS) < 0:
        raise OSError(ctypes.get_errno(), "PTRACE_GET_SYSCALL_INFO")
    return unpack_syscall(syscall_info)


def read_child_id(task: int) -> int:
    child = ctypes.c_ulong()
    ptrace(PTRACE_GETEVENTMSG, task, 0, ctypes.addressof(child))
    return child.value


def wait_for_event() -> "Tuple[int, int]":
    """Returns a task and its wait status. The task is -1 after a signal, or if nothing is traced any more."""
    return libc.waitpid(-1, WAIT_STATUS_POINTER, WAIT_ALL), wait_status.value


def protect_process() -> None:
    """Denies other processes this one's memory and descriptors, and keeps `pkill -f python` from matching it."""
    name = ctypes.create_string_buffer(b"proctor")
    libc.prctl(PR_SET_NAME, ctypes.addressof(name), 0, 0, 0)
    start, end = map(int, read_stat_fields(os.getpid())[45:47])
    if start:
        ctypes.memset(start, 0, end - start)
        ctypes.memmove(start, name, len(name.value))
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [*range(1, 32), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)])


def install_filter() -> bool:
    load, equal, any_bit, return_action = 0x20, 0x15, 0x45, 0x06
    excluded_flags = os.O_WRONLY | os.O_RDWR | os.O_DIRECTORY
    program = [  # Each jump counts the instructions to skip when true, and when false.
        (load, 0, 0, 4),
        (equal, 0, 12, ARCH),
        (load, 0, 0, 0),
        (equal, 9, 0, KILL),
        (equal, 0, 2, READ),
        (load, 0, 0, 16),
        (equal, 6, 7, 0),
        (equal, 0, 2, OPEN),
        (load, 0, 0, 24),
        (any_bit, 4, 3, excluded_flags),
        (equal, 0, 3, OPENAT),
        (load, 0, 0, 32),
        (any_bit, 1, 0, excluded_flags),
        (return_action, 0, 0, 0x7FF00000),  # trace
        (return_action, 0, 0, 0x7FFF0000),  # allow
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return bool(libc.prctl(PR_SET_SECCOMP, 2, ctypes.addressof(header), 0, 0) == 0)


def start_traced_process(shell: str, script: str, environment: "Dict[bytes, bytes]", secret: bytearray) -> int:
    """Runs `script` in its directory, with the supervisor's pipe as its output. The child first erases `secret`."""
    if not ARCH:
        raise TracingUnavailableError("processes cannot be traced on " + os.uname().machine)
    ready_read_fd, ready_write_fd = os.pipe()
    start_read_fd, start_write_fd = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            secret[:] = bytes(len(secret))
            libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
            os.write(ready_write_fd, b"x")
            os.read(start_read_fd, 1)
            os.setpgid(0, 0)
            os.chdir(os.path.dirname(script))
            output_fd = os.open("/proc/1/fd/3", os.O_WRONLY)
            os.dup2(output_fd, 1)
            os.dup2(output_fd, 2)
            # A background job of a shell inherits SIG_IGN for SIGINT and SIGQUIT, and Python ignores the other two.
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            if install_filter():
                os.execve(shell, ["bash", script], environment)
        finally:
            os._exit(1)
    os.close(ready_write_fd)
    os.read(ready_read_fd, 1)
    if ptrace(PTRACE_SEIZE, pid, 0, OPTIONS) != 0:
        os.kill(pid, signal.SIGKILL)
        raise TracingUnavailableError("ptrace is not allowed here: " + os.strerror(ctypes.get_errno()))
    os.write(start_write_fd, b"x")
    return pid
