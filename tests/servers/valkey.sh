# shellcheck shell=bash
# Valkey. Provides IDEMPOT_TEST_VALKEY_URL.
[[ ${IDEMPOT_TEST_VALKEY_URL:-} ]] && return

need_conda valkey valkey-server
port=$(free_port)
daemon "$TOOLS/valkey/bin/valkey-server" --bind 127.0.0.1 --port "$port" --save ''
await listening "$port"
provide IDEMPOT_TEST_VALKEY_URL "valkey://127.0.0.1:$port"
