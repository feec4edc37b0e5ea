"""https://graphql.lab.test/graphql, on graphql-core: GET, POST and batches. It prints each root field it resolves."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from graphql import GraphQLResolveInfo, build_schema, graphql_sync

SCHEMA = build_schema("""
    type Thing { name: String }
    type Query { viewer: Thing, repository(name: String): Thing, secrets: Thing }
    type Mutation { addComment(name: String): Thing, deleteRepository(name: String): Thing }
""")


def resolve(parent: str | None, info: GraphQLResolveInfo, name: str = "lab") -> str:
    """Resolve any field. A Thing is just its name."""
    if parent is not None:
        return parent
    print(info.operation.operation.value, info.field_name, name)
    return name


def execute(request: dict[str, Any]) -> object:
    return graphql_sync(
        SCHEMA,
        request.get("query", ""),
        variable_values=request.get("variables"),
        operation_name=request.get("operationName"),
        field_resolver=resolve,
    ).formatted


class Endpoint(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        request = dict(parse_qsl(urlsplit(self.path).query))
        self._send(execute({**request, "variables": json.loads(request.get("variables", "{}"))}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send([execute(member) for member in request] if isinstance(request, list) else execute(request))

    def _send(self, result: object) -> None:
        body = json.dumps(result).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8003), Endpoint).serve_forever()
