"""Drives Inspect AI for the benchmark. Usage: BASE_URL INSTANCES WORKERS OUTPUT_DIRECTORY

Its Docker sandbox needs Engine 24, so it gets its local one, which is a temporary directory with no isolation.
"""

import sys

from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.tool import bash

if __name__ == "__main__":
    base_url, instance_count, worker_count, output_directory = sys.argv[1:]
    samples = [Sample(input=f"Task {index}", target="done") for index in range(int(instance_count))]
    (log,) = eval(
        Task(dataset=samples, solver=react(tools=[bash()]), scorer=includes(), sandbox="local"),
        model="openai-api/bench/scripted",
        model_base_url=base_url,
        model_args={"api_key": "unused"},
        max_samples=int(worker_count),
        log_dir=output_directory,
        display="none",
    )
    assert log.status == "success" and log.results, log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
