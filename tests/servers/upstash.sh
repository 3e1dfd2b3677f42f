# shellcheck shell=bash
# Upstash's REST API, imitated over a real Redis. Provides IDEMPOT_TEST_UPSTASH_URL.
[[ ${IDEMPOT_TEST_UPSTASH_URL:-} ]] && return

need_apt redis-server redis-server
need_apt "$DEBIAN_PYTHON" python3
certificate
redis_port=$(free_port)
daemon redis-server --bind 127.0.0.1 --port "$redis_port" --save ''
await redis-cli -p "$redis_port" ping
port=$(free_port)
daemon "$DEBIAN_PYTHON" "$TESTS/servers/upstash.py" "$port" "$redis_port" 'test-token=' server.pem server.key
await listening "$port"
provide IDEMPOT_TEST_UPSTASH_URL "upstash://:test-token=@127.0.0.1:$port?ca_file=$DIR/ca.pem"
