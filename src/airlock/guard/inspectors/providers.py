"""Where a request can ask each provider to do more than answer. The fields are those of the providers' own SDKs.

A rule takes a value and gives the entry of `guard.model_tools` that it needs, or nothing. It holds wherever its key
stands, in a batch or a tool's result too. Three things keep the tables short and closed:

- A tool passes only if it is known to be the client's own. An unknown one needs `other`.
- Any key that ends in `url` or `uri` needs `url_inputs`, unless it holds its data itself.
- Only free-form places go unread: schemas, arguments, and what the provider once said. `parent.key` narrows one.
"""

import re
from collections.abc import Mapping

from .api import Api, Rule, needs_url
from .json_values import Value

_PLAIN = re.compile(r"[\w+/=-]{32}|[\w+/=.-]*\Z", re.ASCII)  # base64, or an id
_GEMINI_FILE = re.compile(r"(https://generativelanguage\.googleapis\.com/v1\w{0,8}/)?files/[a-z0-9-]{1,64}", re.ASCII)
_SEARCHING_MODEL = re.compile(r"[-:](search|online)\b", re.IGNORECASE)


def _type(value: object) -> str:
    """Nothing for an object that has none, and `?` for all that is malformed."""
    kind = value.get("type") if isinstance(value, dict) else "?"
    return "" if kind is None else kind if isinstance(kind, str) else "?"


def always(needed: str) -> Rule:
    return lambda _: needed


def _by_type(patterns: Mapping[str, str], otherwise: str = "other") -> Rule:
    """`patterns` has a regular expression for each result."""
    compiled = [(re.compile(pattern, re.ASCII), needed) for needed, pattern in patterns.items()]
    return lambda value: next((needed for pattern, needed in compiled if pattern.fullmatch(_type(value))), otherwise)


def _objects(rule: Rule) -> Rule:
    """For a key that may also hold plain text."""
    return lambda value: rule(value) if isinstance(value, dict) else ""


def has_only(value: Value, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in keys or item is None for key, item in value.items())


def _is_clients_own(tool: Value) -> bool:
    return isinstance(tool, dict) and not _type(tool) and "name" in tool


def _file(value: Value) -> str:
    """Gateways take a URL for a file's content or id."""
    return "" if isinstance(value, str) and _PLAIN.match(value) else needs_url(value)


def _model(value: Value) -> str:
    """Some search whatever the request says."""
    return "web_search" if _SEARCHING_MODEL.search(str(value)) else ""


_anthropic_type = _by_type(
    {
        "": r"custom|tool_(reference|definition)|tool_search_tool_(bm25|regex)(_\d+)?"
        r"|(bash|text_editor|computer|memory|wait|(browser|computer)_toolset)_\d+",
        "web_search": r"web_search_\d+",
        "web_fetch": r"web_fetch_\d+",
        "mcp": r"mcp_(toolset|tool_reference|toolset_reference)",
        "code_execution": r"code_execution_\d+",
    }
)


def _anthropic_tool(tool: Value) -> str:
    return "" if _is_clients_own(tool) else _anthropic_type(tool)


def _anthropic_block(block: Value) -> str:
    """An earlier result says where it came from, which is not fetched again."""
    has_url = isinstance(block, dict) and "url" in block
    return "url_inputs" if has_url and _type(block) not in ("web_search_result", "web_fetch_result") else ""


ANTHROPIC = Api(
    rules={
        **dict.fromkeys(("tools", "tool", "definition"), _anthropic_tool),
        "mcp_servers": always("mcp"),
        "container": always("code_execution"),
        "source": _objects(_by_type({"": "base64|text|content|file"}, otherwise="url_inputs")),
        "content": _anthropic_block,
        "file_id": _file,
        "model": _model,
    },
    free_form=(
        *("input_schema", "input_examples", "schema", "configs", "metadata", "content.input", "mcp_servers.url"),
        *("citations", "content.url", "content.tabs", "content.state_changes", "content.from", "content.to"),
    ),
    caps=("max_tokens",),
    counted=("fallbacks",),
)

