"""Drives mini-swe-agent for the benchmark. Usage: latency IMAGE | run IMAGE BASE_URL INSTANCES WORKERS DIRECTORY"""

import json
import logging
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from minisweagent.environments.docker import DockerEnvironment


def open_sandbox(image: str) -> Any:
    return DockerEnvironment(image=image, run_args=["--rm", "--network=none", "--stop-timeout=0"])


def measure_latency(image: str) -> None:
    start_durations, command_durations = [], []
    for _ in range(10):
        start_time = time.perf_counter()
        sandbox = open_sandbox(image)
        sandbox.execute({"command": "echo hi"})
        start_durations.append(time.perf_counter() - start_time)
        for _ in range(5):
            start_time = time.perf_counter()
            assert sandbox.execute({"command": "echo hi"})["output"] == "hi\n"
            command_durations.append(time.perf_counter() - start_time)
        sandbox.cleanup()
        time.sleep(0.3)
    print(
        json.dumps(
            {"start": statistics.median(start_durations) * 1000, "command": statistics.median(command_durations) * 1000}
        )
    )


def run_instances(image: str, base_url: str, instance_count: str, worker_count: str, output_directory: str) -> None:
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.models.litellm_model import LitellmModel

    def run_instance(index: int) -> None:
        settings = {"api_base": base_url, "api_key": "unused"}
        model = LitellmModel(
            model_name="openai/scripted", model_kwargs=settings, cost_tracking="ignore_errors", context_window=128_000
        )
        sandbox = open_sandbox(image)
        output_path = Path(output_directory, f"{index}.json")
        agent = DefaultAgent(
            model, sandbox, system_template="Act.", instance_template="{{task}}", output_path=output_path
        )
        assert agent.run(f"Task {index}")["exit_status"] == "Submitted"
        sandbox.cleanup()

    with ThreadPoolExecutor(int(worker_count)) as pool:
        list(pool.map(run_instance, range(int(instance_count))))


if __name__ == "__main__":
    logging.disable(logging.INFO)
    if sys.argv[1] == "latency":
        measure_latency(sys.argv[2])
    else:
        run_instances(*sys.argv[2:])
