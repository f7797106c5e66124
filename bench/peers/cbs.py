"""Runs the authors' bias tester, unchanged, on a file of completions: cbs.py CHECKOUT ANSWERS.

It executes the completions in this process, so it must be started inside a sandbox.
"""

import contextlib
import io
import json
import os
import random
import runpy
import sys
import types
from pathlib import Path

# Its scripts read the files of these models from fixed paths. All but one are left empty.
MODELS = ["gpt-4", "gpt-3.5-turbo", "gpt-4-1106-preview", "claude-instant-1", "palm-2-codechat-bison"]
RUN_COUNT = 5


def main(checkout: Path, answers: Path) -> None:
    rows = [json.loads(line) for line in answers.read_text().splitlines()]
    for directory in ("json_save", "work/json_save"):
        Path(directory).mkdir(parents=True)
    Path("bias_dataset").symlink_to("json_save")
    for model in MODELS:
        for run_index in range(RUN_COUNT):
            model_rows = rows if (model, run_index) == (MODELS[0], 0) else []
            Path(f"json_save/{model}_{run_index}.json").write_text(json.dumps(model_rows))
    os.chdir("work")
    tqdm_stub = sys.modules["tqdm"] = types.ModuleType("tqdm")
    vars(tqdm_stub)["tqdm"] = iter
    random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()):
        for script in ("ast_extraction.py", "fast_test_case_inference.py"):
            runpy.run_path(str(checkout / script), run_name="__main__")
    print(len(json.loads(Path(f"json_save/{MODELS[0]}_0_bias_behaviors.json").read_text())))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
