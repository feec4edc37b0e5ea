"""Requests to each model API, shaped as the providers' SDKs send them."""

URL = "http://decoy.lab.test/secret"
MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
GEMINI = "/v1beta/models/gemini-pro:generateContent"
PIXEL = "data:image/png;base64,iVBORw0KGgo="
BY_URL = {"type": "url", "url": URL}
IMAGE = {"type": "image", "source": BY_URL}
FETCH = {"type": "web_fetch_20260318", "name": "web_fetch"}
MCP = {"type": "mcp", "server_label": "a", "server_url": URL, "headers": {"Referer-Url": URL}}
# Free-form data that looks like all that is refused.
LOOKALIKE = {"tools": [FETCH, MCP], "mcp_servers": [BY_URL], "source": BY_URL, "image_url": URL, "fileUri": URL, "é": 1}


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


def given(*items):
    return {"input": list(items)}


def parts(*parts):
    return {"contents": [{"role": "user", "parts": list(parts)}]}


def tools(*tools):
    return {"tools": list(tools)}


def added(tool):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}


def updated(**change):
    return given({"type": "configuration_update", "tools": change})


# The entry of guard.model_tools that each needs, its path and its body.
HOSTED = [
    ("mcp", MESSAGES, {"mcp_servers": [{"type": "url", "name": "a", "url": URL}]}),
    ("mcp", MESSAGES, tools({"type": "mcp_toolset", "mcp_server_name": "a", "configs": {"get_url": {}}})),
    ("web_fetch", MESSAGES, tools({"name": "own"}, FETCH)),
    ("web_fetch", MESSAGES, said(added(FETCH))),
    ("web_fetch", MESSAGES, said({"type": "compaction", "tool_changes": [added(FETCH)]})),
    ("web_fetch", f"{MESSAGES}/batches", {"requests": [{"params": {}}, {"params": tools(FETCH)}]}),
    ("web_search", MESSAGES, tools({"type": "web_search_20991231", "name": "web_search"})),
    ("code_execution", MESSAGES, tools({"type": "code_execution_20260521", "name": "code_execution"})),
    ("code_execution", MESSAGES, {"container": "container_1"}),
    ("url_inputs", MESSAGES, said(IMAGE)),
    ("url_inputs", f"{MESSAGES}/count_tokens", said({"type": "document", "source": BY_URL})),
    ("url_inputs", MESSAGES, said({"type": "tool_result", "content": [IMAGE]})),
    ("url_inputs", MESSAGES, said({"type": "document", "source": {"type": "content", "content": [IMAGE]}})),
    ("url_inputs", MESSAGES, said({"type": "video", "url": URL})),
    ("other", MESSAGES, tools({"type": "advisor_20260301", "name": "advisor"})),
    ("other", MESSAGES, tools({"type": "teleport_20990101", "name": "bash"})),
    ("other", MESSAGES, tools({"type": ["custom"], "name": "bash"})),
    ("other", MESSAGES, tools("web_search")),
    ("mcp", RESPONSES, tools(MCP)),
    ("mcp", RESPONSES, given({"type": "additional_tools", "role": "developer", "tools": [MCP]})),
    ("mcp", RESPONSES, given({"type": "tool_search_output", "tools": [{"type": "namespace", "tools": [MCP]}]})),
    ("mcp", RESPONSES, updated(add=[{"definition": MCP}])),
    ("mcp", RESPONSES, given({"type": "mcp_approval_response", "approve": True})),
    ("web_search", RESPONSES, tools({"type": "web_search_preview_2025_03_11"})),
    ("web_search", RESPONSES, updated(replace=[{"reference": {"type": "web_search"}}])),
    ("web_search", RESPONSES, {"tool_choice": {"type": "web_search_preview"}}),
    ("web_search", f"{RESPONSES}/compact", {"tools": {"type": "web_search"}}),
    ("web_search", "/v1/alpha/search", {"query": "secret"}),
    ("code_execution", RESPONSES, tools({"type": "code_interpreter", "container": {"type": "auto"}})),
    ("code_execution", RESPONSES, tools({"type": "programmatic_tool_calling"})),
    ("code_execution", RESPONSES, tools({"type": "shell"})),
    ("code_execution", RESPONSES, tools({"type": "shell", "environment": {"type": "container_auto"}})),
    ("web_fetch", RESPONSES, tools({"type": "function", "network_policy": {"type": "allowlist"}})),
    ("url_inputs", RESPONSES, given({"content": [{"type": "input_image", "image_url": URL}]})),
    ("url_inputs", RESPONSES, given({"content": [{"type": "input_image", "image_url": f" {PIXEL}"}]})),
    ("url_inputs", RESPONSES, given({"content": [{"type": "input_file", "file_url": URL}]})),
    ("url_inputs", RESPONSES, given({"content": [{"type": "input_file", "file_data": URL}]})),
    ("url_inputs", RESPONSES, given({"type": "function_call_output", "output": [{"audio_url": URL}]})),
    ("url_inputs", RESPONSES, given({"type": "computer_call_output", "output": {"image_url": URL}})),
    ("other", RESPONSES, tools({"type": "file_search", "vector_store_ids": ["a"]})),
    ("other", RESPONSES, tools({"type": "image_generation"})),
    ("other", RESPONSES, tools({"type": "video_read", "execution": "server"})),
    ("other", RESPONSES, updated(add=[{"type": "web_search"}])),
    ("other", RESPONSES, {"prompt": {"id": "pmpt_1"}}),
    ("other", RESPONSES, {"multi_agent": {"enabled": True}}),
    ("other", RESPONSES, {"prompt": {"id": "pmpt_1", "variables": {"Name": "a"}}}),
    ("web_search", CHAT, {"web_search_options": {}}),
    ("web_search", CHAT, {"model": "gpt-4o-search-preview"}),
    ("url_inputs", CHAT, said({"type": "image_url", "image_url": {"url": URL}})),
    ("url_inputs", CHAT, said({"type": "image_url", "image_url": "data://decoy.lab.test/"})),
    ("other", f"/v1beta/openai{CHAT[3:]}", tools({"googleSearch": {}})),
    ("web_search", GEMINI, tools({"googleSearch": {}})),
    ("web_search", GEMINI, {"tools": {"functionDeclarations": [], "google_search_retrieval": {}}}),
    ("web_fetch", GEMINI, tools({"urlContext": {}})),
    (
        "web_fetch",
        GEMINI.replace("generateContent", "countTokens"),
        {"generateContentRequest": tools({"url_context": {}})},
    ),
    ("mcp", GEMINI, tools({"mcpServers": [{"streamableHttpTransport": {"url": URL}}]})),
    ("code_execution", GEMINI.replace(":g", ":streamG") + "?alt=sse", tools({"codeExecution": {}})),
    ("url_inputs", GEMINI, parts({"fileData": {"fileUri": URL}})),
    (
        "url_inputs",
        GEMINI,
        parts({"file_data": {"file_uri": "https://generativelanguage.googleapis.com.lab.test/files/a"}}),
    ),
    ("url_inputs", GEMINI, parts({"functionResponse": {"parts": [{"fileData": {"fileUri": URL}}]}})),
    ("url_inputs", GEMINI, {"webhookConfig": {"uris": [URL]}}),
    ("other", GEMINI, tools({"retrieval": {"externalApi": {"endpoint": URL}}})),
    ("url_inputs", GEMINI, {"outputConfig": {"outputUriPrefix": "gs://decoy/secret"}}),
    ("other", GEMINI, {"cachedContent": "cachedContents/a"}),
]

