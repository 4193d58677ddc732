# shellcheck shell=bash
# What the scripts that check the project share. Source it in place of common.sh.

# shellcheck source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# run_stages "ALL STAGES" [STAGE...]
# Calls stage_NAME for each chosen stage, or for all. It goes on after a failure, so that one run
# shows every problem, and ends with a table.
run_stages() {
  local known=$1 chosen stage started status failed=0 table=''
  shift
  read -ra chosen <<<"${*:-$known}"
  for stage in "${chosen[@]}"; do
    if [[ " $known " != *" $stage "* ]]; then
      echo "usage: $0 [STAGE...], where a stage is one of: $known" >&2
      [[ $stage == --help || $stage == -h ]] && exit 0
      exit 2
    fi
  done
  for stage in "${chosen[@]}"; do
    echo "== $stage"
    started=$SECONDS
    # Not `if (stage)`, which would switch -e off inside the stage.
    set +e
    (set -e && "stage_${stage//-/_}")
    status=$?
    set -e
    ((status == 0)) && status=passed || status=FAILED failed=1
    table+=$(printf '\n%-14s %s %4d s' "$stage" "$status" $((SECONDS - started)))
  done
  echo "$table"
  return "$failed"
}

fail() {
  echo "$*" >&2
  exit 1
}

# Prints the command for an LLVM tool: version 16 where it is installed, else the system's own.
llvm_tool() {
  command -v "$1-16" || command -v "$1" || fail "$1 is not installed"
}

# Runs a command once for each line of stdin, which is its last argument, on every core.
for_each_line() {
  xargs --delimiter='\n' --max-args=1 --max-procs="$(nproc)" --no-run-if-empty "$@"
}
