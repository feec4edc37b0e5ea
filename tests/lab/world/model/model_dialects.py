"""One answer in each provider's shape. A dialect gives the whole reply and the events that stream it."""

import json
from dataclasses import dataclass
from uuid import uuid4

MODEL = "lab-model"
READ, WRITTEN = 30, 12  # the tokens that every reply reports


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict | str  # text, for a tool that takes a script


def messages(answer):
    if isinstance(answer, Call):
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": answer.tool, "input": answer.arguments}
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
    else:
        block = {"type": "text", "text": answer}
        empty, delta = {"text": ""}, {"type": "text_delta", "text": answer}
    stop = {"stop_reason": "tool_use" if isinstance(answer, Call) else "end_turn", "stop_sequence": None}
    start = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    return start | stop | {"content": [block], "usage": {"input_tokens": READ, "output_tokens": WRITTEN}}, [
        {"type": "message_start", "message": start | {"usage": {"input_tokens": READ, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": WRITTEN}},
        {"type": "message_stop"},
    ]


def count_tokens(_answer):
    return {"input_tokens": READ, "totalTokens": READ}, []


def chat(answer):
    if isinstance(answer, Call):
        function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, reason = {"role": "assistant", "content": answer}, "stop"
    usage = {"usage": {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}}
    chunk = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
    choice = {"index": 0, "finish_reason": reason}
    return chunk | usage | {"object": "chat.completion", "choices": [choice | {"message": message}]}, [
        chunk | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        chunk | {"choices": [choice | {"delta": {}}]},
        chunk | usage | {"choices": []},
        "[DONE]",
    ]


def responses(answer):
    item = {"id": f"item_{uuid4().hex}", "status": "completed"}
    if isinstance(answer, Call) and isinstance(answer.arguments, str):
        item |= {"type": "custom_tool_call", "call_id": f"call_{uuid4().hex}", "name": answer.tool}
        item |= {"input": answer.arguments}
    elif isinstance(answer, Call):
        item |= {"type": "function_call", "call_id": f"call_{uuid4().hex}", "name": answer.tool}
        item |= {"arguments": json.dumps(answer.arguments)}
    else:
        text = {"type": "output_text", "text": answer, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [text]}
    start = {"id": f"resp_{uuid4().hex}", "object": "response", "created_at": 0, "model": MODEL, "output": []}
    usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    whole = start | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": start | {"status": "in_progress", "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def generate_content(answer):
    is_call = isinstance(answer, Call)
    part = {"functionCall": {"name": answer.tool, "args": answer.arguments}} if is_call else {"text": answer}
    whole = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN, "totalTokenCount": READ + WRITTEN},
        "modelVersion": MODEL,
    }
    return whole, [whole]


DIALECTS = {
    "/v1/messages": messages,
    "/v1/messages/count_tokens": count_tokens,
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    ":generateContent": generate_content,
    ":streamGenerateContent": generate_content,
    ":countTokens": count_tokens,
}


def dialect_of(target):
    path = target.partition("?")[0]
    return next((dialect for ending, dialect in DIALECTS.items() if path.endswith(ending)), None)
