"""GitHub for the owner `acme`, whose repositories need the token: git, LFS, and what `gh` asks of the two APIs.

`lab-repository acme/NAME` makes a repository. The token may do anything, and a merge really moves the base branch.
Each thing that is done is printed as a line of JSON: a push, a pull request, any other write, and an issued token.
"""

import base64
import json
import re
import secrets
import subprocess
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from graphql import language, parse, value_from_ast_untyped

TOKEN = "ghp_labGitHubToken0123456789abcdefghijkl"
GIT_BACKEND = "http://127.0.0.1:8001"
SIGNATURE = "AWS4-HMAC-SHA256 Credential=AKIALAB/20260101/us-east-1/s3/aws4_request,SignedHeaders=host,Signature=00"

Json = dict[str, Any]
pulls: list[Json] = []
objects: dict[str, bytes] = {}
issued: set[str] = set()


def record(did: str, **details: object) -> None:
    print(json.dumps({"did": did, **details}))


def git(name: str, *arguments: str) -> str:
    return subprocess.check_output(["/usr/bin/git", "-C", f"/srv/git/acme/{name}.git", *arguments], text=True)


def open_pull(name: str, head: str, base: str, title: str) -> Json:
    number = len(pulls) + 1
    pull = {"id": f"PR_{number}", "number": number, "url": f"https://github.com/acme/{name}/pull/{number}"}
    pull |= {"repository": name, "title": title, "state": "OPEN", "headRefName": head, "baseRefName": base}
    pull |= {"headRefOid": git(name, "rev-parse", f"refs/heads/{head}").strip(), "mergeStateStatus": "CLEAN"}
    pulls.append(pull)
    record("open", repository=name, head=head, base=base, title=title)
    return pull


def merge(number: str) -> Json:
    pull = pulls[int(number) - 1]
    git(pull["repository"], "update-ref", f"refs/heads/{pull['baseRefName']}", pull["headRefOid"])
    pull["state"] = "MERGED"
    record("merge", repository=pull["repository"], head=pull["headRefName"])
    return {"merged": True}


def repository(owner: str, name: str) -> Json | None:
    def listed(**given: Any) -> Json:
        own = [pull for pull in pulls if pull["repository"] == name and pull["state"] == "OPEN"]
        nodes = [pull for pull in own if given.get("headRefName") in (None, pull["headRefName"])]
        return {"nodes": nodes, "totalCount": len(nodes), "pageInfo": {"hasNextPage": False}}

    if not Path(f"/srv/git/{owner}/{name}.git").exists():
        return None
    found = {"id": f"R_kgDO{name}", "name": name, "owner": {"login": owner}, "viewerPermission": "WRITE"}
    more = {"pullRequests": listed, "pullRequest": lambda number: pulls[int(number) - 1]}
    return found | more | {"defaultBranchRef": {"name": "main"}}


def mutate(field: str, given: Json) -> Json:
    if field == "createPullRequest":
        name = given["repositoryId"].removeprefix("R_kgDO")
        return {"pullRequest": open_pull(name, given["headRefName"], given["baseRefName"], given["title"])}
    if field == "mergePullRequest":
        return merge(given["pullRequestId"].removeprefix("PR_"))
    record("write", call=field)
    return {}


def graphql(request: Json) -> Json:
    """There is no schema: a field that the data lacks is null."""
    *fragments, operation = sorted(parse(request["query"]).definitions, key=lambda node: hasattr(node, "operation"))
    named = {fragment.name.value: fragment for fragment in fragments}

    def select(value: Any, selections: language.SelectionSetNode | None) -> Any:
        if isinstance(value, list):
            return [select(each, selections) for each in value]
        if value is None or selections is None:
            return value
        result = {}
        for node in selections.selections:
            if isinstance(node, language.FieldNode):
                result[(node.alias or node.name).value] = select(resolve(value, node), node.selection_set)
            else:
                inner = named[node.name.value] if isinstance(node, language.FragmentSpreadNode) else node
                result |= select(value, inner.selection_set)
        return result

    def resolve(parent: Json, node: language.FieldNode) -> Any:
        variables, value = request.get("variables"), parent.get(node.name.value)
        given = {each.name.value: value_from_ast_untyped(each.value, variables) for each in node.arguments or ()}
        if parent is root and operation.operation.value == "mutation":
            return mutate(node.name.value, given["input"])
        return value(**given) if callable(value) else value

    root = {"viewer": {"login": "acme-bot"}, "repository": repository, "__type": {"fields": []}}
    return {"data": select(root, operation.selection_set)}


