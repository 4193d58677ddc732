# shellcheck shell=bash
# What the scripts share. A script in tools/ starts like this:
#
#   source "$(dirname "$0")/shell/common.sh"
#   install_packages core prometheus config cli
#   build_preset demo bulkhead_cli
#   exec "$root/build/demo/bin/bulkhead" "$@"

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# shellcheck source=packages.sh
source "$root/tools/shell/packages.sh"

configure_preset() {
  cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null
}

# build_preset PRESET [TARGET...]
# Builds in build/PRESET. Progress goes to stderr, which leaves stdout to the program.
build_preset() {
  local preset=$1
  shift
  configure_preset "$preset"
  cmake --build "$root/build/$preset" --target "${@:-all}" >&2
}

# test_preset PRESET [CTEST OPTION...]
test_preset() {
  (cd "$root" && ctest --parallel "$(nproc)" --preset "$@")
}

# Installing Prometheus would start it as a service. The test presets look for it in build/unpacked.
install_test_packages() {
  install_packages core prometheus config asio cli examples gtest test
  if ! command -v prometheus >/dev/null || ! command -v promtool >/dev/null; then
    unpack_packages "$root/build/unpacked" "$(dpkg --print-architecture 2>/dev/null)" prometheus
  fi
}
