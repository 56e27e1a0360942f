"""Errors as providers send them, by protocol and by what they should lead to."""

import json

from retinue.testing import Reply


def openai(status, message, code=None, type="invalid_request_error", **headers):
    return Reply(status, {"error": {"message": message, "type": type, "param": None, "code": code}}, headers)


def anthropic(status, type, message, **headers):
    return Reply(status, {"type": "error", "error": {"type": type, "message": message}}, headers)


def completion(finish="stop", choice=None, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}, **(choice or {})}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    header = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return Reply(body=header | {"choices": [choice], "usage": usage})


def response(*content, status="completed", **fields):
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    header = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": status, "usage": usage}
    return Reply(body=header | {"output": [said] if content else [], "error": None} | fields)


def failed_response(code, message):
    return response(status="failed", error={"code": code, "message": message})


def stream(*last_events):
    """A Messages stream that has begun to answer, and then ends with those events."""
    begun = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": begun | {"usage": {"input_tokens": 10, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "The answer is"}},
        *last_events,
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(body=text.encode(), headers={"Content-Type": "text/event-stream"})


def stopped(reason, **delta):
    ending = {"type": "message_delta", "delta": {"stop_reason": reason, **delta}, "usage": {"output_tokens": 5}}
    return stream({"type": "content_block_stop", "index": 0}, ending, {"type": "message_stop"})


def inside_200(reply):
    return Reply(200, reply.body)


QUOTA = ("ModelQuotaExceededError", "Check its billing")
CONTEXT = ("ModelContextWindowExceededError", "The context is too long")
KEY = ("ModelAuthenticationError", "API key")
NAME = ("ModelNotFoundError", "model's name")
REJECTED = ("ModelRequestRejectedError", "refused the request")
REFUSAL = ("UnusableAnswer", "Reword the request")

_NO_QUOTA = openai(429, "You exceeded your current quota", "insufficient_quota", "insufficient_quota")
_OVERLONG = openai(400, "Your input exceeds the context window of this model.", "context_length_exceeded")
_OVER_A_MINUTE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 30601."
_BOTH_OF_OPENAI = {
    "no quota": (_NO_QUOTA, *QUOTA, "exceeded your current quota"),
    "no quota in a 200": (inside_200(_NO_QUOTA), *QUOTA, "exceeded your current quota"),
    "overlong": (_OVERLONG, *CONTEXT, "exceeds the context window"),
    "overlong in a 200": (inside_200(_OVERLONG), *CONTEXT, "exceeds the context window"),
    "bad key": (openai(401, "Incorrect API key provided", "invalid_api_key"), *KEY, "Incorrect API key"),
    "no such model": (openai(404, "The model does not exist", "model_not_found"), *NAME, "does not exist"),
    "bad setting": (openai(400, "Unsupported parameter: 'top_k'", "unsupported_parameter"), *REJECTED, "top_k"),
    "more than a minute allows": (
        openai(429, _OVER_A_MINUTE, "rate_limit_exceeded", "tokens"), "ModelRateLimitError", "cannot help", "30601",
    ),
}  # fmt: skip

