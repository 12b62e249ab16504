# ./dev test [--all]
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
source scripts/tools.sh

# Most of an end-to-end test's time is spent waiting, so there is a worker more than there are cores.
pytest=("$python" -m pytest -ra -n "$(($(nproc) < 8 ? $(nproc) + 1 : 8))")
case $* in
  "")
    need_packages "${build_packages[@]}" "${test_packages[@]}"
    pytest+=(-m "not heavy")
    ;;
  --all)
    need_packages "${build_packages[@]}" "${test_packages[@]}" "${heavy_test_packages[@]}"
    need_heavy_tools
    if ((EUID == 0)) || [[ ${CI:-} == true ]]; then pytest+=(--no-skips); fi
    ;;
  *)
    echo "dev: test takes only --all" >&2
    exit 2
    ;;
esac
build_targets all

failed=()
say "Unit tests and the simulation"
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error || failed+=(ctest)
say "End-to-end tests"
"${pytest[@]}" tests/e2e || failed+=(pytest)

if (($# == 0)); then
  say "Left to ./dev test --all:"
  "$python" -m pytest --collect-only --quiet -m heavy tests/e2e | grep :: || true
fi
((${#failed[@]} == 0)) || die "tests failed in: ${failed[*]}"
