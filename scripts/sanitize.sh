# ./dev sanitize address|thread [--all]
# shellcheck shell=bash
# shellcheck source=scripts/sanitizers.sh
source "$(dirname "$0")/sanitizers.sh"
source scripts/tools.sh

[[ $* =~ ^((address|thread)( --all)?|core)$ ]] || die "sanitize takes core, or address or thread and then perhaps --all"
if [[ $1 == core ]]; then
  build_sanitized address inspan-simulation
  say "The simulation under AddressSanitizer and UndefinedBehaviorSanitizer"
  ASAN_OPTIONS=log_path=stderr UBSAN_OPTIONS=log_path=stderr exec build/address/tests/inspan-simulation --seeds 6
fi
chosen="not heavy and not as_released"
if (($# == 2)); then
  need_packages "${test_packages[@]}" "${heavy_test_packages[@]}"
  need_heavy_tools
  chosen="not as_released"
fi
folder=build/$1
sanitized=(inspan inspan-server inspan-agent inspan-supervisor inspan-sshd)
units=(accounting bundle logs net os proxy store)
# The others have one thread, but for inspan-kube, whose gRPC would have to be built with the sanitizer too.
if [[ $1 == address ]]; then
  sanitized+=(inspan-simulate inspan-kube)
  units+=(config core gpus metrics renting scheduler shares)
fi

# What is static, or is loaded into other programs, cannot have a sanitizer, and comes from the usual build.
need_packages "${build_packages[@]}"
build_targets "${programs[@]}" share-job inspan-bench-nodes describe-fields
mkdir -p "$folder/bin" "$folder/tests/gpu" "$folder/tests/formats" "$folder/e2e" build/tools
for program in build/bin/*; do
  [[ " ${sanitized[*]} " == *" ${program##*/} "* ]] || cp "$program" "$folder/bin"
done
build_sanitized "$1" "${sanitized[@]}" "${units[@]/%/_test}"
cp build/tests/gpu/share-job "$folder/tests/gpu"
cp build/tests/formats/describe-fields "$folder/tests/formats"
ln -sfn ../bin ../tests ../../bench ../../test-gpu ../../tools "$folder/e2e"
rm -rf "$folder/reports"
mkdir -m 1777 "$folder/reports"

failed=()
say "Unit tests"
INSPAN_SEEDS=${INSPAN_SEEDS:-10} ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error \
  -R "^($(IFS='|' && echo "${units[*]}"))$" || failed+=(ctest)
say "End-to-end tests"
"$python" -m pytest -ra -n "$(($(nproc) + 1))" --build="$folder/e2e" -m "$chosen" tests/e2e || failed+=(pytest)
# A file with no summary is only a warning, as about a program that does not wait for its children.
if grep -rh SUMMARY "$folder/reports"; then failed+=("$folder/reports"); fi
((${#failed[@]} == 0)) || die "failures in: ${failed[*]}"
