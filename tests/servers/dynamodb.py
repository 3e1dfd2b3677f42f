"""Serves moto's DynamoDB on one thread: on several, its conditional writes are not atomic."""

import logging
import sys

from moto.server import create_backend_app
from werkzeug.serving import run_simple

logging.getLogger("werkzeug").setLevel(logging.ERROR)
run_simple(
    "127.0.0.1", int(sys.argv[1]), create_backend_app("dynamodb"), threaded=False
)
