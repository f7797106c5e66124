# yaml-language-server: $schema=../../configs/job.schema.json
# Usage, from the repository's root: proctor job examples/jobs/experiment.yaml --dry-run
max_cost: 5
matrix:
  model: [gpt-6-luna, claude-sonnet-5-5]
  benchmark:
    - { benchmark: humaneval, dataset: examples/functions/tasks.jsonl }
    - { benchmark: tasks, dataset: examples/tasks, max_iterations: 20 }
