# What ./dev sanitize and ./dev fuzz share.
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# build_sanitized PRESET TARGET...
build_sanitized() {
  need_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
  say "Building with the preset $1"
  cmake --preset "$1" --log-level=WARNING
  cmake --build "build/$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}"
}