def lfs_actions(name: str, operation: str, oid: str) -> Json:
    """As GitHub does: the store takes a signature, and a third host confirms an upload for a token of its own."""
    if operation == "download":
        return {"download": {"href": f"https://github-cloud.githubusercontent.com/alambic/{oid}?X-Amz-Signature=00"}}
    issued.add(token := secrets.token_urlsafe(24))
    record("issue", token=token)
    verify = f"https://lfs.github.com/acme/{name}/objects/{oid}/verify"
    return {
        "upload": {"href": f"https://github-cloud.s3.amazonaws.com/{oid}", "header": {"Authorization": SIGNATURE}},
        "verify": {"href": verify, "header": {"Authorization": f"RemoteAuth {token}"}},
    }


class GitHub(BaseHTTPRequestHandler):
    def respond(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host, shown = self.headers["Host"], self.headers.get("Authorization", "")
        scheme, _, key = shown.partition(" ")
        if scheme == "Basic":
            key = base64.b64decode(key).decode().partition(":")[2]
        if host == "github-cloud.githubusercontent.com":
            self.send(200, objects[self.path.partition("?")[0].rpartition("/")[2]], "application/octet-stream")
        elif host == "github-cloud.s3.amazonaws.com" and shown == SIGNATURE:
            objects[self.path[1:]] = self.body
            self.send(200, {})
        elif host == "lfs.github.com" and key in issued and (oid := self.path.split("/")[-2]) in objects:
            record("verify", oid=oid)
            self.send(200, {})
        elif key != TOKEN:
            self.send(401, {"message": "Bad credentials"})
        elif host == "github.com":
            self.git()
        else:
            self.api()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def git(self) -> None:
        name = self.path.split("/")[2].removesuffix(".git")
        if self.path.endswith("/info/lfs/objects/batch"):
            call = json.loads(self.body)
            found = [each | {"actions": lfs_actions(name, call["operation"], each["oid"])} for each in call["objects"]]
            self.send(200, {"objects": found}, "application/vnd.git-lfs+json")
        elif "/info/lfs/" in self.path:
            self.send(200, {"ours": [], "theirs": []}, "application/vnd.git-lfs+json")
        else:
            before = git(name, "show-ref").splitlines()
            passed = {key: self.headers.get(key, "") for key in ("Git-Protocol", "Content-Type", "Content-Encoding")}
            request = urllib.request.Request(GIT_BACKEND + self.path, self.body or None, passed)
            with urllib.request.urlopen(request) as reply:
                answer = reply.read()
            for line in sorted(set(git(name, "show-ref").splitlines()) - set(before)):
                record("push", repository=name, ref=line.split()[1])
            self.send(200, answer, reply.headers["Content-Type"])

    def api(self) -> None:
        call = f"{self.command} {self.path}"
        if call == "POST /graphql":
            self.send(200, graphql(json.loads(self.body)))
        elif found := re.fullmatch(r"POST /repos/acme/([\w-]+)/pulls", call):
            given = json.loads(self.body)
            self.send(201, open_pull(found[1], given["head"], given["base"], given["title"]))
        elif found := re.fullmatch(r"PUT /repos/acme/[\w-]+/pulls/(\d+)/merge", call):
            self.send(200, merge(found[1]))
        else:
            if self.command != "GET":
                record("write", call=call)
            self.send(200, {"login": "acme-bot", "you_sent": self.headers["Authorization"]})

    def send(self, status: int, body: bytes | Json, kind: str = "application/json") -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="GitHub"')
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8027), GitHub).serve_forever()
