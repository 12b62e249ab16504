# ./dev fuzz [SECONDS [TARGET...]]
# shellcheck shell=bash
# shellcheck source=scripts/sanitizers.sh
source "$(dirname "$0")/sanitizers.sh"

seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "fuzz takes the seconds for each target, and then targets' names"
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(ls tests/fuzz/seeds)
build_sanitized address inspan-fuzz

# What it has found is kept for the next time.
fuzz() {
  local top=$PWD seeds=("$PWD/tests/fuzz/seeds/$1")
  [[ $1 != configuration ]] || seeds+=("$PWD/examples")
  [[ $1 != imported ]] || seeds+=("$PWD/tests/e2e/import")
  mkdir -p "build/fuzz/$1/corpus"
  cd "build/fuzz/$1"
  if ASAN_OPTIONS=log_path=stderr INSPAN_FUZZ=$1 "$top/build/address/tests/fuzz/inspan-fuzz" \
    -max_total_time="$2" -max_len=8192 -timeout=30 corpus "${seeds[@]}" >log 2>&1; then
    echo "$1: $(tail -1 log)"
  else
    echo "$1 FAILED; build/fuzz/$1 has the log and the input"
    return 1
  fi
}
export -f fuzz

say "Fuzzing"
# shellcheck disable=SC2016
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I{} bash -c 'fuzz "$@"' - {} "$seconds" || die "fuzzing failed"
