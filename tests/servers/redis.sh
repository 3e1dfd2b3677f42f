# shellcheck shell=bash
# Redis. Provides IDEMPOT_TEST_REDIS_URL.
# Also with a server given: the tests of restarts and failovers start servers of their own.
need_apt redis-server redis-server
[[ ${IDEMPOT_TEST_REDIS_URL:-} ]] && return

port=$(free_port)
daemon redis-server --bind 127.0.0.1 --port "$port" --save ''
await redis-cli -p "$port" ping
provide IDEMPOT_TEST_REDIS_URL "redis://127.0.0.1:$port"
