"""Requests to the local Incus daemon. Each takes a millisecond or two, where its client takes fifty to start."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .process import Failure

PROJECT = "airlock"
POOL = "airlock"
TIMEOUT = 600
PROXY_SETTINGS = {
    "http_proxy": "core.proxy_http",
    "https_proxy": "core.proxy_https",
    "no_proxy": "core.proxy_ignore_hosts",
}

_replies: ContextVar[dict[str, Any] | None] = ContextVar("replies", default=None)  # by path, while `asking_once`


def incus_folder() -> Path:
    return Path(os.environ.get("INCUS_DIR", "/var/lib/incus"))


def pool_folder() -> Path:
    return incus_folder() / "storage-pools" / POOL


@contextmanager
def asking_once() -> Iterator[None]:
    """For a block that only looks, and waits for no change: each GET reaches Incus once."""
    token = _replies.set({})
    try:
        yield
    finally:
        _replies.reset(token)


def query(path: str, method: str = "GET", body: object = None) -> Any:
    """What the request gives once it has ended, or None for a GET of something that is not there."""
    if (replies := _replies.get()) is None or method != "GET":
        reply = _request(method, f"/1.0{path}", body)
    else:
        reply = replies[path] = replies.get(path) or _request(method, f"/1.0{path}", body)
    if method == "GET" and reply.get("error_code") == HTTPStatus.NOT_FOUND:
        return None
    if reply["type"] == "async":
        reply = _request("GET", reply["operation"].partition("?")[0] + "/wait", None)
        reply["error"] = reply.get("error") or reply["metadata"]["err"]
    if reply.get("error"):
        raise Failure(f"Incus refused {method} {path.partition('?')[0]}: {reply['error']}")
    return reply["metadata"]


def proxy_variables() -> dict[str, str]:
    """For the `incus` client, which asks image servers itself and knows nothing of its daemon's proxy."""
    config = query("")["config"]
    return {name.upper(): config[key] for name, key in PROXY_SETTINGS.items() if config.get(key)}


def _request(method: str, path: str, body: object) -> Any:
    """In HTTP/1.0, whose answer ends with the connection. Importing http.client would add a tenth to `airlock exec`."""
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {quote(path, safe='/?&=%')} HTTP/1.0\r\nHost: incus\r\nContent-Length: {len(content)}\r\n\r\n"
    try:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(TIMEOUT)
            daemon.connect(str(incus_folder() / "unix.socket"))
            daemon.sendall(head.encode() + content)
            with daemon.makefile("rb") as answer:
                return json.loads(answer.read().partition(b"\r\n\r\n")[2])
    except (OSError, ValueError) as error:
        raise Failure(f"Incus does not answer ({error}); see `systemctl status incus`") from error
