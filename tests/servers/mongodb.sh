# shellcheck shell=bash
# MongoDB, as a replica set of one node, over TLS. Provides IDEMPOT_TEST_MONGODB_URL, and
# IDEMPOT_TEST_MONGODB_ADMIN_URL for a standalone server that checks its users' rights.
[[ ${IDEMPOT_TEST_MONGODB_URL:-} ]] && return

need_conda mongodb 'mongodb=8'
# The package has no shell with which to start the replica set.
need_pip pymongo 'pymongo>=4,<5'
certificate
cat server.pem server.key >mongod.pem
mkdir data guarded
port=$(free_port)
guarded_port=$(free_port)
mongod=("$TOOLS/mongodb/bin/mongod" --bind_ip 127.0.0.1 --nounixsocket --quiet)
# This build yields the processor dozens of times in a write, which beside busy tests then takes a
# hundred times as long. A real-time process yields to none of them.
if chrt --rr 1 true 2>/dev/null; then
  mongod=(chrt --rr 1 "${mongod[@]}")
fi
daemon "${mongod[@]}" --port "$port" \
  --dbpath "$DIR/data" --wiredTigerCacheSizeGB 0.5 --replSet tests --oplogSize 200 \
  --tlsMode allowTLS --tlsCertificateKeyFile "$DIR/mongod.pem" --tlsCAFile "$DIR/ca.pem" \
  --tlsAllowConnectionsWithoutCertificates \
  --setParameter enableTestCommands=1 --setParameter ttlMonitorSleepSecs=1 \
  --setParameter diagnosticDataCollectionEnabled=false
daemon "${mongod[@]}" --port "$guarded_port" \
  --dbpath "$DIR/guarded" --wiredTigerCacheSizeGB 0.25 --auth \
  --setParameter scramSHA256IterationCount=5000 \
  --setParameter diagnosticDataCollectionEnabled=false
await listening "$port"
await listening "$guarded_port"
"$TOOLS/pymongo/bin/python" "$TESTS/servers/mongodb.py" "127.0.0.1:$port" "127.0.0.1:$guarded_port"
provide IDEMPOT_TEST_MONGODB_ADMIN_URL "mongodb://admin:admin@127.0.0.1:$guarded_port/admin"
provide IDEMPOT_TEST_MONGODB_URL \
  "mongodb://127.0.0.1:$port/idempot_tests?replicaSet=tests&tls=true&tlsCAFile=$DIR/ca.pem"
