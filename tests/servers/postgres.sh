# shellcheck shell=bash
# PostgreSQL. Provides IDEMPOT_TEST_POSTGRES_URL and, for the same server with its certificate
# checked, IDEMPOT_TEST_POSTGRES_TLS_URL. The tests create schemas and roles, so a URL from
# elsewhere must name a superuser with a password, on a server that preloads
# pg_stat_statements. With POSTGRES_COMMIT_MICROS, each flush of the log waits that long.
[[ ${IDEMPOT_TEST_POSTGRES_URL:-} && ${IDEMPOT_TEST_POSTGRES_TLS_URL:-} ]] && return

# Debian keeps the server's programs off the path.
add_postgres_to_path() {
  local bin
  for bin in /usr/lib/postgresql/*/bin; do
    PATH=$bin:$PATH
  done
}
add_postgres_to_path
need_apt initdb postgresql
add_postgres_to_path

certificate
echo test-password >password
chmod 600 server.key
as_owner=()
if ((EUID == 0)); then
  chown -R postgres "$DIR"
  as_owner=(setpriv --reuid=postgres --regid=postgres --clear-groups)
fi

durability=(-F)
if [[ ${POSTGRES_COMMIT_MICROS:-} ]]; then
  durability=(--commit_siblings=0 --commit_delay="$POSTGRES_COMMIT_MICROS")
fi

port=$(free_port)
# The tests log in thousands of times. SCRAM would be slow on both sides, and `md5` keeps the server
# from storing the password that way.
"${as_owner[@]}" initdb --no-sync --locale=C --encoding=UTF8 --auth-host=password --auth-local=md5 \
  --username=idempot --pwfile=password data >>log
# Otherwise each connection's process looks up the libraries' functions anew.
daemon env LD_BIND_NOW=1 "${as_owner[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k "" -N 500 \
  "${durability[@]}" --shared_preload_libraries=pg_stat_statements \
  --ssl=on --ssl_cert_file="$DIR/server.pem" --ssl_key_file="$DIR/server.key"
await pg_isready -h 127.0.0.1 -p "$port"

url=postgres://idempot:test-password@127.0.0.1:$port/postgres
provide IDEMPOT_TEST_POSTGRES_URL "${IDEMPOT_TEST_POSTGRES_URL:-$url?sslmode=disable}"
provide IDEMPOT_TEST_POSTGRES_TLS_URL \
  "${IDEMPOT_TEST_POSTGRES_TLS_URL:-$url?sslmode=verify-full&sslrootcert=$DIR/ca.pem}"