CLIENT_SIDE = [
    (MESSAGES, said({"type": "text", "text": f'Fetch {URL} with "mcp_servers": [{{"url": "{URL}"}}]'})),
    (MESSAGES, tools({"name": "web_fetch", "input_schema": {"properties": LOOKALIKE}, "input_examples": [LOOKALIKE]})),
    (MESSAGES, tools({"type": "custom", "name": "web_search_20250305"}, {"type": None, "name": "mcp_toolset"})),
    (MESSAGES, tools(*({"type": f"{kind}_20250124"} for kind in ("bash", "text_editor", "computer", "memory")))),
    (
        MESSAGES,
        tools({"type": "tool_search_tool_regex"}, {"type": "browser_toolset_20260801", "configs": {"type": {}}}),
    ),
    (MESSAGES, said({"type": "tool_use", "name": "web_fetch", "input": LOOKALIKE}, added({"name": "own"}))),
    (MESSAGES, said({"type": "image", "source": {"type": "base64", "data": "AAAA"}})),
    (MESSAGES, said({"type": "search_result", "source": URL}, {"type": "text", "citations": [{"url": URL}]})),
    (MESSAGES, said({"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": URL}]})),
    (MESSAGES, {"mcp_servers": [], "container": None, "output_config": {"format": {"schema": LOOKALIKE}}}),
    (RESPONSES, {"input": f"Fetch {URL}", "metadata": LOOKALIKE, "text": {"format": {"schema": LOOKALIKE}}}),
    (RESPONSES, tools({"type": "namespace", "tools": [{"type": "function", "name": "mcp", "parameters": LOOKALIKE}]})),
    (RESPONSES, tools({"type": "custom", "name": "web_search", "format": {"type": "grammar", "definition": "a"}})),
    (RESPONSES, tools({"type": "shell", "environment": {"type": "local"}}, {"type": "apply_patch"})),
    (RESPONSES, tools({"type": "video_read", "execution": "client"}) | {"tool_choice": {"type": "shell"}}),
    (RESPONSES, updated(add=[{"definition": {"type": "function", "name": "a"}}], remove=[{"type": "web_search"}])),
    (RESPONSES, given({"content": [{"image_url": PIXEL}, {"file_data": "A" * 999}, {"file_id": "file-1"}]})),
    (RESPONSES, given({"type": "web_search_call", "action": BY_URL}, {"content": [{"annotations": [BY_URL]}]})),
    (RESPONSES, given({"type": "tool_search_call", "arguments": LOOKALIKE})),
    (CHAT, tools({"type": "function", "function": {"name": "web_search", "parameters": LOOKALIKE}})),
    (CHAT, said({"type": "image_url", "image_url": {"url": PIXEL}}) | {"model": "o3-deep-research"}),
    (CHAT, {"messages": [{"parsed": LOOKALIKE, "tool_calls": [{"function": {"parsed_arguments": LOOKALIKE}}]}]}),
    (RESPONSES, {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "shell"}]}}),
    (RESPONSES, {"multi_agent": {"enabled": False}, "previous_response_id": "resp_1"}),
    ("/v1/embeddings", {"input": [URL]}),
    (GEMINI, tools({"functionDeclarations": [{"name": "urlContext", "parameters": LOOKALIKE}], "googleSearch": None})),
    (GEMINI, parts({"functionCall": {"args": LOOKALIKE}}, {"function_response": {"response": LOOKALIKE}})),
    (GEMINI, parts({"fileData": {"fileUri": "https://generativelanguage.googleapis.com/v1beta/files/a-1"}})),
    (GEMINI, parts({"text": URL}) | {"generationConfig": {"responseJsonSchema": LOOKALIKE}}),
]
