# shellcheck shell=bash
# Redis behind TLS, with a password. Provides IDEMPOT_TEST_REDIS_TLS_URL.
[[ ${IDEMPOT_TEST_REDIS_TLS_URL:-} ]] && return

need_apt redis-server redis-server
certificate
port=$(free_port)
daemon redis-server --bind 127.0.0.1 --port 0 --tls-port "$port" --save '' --requirepass test \
  --tls-cert-file server.pem --tls-key-file server.key --tls-auth-clients no
await listening "$port"
provide IDEMPOT_TEST_REDIS_TLS_URL "rediss://:test@127.0.0.1:$port?ca_file=$DIR/ca.pem"
