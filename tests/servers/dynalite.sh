# shellcheck shell=bash
# dynalite, a DynamoDB emulator that returns no item with a failed condition and has no time-to-live.
# Provides IDEMPOT_TEST_DYNALITE_URL.
provide AWS_EC2_METADATA_DISABLED true
[[ ${IDEMPOT_TEST_DYNALITE_URL:-} ]] && return

need_npm dynalite dynalite@4
port=$(free_port)
daemon "$TOOLS/dynalite/node_modules/.bin/dynalite" --host 127.0.0.1 --port "$port"
await listening "$port"
provide IDEMPOT_TEST_DYNALITE_URL \
  "dynamodb://test:test@idempot_records?region=us-east-1&endpoint=http://127.0.0.1:$port&create_table=true"
