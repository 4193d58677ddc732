# shellcheck shell=bash
# Installs the Debian or Ubuntu packages that a purpose needs.

# "a|b" is the first of the two that this release has.
declare -A packages_for=(
  [core]='g++ cmake ninja-build pkg-config libtbb-dev libconcurrentqueue-dev libxxhash-dev'
  [prometheus]='prometheus-cpp-dev nlohmann-json3-dev'
  [config]='libtomlplusplus-dev'
  [asio]='libasio-dev libboost1.81-dev|libboost-dev'
  [cli]='libcli11-dev nlohmann-json3-dev libcurl4-openssl-dev libfmt-dev'
  [examples]='libcli11-dev libpq-dev'
  [gtest]='libgtest-dev libgmock-dev'
  [test]='relacy-dev openssl'
  [bench]='libbenchmark-dev libasio-dev'
  [grpc]='libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc libcli11-dev'
  # What PostgreSQL's unpacked programs need, beyond libpq's own dependencies.
  [postgres]='libpq-dev libicu-dev liblz4-1 libpam0g libreadline8|libreadline8t64 libsystemd0 libxml2 libzstd1 tzdata'
  [curl]='curl'
  [wrk]='wrk'
  [clang]='clang-16|clang libclang-rt-16-dev|libclang-rt-dev'
  [format]='clang-format-16|clang-format'
  [tidy]='clang-tidy-16|clang-tidy jq'
  [shellcheck]='shellcheck'
  [packaging]='git dpkg-dev file'
  [aarch64]='g++-aarch64-linux-gnu qemu-user'
)

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

# Before its first update apt has no lists, and so cannot say that a package does not exist.
may_be_available() {
  [[ -z $(apt-get indextargets) || $(LC_ALL=C apt-cache policy "$1") == *'Candidate: '[0-9]* ]]
}

# Prints the first alternative of "a|b" that apt knows, or else the last.
choose_alternative() {
  local choices=$1
  while [[ $choices == *'|'* ]] && ! may_be_available "${choices%%|*}"; do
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

has_apt_for() {
  command -v apt-get >/dev/null && return
  echo "This needs your system's equivalents of these Debian packages: $*" >&2
  return 1
}

# install_packages PURPOSE...
# Stops with apt's error if that would remove a package.
install_packages() {
  local purpose wanted=() missing
  for purpose; do
    read -ra missing <<<"${packages_for[$purpose]}"
    wanted+=("${missing[@]}")
  done
  has_apt_for "${wanted[@]}" || return 0
  [[ -n $(print_missing "${wanted[@]}") ]] || return 0

  # One unreachable source is no reason to stop: the install fails if it matters.
  as_root apt-get update -qq >&2 || true
  mapfile -t missing < <(print_missing "${wanted[@]}" | sort -u)
  echo "Installing ${missing[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends --no-remove "${missing[@]}" >&2
}

# unpack_packages FOLDER ARCHITECTURE PACKAGE...
# Puts the packages' files in FOLDER, once, and changes nothing on the system: no service starts,
# and apt learns of no other architecture.
unpack_packages() {
  local folder=$1 architecture=$2 package
  shift 2
  [[ ! -e $folder/unpacked ]] && has_apt_for "$@" || return 0
  local apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::State::Lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o "APT::Sandbox::User=root")
  mkdir -p "$folder/apt/partial"
  "${apt[@]}" update >&2 || true
  (cd "$folder/apt" && "${apt[@]}" download "$@" >&2)
  for package in "$folder"/apt/*.deb; do
    dpkg-deb --extract "$package" "$folder"
  done
  rm -r "$folder/apt"
  touch "$folder/unpacked"
}
