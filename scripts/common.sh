# What the commands of ./dev share. Sourcing it moves to the top of the checkout.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

cd -P "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/packages.sh

# Debian's Python with Debian's modules, whichever environment is active.
python=/usr/bin/python3
unset PYTHONHOME PYTHONPATH
export PYTHONNOUSERSITE=1

# So that one checkout reuses the objects of another.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# The targets of `./dev build`: all that a user runs, and no test.
programs=(inspan inspan-server inspan-agent inspan-supervisor inspan-init inspan-rsh inspan-simulate inspan-sshd
  inspan-kube inspan-share manual stand_in_nvml stand_in_cuda)

say() { printf '\n==> %s\n' "$*"; }

die() {
  echo "dev: $*" >&2
  exit 1
}

# as_root PURPOSE COMMAND...
as_root() {
  local purpose=$1
  shift
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null && sudo true; then
    sudo "$@"
  else
    die "it takes root to $purpose, and sudo is missing or refused"
  fi
}

# Installs those of the packages given that are missing.
need_packages() {
  local missing=() installed package
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian, so nothing is installed. Going on as if you had the likes of: $*"
    return
  fi
  installed=$(dpkg-query --show --showformat='<${Package} ${db:Status-Status}>' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ $installed == *"<$package installed>"* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  as_root "run \`apt-get install ${missing[*]}\`" bash scripts/install.sh "${missing[@]}" ||
    die "apt could not install these Debian 12 packages: ${missing[*]}"
}

# Ninja notices a change to any CMake file but the presets.
configure() {
  [[ build/build.ninja -nt CMakePresets.json ]] || cmake --preset default --log-level=WARNING
}

build_targets() {
  say "Building"
  configure
  cmake --build --preset default --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
