"""A seccomp filter that restricts a process to computation and reading files."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

# Each system call is name:number on x86-64:number on ARM64.
ALLOWED_SYSCALLS = """
    read:0:63 write:1:64 readv:19:65 writev:20:66 pread64:17:67 close:3:57 dup:32:23 dup2:33: dup3:292:24 lseek:8:62
    stat:4: fstat:5:80 lstat:6: newfstatat:262:79 statx:332:291 access:21: faccessat:269:48 faccessat2:439:439
    readlink:89: readlinkat:267:78 getdents64:217:61 getcwd:79:17 mmap:9:222 munmap:11:215 mremap:25:216
    mprotect:10:226 madvise:28:233 brk:12:214 futex:202:98 set_robust_list:273:99 rseq:334:293 sched_yield:24:124
    sched_getaffinity:204:123 exit:60:93 exit_group:231:94 rt_sigaction:13:134 rt_sigprocmask:14:135
    rt_sigreturn:15:139 sigaltstack:131:132 restart_syscall:219:128 alarm:37: getitimer:36:102 setitimer:38:103
    clock_gettime:228:113 clock_getres:229:114 gettimeofday:96:169 time:201: times:100:153 nanosleep:35:101
    clock_nanosleep:230:115 pause:34: poll:7: ppoll:271:73 select:23: pselect6:270:72 getpid:39:172 gettid:186:178
    getuid:102:174 geteuid:107:175 getgid:104:176 getegid:108:177 getrusage:98:165 getrlimit:97:163
    getrandom:318:278 uname:63:160 sysinfo:99:179
"""
CONDITIONAL_SYSCALLS = "open:2: openat:257:56 clone:56:220 clone3:435:435 prlimit64:302:261 fcntl:72:25"
ARCHITECTURES = {"x86_64": (0xC000003E, 1), "aarch64": (0xC00000B7, 2)}

LOAD, RETURN, IF_EQUAL, IF_ABOVE, IF_ANY_BIT = 0x20, 0x06, 0x15, 0x25, 0x45
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 4, 22, 38, 2
CLONE_THREAD, F_SETFL = 0x10000, 4
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

libc_prctl = ctypes.CDLL(None, use_errno=True).prctl
libc_prctl.argtypes = [ctypes.c_int] + [ctypes.c_ulong] * 4


def prctl(option: int, first: int, second: int = 0) -> None:
    if libc_prctl(option, first, second, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "seccomp is not available: " + os.strerror(ctypes.get_errno()))


def encode_instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def assemble_filter() -> bytes:
    machine = os.uname().machine
    if machine not in ARCHITECTURES:
        raise OSError("Functions are graded on x86-64 and ARM64, not on " + machine)
    architecture, column = ARCHITECTURES[machine]

    def parse_syscall_numbers(table: str) -> dict[str, int]:
        rows = [entry.split(":") for entry in table.split()]
        return {row[0]: int(row[column]) for row in rows if row[column]}

    allow, deny = encode_instruction(RETURN, ALLOW), encode_instruction(RETURN, FAIL_WITH | errno.EACCES)

    def build_argument_rule(index: int, test: int, value: int, if_true: bytes, if_false: bytes) -> list[bytes]:
        return [encode_instruction(LOAD, 16 + 8 * index), encode_instruction(test, value, 0, 1), if_true, if_false]

    rules = {
        "open": build_argument_rule(1, IF_ANY_BIT, WRITE_FLAGS, deny, allow),
        "openat": build_argument_rule(2, IF_ANY_BIT, WRITE_FLAGS, deny, allow),
        "clone": build_argument_rule(0, IF_ANY_BIT, CLONE_THREAD, allow, deny),
        # The filter cannot read its flags. ENOSYS makes the C library fall back to `clone`.
        "clone3": [encode_instruction(RETURN, FAIL_WITH | errno.ENOSYS)],
        "prlimit64": build_argument_rule(0, IF_EQUAL, 0, allow, deny),
        "fcntl": build_argument_rule(1, IF_ABOVE, F_SETFL, deny, allow),
    }
    program = [
        encode_instruction(LOAD, 4),
        encode_instruction(IF_EQUAL, architecture, 1),
        deny,
        encode_instruction(LOAD, 0),
    ]
    for name, number in parse_syscall_numbers(CONDITIONAL_SYSCALLS).items():
        program += [encode_instruction(IF_EQUAL, number, 0, len(rules[name])), *rules[name]]
    allowed_numbers = list(parse_syscall_numbers(ALLOWED_SYSCALLS).values())
    program += [
        encode_instruction(IF_EQUAL, number, len(allowed_numbers) - index)
        for index, number in enumerate(allowed_numbers)
    ]
    return b"".join([*program, deny, allow])


FILTER = ctypes.create_string_buffer(assemble_filter())
HEADER = ctypes.create_string_buffer(struct.pack("HP", len(FILTER) // 8, ctypes.addressof(FILTER)))


def protect_process() -> None:
    """Denies other processes access to the memory and descriptors of this process and its children."""
    prctl(PR_SET_DUMPABLE, 0)
    prctl(PR_SET_NO_NEW_PRIVS, 1)


def install_seccomp_filter() -> None:
    """Denies creating processes and sockets, sending signals and opening files for writing. Allows threads."""
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(HEADER))
