"""Requests to the local Incus daemon. Each takes a millisecond or two, where its client takes fifty to start."""

from __future__ import annotations

import json
import os
import socket
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from .process import Failure

PROJECT = "airlock"
POOL = "airlock"
TIMEOUT = 600


def query(path: str, method: str = "GET", body: object = None) -> Any:
    """What the request gives once it has ended, or None for a GET of something that is not there."""
    reply = _request(method, f"/1.0{path}", body)
    if method == "GET" and reply.get("error_code") == HTTPStatus.NOT_FOUND:
        return None
    if reply["type"] == "async":
        reply = _request("GET", reply["operation"].partition("?")[0] + "/wait", None)
        reply["error"] = reply.get("error") or reply["metadata"]["err"]
    if reply.get("error"):
        raise Failure(f"Incus refused {method} {path.partition('?')[0]}: {reply['error']}")
    return reply["metadata"]


def _request(method: str, path: str, body: object) -> Any:
    try:
        with closing(HTTPConnection("incus")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(TIMEOUT)
            connection.sock.connect(str(Path(os.environ.get("INCUS_DIR", "/var/lib/incus"), "unix.socket")))
            connection.request(method, path, None if body is None else json.dumps(body))
            return json.load(connection.getresponse())
    except (OSError, HTTPException) as error:
        raise Failure(f"Incus does not answer ({error}); see `systemctl status incus`") from error
