"""From whatever a caller sent to an action model, or to an error that says what would work."""

import math
from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import ErrorDetails

from voxtrail_actions.base import Action
from voxtrail_actions.errors import Refusal
from voxtrail_actions.places import PLACE_FORMS

_DEEPEST = 12
_MOST_PROBLEMS = 4
_PLACE_ARGUMENTS = ("at", "points", "exclude")


def loggable_text(text: str) -> str:
    """Lone surrogates cannot be written as UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def loggable(value: object, depth: int = 0) -> JsonValue:
    """Any value as JSON. This is both what is logged and what is executed, so a rerun gets the same."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_none=True, by_alias=True)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) < 2**63 else "<huge number>"
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, str):
        return loggable_text(value)
    if depth < _DEEPEST and isinstance(value, Mapping):
        return {loggable_text(str(key)): loggable(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [loggable(item, depth + 1) for item in value]
    # Only its type: an object's repr can hold a path or an address.
    return {"not JSON": type(value).__name__}


def parse_action(model: type[Action], arguments: JsonValue) -> Action:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if arguments is None:
        arguments = {}
    if not isinstance(arguments, dict):
        raise Refusal("invalid_arguments", f"The arguments must be a JSON object. {_signature(model)}")
    # Many models spell "use the default" as null.
    given = {k: v for k, v in arguments.items() if v is not None or k not in fields or fields[k].is_required()}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = error.errors()[:_MOST_PROBLEMS]
        message = f"{'; '.join(map(_problem, problems))}. {_signature(model)}"
        if PLACE_FORMS not in message and any(
            each["loc"][:1] in [(name,) for name in _PLACE_ARGUMENTS] for each in problems
        ):
            message += f" A place is one of {PLACE_FORMS}."
        raise Refusal("invalid_arguments", message) from None


def unknown_action(name: str, allowed: Mapping[str, object]) -> Refusal:
    guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name, allowed, n=1))
    return Refusal("unknown_action", f"There is no action {name!r}.{guess} The actions are: {', '.join(allowed)}.")


def _problem(error: ErrorDetails) -> str:
    where = ".".join(str(part)[:60] for part in error["loc"])
    if error["type"] == "extra_forbidden":
        return f"{where!r} is not an argument"
    if error["type"] == "missing":
        return f"{where} is missing"
    reason = "should be an object" if error["type"] == "model_type" else error["msg"].removeprefix("Value error, ")
    return f"{where}: {reason}" if where else reason


def _signature(model: type[Action]) -> str:
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    names = [(field.alias or name) + (" (required)" if field.is_required() else "") for name, field in fields]
    return f"{model.name} takes {', '.join(names) or 'no arguments'}."
