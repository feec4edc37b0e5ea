"""A sandbox with a brokered model, as several files of tests need it."""

from tests.wire.guard import placeholder

HOST = "api.model.test"
URL = f"https://{HOST}/v1/messages"
KEY = "sk-real-9c1d7e55/b2a04f6e+8a3c"
PLACEHOLDER = placeholder("main")
AUTH = {"x-api-key": PLACEHOLDER}


def configure_model(guard, settings=None, allow=(), key=KEY, secrets=None, **options):
    """`settings` add to the sandbox's `guard:` block."""
    model = {"host": HOST, "allowed_methods": ["POST"], "allowed_paths": ["/v1/messages"], "credential": "main"}
    settings = {"policy_template": "model_plus_allowlist", "model_endpoint": model} | (settings or {})
    settings["credentials"] = [{"name": "main", "from_env": "MODEL_KEY"}, *settings.get("credentials", ())]
    guard.configure(settings, allow, secrets={"main": key} | (secrets or {}), **options)


def reason_of(response):
    return response.status, response.headers["x-airlock-reason"]
