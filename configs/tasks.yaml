# For a task without a time limit for the agent.
max_iterations: 100
temperature: 0
# Tasks compile and train. A task's own limit for the agent still holds.
command_timeout_seconds: 900

prompts:
  reply: >-
    Nobody will answer you here, so decide for yourself and carry on.
    When the task is done, or you see no way forward, finish in the way that you were told at the start.
