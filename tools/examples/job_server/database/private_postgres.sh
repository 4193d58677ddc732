# shellcheck shell=bash
# A PostgreSQL server that belongs to one script: Debian's build, on loopback, with its files in a
# temporary folder. Its package is only unpacked, because installing it would start a service.

# create_postgres FOLDER
# Creates and starts the server, and exports the PG* variables that lead libpq to it.
create_postgres() {
  local unpacked=${root:?}/build/unpacked-postgresql version
  install_packages postgres
  version=$(pg_config --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
  unpack_packages "$unpacked" "$(dpkg --print-architecture)" postgresql{,-client}-"$version"

  # PostgreSQL refuses to run as root, and `nobody` may not be able to read the source tree.
  postgres_folder=$1
  postgres_programs=$1/usr/lib/postgresql/$version/bin
  cp -r "$unpacked/usr" "$1"
  unset "${!PG@}"
  PGPASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  export PGHOST=127.0.0.1 PGPORT PGUSER=jobs PGPASSWORD PGDATABASE=postgres PGGSSENCMODE=disable
  echo "$PGPASSWORD" >"$1/password"
  ((EUID != 0)) || chown -R nobody "$1"
  # SCRAM is slow by design, and many workers connect at once.
  run_postgres_program initdb --username "$PGUSER" --pwfile password --auth md5 \
    --no-locale --no-sync >/dev/null
  printf '%s\n' "listen_addresses = '$PGHOST'" "unix_socket_directories = ''" \
    'max_connections = 200' 'fsync = off' 'jit = off' >>"$1/data/postgresql.conf"

  # PostgreSQL cannot choose a free port itself.
  for _ in {1..5}; do
    PGPORT=$((20000 + RANDOM % 10000))
    start_postgres && return
  done
  cat "$1/log" >&2
  return 1
}

run_postgres_program() {
  local become=()
  ((EUID != 0)) || become=(setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs)
  (cd "$postgres_folder" && "${become[@]}" "$postgres_programs/$1" --pgdata data "${@:2}")
}

start_postgres() {
  run_postgres_program pg_ctl start --silent --log log
}

stop_postgres() {
  [[ ! -e ${postgres_folder:-}/data/postmaster.pid ]] || run_postgres_program pg_ctl stop --silent
}

# sql [PSQL OPTION...]
sql() {
  "$postgres_programs/psql" --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 "$@"
}
