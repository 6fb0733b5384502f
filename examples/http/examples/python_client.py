"""Checks the http-server at the address given with Python's http.client, on one connection."""

import json
import sys
from collections.abc import Iterable
from http.client import HTTPConnection

connection = HTTPConnection(sys.argv[1], timeout=60)


def call(
    method: str, target: str, body: bytes | Iterable[bytes] | None = None
) -> tuple[int, bytes]:
    connection.request(method, target, body)
    response = connection.getresponse()
    assert not response.will_close, f"{method} {target} closed the connection"
    return response.status, response.read()


assert call("GET", "/") == (200, b"Hello, World!")
assert call("HEAD", "/bytes/5000") == (200, b"")
assert call("POST", "/sum", json.dumps([1, 2]).encode()) == (200, b'{"sum":3}')
assert call("PUT", "/echo", iter([b"in ", b"chunks"])) == (200, b"in chunks")
assert call("POST", "/status/204", b"unread") == (204, b"")
assert call("GET", "/stream/2") == (200, b"0\n1\n")
assert call("DELETE", "/")[0] == 405
assert json.loads(call("GET", "/headers")[1])["host"] == sys.argv[1]
print("done")
