"""The client for OpenAI-style chat servers, many of which send only part of what OpenAI does."""

import json
import re
from typing import Any

from openai.types.chat import ChatCompletion
from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider


class CompatibleClient(OpenAIChatModel):
    def __init__(self, model_name: str, provider: OpenAIProvider) -> None:
        # The older forms are the ones that every such server knows.
        plain = OpenAIModelProfile(
            openai_chat_supports_max_completion_tokens=bool(re.match(r"gpt-[5-9]|o\d", model_name)),
            openai_supports_strict_tool_definition=False,
            supports_json_schema_output=True,
            json_schema_transformer=None,
        )
        super().__init__(model_name, provider=provider, profile=plain)

    def validate_completion(self, response: ChatCompletion) -> LenientChatCompletion:
        """Only the message is needed, so the bookkeeping around it is filled in rather than checked."""
        sent = response.model_dump(warnings=False)
        sent |= {"id": str(sent.get("id") or ""), "object": "chat.completion", "created": 0}
        sent |= {"model": str(sent.get("model") or self.model_name), "usage": _usage(sent.get("usage"))}
        for index, choice in enumerate(_objects(sent.get("choices"))):
            choice["index"] = index
            if isinstance(message := choice.get("message"), dict):
                message["role"] = "assistant"
                for call in _objects(message.get("tool_calls")):
                    _complete(call)
        return LenientChatCompletion.model_validate(sent)


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _complete(call: dict[str, Any]) -> None:
    call["id"] = str(call.get("id") or "")
    if isinstance(function := call.get("function"), dict) and not isinstance(function.get("arguments"), str):
        function["arguments"] = json.dumps(function.get("arguments") or {})


def _usage(usage: object) -> dict[str, object] | None:
    if not isinstance(usage, dict):
        return None
    read, written = (_count(usage.get(name)) for name in ("prompt_tokens", "completion_tokens"))
    total = _count(usage.get("total_tokens")) or read + written
    return {**usage, "prompt_tokens": read, "completion_tokens": written, "total_tokens": total}


def _count(tokens: object) -> int:
    """Some servers give -1 for a count that they do not keep."""
    return int(tokens) if isinstance(tokens, int | float) and 0 < tokens < 1e12 else 0
