"""Reports the Python and NumPy versions without importing NumPy, which is slow."""

from __future__ import annotations

import importlib.util
import os
import re
import sys


def get_versions() -> list[str | None]:
    spec = importlib.util.find_spec("numpy")
    python = ".".join(map(str, sys.version_info[:3]))
    if not spec or not spec.origin:
        return [python, None]
    directory_listing = " ".join(os.listdir(os.path.dirname(os.path.dirname(spec.origin))))
    match = re.search(r"(?<!\S)numpy-(\d+(\.\d+)*)", directory_listing)
    return [python, match[1] if match else "unknown"]
