# ./dev package
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_packages "${build_packages[@]}" "${packaging_packages[@]}"
build_targets "${programs[@]}"

say "Packing"
rm -rf build/dist
umask 022
cpack --config build/CPackConfig.cmake
rm -rf build/dist/_CPack_Packages
