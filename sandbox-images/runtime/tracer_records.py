"""What the tracer records: programs, their activity, and the files that they open."""

import os
import time

from tracer_system import read_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Set, Tuple

SYSTEM_PREFIXES = ("/usr/", "/bin/", "/sbin/", "/lib", "/etc/", "/proc/", "/sys/", "/dev/")
INTERPRETERS = ("sh", "busybox", "node", "perl", "ruby", "Rscript", "julia", "lua")
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin", ".env", ".args")
# Python's import system can load code from these, and they are recorded only if they were modified.
LOADABLE_SUFFIXES = (".pth", ".so", ".zip", ".egg")
RECORDED_SUFFIXES = tuple(suffix.encode() for suffix in (".py", ".pyc", ".sh", *CONFIG_SUFFIXES, *LOADABLE_SUFFIXES))
MAX_SOURCE_BYTES, MAX_TOTAL_BYTES = 1 << 20, 12 << 20
MAX_CONFIG_BYTES, MAX_CONFIG_FILES = 1 << 16, 64
# A process is active if it writes any bytes, or uses this fraction of one core.
MIN_CPU_FRACTION = 0.02


def parse_environment(entries: "List[bytes]") -> "Dict[bytes, bytes]":
    return {name: value for name, _, value in (entry.partition(b"=") for entry in entries) if name}


class Program:
    """One exec, with the threads and forks that it made. Times are those of `time.monotonic`."""

    def __init__(self, pid: int, parent: "Optional[Program]") -> None:
        self.pid, self.parent = pid, parent
        self.argv = read_file("/proc/%d/cmdline" % pid).decode("utf-8", "replace").split("\0")[:-1]
        self.executable = os.readlink("/proc/%d/exe" % pid)
        self.directory = os.readlink("/proc/%d/cwd" % pid)
        name = os.path.basename(self.executable)
        self.python = name.startswith(("python", "pypy"))
        self.interpreter = self.python or name.rstrip("0123456789.").endswith(INTERPRETERS)
        self.environment = parse_environment(read_file("/proc/%d/environ" % pid).split(b"\0"))
        # The last components of its arguments, which may name a script or a configuration file of any suffix.
        self.argument_suffixes = tuple(
            {word.replace("=", "/").replace("@", "/").rpartition("/")[2].encode() for word in self.argv[1:]} - {b""}
        )
        self.files: Dict[Tuple[str, str], Tuple[Optional[int], bool]] = {}
        self.packages: Set[str] = set()
        self.config_count = 0
        self.stdin = b""
        self.is_executable_modified = False
        self.status: Optional[int] = None
        self.started = self.last_import = time.monotonic()
        # When another process of the script signalled it to terminate.
        self.stop_time: Optional[float] = None
        # The start of each sampling interval, with the CPU seconds and bytes of output of it and its descendants.
        self.samples: List[Tuple[float, float, int]] = []

    def list_ancestors(self) -> "List[Program]":
        """Returns this program and its ancestors, innermost first."""
        ancestors = [self]
        while ancestors[-1].parent:
            ancestors.append(ancestors[-1].parent)
        return ancestors

    def is_active(self, start: float, end: float) -> bool:
        samples = [sample for sample in self.samples if start <= sample[0] < end]
        min_cpu = max(0.015, MIN_CPU_FRACTION * (end - max(start, self.started)))
        return any(written for _, _, written in samples) or sum(cpu for _, cpu, _ in samples) > min_cpu


