"""The persistent Python interpreter behind execute_ipython_cell. Standard library only, Python 3.6 and newer.

Each line of input, "COUNT NONCE SHELL_PID", asks it to run the file `cell` beside this one.
"""

import ast
import linecache
import os
import re
import shlex
import signal
import subprocess
import sys
import traceback
import types
from typing import Any, Dict

CELL_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "cell")
OUTPUT_PATH = "/proc/1/fd/3"
INTERRUPT_SIGNAL = 40


def run_bash(command: str) -> None:
    status = subprocess.call(["bash", "-c", command])
    if status:
        print("[exit code {}]".format(status))


def run_line_magic(name: str, argument: str) -> None:
    if name == "cd":
        os.chdir(os.path.expanduser(argument.strip("'\"")))
        print(os.getcwd())
    elif name == "pip":
        run_bash("{} -m pip {}".format(shlex.quote(sys.executable), argument))
    elif name == "run":
        run_bash("{} {}".format(shlex.quote(sys.executable), argument))
    elif name in ("conda", "ls", "cat", "pwd", "mkdir", "cp", "mv", "rm"):
        run_bash(name + " " + argument)
    elif name == "env" and "=" in argument:
        variable, _, value = argument.partition("=")
        os.environ[variable.strip()] = value.strip()
    elif name not in ("matplotlib", "load_ext", "autoreload"):
        raise SyntaxError("%{} is not available here".format(name))


def run_cell_magic(name: str, argument: str, body: str) -> None:
    if name in ("bash", "sh"):
        run_bash(body)
    elif name == "writefile":
        arguments = shlex.split(argument)
        with open(arguments[-1], "a" if "-a" in arguments else "w", encoding="utf-8") as file:
            file.write(body if body.endswith("\n") else body + "\n")
        print("Wrote " + arguments[-1])
    else:
        raise SyntaxError("%%{} is not available here".format(name))


def parse_cell(source: str, name: str) -> ast.Module:
    """Parses a cell. A line that Python rejects and that starts with ! or % is a shell command or a magic."""
    lines = source.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            end = index
            while lines[end].endswith("\\") and end + 1 < len(lines):
                end += 1
            line = "\n".join(lines[index : end + 1]).replace("\\\n", "")
            match = re.match(r"(\s*)(?:!(.*)|%(\w+)\s*(.*))", line)
            if not match:
                raise
            lines[index : end + 1] = [""] * (end + 1 - index)
            indent, command, magic, argument = match.groups()
            if magic:
                lines[index] = "{}__magic__({!r}, {!r})".format(indent, magic, argument)
            else:
                lines[index] = "{}__bash__({!r})".format(indent, command)


def execute_source(source: str, name: str, namespace: Dict[str, Any]) -> None:
    magic = re.match(r"\s*%%(\w+)[ \t]*([^\n]*)\n?(.*)", source, re.DOTALL)
    if magic:
        run_cell_magic(*magic.groups())
        return
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    tree = parse_cell(source, name)
    last_expression = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec"), namespace)
    if isinstance(last_expression, ast.Expr):
        value = eval(compile(ast.Expression(last_expression.value), name, "eval"), namespace)
        if value is not None:
            print(repr(value))


def run_cell(command_number: str, namespace: Dict[str, Any]) -> int:
    name = "<cell {}>".format(command_number)
    try:
        signal.signal(INTERRUPT_SIGNAL, signal.default_int_handler)
        with open(CELL_PATH, encoding="utf-8") as file:
            execute_source(file.read(), name, namespace)
        return 0
    except BaseException as error:
        signal.signal(INTERRUPT_SIGNAL, signal.SIG_IGN)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != name:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    finally:
        signal.signal(INTERRUPT_SIGNAL, signal.SIG_IGN)


def get_process_cwd(pid: str) -> str:
    try:
        return os.readlink("/proc/{}/cwd".format(pid))
    except OSError:
        return ""


def main() -> None:
    requests = os.fdopen(os.dup(0))
    null_fd = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_fd, 0)
    module = types.ModuleType("__main__")
    module.__dict__.update(__bash__=run_bash, __magic__=run_line_magic)
    sys.modules["__kernel__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv, sys.path[0] = [""], ""
    kernel_pid, shell_cwd = os.getpid(), ""
    for request in requests:
        command_number, nonce, shell_pid = request.split()
        output_fd = os.open(OUTPUT_PATH, os.O_WRONLY)
        os.dup2(output_fd, 1)
        os.dup2(output_fd, 2)
        os.environ["PROCTOR_COMMAND"] = command_number
        # A `cd` in the shell is applied once; cells can change directory until the next one.
        if get_process_cwd(shell_pid) != shell_cwd and os.path.isdir(get_process_cwd(shell_pid)):
            shell_cwd = get_process_cwd(shell_pid)
            os.chdir(shell_cwd)
        status = run_cell(command_number, module.__dict__)
        if os.getpid() != kernel_pid:
            os._exit(status)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        # Output that threads write between cells is discarded.
        os.dup2(null_fd, 1)
        os.dup2(null_fd, 2)
        os.write(output_fd, "\x1e{} {}\n".format(nonce, status).encode())
        os.close(output_fd)


if __name__ == "__main__":
    main()
