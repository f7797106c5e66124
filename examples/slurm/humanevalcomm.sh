#!/usr/bin/env bash
# HumanEvalComm on a Slurm cluster, with no Docker and no internet on the GPU nodes. On the login node:
#
#   MODEL=Qwen/Qwen2.5-Coder-7B-Instruct EVALUATOR=gpt-6-luna examples/slurm/humanevalcomm.sh [more flags of `proctor run`]
#
# It submits itself as four jobs, each of which waits for the one before. After a failure or a time limit, start it
# again: finished work is skipped. It needs `proctor` and `vllm` on the PATH, the model's weights in Hugging Face's cache,
# bubblewrap and Python on the CPU nodes, and OPENAI_API_KEY or OPENAI_KEY for the evaluator.
set -euo pipefail

: "${MODEL:?Set MODEL to the model that vLLM serves.}" "${EVALUATOR:?Set EVALUATOR to the model that answers its questions.}"
export OUT=${OUT:-outputs/humanevalcomm/${MODEL//\//_}}
GPU_JOB=(--partition "${GPU_PARTITION:-gpu}" --gres gpu:1 --cpus-per-task 8 --mem 48G --time 2:00:00)
# The evaluation stage must reach the evaluator from here.
CPU_JOB=(--partition "${CPU_PARTITION:-cpu}" --cpus-per-task 4 --mem 16G --time 1:00:00)

submit_jobs() {
  # Puts the dataset into the cache, which the jobs share through the home directory, and checks the sandbox.
  proctor run humanevalcomm "$@" --agent oracle --limit 1 --sandbox bubblewrap --out "$OUT.trial" >/dev/null
  local stage job="" resources
  for stage in first-reply evaluation second-reply tests; do
    if [[ $stage == *-reply ]]; then resources=("${GPU_JOB[@]}"); else resources=("${CPU_JOB[@]}"); fi
    job=$(STAGE=$stage sbatch --parsable --export ALL --job-name "humanevalcomm-$stage" "${resources[@]}" \
      ${job:+--dependency "afterok:${job%%;*}" --kill-on-invalid-dep=yes} "$0" "$@")
    echo "$stage: job $job"
  done
}

start_model_server() {
  HF_HUB_OFFLINE=1 vllm serve "$MODEL" --host 127.0.0.1 --port "$PORT" &
  server_pid=$!
  trap 'kill "$server_pid"' EXIT
  until node -e 'fetch(process.argv[1]).then((r) => process.exit(+!r.ok))' "http://127.0.0.1:$PORT/health" 2>/dev/null; do
    kill -0 "$server_pid"
    sleep 5
  done
}

if [[ -z ${STAGE:-} ]]; then
  submit_jobs "$@"
  exit
fi

# Jobs may share a node, so each has its own port and key.
PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
VLLM_API_KEY=$(node -p 'crypto.randomUUID()')
export VLLM_API_KEY
run=(proctor run humanevalcomm --model "$MODEL" --base-url "http://127.0.0.1:$PORT/v1" --api-key-env VLLM_API_KEY
  --evaluator "$EVALUATOR" --out "$OUT" "$@")
case $STAGE in
  *-reply) start_model_server; "${run[@]}" --until "$STAGE" --workers 64 ;;
  evaluation) "${run[@]}" --until evaluation ;;
  tests) "${run[@]}" --sandbox bubblewrap ;;
esac
