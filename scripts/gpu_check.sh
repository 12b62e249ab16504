# ./dev gpu-check
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_packages "${build_packages[@]}" "${gpu_check_packages[@]}"
build_targets "${programs[@]}" cuda-job share-job nvml-record

say "Packing"
rm -rf build/gpu-check
bash tests/gpu/pack.sh build build/gpu-check
cat <<'TEXT'
Copy that folder to a machine with an NVIDIA GPU, and run there, as root if you can:

  bash gpu-check/check.sh --out results

To carry it and run it in one go:

  tar -C build -cz gpu-check | ssh HOST 'tar -xz && bash gpu-check/check.sh --out results'

docs/operators/gpu-check.md says what it checks, and how to read the results.
TEXT
