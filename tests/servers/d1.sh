# shellcheck shell=bash
# Cloudflare D1 under miniflare. Provides:
#   IDEMPOT_TEST_D1_URL        through a front shaped like Cloudflare's API
#   IDEMPOT_TEST_D1_PROXY_URL  through the proxy Worker
#   IDEMPOT_TEST_D1_TLS_URL    through the Worker over TLS, signed by IDEMPOT_TEST_D1_CA
#   IDEMPOT_TEST_D1_BARE_URL   through a Worker that was given no token
# Either of the first two may name the hosted service instead; the others are always local.
need_npm miniflare miniflare@4.20260426.0
certificate
api=$(free_port) proxy=$(free_port) tls=$(free_port) bare=$(free_port)
token=test-$RANDOM$RANDOM
daemon env NODE_PATH="$TOOLS/miniflare/node_modules" TMPDIR="$DIR" \
  node "$TESTS/servers/d1.cjs" "$token" "$api" "$proxy" "$tls" "$bare"
await grep -qx ready log

database=0123456789abcdef0123456789abcdef/00000000-0000-4000-8000-000000000001
provide IDEMPOT_TEST_D1_URL \
  "${IDEMPOT_TEST_D1_URL:-d1://:$token@$database?endpoint=http://127.0.0.1:$api/client/v4}"
provide IDEMPOT_TEST_D1_PROXY_URL \
  "${IDEMPOT_TEST_D1_PROXY_URL:-d1://:$token@127.0.0.1:$proxy?tls=false}"
provide IDEMPOT_TEST_D1_TLS_URL "d1://:$token@127.0.0.1:$tls"
provide IDEMPOT_TEST_D1_CA "$DIR/ca.pem"
provide IDEMPOT_TEST_D1_BARE_URL "d1://:undefined@127.0.0.1:$bare?tls=false"
