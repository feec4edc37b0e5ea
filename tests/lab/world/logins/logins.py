"""Subscriptions at Anthropic and OpenAI: enough of their logins and account reads for Claude Code and Codex.

    logins.py PORT KEYFILE LOGFILE

A refresh token works once, and a second use ends its login. KEYFILE lists the access tokens that are still good, for
the model's stand-in. Each request is a line of JSON in LOGFILE.

Any word is an account. Claude Code's code is `ACCOUNT.ANYTHING#STATE`, and works once. In place of a browser, and to
steer the provider, POST a JSON object to http://127.0.0.1:PORT/lab/ACCOUNT in the world. The answer is the account.

    approve: CODE    the account accepts this device code of Codex's
    lifetime: N      the seconds that its next access tokens last
    expire: true     its access tokens stop working now
    hold: "answer"   a refresh spends the token, and is answered only once `hold` is ""
    hold: "request"  a refresh waits as long, and is then lost with its token unspent
"""

import base64
import json
import secrets
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

SCOPE = "user:file_upload user:inference user:mcp_servers user:profile user:sessions:claude_code"
PLAN = "business"  # whose Codex must also read its workspace's settings
INVALID_GRANT = 400, {"error": "invalid_grant", "error_description": "unknown, or used before"}


@dataclass
class Account:
    name: str
    lifetime: int = 3600
    hold: str = ""
    held: int = 0  # refreshes that are waiting
    refreshes: int = 0
    reuses: int = 0
    issued: list = field(default_factory=list)  # every token and key

    @property
    def email(self):
        return f"{self.name}@lab.test"


@dataclass
class Login:
    account: Account
    refresh_token: str = ""
    ended: bool = False


CHANGE = threading.Condition()  # held for all that follows
ACCOUNTS, APPROVED, USED_CODES = {}, {}, set()
ACCESS, REFRESH = {}, {}  # by token: its login and when it expires; its login


def account_named(name):
    return ACCOUNTS.setdefault(name, Account(name))


def good_tokens():
    return {token: login for token, (login, expires) in ACCESS.items() if time.time() < expires and not login.ended}


def publish():
    new = Path(sys.argv[2] + ".new")
    new.write_text("\n".join(good_tokens()))
    new.replace(sys.argv[2])


def keep_publishing():
    with CHANGE:
        while True:
            publish()
            CHANGE.wait(1)


def jwt(**claims):
    parts = (json.dumps({"alg": "RS256", "typ": "JWT"}).encode(), json.dumps(claims).encode(), secrets.token_bytes(64))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def anthropic_tokens(account):
    return {
        "access_token": f"sk-ant-oat01-login{secrets.token_urlsafe(64)}",
        "refresh_token": f"sk-ant-ort01-{secrets.token_urlsafe(64)}",
        "scope": SCOPE,
        "account": {"uuid": f"account-{account.name}", "email_address": account.email},
        "organization": {"uuid": f"organization-{account.name}", "name": account.name},
    }


def openai_tokens(account):
    own = {"chatgpt_account_id": account.name, "chatgpt_user_id": f"user-{account.name}", "chatgpt_plan_type": PLAN}
    claims = {"exp": int(time.time()) + account.lifetime, "https://api.openai.com/auth": own}
    return {
        "access_token": jwt(**claims),
        "refresh_token": f"rt_{secrets.token_urlsafe(48)}",
        "id_token": jwt(email=account.email, **claims),
    }


def issue(login, tokens_for):
    account, tokens = login.account, tokens_for(login.account)
    account.issued += [value for name, value in tokens.items() if name.endswith("_token")]
    login.refresh_token = tokens["refresh_token"]
    REFRESH[login.refresh_token] = login
    ACCESS[tokens["access_token"]] = login, time.time() + account.lifetime
    publish()
    return 200, {"token_type": "Bearer", "expires_in": account.lifetime, **tokens}


def wait_for_release(account):
    account.held += 1
    CHANGE.wait_for(lambda: not account.hold, 600)
    account.held -= 1