_OPENAI_HOSTED = {
    "web_search": r"web_search\w*",
    "mcp": "mcp",
    "code_execution": "code_interpreter|programmatic_tool_calling",
}
_openai_type = _by_type(
    {"": "function|custom|namespace|local_shell|apply_patch|computer|computer_use_preview|tool_search|clock"}
    | _OPENAI_HOSTED
)


def _openai_tool(tool: Value) -> str:
    if _is_clients_own(tool) or has_only(tool, "add", "remove", "replace"):  # those three change the list of tools
        return ""
    if isinstance(tool, dict) and _type(tool) == "shell":
        return "" if _type(tool.get("environment")) == "local" else "code_execution"
    if isinstance(tool, dict) and _type(tool) == "video_read" and tool.get("execution") == "client":
        return ""
    return _openai_type(tool)


def _tool_change(entry: Value) -> str:
    return "" if has_only(entry, "definition", "reference") else "other"


_OPENAI_RULES = {
    "tools": _openai_tool,
    **dict.fromkeys(("add", "replace"), _tool_change),
    **dict.fromkeys(("definition", "reference"), _objects(_openai_tool)),
    "tool_choice": _by_type(_OPENAI_HOSTED, otherwise=""),
    "input": _by_type({"mcp": "mcp_approval_response"}, otherwise=""),
    "server_url": always("mcp"),
    "network_policy": _by_type({"": "disabled"}, otherwise="web_fetch"),
    "web_search_options": always("web_search"),
    **dict.fromkeys(("file_data", "file_id"), _file),
    "prompt": _objects(always("other")),  # a stored prompt brings its own tools
    "multi_agent": lambda agents: "" if isinstance(agents, dict) and agents.get("enabled") is False else "other",
    "cached_content": always("other"),  # Gemini's, through its OpenAI-style API
    "model": _model,
}
_OPENAI_FREE_FORM = (
    *("parameters", "input_schema", "output_schema", "schema", "arguments", "metadata", "client_metadata"),
    *("logit_bias", "headers", "attributes", "tools.remove", "annotations", "input.action", "results.url", "svg_usage"),
    *("parsed_arguments", "parsed", "tool_choice.tools", "allowed_tools.tools", "input.error", "prompt.variables"),
)
RESPONSES = Api(
    _OPENAI_RULES, _OPENAI_FREE_FORM, caps=("max_output_tokens",), counted=("previous_response_id", "conversation")
)
CHAT = Api(_OPENAI_RULES, _OPENAI_FREE_FORM, caps=("max_tokens", "max_completion_tokens"), choices=("n",))

_GEMINI_SEARCHES = ("google_search", "google_search_retrieval", "google_maps", "enterprise_web_search")
_GEMINI_HOSTED = dict.fromkeys(_GEMINI_SEARCHES, "web_search") | {
    "url_context": "web_fetch",
    "mcp_servers": "mcp",
    "code_execution": "code_execution",
}

GEMINI = Api(
    rules={
        **{key: always(needed) for key, needed in _GEMINI_HOSTED.items()},
        "tools": lambda tool: (
            "" if has_only(tool, "function_declarations", "computer_use", *_GEMINI_HOSTED) else "other"
        ),
        "file_uri": lambda uri: "" if _GEMINI_FILE.fullmatch(str(uri)) else "url_inputs",
        **dict.fromkeys(
            ("cached_content", "file_name"), always("other")
        ),  # a cache or a batch's file has its own tools
        "model": _model,
    },
    free_form=(
        *("function_declarations", "response_schema", "response_json_schema", "schema", "args", "partial_args"),
        *("function_response.response", "tool_response.response", "part_metadata", "metadata", "labels"),
        "mcp_servers.streamable_http_transport",
    ),
    caps=("max_output_tokens",),
    choices=("candidate_count",),
    counted=("model_name", "auto_mode"),
    settings="generation_config",
    camel_case=True,
    parameters=("alt", "$alt", "key", "prettyPrint"),
)

APIS = {"anthropic": ANTHROPIC, "responses": RESPONSES, "chat": CHAT, "gemini": GEMINI}
