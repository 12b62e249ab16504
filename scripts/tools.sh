# Fetches into build/tools what the heavy tests need and nobody would want installed.
# shellcheck shell=bash

# Unpacks the kernel of the package that linux-image-cloud-amd64 stands for, whose name changes with each release.
download_kernel() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  package=$(apt-cache depends linux-image-cloud-amd64 | grep -o 'linux-image-[0-9][^ >]*' | sed -n 1p) &&
    (cd "$scratch" && apt-get --quiet -o APT::Sandbox::User=root download "$package") &&
    dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$1.part" &&
    mv "$1.part" "$1"
)

need_kernel() {
  local kernel=build/tools/vmlinuz
  [[ -s $kernel ]] && return
  say "Fetching a kernel for the tests in qemu"
  mkdir -p build/tools
  download_kernel "$kernel" && return
  as_root "update apt's lists" apt-get --quiet update || true
  download_kernel "$kernel" || die "could not fetch the kernel of linux-image-cloud-amd64; put one at $kernel"
}

# unpack_packages FOLDER PACKAGE...
unpack_packages() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  rm -rf "$1" "$1.part"
  (cd "$scratch" && apt-get --quiet -o APT::Sandbox::User=root download "${@:2}") || exit
  for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$1.part" || exit; done
  mv "$1.part" "$1"
)

# need_unpacked FOLDER PACKAGE..., for those that would take over a Docker that the machine has, or add a service.
need_unpacked() {
  local folder=build/tools/$1
  shift
  [[ -d $folder ]] && return
  say "Fetching $*"
  mkdir -p build/tools
  unpack_packages "$folder" "$@" && return
  as_root "update apt's lists" apt-get --quiet update || true
  unpack_packages "$folder" "$@" || die "could not fetch Debian's $*; unpack them in $folder"
}

need_docker() { need_unpacked docker docker.io containerd; }

# Installing it would start a cluster of its own.
need_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_unpacked postgresql postgresql-15 postgresql-client-15
}

need_generator() {
  local folder=build/tools/generator
  cmp -s tests/client/package-lock.json $folder/installed && return
  say "Fetching oazapfts"
  mkdir -p $folder
  cp -r tests/client/. $folder
  (cd $folder && npm ci && cp package-lock.json installed) || die "npm could not fetch oazapfts"
}

# need_from_conda FOLDER PROOF PURPOSE [--no-deps] PACKAGE..., where PROOF matches a file that the package brings.
need_from_conda() {
  compgen -G "build/tools/$1/$2" >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    say "SKIPPED: $3, for which micromamba fetches ${*: -1}"
    return
  fi
  say "Fetching $1"
  rm -rf "build/tools/$1"
  micromamba create --yes --quiet --prefix "$PWD/build/tools/$1" --channel conda-forge "${@:4}" ||
    die "micromamba could not fetch $1"
}

# The build compares our declarations with NVIDIA's headers when they are there, and tests use the rest.
need_conda_files() {
  local purpose="the check of our declarations against NVIDIA's headers" platform=linux-64 version
  [[ $(uname -m) == x86_64 ]] || platform=linux-aarch64
  need_from_conda nvml 'targets/*/include/nvml.h' "$purpose" --no-deps cuda-nvml-dev
  for version in 12 13; do
    need_from_conda "cuda$version" 'targets/*/include/cuda.h' "$purpose" --no-deps "cuda-cudart-dev_$platform=$version"
  done
  need_from_conda ptxas bin/nvdisasm "the check of our kernels with NVIDIA's assembler" --no-deps cuda-nvcc-tools cuda-nvdisasm
  need_from_conda glibc '*/sysroot/lib64/libc.so.6' "the test on the oldest glibc" --no-deps "sysroot_$platform=2.28"
  need_from_conda moto bin/moto_server "the test of the aws backend against moto" moto flask flask-cors boto3
  need_from_conda openai bin/openai "the test of models with OpenAI's client" openai
  need_from_conda py-spy bin/py-spy "the tests of hangs with py-spy, and of stops under uv" py-spy uv
  need_from_conda gpu-clients bin/gpustat "the tests of GPUs with Ray, pynvml and gpustat" ray-core=2.54 nvidia-ml-py gpustat
}

need_kubernetes() {
  need_from_conda kubernetes bin/kubelet "all that needs Kubernetes" etcd kubernetes-{helm,client=1.34,node=1.34,server=1.34}
}

need_heavy_tools() {
  need_kernel
  need_docker
  need_unpacked prometheus prometheus
  need_unpacked cni containernetworking-plugins
  need_kubernetes
  need_postgres
  need_generator
  need_conda_files
}
