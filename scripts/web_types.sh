# ./dev web-types
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# The page is bundled without a type check, so the server builds while the types are stale.
need_packages "${build_packages[@]}"
build_targets "${programs[@]}"

PATH=$PWD/build/bin:$PATH
# shellcheck source=scripts/throwaway.sh
source scripts/throwaway.sh
start_throwaway
node web/generate-types.js "$INSPAN_HOME"/contexts/local-*.json >"$scratch/types.ts"
cp "$scratch/types.ts" web/src/types.ts
say "Wrote web/src/types.ts. Now check the page against it: ./dev lint web/src/types.ts"
