"""Tool calls for a model that has none: the tools are described in the prompt, and each reply is a JSON object."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from pydantic import JsonValue

from voxtrail._backends.json_forms import REMINDER, call_schema, describe_tools
from voxtrail.backends import Backend, Call, Message, Prompt, Reply, Request, Result


@runtime_checkable
class Constrainable(Protocol):
    def reply_as(self, request: Request, schema: dict[str, JsonValue]) -> Reply:
        """A reply whose text is held to a JSON schema, as far as the server can."""


class JsonMode:
    """A reply with no call in it comes back as text; the loop then asks again, a bounded number of times."""

    def __init__(self, backend: Backend, *, constrain: bool) -> None:
        self._backend = backend
        self._constrain = constrain

    def reply(self, request: Request) -> Reply:
        if not request.tools:
            return self._backend.reply(request)
        plain = replace(
            request,
            system=f"{request.system}\n\n{describe_tools(request.tools)}",
            messages=tuple(_as_plain_chat([*request.messages, Prompt(REMINDER)])),
            tools=(),
        )
        if self._constrain and isinstance(self._backend, Constrainable):
            reply = self._backend.reply_as(plain, call_schema(request.tools))
        else:
            reply = self._backend.reply(plain)
        return replace(reply, calls=tuple(calls_in(reply.text)), native=None)


def _json_values_in(text: str) -> Iterator[JsonValue]:
    """Each outermost JSON object or array, whatever prose or code fence surrounds it."""
    decoder, start = json.JSONDecoder(), 0
    while start < len(text):
        if text[start] in "{[":
            try:
                value, start = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                pass
            else:
                yield value
                continue
        start += 1


def calls_in(text: str) -> Iterator[Call]:
    # What a model tried out while thinking aloud is not what it chose.
    for value in _json_values_in(text.rpartition("</think>")[2]):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and isinstance(name := item.get("action", item.get("name")), str):
                beside = {key: given for key, given in item.items() if key not in ("action", "name")}
                yield Call(name, item.get("arguments", item.get("parameters", beside)))


def _as_plain_chat(messages: Sequence[Message]) -> list[Message]:
    """Many chat templates insist that user and assistant alternate, so neighbouring results and prompts are merged."""
    chat: list[Message] = []
    for message in messages:
        if isinstance(message, Reply):
            written = (json.dumps({"action": call.name, "arguments": call.arguments}) for call in message.calls)
            chat.append(Reply(text="\n".join(written) or message.text))
            continue
        text = f"Result of {message.call.name}: {message.text}" if isinstance(message, Result) else message.text
        if chat and isinstance(last := chat[-1], Prompt):
            chat[-1] = Prompt(f"{last.text}\n\n{text}", last.images + message.images)
        else:
            chat.append(Prompt(text, message.images))
    return chat
