"""The model APIs whose requests Guard can read, told by their paths, and what a provider may be asked to do."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

from . import paths

# What a provider can do besides answer. `other` is all that fits none of the rest, or that Guard does not know.
MODEL_TOOLS = ("web_search", "web_fetch", "url_inputs", "mcp", "code_execution", "other")
PROVIDERS = frozenset({"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"})
_CLOUDS = re.compile(  # in any region, and by a private endpoint too
    r"([\w-]+\.)*bedrock[\w-]*\.[a-z]+(-[a-z]+)+-\d+\.((vpce\.)?amazonaws\.(com|com\.cn|eu)|api\.aws)"
    r"|([\w-]+-)?aiplatform(\.mtls|\.[\w-]+\.rep|-[\w-]+\.p)?\.googleapis\.com"
)
MODEL_NAME = re.compile(r"[\w.:/@\[\]-]{1,128}", re.ASCII)

_BEDROCK = r"/model/(arn:[\w.:-]+/)?[\w.:-]+"
# How each API's paths end. A gateway may put anything before that.
_ENDINGS = {
    "anthropic": r"/v\d\w*/messages(/[\w-]+)*",
    "responses": r"/responses(/[\w-]+)*",
    "chat": r"/(chat/completions(/[\w-]+)*|embeddings)",
    "gemini": r"/[\w.@-]+:((stream|batch)?generatecontent|counttokens|embedcontent|batchembedcontents)",
    "search": r"/alpha/search(/[\w-]+)*",
    "invoke": _BEDROCK + "/invoke(-with-response-stream)?",
    "converse": _BEDROCK + "/converse(-stream)?",
    "count": _BEDROCK + "/count-tokens",
    "vertex": r"(/projects/[\w.:-]+/locations/[\w-]+)?/publishers/anthropic/models/[\w.@-]+:(stream)?rawpredict",
}
_PATHS = {api: re.compile(rf"(/[\w.@-]+)*?{ending}/?", re.ASCII) for api, ending in _ENDINGS.items()}
_SIGNS = re.compile(
    r"/v\d\w*/messages|/responses|/chat/completions|:\w*generatecontent|:counttokens|/alpha/search"
    r"|/model/.*/(invoke|converse|count-tokens)|/anthropic/.*rawpredict"
)
_BELOW_A_CALL = re.compile(r"/model/.+/(invoke|converse|count-tokens)[\w-]*/.")  # Bedrock's have nothing below them
_CALLS = ("/v1/messages", "/v1/responses", "/v1/chat/completions", "/v1beta/models/m:generateContent")
# The rules at or above a cloud's calls, whichever project or model they name.
_ABOVE_CLOUD_CALLS = re.compile(
    r"/model(/[^/]+)?|/v\d\w*(/projects(/[^/]+(/locations(/[^/]+(/publishers(/[^/]+(/models)?)?)?)?)?)?)?"
)
_MAX_PATH = 1024


def is_provider(host: str) -> bool:
    return host in PROVIDERS or bool(_CLOUDS.fullmatch(host))


def api_of(path: str) -> str:
    """Nothing for an API that Guard does not know. ValueError if servers could differ on which one it is."""
    if len(path) > _MAX_PATH or paths.is_ambiguous(path):
        raise ValueError(path)
    plain = unquote(path).lower()
    found = [api for api, pattern in _PATHS.items() if pattern.fullmatch(plain)]
    if len(found) == 1 and not _BELOW_A_CALL.search(plain):
        return found[0]
    if _SIGNS.search(plain) or _SIGNS.search("/" + "/".join(paths.loose_segments(path))):
        raise ValueError(path)
    return ""


def is_cloud_call(path: str) -> bool:
    """Whether it is one of Bedrock's or Vertex's, at whichever host."""
    plain = unquote(path[:_MAX_PATH]).lower()
    return any(_PATHS[api].fullmatch(plain) for api in ("invoke", "converse", "count", "vertex"))


def is_named(rules: Iterable[str], path: str) -> bool:
    """Whether a path rule asks for this API in particular, and does not just cover it as `/v1` would."""
    return any(paths.matches(rule, path) and not is_wide(rule) for rule in rules)


def is_wide(rule: str) -> bool:
    return any(paths.matches(rule, call) for call in _CALLS) or bool(_ABOVE_CLOUD_CALLS.fullmatch(rule))


def parse_model_pattern(text: str) -> str:
    if not MODEL_NAME.fullmatch(text.replace("*", "x")):
        raise ValueError("must be a model's name as a request gives it, in which * is any run of characters")
    return text.removeprefix("models/")
