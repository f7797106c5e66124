# The Hugging Face dataset of each --split. Its own split is always "test".
datasets:
  verified: SWE-bench/SWE-bench_Verified
  lite: SWE-bench/SWE-bench_Lite
  full: SWE-bench/SWE-bench
max_iterations: 100
temperature: 0
command_timeout_seconds: 300
eval_timeout_seconds: 1800

prompts:
  instruction: |
    The repository in {{directory}} has this open issue:

    <issue>
    {{problem}}
    </issue>

    Change the repository's source code so that the issue is resolved and nothing else breaks.
    Your shell starts in that directory, with the project's environment active. There is no network.
    When you finish, your changes to the directory are tested in a new copy of the environment, with tests that you cannot see. Nothing that you change outside the directory is kept.
  reply: >-
    Nobody will answer you here, so decide for yourself and carry on.
    When the change is complete, finish in the way that you were told at the start.
