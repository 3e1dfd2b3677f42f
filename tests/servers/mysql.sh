# shellcheck shell=bash
# MySQL. Provides IDEMPOT_TEST_MYSQL_URL. The tests create databases and users, so a URL from
# elsewhere must name an administrator with a password.
[[ ${IDEMPOT_TEST_MYSQL_URL:-} ]] && return

need_conda mysql 'mysql-server=9'

cat >init.sql <<'SQL'
CREATE DATABASE idempot;
CREATE USER idempot@'127.0.0.1' IDENTIFIED BY 'test-password';
GRANT ALL ON *.* TO idempot@'127.0.0.1' WITH GRANT OPTION;
SQL
mysqld=("$TOOLS/mysql/bin/mysqld" --no-defaults --datadir="$DIR/data" --user="$(id -un)"
  --skip-name-resolve --innodb-flush-log-at-trx-commit=0 --sync-binlog=0 --performance-schema=OFF
  --innodb-doublewrite=OFF --innodb-log-writer-threads=OFF --innodb-flush-method=nosync)
port=$(free_port)
"${mysqld[@]}" --initialize-insecure >>log 2>&1
daemon "${mysqld[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$DIR/socket" --mysqlx=OFF \
  --max-connections=500 --init-file="$DIR/init.sql"
await grep -q 'ready for connections' log
provide IDEMPOT_TEST_MYSQL_URL "mysql://idempot:test-password@127.0.0.1:$port/idempot"
