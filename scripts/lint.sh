# ./dev lint [FILE...]
# shellcheck shell=bash
files=()
for file in "$@"; do
  if [[ ! -f $file ]]; then
    echo "dev: $file is not a file" >&2
    exit 2
  fi
  files+=("$(realpath --relative-to="$(dirname "$0")/.." "$file")")
done
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_packages "${build_packages[@]}" "${lint_packages[@]}"
if (($# == 0)); then
  mapfile -d '' files < <(git ls-files -z --cached --others --exclude-standard)
  ((${#files[@]} > 0)) || die "git lists no files here; name those to check"
fi

cpp=() py=() typed=() shell=() web=() scripts=()
for file in "${files[@]}"; do
  [[ -f $file ]] || continue
  case $file in
    *.cpp | *.h) cpp+=("$file") ;;
    tests/*.py) py+=("$file") ;;
    *.py) py+=("$file") typed+=("$file") ;;
    web/src/*.ts | web/src/*.tsx) web+=("${file#web/}") scripts+=("${file#web/}") ;;
    web/*.css | web/*.html | web/*.js) web+=("${file#web/}") ;;
    *.sh | dev | .ci/run) shell+=("$file") ;;
  esac
done

# Every linter runs, whatever those before it found.
failed=()
lint() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

if ((${#shell[@]} > 0)); then lint shellcheck shellcheck --external-sources "${shell[@]}"; fi
if ((${#py[@]} > 0)); then
  lint black "$python" -m black --check --diff --quiet "${py[@]}"
  lint flake8 "$python" -m flake8 "${py[@]}"
fi
if ((${#typed[@]} > 0)); then lint mypy "$python" -m mypy --strict --explicit-package-bases "${typed[@]}"; fi
in_web() (cd web && "node_modules/.bin/$1" "${@:2}")
if ((${#web[@]} > 0)); then
  build_targets web-packages
  lint prettier in_web prettier --check "${web[@]}"
fi
if ((${#scripts[@]} > 0)); then
  lint tsc in_web tsc
  lint eslint in_web eslint --max-warnings 0 "${scripts[@]}"
fi
if ((${#cpp[@]} > 0)); then
  lint clang-format clang-format-19 --dry-run -Werror "${cpp[@]}"
  cmake --preset lint --log-level=WARNING
  cmake --build build/lint --target kubelet_services
  lint clang-tidy "$python" scripts/tidy.py "${cpp[@]}"
fi

((${#failed[@]} == 0)) || die "lint failed in: ${failed[*]}"
say "Lint passed"
