# shellcheck shell=bash
# A Redis Cluster of three primaries. Provides IDEMPOT_TEST_REDIS_CLUSTER_URL.
[[ ${IDEMPOT_TEST_REDIS_CLUSTER_URL:-} ]] && return

serves_all_slots() {
  redis-cli -p "$1" cluster info | grep -q cluster_state:ok
}

need_apt redis-server redis-server
nodes=()
for _ in 1 2 3; do
  port=$(free_port)
  daemon redis-server --bind 127.0.0.1 --port "$port" --save '' --cluster-enabled yes \
    --cluster-port "$(free_port)" --cluster-config-file "nodes-$port.conf"
  await redis-cli -p "$port" ping
  nodes+=("127.0.0.1:$port")
done
redis-cli --cluster create "${nodes[@]}" --cluster-yes >>log
for node in "${nodes[@]}"; do
  await serves_all_slots "${node#*:}"
done
provide IDEMPOT_TEST_REDIS_CLUSTER_URL "redis+cluster://${nodes[0]},${nodes[1]}"