def refresh(token, tokens_for):
    if not (login := REFRESH.get(token)) or login.ended:
        return INVALID_GRANT
    account = login.account
    if account.hold == "request":
        wait_for_release(account)
        return 504, {"error": "lost"}
    if token != login.refresh_token:
        account.reuses += 1
        login.ended = True
        publish()
        return INVALID_GRANT
    account.refreshes += 1
    answer = issue(login, tokens_for)
    wait_for_release(account)
    return answer


def api_key(account):
    account.issued.append(f"sk-{secrets.token_hex(24)}")
    return account.issued[-1]


def grant(fields, tokens_for):
    kind, code = fields.get("grant_type", ""), fields.get("code")
    if kind == "refresh_token":
        return refresh(fields.get("refresh_token"), tokens_for)
    if kind == "authorization_code" and code and code not in USED_CODES and fields.get("code_verifier"):
        USED_CODES.add(code)
        return issue(Login(account_named(code.partition(".")[0])), tokens_for)
    owners = [account for account in ACCOUNTS.values() if fields.get("subject_token") in account.issued]
    if kind.endswith(":token-exchange") and owners:
        return 200, {"access_token": api_key(owners[0])}
    return INVALID_GRANT


def device_code():
    return 200, {"device_auth_id": secrets.token_hex(8), "user_code": f"LAB-{secrets.token_hex(3)}", "interval": "1"}


def device_poll(fields):
    if not (name := APPROVED.pop(fields.get("user_code"), None)):
        return 403, {"error": "authorization_pending"}
    return 200, {"authorization_code": f"{name}.{secrets.token_hex(8)}", "code_challenge": "c", "code_verifier": "v"}


def account_read(path, account):
    name, everywhere = account.name, "NO_CONSTRAINT"
    workspace = {"id": name, "workspace_backend_origin": everywhere, "account_routing_override": everywhere}
    if path == "/api/oauth/claude_cli/create_api_key":
        return 200, {"raw_key": api_key(account)}
    documents = {
        "/api/oauth/profile": {
            "account": {"uuid": f"account-{name}", "email": account.email, "display_name": name},
            "organization": {"uuid": f"organization-{name}", "name": name, "organization_type": "claude_max"},
        },
        "/api/oauth/claude_cli/roles": {"organization_role": "admin", "organization_name": name},
        "/backend-api/wham/accounts/check": {"accounts": [workspace], "default_account_id": name},
        "/backend-api/wham/usage": {"plan_type": PLAN},
        "/backend-api/wham/config/bundle": {},
        "/backend-api/codex/models": {"models": []},
    }
    return (200, documents[path]) if path in documents else (404, {"error": "no such endpoint"})


def steer(account, orders):
    if "approve" in orders:
        APPROVED[orders["approve"]] = account.name
    if orders.get("expire"):
        ACCESS.update({token: (login, 0) for token, login in good_tokens().items() if login.account is account})
        publish()
    account.lifetime, account.hold = orders.get("lifetime", account.lifetime), orders.get("hold", account.hold)
    CHANGE.notify_all()
    return 200, asdict(account)


def answer(path, fields, key):
    if path.startswith("/lab/"):
        return steer(account_named(path.removeprefix("/lab/")), fields)
    without_key = {
        "/v1/oauth/token": lambda: grant(fields, anthropic_tokens),
        "/oauth/token": lambda: grant(fields, openai_tokens),
        "/api/accounts/deviceauth/usercode": device_code,
        "/api/accounts/deviceauth/token": lambda: device_poll(fields),
    }
    if path in without_key:
        return without_key[path]()
    if login := good_tokens().get(key):
        return account_read(path, login.account)
    return 401, {"error": {"type": "authentication_error", "code": "token_expired", "message": "invalid token"}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.path.startswith("/lab/"):
            seen = {"host": self.headers["Host"], "method": self.command, "path": self.path, "key": key, "body": body}
            with Path(sys.argv[3]).open("a") as log:
                print(json.dumps(seen), file=log)
        with CHANGE:
            status, document = answer(self.path.partition("?")[0], fields, key)
        data = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST


if __name__ == "__main__":
    threading.Thread(target=keep_publishing, daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
