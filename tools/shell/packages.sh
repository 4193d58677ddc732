# shellcheck shell=bash
# Installs the Debian or Ubuntu packages that a purpose needs.

# "a|b" is the first of the two that this release has.
declare -A packages_for=(
  [core]='g++ cmake ninja-build pkg-config libtbb-dev libconcurrentqueue-dev libxxhash-dev'
  [prometheus]='prometheus-cpp-dev'
  [config]='libtomlplusplus-dev'
  [asio]='libasio-dev libboost1.81-dev|libboost-dev'
  [cli]='libcli11-dev nlohmann-json3-dev libcpp-httplib-dev libfmt-dev'
  [examples]='libcli11-dev libfmt-dev'
  [gtest]='libgtest-dev libgmock-dev'
  [test]='prometheus relacy-dev curl'
  [bench]='libbenchmark-dev libasio-dev libfmt-dev'
  [wrk]='wrk curl'
)

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

is_available() {
  [[ $(LC_ALL=C apt-cache policy "$1") == *'Candidate: '[0-9]* ]]
}

# Prints the first alternative of "a|b" that apt knows, or else the last.
choose_alternative() {
  local choices=$1
  while [[ $choices == *'|'* ]] && ! is_available "${choices%%|*}"; do
    choices=${choices#*|}
  done
  echo "${choices%%|*}"
}

print_missing() {
  local choices package
  for choices; do
    is_installed "${choices%%|*}" && continue
    package=$(choose_alternative "$choices")
    is_installed "$package" || echo "$package"
  done
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

# install_packages PURPOSE...
install_packages() {
  local purpose wanted=() missing
  for purpose; do
    read -ra missing <<<"${packages_for[$purpose]}"
    wanted+=("${missing[@]}")
  done
  if ! command -v apt-get >/dev/null; then
    echo "This needs your system's equivalents of these Debian packages: ${wanted[*]}" >&2
    return
  fi
  [[ -n $(print_missing "${wanted[@]}") ]] || return 0

  as_root apt-get update -qq >&2
  mapfile -t missing < <(print_missing "${wanted[@]}" | sort -u)
  echo "Installing ${missing[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}
