"""The part of Upstash's REST API that takes commands as JSON, over a real Redis.

Usage: upstash.py PORT REDIS_PORT TOKEN CERTIFICATE KEY

Follows https://upstash.com/docs/redis/features/restapi: one command at `/`, a list of them at
`/pipeline`, a bearer token, and `result` or `error` in each reply.
"""

import asyncio
import contextlib
import json
import ssl
import sys
from http import HTTPStatus

PORT, REDIS_PORT, TOKEN, CERTIFICATE, KEY = sys.argv[1:]
MAX_REQUEST_BYTES = 10_000_000

# Upstash's own flag, which Redis refuses. Redis runs one script at a time anyway.
KEY_LOCKING = "#!lua flags=allow-key-locking\n"


class Refused(Exception):
    """An error reply from Redis."""


async def read_reply(reader):
    line = (await reader.readuntil(b"\r\n"))[:-2].decode(errors="replace")
    kind, rest = line[0], line[1:]
    if kind == "-":
        raise Refused(rest)
    if kind == "+":
        return rest
    number = int(rest)
    if kind == ":":
        return number
    if number < 0:
        return None
    if kind == "*":
        return [await read_reply(reader) for _ in range(number)]
    # Upstash, too, replaces the bytes that are not UTF-8.
    return (await reader.readexactly(number + 2))[:-2].decode(errors="replace")


async def execute(redis, command):
    if not isinstance(command, list) or not command:
        return {"error": "ERR a command is a list"}
    words = [str(word) for word in command]
    if words[0].upper() == "EVAL" and len(words) > 1:
        words[1] = words[1].removeprefix(KEY_LOCKING)
    reader, writer = redis
    parts = [b"$%d\r\n%b\r\n" % (len(word), word) for word in map(str.encode, words)]
    writer.write(b"*%d\r\n%b" % (len(parts), b"".join(parts)))
    try:
        return {"result": await read_reply(reader)}
    except Refused as error:
        return {"error": str(error)}


async def answer(redis, method, path, headers, body):
    if method != "POST":
        return 405, {"error": "ERR only POST is imitated"}
    if headers.get("authorization") != f"Bearer {TOKEN}":
        return 401, {"error": "WRONGPASS invalid password"}
    if len(body) > MAX_REQUEST_BYTES:
        return 400, {"error": "ERR max request size exceeded"}
    try:
        request = json.loads(body)
    except ValueError:
        return 400, {"error": "ERR the body is not JSON"}
    if path == "/pipeline" and isinstance(request, list):
        return 200, [await execute(redis, command) for command in request]
    if path != "/":
        return 400, {"error": "ERR unknown command"}
    reply = await execute(redis, request)
    return (400 if "error" in reply else 200), reply


async def serve(reader, writer):
    redis = await asyncio.open_connection("127.0.0.1", REDIS_PORT)
    with (
        contextlib.closing(writer),
        contextlib.closing(redis[1]),
        contextlib.suppress(asyncio.IncompleteReadError, OSError),
    ):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            start, *lines = head.strip().split("\r\n")
            method, path, _ = start.split(" ")
            fields = (line.split(":", 1) for line in lines)
            headers = {name.lower(): value.strip() for name, value in fields}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            status, reply = await answer(redis, method, path, headers, body)
            text = json.dumps(reply)
            writer.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
                f"content-type: application/json\r\ncontent-length: {len(text)}\r\n"
                f"\r\n{text}".encode()
            )
            await writer.drain()


async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATE, KEY)
    server = await asyncio.start_server(serve, "127.0.0.1", PORT, ssl=tls, backlog=1024)
    await server.serve_forever()


asyncio.run(main())
