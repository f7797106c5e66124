"""Baseline for scoring an output.jsonl. Usage: FILE. Prints the record count and the passed count."""

import json
import sys

record_count = passed_count = 0
with open(sys.argv[1], encoding="utf-8") as lines:
    for line in lines:
        record_count += 1
        passed_count += json.loads(line)["metrics"]["success"]
print(json.dumps([record_count, passed_count]))