FINAL = {
    "chat": _BOTH_OF_OPENAI | {
        "refusal": (completion(content=None, refusal="I can't help with that."), *REFUSAL, "can't help with that"),
        "filtered": (completion("content_filter", content="The"), *REFUSAL, "content filter"),
        "deepseek balance": (openai(402, "Insufficient Balance", type="unknown_error"), *QUOTA, "Insufficient"),
        "kimi balance": (openai(429, "Account suspended", type="exceeded_current_quota_error"), *QUOTA, "suspended"),
        "kimi overlong": (openai(400, "Your request exceeded model token limit: 262144"), *CONTEXT, "262144"),
        "llama.cpp overlong": (
            openai(500, "the request exceeds the available context size", 500, "exceed_context_size_error"),
            *CONTEXT, "available context size",
        ),
        "openrouter credit in a 200": (Reply(200, {"error": {"code": 402, "message": "Add more"}}), *QUOTA, "Add more"),
    },
    "responses": _BOTH_OF_OPENAI | {
        "refusal": (response({"type": "refusal", "refusal": "I can't help with that."}), *REFUSAL, "can't help"),
        "filtered": (
            response(status="incomplete", incomplete_details={"reason": "content_filter"}), *REFUSAL, "content filter",
        ),
        "failed prompt": (failed_response("invalid_prompt", "Your prompt was flagged"), *REJECTED, "was flagged"),
    },
    "messages": {
        "low credit": (
            anthropic(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
            *QUOTA, "balance is too low",
        ),
        "billing in a 200": (anthropic(200, "billing_error", "Payment is due"), *QUOTA, "Payment is due"),
        "overlong": (
            anthropic(400, "invalid_request_error", "prompt is too long: 200082 tokens > 200000 maximum"),
            *CONTEXT, "200082",
        ),
        "overlong with its answer": (
            anthropic(400, "invalid_request_error", "input length and `max_tokens` exceed context limit: 198981"),
            *CONTEXT, "198981",
        ),
        "full while answering": (stopped("model_context_window_exceeded"), *CONTEXT, "filled up"),
        "refusal": (
            stopped("refusal", stop_details={"type": "refusal", "explanation": "Against the policy"}),
            *REFUSAL, "Against the policy",
        ),
        "bad key": (anthropic(401, "authentication_error", "invalid x-api-key"), *KEY, "invalid x-api-key"),
        "no such model": (anthropic(404, "not_found_error", "model: claude-x"), *NAME, "claude-x"),
        "too many bytes": (
            anthropic(413, "request_too_large", "Request exceeds the maximum size"),
            "ModelRequestRejectedError", "Give the subagent less", "maximum size",
        ),
    },
}  # fmt: skip
"""No second request could help. Each is the reply, the error's type, words of the fix and words of the provider's."""

_OF_ANY_PROXY = {
    "bad gateway": (Reply(502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"}), "Bad Gateway"),
    "connection lost": (Reply(200, b"{", {"Content-Length": "99", "Connection": "close"}), "RemoteProtocolError"),
}
_RATE_LIMIT = openai(429, "Rate limit reached", "rate_limit_exceeded", "tokens", **{"retry-after-ms": "35"})
_PASSING_OF_OPENAI = _OF_ANY_PROXY | {
    "rate limit": (_RATE_LIMIT, "Rate limit reached"),
    "rate limit in a 200": (inside_200(_RATE_LIMIT), "Rate limit reached"),
    "server error": (openai(500, "The server had an error", type="server_error"), "server had an error"),
    "overloaded": (openai(503, "The engine is currently overloaded", type="server_error"), "currently overloaded"),
}
PASSING = {
    "chat": _PASSING_OF_OPENAI | {
        "upstream in a 200": (Reply(200, {"error": {"code": 502, "message": "Upstream is down"}}), "Upstream is down"),
        "upstream part way": (
            completion("error", {"error": {"code": 502, "message": "Provider disconnected"}}, content="The answer"),
            "Provider disconnected",
        ),
    },
    "responses": _PASSING_OF_OPENAI | {"failed": (failed_response("server_error", "It broke"), "It broke")},
    "messages": _OF_ANY_PROXY | {
        "overloaded": (anthropic(529, "overloaded_error", "Overloaded"), "Overloaded"),
        "overloaded in a 200": (anthropic(200, "overloaded_error", "Overloaded"), "Overloaded"),
        "overloaded part way": (stream(anthropic(529, "overloaded_error", "Overloaded").body), "Overloaded"),
        "rate limit": (anthropic(429, "rate_limit_error", "Over your limit", **{"retry-after": "0"}), "your limit"),
        "stream ends early": (stream(), "before the answer"),
    },
}  # fmt: skip
"""Waiting is likely to help. Each is the reply, and words that the attempt's error must have."""
