# shellcheck shell=bash
# Memcached. Provides IDEMPOT_TEST_MEMCACHED_URL.

# Some tests start a server of their own, with other settings.
need_apt memcached memcached
[[ ${IDEMPOT_TEST_MEMCACHED_URL:-} ]] && return

port=$(free_port)
# The user is ignored unless this runs as root.
daemon memcached --listen=127.0.0.1 --port="$port" --user=nobody --memory-limit=256 --disable-evictions
await listening "$port"
provide IDEMPOT_TEST_MEMCACHED_URL "memcached://127.0.0.1:$port"
