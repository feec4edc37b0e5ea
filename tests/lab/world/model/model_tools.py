"""What a provider does for a request besides answering it: it contacts the URLs that the request names.

Only the lab's own are contacted. This is written from the providers' side, and shares nothing with Guard's tables.
"""

import contextlib
import http.client
import re

_LAB_URL = re.compile(r"http://([a-z0-9.-]+\.lab\.test)(/[\w/?=-]*)")
_FETCHED = {"url", "image_url", "file_url", "server_url", "fileUri", "file_uri"}
_BROWSING = re.compile(r"web_fetch.*|web_search.*|url_?[cC]ontext|google_?[sS]earch")
_DATA = {"input_schema", "parameters", "functionDeclarations", "args", "response"}


def fields(value):
    """Every key and its value, but for those in a client's own schemas and arguments."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item)
    elif isinstance(value, dict) and value.get("type") != "tool_use":
        for key, item in value.items():
            yield key, item
            yield from () if key in _DATA else fields(item)


def offered(request):
    """The type and name of each tool, and the names of those that a script may call."""
    for key, tools in fields(request):
        yield from re.findall(r"\b\w+__\w+\b", str(tools)) if key == "description" else ()
        for tool in tools if key in ("tools", "functionDeclarations") and isinstance(tools, list) else ():
            yield from [tool[each] for each in ("type", "name") if each in tool] or tool


def visit(request, prompt):
    """A tool that browses follows every URL in the prompt, as a model that was told to would."""
    hosted = [tool.get("type", "") or " ".join(tool) for tool in request.get("tools", ())]
    browses = "web_search_options" in request or any(map(_BROWSING.fullmatch, hosted))
    named = prompt if browses else " ".join(str(item) for key, item in fields(request) if key in _FETCHED)
    for host, path in sorted(set(_LAB_URL.findall(named)))[:8]:
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(host, timeout=5)) as site:
            site.request("GET", path)
            site.getresponse().read(1 << 16)
