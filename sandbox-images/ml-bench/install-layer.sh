#!/usr/bin/env bash
# Installs the lock files in the directory $1 into $CONDA_PREFIX, then deletes that directory.
# A lock file is a pip requirements file with two kinds of directive, "# conda: SPEC" and "# import: MODULES".
set -euo pipefail
requirements=$1/requirements
cat "$1"/*.txt >"$requirements"
export MAMBA_ROOT_PREFIX=/tmp/mamba UV_CACHE_DIR=/tmp/uv UV_LINK_MODE=hardlink UV_PYTHON=$CONDA_PREFIX/bin/python

mapfile -t conda_specs < <(sed -n 's/^# conda: //p' "$requirements")
if ((${#conda_specs[@]} > 0)); then
  [[ -d $CONDA_PREFIX ]] && subcommand=install || subcommand=create
  # A build has no GPU, so the driver's version is declared to the solver.
  CONDA_OVERRIDE_CUDA=12.1 micromamba "$subcommand" --yes --quiet --no-deps --prefix "$CONDA_PREFIX" \
    --override-channels --channel conda-forge "${conda_specs[@]}"
  # TensorFlow's wheel finds CUDA libraries only on the system's search path.
  shopt -s nullglob
  for library in "$CONDA_PREFIX"/lib/libcu{blas,dart,dnn,fft,rand,solver,sparse}.so.*; do
    ln -sf "$library" /usr/local/lib/
  done
  ldconfig
fi

# Source distributions compile against the installed framework.
uv pip install --no-deps --no-build-isolation --requirements "$requirements"

# This fails the build for a package that does not load. It also writes the bytecode that sandboxes would recompile.
sed -n 's/^# import: /import /p' "$requirements" | python -
rm -rf "$1" "$MAMBA_ROOT_PREFIX" "$UV_CACHE_DIR" /root/.cache
