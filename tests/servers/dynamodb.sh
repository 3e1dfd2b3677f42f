# shellcheck shell=bash
# moto's DynamoDB emulator. Provides IDEMPOT_TEST_DYNAMODB_URL.
provide AWS_EC2_METADATA_DISABLED true
[[ ${IDEMPOT_TEST_DYNAMODB_URL:-} ]] && return

need_pip moto 'moto[dynamodb]>=5.1,<6' flask flask-cors
port=$(free_port)
daemon "$TOOLS/moto/bin/python" "$TESTS/servers/dynamodb.py" "$port"
await listening "$port"
provide IDEMPOT_TEST_DYNAMODB_URL \
  "dynamodb://test:test@idempot_records?region=us-east-1&endpoint=http://127.0.0.1:$port&create_table=true"
