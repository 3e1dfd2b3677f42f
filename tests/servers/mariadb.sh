# shellcheck shell=bash
# MariaDB. Provides IDEMPOT_TEST_MARIADB_URL. The tests create databases and users, so a URL from
# elsewhere must name an administrator with a password.
[[ ${IDEMPOT_TEST_MARIADB_URL:-} ]] && return

PATH=$PATH:/usr/sbin
need_apt mariadb-install-db mariadb-server

cat >init.sql <<'SQL'
CREATE DATABASE idempot;
CREATE USER idempot@'127.0.0.1' IDENTIFIED BY 'test-password';
GRANT ALL ON *.* TO idempot@'127.0.0.1' WITH GRANT OPTION;
SQL
options=(--no-defaults --datadir="$DIR/data" --user="$(id -un)" --skip-name-resolve
  --innodb-flush-log-at-trx-commit=0)
port=$(free_port)
mariadb-install-db "${options[@]}" --skip-test-db >>log 2>&1
daemon mariadbd "${options[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$DIR/socket" \
  --max-connections=500 --init-file="$DIR/init.sql"
await grep -q 'ready for connections' log
provide IDEMPOT_TEST_MARIADB_URL "mysql://idempot:test-password@127.0.0.1:$port/idempot"
