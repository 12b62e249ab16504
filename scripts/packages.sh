# The Debian 12 packages that each command of ./dev installs. Every command also needs those of the build.
# shellcheck shell=bash disable=SC2034

build_packages=(
  g++ cmake ninja-build ccache mold
  libboost1.81-dev libboost-json1.81-dev libboost-url1.81-dev
  libbpf-dev libcli11-dev libcsv-dev libelf-dev libexpected-dev libfmt-dev libnghttp2-dev libspdlog-dev libsqlite3-dev
  libcurl4-openssl-dev libminizip-dev libpq-dev libpugixml-dev libsqlitecpp-dev libssh-dev libssl-dev libyaml-cpp-dev
  libgrpc++-dev libprotobuf-dev pkgconf protobuf-compiler protobuf-compiler-grpc
  nettle-dev zlib1g-dev libgmock-dev libgtest-dev librapidcheck-dev
)
# Another build of Node.js, from 18 on, will do, and Debian's would replace it.
command -v npm >/dev/null || build_packages+=(nodejs npm)
gpu_check_packages=(binutils patchelf)
packaging_packages=(dpkg-dev file)
test_packages=(
  "${gpu_check_packages[@]}"
  git iproute2 mount openssh-client openssl rsync
  python3-flask python3-jsonschema python3-psutil python3-pytest python3-pytest-xdist python3-websockets python3-yaml
)
# What tests/e2e/engine.py needs to run the Docker that scripts/tools.sh unpacks.
engine_packages=(busybox-static docker-registry iproute2 iptables libdevmapper1.02.1 runc)
browser_packages=(chromium chromium-driver fonts-dejavu-core fonts-inter python3-selenium)
# What the PostgreSQL that scripts/tools.sh unpacks is linked with.
postgres_packages=(libicu72 libreadline8 libxml2)
heavy_test_packages=(
  "${postgres_packages[@]}" "${packaging_packages[@]}" groff-base
  "${engine_packages[@]}" podman "${browser_packages[@]}"
  cpio fish qemu-system-x86 systemd tmux zsh
  curl e2fsprogs nftables openssh-server sudo
  libopenmpi-dev librocm-smi64-1 openmpi-bin python3-torch
)
# mypy reads the modules that the examples and the benchmark import.
lint_packages=(black clang-format-19 clang-tidy-22 flake8 git mypy python3-psutil python3-torch shellcheck)
sanitizer_packages=(clang-22 libclang-rt-22-dev llvm-22)
demo_packages=(python3-psutil python3-pytest)
bench_packages=(
  "${engine_packages[@]}" "${browser_packages[@]}" "${postgres_packages[@]}" openssl python3-yaml munge python3 python3-psutil python3-pytest
  gnuplot-nox slurm-client slurmctld slurmd wrk
)