class FileRecorder:
    def __init__(self, start_ctime: int) -> None:
        """`start_ctime` precedes the agent's first action. No process in a sandbox can set a file's ctime back."""
        self.start_ctime = start_ctime
        self.sources: Dict[bytes, int] = {}
        self.source_bytes = 0
        self.checked_caches: Set[object] = set()
        self.manifests: Dict[Tuple[str, int], List[Tuple[int, bytes, bool]]] = {}

    def is_modified(self, path: str) -> bool:
        try:
            return max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns) >= self.start_ctime
        except OSError:
            return False

    def record_executable(self, program: Program) -> None:
        program.is_executable_modified = os.stat("/proc/%d/exe" % program.pid).st_ctime_ns >= self.start_ctime
        if not program.python and not program.executable.startswith(SYSTEM_PREFIXES):
            self.record_file(program, "executed", program.executable)

    def record_file(self, program: Program, use: str, path: str, max_bytes: int = MAX_SOURCE_BYTES) -> None:
        """Records the file's current content, because the script may change it later."""
        if (use, path) in program.files:
            return
        index = None
        if os.path.isfile(path):
            text = read_file(path, max_bytes + 1) if os.path.getsize(path) <= max_bytes else b"\0"
            available_bytes = min(max_bytes, MAX_TOTAL_BYTES - self.source_bytes)
            if text not in self.sources and len(text) <= available_bytes and b"\0" not in text:
                self.sources[text] = len(self.sources)
                self.source_bytes += len(text)
            index = self.sources.get(text)
        elif not (path.startswith("/dev/") or os.path.exists(path)):
            return
        program.files[use, path] = index, self.is_modified(path)

    def resolve_import(self, program: Program, path: str, is_library: bool) -> str:
        """Returns the source of the bytecode at `path`, and deletes cached bytecode that the agent may have written."""
        directory, name = os.path.split(path)
        prefix = os.fsdecode(program.environment.get(b"PYTHONPYCACHEPREFIX", b"")).rstrip("/")
        if prefix and directory.startswith(prefix + "/"):
            directory = directory[len(prefix) :]
        elif os.path.basename(directory) == "__pycache__":
            directory = os.path.dirname(directory)
        else:
            return path
        source = os.path.join(directory, name.split(".")[0] + ".py")
        # Libraries are too large to compile again for each process.
        cache_key = path if is_library else (program, path)
        if cache_key not in self.checked_caches:
            self.checked_caches.add(cache_key)
            if self.is_modified(path) and not (is_library and self.is_installed(path)):
                try:
                    os.unlink(path)
                except OSError:
                    return path
        return source

    def record_open(self, program: Program, path: str) -> None:
        """Classifies a file that `program` is about to open. `path` is absolute."""
        # Python looks for a module's compiled form whenever it imports it, and at no other time.
        is_import = program.python and path.endswith(".pyc")
        is_library = any(
            part in path for part in ("/site-packages/", "/dist-packages/", "/lib/python", "/lib64/python")
        )
        if is_import:
            program.last_import = time.monotonic()
            path = self.resolve_import(program, path, is_library)
        is_code = is_import or path.endswith((".py", ".sh"))
        if is_library or path.endswith(LOADABLE_SUFFIXES):
            _, separator, relative_path = path.rpartition("-packages/")
            if separator and is_code:
                program.packages.add(relative_path.split("/")[0].split(".")[0])
            is_loadable = is_code or path.endswith(LOADABLE_SUFFIXES)
            if program.python and is_loadable and self.is_modified(path) and not self.is_installed(path):
                self.record_file(program, "imported", path)
            return
        if not path.startswith("/dev/"):
            path = os.path.realpath(path)
        # A script of any name is the first file that its interpreter opens. Later ones in its arguments are data.
        has_script = any(use == "opened" for use, _ in program.files)
        if is_code or not (has_script or path.endswith(CONFIG_SUFFIXES)):
            self.record_file(program, "imported" if is_import else "opened", path)
        elif program.config_count < MAX_CONFIG_FILES and not path.startswith(SYSTEM_PREFIXES):
            program.config_count += 1
            self.record_file(program, "configuration", path, MAX_CONFIG_BYTES)

    def is_installed(self, path: str) -> bool:
        """Whether pip or conda installed the file from a package index, and it has not been modified since."""
        site, separator, relative_path = path.rpartition("-packages/")
        if not separator:
            return False
        ctime, name = os.stat(path).st_ctime_ns, os.fsencode(relative_path)
        # An editable install's finder only points to the source directory, whose files are recorded when imported.
        is_finder = relative_path.startswith("__editable__")
        # An installation during the trace changes the directory's ctime.
        key = site, os.stat(site + "-packages").st_ctime_ns
        if key not in self.manifests:
            self.manifests[key] = self.read_manifests(site + "-packages")
        return any(
            ctime <= written and name in text and (is_finder or not is_local)
            for written, text, is_local in self.manifests[key]
        )

    def read_manifests(self, site: str) -> "List[Tuple[int, bytes, bool]]":
        """Returns each new list of installed files, with its ctime and whether its package came from a local path."""
        conda = os.path.normpath(site + "/../../../conda-meta")
        paths = [os.path.join(site, name, "RECORD") for name in os.listdir(site) if name.endswith(".dist-info")]
        paths += [os.path.join(conda, name) for name in (os.listdir(conda) if os.path.isdir(conda) else [])]
        manifests = []
        for path in filter(self.is_modified, filter(os.path.isfile, paths)):
            origin = os.path.join(os.path.dirname(path), "direct_url.json")
            is_local = os.path.isfile(origin) and b"file:" in read_file(origin)
            manifests.append((os.stat(path).st_ctime_ns, read_file(path), is_local))
        return manifests
