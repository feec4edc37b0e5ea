"""Servers that trade the sandbox's key for tokens of their own. Each takes only what it issued."""

import base64
import json
import secrets
from urllib.parse import parse_qsl

from tests.wire.layer7.test_git import HOST, TOKEN, Forge

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
LFS = {"Content-Type": "application/vnd.git-lfs+json; charset=utf-8"}
BATCH = "/org/app.git/info/lfs/objects/batch"


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def new_token():
    """With the characters that JSON, a form and a URL each write in their own way."""
    return f"real/{secrets.token_hex(12)}+="


def send_json(seen, answer, status=200, headers=JSON):
    seen.reply(json.dumps(answer).encode(), status, headers)


class Provider:
    """OAuth at /oauth/token, where a refresh token works once. /me needs an access token; other paths echo."""

    def __init__(self, *sites):
        self.issued, self.access, self.refresh = [], set(), set()
        self.send, self.lifetime = send_json, 3600
        for site in sites:
            site.routes |= {"/oauth/token": self.grant, "/me": self.me}

    def grant(self, seen):
        fields = json.loads(seen.body) if seen.body.startswith(b"{") else dict(parse_qsl(seen.body.decode()))
        known = TOKEN in (fields.get("client_secret"), fields.get("password"))
        known |= seen.headers.get("authorization") == basic("app", TOKEN)["Authorization"]
        if fields.get("grant_type") == "refresh_token":
            known = fields["refresh_token"] in self.refresh
            self.refresh.discard(fields["refresh_token"])
        if not known:
            send_json(seen, {"error": "invalid_grant"}, 400)
            return
        access, refresh = new_token(), new_token()
        self.issued += [access, refresh]
        self.access.add(f"Bearer {access}")
        self.refresh.add(refresh)
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": self.lifetime, "refresh_token": refresh}
        self.send(seen, answer)

    def me(self, seen):
        known = seen.headers.get("authorization") in self.access
        seen.reply(b"app" if known else b"", 200 if known else 401)


def _only_with(header, route):
    def checked(seen):
        if seen.headers.get("authorization") == header["Authorization"]:
            route(seen)
        else:
            send_json(seen, {}, 401, LFS)

    return checked


class GitLab(Forge):
    """Answers each batch call with a new token in a Basic pair, as GitLab does. `store` has the objects."""

    def __init__(self, guard, world, root):
        super().__init__(guard, world, root)
        self.store, self.store_host = self.site, HOST
        self.issued, self.signatures, self.objects, self.verified = [], [], {}, []
        self.site.routes[BATCH] = self.batch
        self.site.routes["/org/app.git/info/lfs/locks/verify"] = lambda seen: send_json(seen, {}, 404, LFS)

    def authorization(self, seen):
        self.issued.append(new_token())
        return basic("agent", self.issued[-1])

    def batch(self, seen):
        if seen.headers.get("authorization") != basic("agent", TOKEN)["Authorization"]:
            send_json(seen, {}, 401, LFS | {"LFS-Authenticate": 'Basic realm="git"'})
            return
        call, header = json.loads(seen.body), self.authorization(seen)
        stores = header if self.store is self.site else self._signature()
        self.site.routes["/org/app.git/info/lfs/verify"] = _only_with(header, self._verify)
        for each in call["objects"]:
            path = f"/org/app.git/gitlab-lfs/objects/{each['oid']}"
            self.store.routes[path] = _only_with(stores, self._object)
            action = {"href": f"https://{self.store_host}{path}", "header": stores}
            streamed = stores | {"Content-Type": "application/octet-stream", "Transfer-Encoding": "chunked"}
            upload = {
                "upload": action | {"header": streamed},
                "verify": {"href": f"https://{HOST}/org/app.git/info/lfs/verify", "header": header},
            }
            each["actions"] = upload if call["operation"] == "upload" else {"download": action}
        send_json(seen, {"objects": call["objects"]}, headers=LFS)

    def _signature(self):
        """A store apart has a key of its own, as S3 has for GitHub."""
        self.signatures.append(secrets.token_hex(32))
        return {"Authorization": f"AWS4-HMAC-SHA256 Credential=STORE/s3/aws4_request,Signature={self.signatures[-1]}"}

    def _object(self, seen):
        seen.reply(self.objects.setdefault(seen.target[-64:], seen.body))

    def _verify(self, seen):
        self.verified.append(json.loads(seen.body)["oid"])
        send_json(seen, {}, headers=LFS)
