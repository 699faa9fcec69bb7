#!/usr/bin/env bash
# Builds this checkout, tests it and times it on a real GPU, with no network (docs/gpu.md).
#
#     bash benchmarks/gpu/run.sh [-o FOLDER] [-w WORK] [--wheels DIR] [STEP...] [-- TIMING OPTIONS]
#
# With no STEP it runs these, within five minutes in all: check tests kernels reference
# Each of these takes under ten minutes: memcheck initcheck synccheck racecheck sanitize suite
#                                        builds joins hard steady lists near
#
# FOLDER gets the log and the figures as they come. WORK keeps the build and 10 GB of data for the
# next call. DIR holds wheels to install there. PYTHON names the interpreter.
set -uo pipefail

output=${TMPDIR:-/tmp}/graphbuild-gpu work=${TMPDIR:-/tmp}/graphbuild-gpu-work wheels=
steps=()
while [ $# -gt 0 ]; do
  case $1 in
    -o) output=${2:?-o needs a folder} && shift ;;
    -w) work=${2:?-w needs a folder} && shift ;;
    --wheels) wheels=$(cd "${2:?--wheels needs a folder}" && pwd) && shift || exit 2 ;;
    check | tests | kernels | reference | memcheck | initcheck | synccheck | racecheck) steps+=("$1") ;;
    sanitize | suite | builds | joins | hard | steady | lists | near) steps+=("$1") ;;
    --) shift && break ;;
    *) sed -n '2,11s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
  shift
done
timing=("$@")
deadline=
[ ${#steps[@]} -gt 0 ] || steps=(check tests kernels reference) deadline=290

output=$(mkdir -p "$output" && cd "$output" && pwd) || exit 2
work=$(mkdir -p "$work" && cd "$work" && pwd) || exit 2
python=$(command -v "${PYTHON:-python3}") || { echo "No ${PYTHON:-python3}. Set PYTHON." >&2; exit 2; }
[[ $python = /* ]] || python=$PWD/$python
checkout=$(cd "$(dirname "$0")/../.." && pwd) || exit 2
export PYTHONUNBUFFERED=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONPYCACHEPREFIX=$work/bytecode
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# The steps run in a copy that holds the installed package, so nothing stale in the checkout counts.
export PYTHONPATH=$work/tree:$work/packages${PYTHONPATH:+:$PYTHONPATH} PATH=$work/packages/bin:$PATH
unset PYTHONDONTWRITEBYTECODE

# Runs a command for up to $1 seconds, and never past the deadline.
within() {
  local seconds=$1
  [ -z "$deadline" ] || seconds=$((deadline - SECONDS < seconds ? deadline - SECONDS : seconds))
  [ $seconds -gt 0 ] || return 124
  timeout --kill-after 5 $seconds "${@:2}"
}
has() { "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }
# Runs a command unless it last succeeded with the same text on its input; $1 names that record.
unless_done() {
  local mark && mark=$(sha256sum)
  [ "$mark" = "$(cat "$work/$1.done" 2>/dev/null)" ] && return
  rm -f "$work/$1.done" && "${@:2}" && echo "$mark" >"$work/$1.done"
}

install_wheels() {
  rm -rf "$work/packages"
  within 120 "$python" -m pip install -q --no-index --no-deps --no-compile --no-warn-script-location \
    --target "$work/packages" "$wheels"/*.whl
}
compile() {
  rm -rf "$work/tree"
  within 400 "$python" -m pip install -q --no-index --no-build-isolation --no-deps --no-compile \
    --config-settings "build-dir=$work/cmake" --target "$work/tree" .
}
build() {
  cd "$checkout" || return
  [ -z "$wheels" ] || { echo "$python" && ls "$wheels"; } | unless_done wheels install_wheels || return
  local module missing=()
  for module in pip scikit_build_core nanobind numpy pyarrow threadpoolctl tqdm pytest hypothesis cupy; do
    has "$module" || missing+=("$module")
  done
  [ ${#missing[@]} -eq 0 ] || { echo "$python lacks ${missing[*]}. Give --wheels (docs/gpu.md)." && return 1; }
  { echo "$python" && find CMakeLists.txt pyproject.toml csrc graphbuild -type f ! -name '*.pyc' -print0 |
    sort -z | xargs -0 sha256sum; } | unless_done build compile || return
  (cd "$work/tree" && rm -rf benchmarks csrc docs examples tests) &&
    tar -c --exclude=__pycache__ benchmarks csrc docs examples tests README.md pyproject.toml |
    tar -xC "$work/tree"
}

check() {
  nvidia-smi --query-gpu=name,compute_cap,memory.total,driver_version --format=csv
  within 90 "$python" -c 'from graphbuild import cli, backends
raise SystemExit(cli.run(lambda: print("The self-check passed on", backends.open_backend("cuda").name)))'
}

pytest() {
  local options=(-v --tb=short --continue-on-collection-errors)
  if has xdist; then options+=(-n "$((($(nproc) + 3) / 4))"); fi
  within "$1" "$python" -m pytest "${options[@]}" "${@:2}"
}
# The tests leave the timings at least 130 s of the five minutes.
tests() {
  local seconds=540
  [ -z "$deadline" ] || seconds=$((deadline - SECONDS - 130))
  pytest $seconds -m gpu -k "not apart" \
    tests/backends/cuda tests/contract tests/execute/test_gpus.py
}
suite() { pytest 540; }

# Every API call's status is checked by CuPy, which also makes some calls that are meant to fail.
sanitizer() {
  local program
  program=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) || {
    echo "compute-sanitizer is not installed."
    return 77
  }
  within "${2:-540}" "$program" --tool "$1" --padding 256 --report-api-errors no --launch-timeout 300 \
    --error-exitcode 1 "$python" -m pytest -v tests/backends/cuda -m gpu -k apart
}
memcheck() { sanitizer memcheck; }
initcheck() { sanitizer initcheck; }
synccheck() { sanitizer synccheck; }
racecheck() { sanitizer racecheck; }  # It watches the shared memory of the tile kernels.
sanitize() {
  local tool status=0
  for tool in memcheck initcheck synccheck racecheck; do sanitizer $tool 130 || status=$?; done
  return $status
}

measure() { within 540 "$python" -m benchmarks.gpu.steps "$1" "$work/data" --output "$output" "${timing[@]}"; }
kernels() { measure kernels; }
reference() { measure reference; }
builds() { measure builds; }
joins() { measure joins; }
hard() { measure hard; }
steady() { measure steady; }
lists() { measure lists; }
near() { measure near; }

status=0
run() {
  local start=$SECONDS verdict
  echo "== $1 ($(date -u +%FT%TZ))" | tee -a "$output/gpu.log"
  "$1" 2>&1 | tee -a "$output/gpu.log"
  case ${PIPESTATUS[0]} in
    0) verdict=passed ;;
    77) verdict=skipped ;;
    124 | 137) verdict="OUT OF TIME" status=1 ;;
    *) verdict=FAILED status=1 ;;
  esac
  echo "$1: $verdict ($((SECONDS - start)) s)" | tee -a "$output/gpu.log" "$output/summary.txt"
  [ "$verdict" = passed ]
}

# With no GPU the tests that need one would skip, and the run would look like a success.
if run build && cd "$work/tree" && run check; then
  for step in "${steps[@]}"; do [ "$step" = check ] || run "$step"; done
fi
echo "The log and the figures are in $output"
exit $status
