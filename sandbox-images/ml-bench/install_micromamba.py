"""Installs micromamba, which Debian and PyPI do not carry, from conda-forge. Arguments: version, prefix."""

import asyncio
import sys

import rattler


async def install_micromamba(version: str, prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], [f"micromamba=={version}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install_micromamba(*sys.argv[1:]))
