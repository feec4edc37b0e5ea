"""What Airlock's processes say to each other, a line of JSON at a time. No I/O."""

import json

from airlock.library.codec import encode


def to_line(message: object) -> bytes:
    return json.dumps(encode(message), separators=(",", ":")).encode() + b"\n"
