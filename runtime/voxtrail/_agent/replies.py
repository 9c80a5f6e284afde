"""A backend may put anything in a reply. The loop and the log take only plain text and JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from voxtrail._agent.prompts import SAY
from voxtrail.backends import Call, Reply, Tool


def usable(reply: Reply, tools: Sequence[Tool]) -> Reply:
    if reply.stop != "done" and reply.calls:
        # Half a call can be valid and yet not what was meant.
        reply = replace(reply, calls=(), native=None)
    if SAY in tools and (said := [call.arguments for call in reply.calls if call.name == SAY.name]):
        words = (str(each.get("text", "") if isinstance(each, dict) else each) for each in said)
        reply = replace(reply, text="\n".join(words), calls=tuple(c for c in reply.calls if c.name != SAY.name))
    calls = tuple(Call(_text(call.name), _json(call.arguments), _text(call.id)) for call in reply.calls)
    return replace(reply, text=_text(reply.text), reasoning=_text(reply.reasoning), calls=calls)


def _text(value: object) -> str:
    return str(value or "").encode("utf-8", "replace").decode()


def _json(value: object, depth: int = 0) -> JsonValue:
    if depth > 20:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {_text(key): _json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json(item, depth + 1) for item in value]
    if hasattr(value, "tolist"):
        return _json(value.tolist(), depth + 1)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, int | float) else _text(value)
