"""Drives SWE-ReX for the benchmark. Usage: latency IMAGE | run IMAGE INSTANCES WORKERS COMMANDS

Its server runs in the container from this virtualenv, already installed. It listens on the host's loopback,
because the private engine has no bridge to publish a port on.
"""

import asyncio
import json
import os
import socket
import statistics
import sys
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from swerex.runtime.abstract import BashAction, CreateBashSessionRequest
from swerex.runtime.remote import RemoteRuntime

PREFIX = os.path.realpath(sys.prefix)


async def run_docker(*arguments: str) -> None:
    process = await asyncio.create_subprocess_exec("docker", *arguments, stdout=asyncio.subprocess.DEVNULL)
    assert await process.wait() == 0


@asynccontextmanager
async def open_sandbox(image: str) -> AsyncIterator[Any]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    name, token = f"swerex-{uuid.uuid4()}", uuid.uuid4().hex
    server = [f"{PREFIX}/bin/swerex-remote", "--host", "127.0.0.1", "--port", str(port), "--auth-token", token]
    await run_docker("run", "-d", "--name", name, "--network=host", "-v", f"{PREFIX}:{PREFIX}:ro", image, *server)
    try:
        runtime = RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token)
        async with asyncio.timeout(60):
            while not await runtime.is_alive():
                await asyncio.sleep(0.02)
        await runtime.create_session(CreateBashSessionRequest())
        yield runtime
    finally:
        await run_docker("rm", "-f", name)


async def run_echo(runtime: Any) -> None:
    assert (await runtime.run_in_session(BashAction(command="echo hi"))).output.strip() == "hi"


async def measure_latency(image: str) -> None:
    start_durations, command_durations = [], []
    for _ in range(5):
        start_time = time.perf_counter()
        async with open_sandbox(image) as runtime:
            await run_echo(runtime)
            start_durations.append(time.perf_counter() - start_time)
            for _ in range(5):
                start_time = time.perf_counter()
                await run_echo(runtime)
                command_durations.append(time.perf_counter() - start_time)
    print(
        json.dumps(
            {"start": statistics.median(start_durations) * 1000, "command": statistics.median(command_durations) * 1000}
        )
    )


async def run_instances(image: str, instance_count: int, worker_count: int, command_count: int) -> None:
    semaphore = asyncio.Semaphore(worker_count)

    async def run_instance() -> None:
        async with semaphore, open_sandbox(image) as runtime:
            for _ in range(command_count):
                await run_echo(runtime)

    await asyncio.gather(*(run_instance() for _ in range(instance_count)))


if __name__ == "__main__":
    asyncio.run(
        measure_latency(sys.argv[2])
        if sys.argv[1] == "latency"
        else run_instances(sys.argv[2], *map(int, sys.argv[3:]))
    )
