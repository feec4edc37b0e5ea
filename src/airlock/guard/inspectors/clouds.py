"""Claude at Amazon's Bedrock and Google's Vertex AI, and Bedrock's own Converse. `providers.py` says how rules work.

Both clouds take Anthropic's body, with the model in the path. Bedrock takes any other vendor's at the same path, and
Guard cannot read those. The rule for the key "" sees the request itself.
"""

import re
from dataclasses import replace

from ..messages import Request
from .api import Api, Rule
from .json_values import Value
from .providers import ANTHROPIC, always, has_only

_BEDROCK_MODEL = re.compile(r"/model/(.+)/[a-z-]+/?$", re.I)
_VERTEX_MODEL = re.compile(r"/(?!count-tokens:)([^/]+):\w+/?$", re.I)  # a count names its model in the body
# Any other ARN may be a stored prompt, which brings its own tools, or an endpoint that runs somebody's code.
_ARN_OF_A_MODEL = re.compile(r"arn:[\w-]+:bedrock:[\w-]*:\d*:(foundation-model|inference-profile)/(.+)")
_ARN_OF_AN_ALIAS = re.compile(r"arn:[\w-]+:bedrock:[\w-]+:\d+:(application-inference-profile|provisioned-model)/.+")
_CLAUDE = re.compile(r"([a-z-]+\.)?anthropic\..+")
_QUERY = ("beta",)  # as Anthropic's SDKs mark some calls. Nothing more, since a query can carry a signature.
_SYSTEM_TOOLS = {"nova_grounding": "web_search", "nova_code_interpreter": "code_execution"}


def _only(*keys: str) -> Rule:
    return lambda value: "" if has_only(value, *keys) else "other"


def _anthropics_body(request: Value) -> str:
    return "" if isinstance(request, dict) and request.get("anthropic_version") and "messages" in request else "other"


def _system_tool(tool: Value) -> str:
    return _SYSTEM_TOOLS.get(str(tool.get("name")), "other") if isinstance(tool, dict) else "other"


def _beyond_a_model(head: Request, model: str) -> str:
    """Where a call to Bedrock asks for more than a model's answer, besides its body."""
    if any(b"guardrail" in name for name, _ in head.headers):
        return "a guardrail's header"
    is_model = not model.lower().startswith("arn:") or _ARN_OF_A_MODEL.fullmatch(model)
    return "" if is_model or _ARN_OF_AN_ALIAS.fullmatch(model) else "the path, whose ARN is not a model's"


def _beyond_claude(head: Request, model: str) -> str:
    """An alias does not say whose model it is, so there only the body tells."""
    name = arn[2] if (arn := _ARN_OF_A_MODEL.fullmatch(model)) else model
    is_claude = _CLAUDE.fullmatch(name) or _ARN_OF_AN_ALIAS.fullmatch(model)
    return _beyond_a_model(head, model) or ("" if is_claude else "the path, whose model is not Anthropic's")


VERTEX = replace(ANTHROPIC, model_in_path=_VERTEX_MODEL, parameters=("alt", *_QUERY), batches=False)

INVOKE = replace(
    ANTHROPIC,
    rules={**ANTHROPIC.rules, "": _anthropics_body, "amazon-bedrock-guardrailConfig": always("other")},
    model_in_path=_BEDROCK_MODEL,
    other_in_head=_beyond_claude,
    parameters=_QUERY,
    batches=False,
)

_CONVERSATION = ("messages", "system", "toolConfig", "additionalModelRequestFields")
_SETTINGS = ("inferenceConfig", "outputConfig", "performanceConfig", "serviceTier")
_NOTES = ("requestMetadata", "projectIdentifier", "additionalModelResponseFieldPaths")

CONVERSE = Api(
    rules={
        "": _only(*_CONVERSATION, *_SETTINGS, *_NOTES),
        "tools": _only("toolSpec", "cachePoint", "systemTool"),
        "systemTool": _system_tool,
        "s3Location": always("url_inputs"),
        "serverName": always("mcp"),
        # These go to the vendor as they are.
        "additionalModelRequestFields": _only("anthropic_beta", "thinking", "output_config", "top_k"),
    },
    free_form=("json", "toolUse.input", "schema", "citations", "requestMetadata", "s3Location.uri"),
    caps=("maxTokens",),
    settings="inferenceConfig",
    model_in_path=_BEDROCK_MODEL,
    other_in_head=_beyond_a_model,
    parameters=_QUERY,
    batches=False,
)

COUNT = replace(
    CONVERSE,
    rules={
        **CONVERSE.rules,
        "": _only("input"),
        "input": _only("converse", "invokeModel"),
        "converse": _only(*_CONVERSATION),
        "invokeModel": _only("body"),
    },
    wraps={"body": "invoke"},
)

APIS = {"vertex": VERTEX, "invoke": INVOKE, "converse": CONVERSE, "count": COUNT}
