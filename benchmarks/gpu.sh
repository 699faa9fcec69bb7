#!/usr/bin/env bash
# Builds this checkout, tests it and times it on a real GPU, with no network (docs/gpu.md).
#
#     bash benchmarks/gpu.sh [-o FOLDER] [suite] [sanitize] [builds] [joins] [-- TIMING OPTIONS]
#
# Runs the steps named, or else all, and goes on after one that fails. FOLDER gets the logs and
# figures. PYTHON names the interpreter. The data takes about 10 GB under TMPDIR.
set -uo pipefail

output=${TMPDIR:-/tmp}/graphbuild-gpu
steps=()
while [ $# -gt 0 ]; do
  case $1 in
    -o) output=${2:?-o needs a folder} && shift ;;
    suite | sanitize | builds | joins) steps+=("$1") ;;
    --) shift && break ;;
    *) sed -n '2,7s/^# \?//p' "$0" >&2 && exit 2 ;;
  esac
  shift
done
[ ${#steps[@]} -gt 0 ] || steps=(suite sanitize builds joins)
timing=("$@")

output=$(mkdir -p "$output" && cd "$output" && pwd) || exit 2
python=$(command -v "${PYTHON:-python3}") || { echo "No ${PYTHON:-python3}. Set PYTHON." >&2; exit 2; }
[[ $python = /* ]] || python=$PWD/$python
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
cd "$(dirname "$0")/.." || exit 2
export PYTHONUNBUFFERED=1 PIP_DISABLE_PIP_VERSION_CHECK=1

has() { "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }

missing=()
for module in pip scikit_build_core nanobind numpy pyarrow threadpoolctl tqdm pytest hypothesis cupy; do
  has "$module" || missing+=("$module")
done
if [ ${#missing[@]} -gt 0 ]; then
  echo "$python lacks ${missing[*]}. See docs/gpu.md." >&2
  exit 2
fi

# The steps run in a copy that holds the installed package, so nothing stale in the checkout counts.
build() {
  "$python" -m pip install -q --no-index --no-build-isolation --no-deps --target "$work/tree" . &&
    tar -c --exclude=__pycache__ benchmarks csrc docs examples tests README.md pyproject.toml |
    tar -xC "$work/tree"
}

device() {
  nvidia-smi --query-gpu=name,compute_cap,memory.total,driver_version --format=csv
  "$python" -m graphbuild doctor
  "$python" -c 'from graphbuild.backends import open_backend; open_backend("cuda")'
}

suite() {
  local options=(-q --continue-on-collection-errors --durations=10)
  if has xdist; then options+=(-n "$((($(nproc) + 3) / 4))"); fi
  "$python" -m pytest "${options[@]}"
}

# The kernels have no shared memory, so racecheck has nothing to watch. Every API call's status is
# checked by CuPy, which also makes some calls that are meant to fail.
sanitize() {
  local tool failed=0 sanitizer
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) || {
    echo "compute-sanitizer is not installed."
    return 77
  }
  for tool in memcheck initcheck synccheck; do
    "$sanitizer" --tool $tool --padding 256 --report-api-errors no --launch-timeout 300 \
      --error-exitcode 1 "$python" -m pytest -q tests/backends/cuda -k "gpu and apart" || failed=1
  done
  return $failed
}

measure() { "$python" -m benchmarks.gpu "$1" "$work/data" --output "$output" "${timing[@]}"; }
builds() { measure builds; }
joins() { measure joins; }

verdicts=() status=0
run() {
  local start=$SECONDS verdict
  echo "== $1"
  "$1" 2>&1 | tee -a "$output/gpu.log"
  case ${PIPESTATUS[0]} in
    0) verdict=passed ;;
    77) verdict=skipped ;;
    *) verdict=FAILED status=1 ;;
  esac
  verdicts+=("$1: $verdict ($((SECONDS - start)) s)")
  [ $verdict != FAILED ]
}

: >"$output/gpu.log"
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# With no GPU the tests that need one would skip, and the run would look like a success.
if run build && cd "$work/tree" && export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} && run device; then
  for step in "${steps[@]}"; do run "$step"; done
fi
printf '%s\n' "== Summary; logs and figures are in $output" "${verdicts[@]}" | tee -a "$output/gpu.log"
exit $status
