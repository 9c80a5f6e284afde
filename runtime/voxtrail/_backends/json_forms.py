"""Tools for JSON mode: as lines of a prompt, and as one schema that only a well-formed call fits."""

from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from voxtrail.backends import Tool

_Schema = dict[str, Any]

#: Ends every request: a small model forgets what the start of a long one said.
REMINDER = 'Reply with only a JSON object: {"action": NAME, "arguments": {...}}'

_PLACE_FORMS = (("frame", "x", "y"), ("frame", "point"), ("frame", "cell"), ("ref",), ("ras",), ("ras", "series"))
#: By the name of the argument that holds it.
_ID_PATTERNS = {
    **dict.fromkeys(("series", "moving", "fixed"), "^s[1-9][0-9]{0,2}$"),
    **dict.fromkeys(("id", "evidence"), "^e[1-9][0-9]{0,2}$"),
    "frame": "^f[1-9][0-9]{0,3}$",
    "ref": "^[em][1-9][0-9]{0,2}$",
    "cell": "^[A-Z][1-9][0-9]?$",
}


def describe_tools(tools: Sequence[Tool]) -> str:
    """Signatures take a third of the tokens that schemas do, and small models follow them better."""
    lines = [
        'To call a tool, reply with one JSON object and nothing else: {"action": NAME, "arguments": {...}}',
        "Tools, with their arguments (? marks an optional one):",
        *(f"{tool.name} {_signature(tool.parameters)}: {tool.description}" for tool in tools),
    ]
    return "\n".join(lines)


def call_schema(tools: Sequence[Tool]) -> dict[str, JsonValue]:
    calls = (_object({"action": {"type": "string", "enum": [t.name]}, "arguments": t.parameters}) for t in tools)
    return {"type": "object", "anyOf": [_closed(call) for call in calls]}


def _signature(schema: _Schema) -> str:
    if _is_place(schema):
        return "place"
    if "properties" in schema:
        optional = schema["properties"].keys() - set(schema.get("required", ()))
        fields = (
            f"{name}{'?' * (name in optional)}: {_signature(each)}" for name, each in schema["properties"].items()
        )
        written = f"{{{', '.join(fields)}}}"
    elif "items" in schema:
        written = f"[{_signature(schema['items'])}]"
    else:
        choices = schema.get("enum") or [_signature(choice) for choice in schema.get("anyOf", ())]
        written = "|".join(map(str, choices)) or schema.get("type", "any")
    return f"{written} ({schema['description']})" if "description" in schema else str(written)


def _closed(schema: _Schema, name: str = "") -> _Schema:
    """Without this a constrained model is free to invent arguments, mix forms of place and write prose for an id."""
    if _is_place(schema):
        forms = (form for form in _PLACE_FORMS if set(form) <= schema["properties"].keys())
        return {"anyOf": [_closed(_object({key: schema["properties"][key] for key in form})) for form in forms]}
    if "properties" in schema:
        # A question's id is the user's, and may be any word.
        children = {
            key: each if name == "answers" else _closed(each, key) for key, each in schema["properties"].items()
        }
        return schema | {"properties": children, "additionalProperties": False}
    if "items" in schema:
        return schema | {"items": _closed(schema["items"], name)}
    if "anyOf" in schema:
        return schema | {"anyOf": [_closed(choice, name) for choice in schema["anyOf"]]}
    is_id = schema.get("type") == "string" and name in _ID_PATTERNS and "enum" not in schema
    return schema | {"pattern": _ID_PATTERNS[name]} if is_id else schema


def _is_place(schema: _Schema) -> bool:
    return {"frame", "ref", "ras"} <= set(schema.get("properties", ()))


def _object(properties: _Schema) -> _Schema:
    return {"type": "object", "properties": properties, "required": [*properties]}
